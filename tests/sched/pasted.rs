//! Lines from a Laravel application, pasted into `frequency`.

use serde_json::Value;

use crate::world::{World, column, event, schedule_file};

fn frequency(chain: &str) -> String {
    format!("frequency: {}", serde_json::to_string(chain).unwrap())
}

#[test]
fn each_method_that_has_a_key_sets_it() {
    for (methods, keys) in [
        ("withoutOverlapping()->onOneServer()", "without_overlapping: true, on_one_server: true"),
        ("withoutOverlapping(expiresAt: 60 * 2)", "without_overlapping: 2h"),
        ("createMutexNameUsing('db')->runInBackground()", "mutex: db, run_in_background: true"),
        ("environments(['staging', 'production'])", "environments: [staging, production]"),
        (
            "environments('staging', \"production\")->evenWhenPaused()",
            "environments: [staging, production], even_when_paused: true",
        ),
        (
            "name('job')->description('It\\'s (a, b) // c')->user('root')",
            "description: \"It's (a, b) // c\", user: root",
        ),
        ("sendOutputTo('/tmp/a')->storeOutput()", "send_output_to: /tmp/a"),
        ("sendOutputTo(append: true, location: '/tmp/a')", "append_output_to: /tmp/a"),
        (
            "appendOutputTo('/tmp/a')->emailOutputOnFailure('a@example.com')",
            "append_output_to: /tmp/a, email_output_on_failure: a@example.com",
        ),
        (
            "emailOutputTo(['a@example.com'], true)->emailWrittenOutputTo('b@example.com')",
            "email_output_to: [a@example.com, b@example.com]",
        ),
        (
            "pingBefore('http://a/1')->pingBefore(\"${URL}\")->thenPing('http://a/2')",
            "ping_before: ['http://a/1', '${URL}'], then_ping: 'http://a/2'",
        ),
        (
            "pingOnSuccessIf(true, 'http://a/1')->pingOnFailureIf(false, 'http://a/2')",
            "ping_on_success: 'http://a/1'",
        ),
        ("when(false)", "when: 'false', skip: test -e down"),
        ("evenInMaintenanceMode()", "skip: []"),
    ] {
        let world = World::empty();
        let write = |file, keys: String| {
            world.write(file, format!("app: shop\ndefaults: {{skip: test -e down}}\nevents: [{{name: job, command: ls, {keys}}}]"));
        };
        write("pasted.yaml", frequency(&format!("hourly()->{methods};")));
        write("keys.yaml", format!("frequency: hourly(), {keys}"));
        write("bare.yaml", "frequency: hourly()".to_owned());
        assert_eq!(
            world.sched(&["diff", "keys.yaml", "pasted.yaml", "--json"]).ok().json::<Vec<Value>>().len(),
            0,
            "{methods}"
        );
        world.sched(&["diff", "bare.yaml", "pasted.yaml"]).exits(1);
    }
}

#[test]
fn a_whole_statement_is_an_event() {
    let world = World::new(
        "events:
  - frequency: |
      Schedule::exec('printf \"[%s]\"', ['O\\'Brien & Sons', '--queue' => 'mail', '--force' => false, '--all' => true])
          ->name('say') // for the invoices
          // ->onOneServer()
          ->weekdays()->at('9pm') /* late */
          ->thenPing('http://127.0.0.1:9/hunter2');
  - name: mail
    frequency: $schedule->command('emails:send --force')->withoutOverlapping();",
    );
    world
        .sched(&["test", "say"])
        .ok()
        .says("[O'Brien & Sons][--queue=mail][--force=][--all=1]")
        .hides("hunter2");
    let events = world.json(&["list"]);
    assert_eq!(column(&events, "expression"), ["weekdays()->at('9pm')", "everyMinute()"]);
    assert_eq!(events[1]["command"], "php artisan emails:send --force");
}

#[test]
fn named_arguments_and_times_are_read_as_people_write_them() {
    let world = World::empty();
    let slots = |timing| column(&world.json(&["next", timing, "--from", "2027-01-01", "-n", "40"]), "at");
    for (chain, same) in [
        ("hourly()->between('9am', '5pm')", "0 9-17 * * *"),
        ("hourly()->unlessBetween(endTime: '11:30 P.M.', startTime: 'noon')", "0 0-11 * * *"),
        ("hourly()->between('midnight', '0230')->runInBackground()", "0 0-2 * * *"),
        ("dailyAt(time: '12:15am')", "15 0 * * *"),
        ("dailyAt('7.30')", "30 7 * * *"),
        ("twiceDailyAt(offset: 15, second: 20)", "15 1,20 * * *"),
        ("weeklyOn(Schedule::FRIDAY, time: \"8:00\")", "0 8 * * 5"),
        ("weeklyOn(dayOfWeek: [1, Carbon::WEDNESDAY,])", "0 0 * * 1,3"),
        ("monthlyOn(time: '3 pm')", "0 15 1 * *"),
        ("yearlyOn(dayOfMonth: 4, month: 7)", "0 0 4 7 *"),
        ("everyTwoHours(minutes: 5)", "5 */2 * * *"),
        ("hourlyAt(offset: '5,35')", "5,35 * * * *"),
        ("hourlyAt(*/20)", "*/20 * * * *"),
        ("cron(expression: '0 9 * * 1,3')", "0 9 * * 1,3"),
        ("cron(0 9 * * 1,3)", "0 9 * * 1,3"),
    ] {
        assert_eq!(slots(chain), slots(same), "{chain}");
    }
}

#[test]
fn what_cannot_be_pasted_says_why() {
    for (chain, keys, cause) in [
        (
            "daily()->when(fn () => config('a') === ')')",
            &[][..],
            "`--laravel DIR`. Otherwise give the event the key `when`",
        ),
        ("daily()->onFailure(function () { report(); })", &[], "the key `on_failure`"),
        ("daily()->appendOutputTo(storage_path('logs/a.log'))", &[], "`--laravel DIR`"),
        ("daily()->thenPing('http://a/hunter2' . $id)", &[], "`--laravel DIR`"),
        ("daily()->thenPing(\"http://a/hunter2$id\")", &[], "`--laravel DIR`"),
        ("daily()->thenPing('http://a/hunter2'", &[], "never closed"),
        ("daily()->thenPing('http://a/1', 'http://a/hunter2', now: 1)", &[], "takes no argument `now`"),
        ("dailyAt(config('backup.time'))", &[], "`--laravel DIR`"),
        ("daily()->appendOutputTo(LOG_FILE)", &[], "`--laravel DIR`"),
        ("hourlyAt(self::MINUTE)", &[], "`--laravel DIR`"),
        ("Schedule::job(new Report)->daily()", &[], "`--laravel DIR`"),
        ("daily()->sentryMonitor()", &[], "`--laravel DIR`"),
        ("daily()->withoutOverlaping()", &[], "did you mean `withoutOverlapping`"),
        ("dailyAt(at: '9:00')", &[], "takes no argument `at`"),
        ("dailyAt('13pm')", &[], "not a time of day"),
        ("daily(); hourly()", &[], "an event of its own"),
        ("daily() // nightly ->withoutOverlapping()", &[], "methods follow a comment"),
        ("daily()->user('no such')", &[], "`user`: this host has no account"),
        ("daily()->sendOutputTo('a')->appendOutputTo('b')", &[], "both set"),
        (
            "daily()->withoutOverlapping()",
            &["without_overlapping: false"],
            "conflicts with the key `without_overlapping`",
        ),
        (
            "daily()->createMutexNameUsing('db')",
            &["withoutOverlapping: no"],
            "conflicts with the key `withoutOverlapping`",
        ),
        ("daily()->sendOutputTo('a')", &["append_output_to: a"], "conflicts with the key `append_output_to`"),
        ("daily()->name('other')", &[], "conflicts with the key `name`"),
    ] {
        let world = World::with_job("true", &[&[&*frequency(chain)], keys].concat());
        world
            .sched(&["check"])
            .exits(2)
            .says("main.yaml:5: error: event `job`, key `frequency`")
            .says(cause)
            .hides("hunter2");
    }
    let world = World::with_job("true", &["frequency: [daily(), hourly()->runInBackground()]"]);
    world.sched(&["check"]).exits(2).says("every timing of the list");
}

#[test]
fn a_method_ranks_as_a_key_in_its_place_would() {
    let head = "defaults: {frequency: hourly()->withoutOverlapping()}\nx-unlocked: &unlocked {without_overlapping: false}";
    let world = World::new(&schedule_file(
        head,
        &[
            "  - {name: inherits, command: ls}\n  - {name: overrides, command: ls, without_overlapping: false}\n".to_owned(),
            event("merged", "ls", &["frequency: daily()->withoutOverlapping()", "<<: *unlocked"]),
            event("agrees", "ls", &["frequency: daily()->withoutOverlapping()", "without_overlapping: yes"]),
        ],
    ));
    assert_eq!(
        column(&world.json(&["list"]), "mutex"),
        ["shop/inherits", "null", "shop/merged", "shop/agrees"]
    );
}
