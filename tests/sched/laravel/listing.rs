//! Which tasks there are, what they are called, and when they are listed again.

use super::Shop;
use crate::clock::with_clock;
use crate::servers::HttpServer;
use crate::world::{SCHED, column, minute, outcomes_of, unix_seconds};

const YEARLY: &str = "$schedule->command('say a')->yearly();";

#[test]
#[ignore = "needs php-laravel-framework"]
fn an_idle_minute_boots_no_php() {
    let shop = Shop::new(
        "$schedule->call(fn () => trace(date('c') . now()))->name('a')->lastDayOfMonth()->when(fn () => time() > 0);
        $schedule->call(function () { Illuminate\\Support\\Facades\\Artisan::call('say', [date('c')]); })->daily()->between('1:00', '2:00');",
    );
    // Telescope asks the cache at each boot.
    let telescope = "<?php namespace Laravel\\Telescope; class Telescope { static function start() { cache('telescope:pause'); } }";
    shop.write("shop/routes/more.php", format!("{telescope} Telescope::start();"));
    (0..3).for_each(|number| shop.tick(number).silent());
    for command in ["list", "status", "history", "next"] {
        shop.sched(&[command]).hides("error");
    }
    assert_eq!(shop.boots(), 1);
    assert_eq!(shop.json(&["list"])[0]["expression"], "0 0 L * *");
}

#[test]
#[ignore = "needs php-laravel-framework"]
fn an_edit_a_new_file_a_cached_config_and_a_new_env_are_noticed() {
    let shop = Shop::new(
        "$schedule->command('say ' . config('words.word', env('WORD', 'one')))->environments('production');",
    );
    let changes = [
        "true",
        "echo WORD=two >> shop/.env",
        "echo '<?php return [\"word\" => \"three\"];' > shop/config/words.php",
        "cd shop && php artisan config:cache && sed -i s/three/four/ bootstrap/cache/config.php",
        "rm shop/bootstrap/cache/config.php; sed -i s/say\\ /say\\ new-/ shop/routes/schedule.php",
        "echo APP_ENV=staging > shop/.env",
    ];
    let commands = changes.iter().zip(0..).map(|(change, number)| {
        shop.shell(change).ok();
        shop.tick(number).silent();
        let listed = shop.json(&["list"]).remove(0);
        format!(
            "{} {}",
            listed["command"].as_str().unwrap().trim_start_matches("php artisan say "),
            listed["enabled"]
        )
    });
    let expected = ["one true", "two true", "three true", "four true", "new-three true", "new-three false"];
    assert_eq!(commands.collect::<Vec<_>>(), expected);
    assert_eq!(outcomes_of(&shop, "say"), ["succeeded"; 5].join(" "));
}

#[test]
#[ignore = "needs php-laravel-framework"]
fn a_deploy_through_a_link_keeps_the_app_and_its_history() {
    let shop = Shop::new("$schedule->exec('cat ' . base_path('version'))->name('job');");
    shop.shell("mkdir -p site/releases && mv shop site/releases/1 && ln -s releases/1 site/current && cd site/releases && cp -r 1 2").ok();
    shop.shell("echo one > site/releases/1/version; echo two > site/releases/2/version").ok();
    shop.write("site/releases/2/routes/more.php", format!("<?php {YEARLY}"));
    let tick = |number, path: &str| {
        shop.shell(&format!("cd bin && $SCHED run --laravel {path} --at {}", minute(number))).silent()
    };
    tick(0, "../site/current/");
    shop.shell("ln -sfn releases/2 site/current").ok();
    tick(1, "$HOME/site/current");
    let listed = shop.json(&["list", "--laravel", "site/current/artisan"]);
    assert_eq!(
        (column(&listed, "name"), column(&listed, "run_count")),
        (vec!["job".into(), "say".into()], vec!["2".into(), "0".into()])
    );
    assert!(listed[0]["app"].as_str().unwrap().starts_with("site-"));
    shop.sched(&["logs", "job", "--laravel", "site/current"]).says("two");
}

#[test]
#[ignore = "needs php-laravel-framework"]
fn a_schedule_from_the_database_is_followed_and_outlives_an_outage() {
    let shop = Shop::new(
        "foreach (app('db')->table('tenants')->pluck('name') as $tenant) $schedule->job(new App\\Jobs\\Report($tenant));",
    );
    let database = rusqlite::Connection::open(shop.path("shop/storage/database.sqlite")).unwrap();
    let tick_after = |number, change| {
        database.execute_batch(change).unwrap();
        shop.tick(number)
    };
    tick_after(0, "CREATE TABLE tenants (name); INSERT INTO tenants VALUES ('north')").silent();
    tick_after(1, "UPDATE tenants SET name = 'south'; INSERT INTO tenants VALUES ('north')").silent();
    assert_eq!(shop.trace(), ["report for north", "report for south", "report for north"]);
    assert_eq!(shop.names(), ["Report:south", "Report"]);
    shop.sched(&["check"]).ok().says("is listed at every tick, since it reads the database");

    tick_after(2, "DROP TABLE tenants").exits(2).complains("no such table: tenants");
    assert_eq!(outcomes_of(&shop, "Report:south"), "failed succeeded");
}

#[test]
#[ignore = "needs php-laravel-framework"]
fn whatever_else_a_definition_reads_has_it_listed_at_every_tick() {
    for (read, reason) in [
        ("cache('x')", "the cache"),
        ("rescue(fn () => app('db')->select('nonsense'), null, false)", "the database"),
        ("now()->isMonday()", "the clock at routes/schedule.php:2"),
        ("\\date('N')", "`date` in routes/schedule.php"),
        ("new DateTime()", "`new DateTime` in routes/schedule.php"),
        ("file_get_contents('artisan')", "`file_get_contents` in routes/schedule.php"),
    ] {
        let shop = Shop::new(&format!("$value = {read};\n{YEARLY}"));
        shop.sched(&["check"]).ok().says(&format!("since it reads {reason}"));
    }
    let shop = Shop::new("if (now()->minute === 1) $schedule->call(fn () => trace('ran'));");
    (0..3).for_each(|number| shop.tick(number).silent());
    assert_eq!(shop.trace(), ["ran"]);
}

#[test]
#[ignore = "needs php-laravel-framework"]
fn a_task_that_has_gone_since_its_listing_fails_unless_the_schedule_is_data() {
    let tasks = "if (! getenv('SCHED_RUN_ID')) $schedule->call(fn () => 1)->name('job');";
    let shop = Shop::new(tasks);
    shop.tick(0).exits(1).complains("its schedule no longer has this task");
    shop.define(&format!("cache('x'); {tasks}"));
    shop.tick(1).silent();
    assert_eq!(outcomes_of(&shop, "job"), "skipped failed");
}

#[test]
#[ignore = "needs php-laravel-framework"]
fn an_app_that_cannot_boot_alerts_with_phps_own_message_and_keeps_its_tasks() {
    let long =
        "The mail driver [postmark] is not supported by this application, so please configure another one";
    for (breakage, message) in [
        ("echo '}' >> shop/routes/schedule.php".to_owned(), "Unmatched '}'"),
        (format!("echo '<?php throw new Exception(\"{long}\");' > shop/config/queue.php"), long),
        ("echo 'A=b c' > shop/.env".to_owned(), "The environment file is invalid"),
        ("echo '<?php exit;' > shop/config/queue.php".to_owned(), "did not list its tasks (exit code 0)"),
        ("rm -r shop/vendor".to_owned(), "vendor/autoload.php"),
        ("rm shop/artisan".to_owned(), "it has no `artisan`"),
        (
            "sed -i 's/: shop$/: {path: shop, php: php5}/; s/^app.*/app: shop/' schedules/main.yaml"
                .to_owned(),
            "php5: not found",
        ),
    ] {
        let server = HttpServer::start();
        let shop = Shop::with_keys(YEARLY, &format!("defaults: {{alert_webhook: '{}'}}", server.url));
        shop.tick(0).silent();
        shop.shell(&breakage).ok();
        shop.tick(1).exits(2).complains("main.yaml:2: error: key `laravel`").complains(message);
        shop.sched(&["status", "--at", &minute(1)]).exits(1).says(message).says("say");
        assert!(server.bodies()[0]["text"].as_str().unwrap().contains(message), "{:?}", server.bodies());
    }
}

#[test]
#[ignore = "needs php-laravel-framework"]
fn a_timing_that_laravel_cannot_read_costs_only_its_task() {
    let shop = Shop::new(
        "$schedule->command('say a')->cron('0 9 * * * *'); $schedule->call(fn () => trace('ran'));",
    );
    shop.tick(0)
        .exits(2)
        .complains("event `say`, key `laravel`: Laravel cannot read its timing, `0 9 * * * *`");
    shop.tick(1).exits(2);
    assert_eq!((shop.trace().len(), shop.boots()), (2, 3), "it is listed only once");
}

#[test]
#[ignore = "needs php-laravel-framework"]
fn a_task_is_named_by_its_name_its_command_or_its_class_and_by_what_tells_it_from_its_twins() {
    let shop = Shop::with_keys(
        r#"$schedule->command(App\Console\Commands\SendReports::class, ['--to' => 'ops']);
        $schedule->command('say a')->name('Greet them / daily (EU)');
        $schedule->command('say hello --token=first');
        $schedule->command('say hello --token=second');
        $schedule->exec('nice node /opt/bin/thumbnails.js --all');
        $schedule->job(new App\Jobs\Report('north', 'key-one'));
        $schedule->job(new App\Jobs\Report('south', 'key-two'));
        $schedule->call(new App\Sweeper())->hourly();
        $schedule->call(new App\Sweeper())->daily();
        $schedule->call([new App\Sweeper(), 'polish']);
        $schedule->call(fn () => 1)->name('Größe prüfen');"#,
        "overrides: {Report: {enabled: false}}",
    );
    let expected = "reports:send|Greet them-daily-EU|say|say:2|thumbnails|Report:north|Report:south|Sweeper|Sweeper:2|Sweeper.polish|Größe prüfen";
    assert_eq!(shop.names().join("|"), expected);
    let listed = shop.json(&["list"]);
    assert_eq!(listed[0]["description"], "Send the reports to everyone");
    assert_eq!(column(&listed[4..8], "enabled"), ["true", "false", "false", "true"]);
    shop.sched(&["test", "Report"]).ok();
    assert_eq!(shop.trace(), ["report for north", "report for south"]);
}

#[test]
#[ignore = "needs php-laravel-framework"]
fn a_name_survives_moved_lines_a_changed_timing_and_a_new_twin() {
    let shop = Shop::new(
        "$schedule->call(fn () => trace('first'))->hourly(); $schedule->command('say a')->daily();
        $schedule->call(function () { trace('second'); })->hourly();
        $schedule->command('reports:send')->dailyAt('09:00');
        $schedule->command('reports:send')->dailyAt('17:00');",
    );
    let before = shop.names();
    shop.define(
        "$schedule->command('reports:send')->dailyAt('17:00');
        $schedule->command('reports:send')->dailyAt('08:00');
        $schedule->call(function () {
            // Now with a comment.
            trace('second');
        })->daily();
        $schedule->command('say b')->daily();
        $schedule->command('say a')->weekly();
        $schedule->call(fn () => trace('new'));
        $schedule->call(fn () => trace('first'))->when(fn () => true)->weekly();",
    );
    let after = shop.names();
    assert_eq!([6, 4, 2, 1, 0].map(|place| after[place].clone())[..], before);
    assert_eq!(after[3], "say:b");
    shop.sched(&["test", &before[0]]).ok();
    assert_eq!(shop.trace(), ["first"]);

    shop.define("$schedule->command('say c')->hourly(); $schedule->command('say a --code=0')->weekly();");
    assert_eq!(shop.names(), ["say:c", "say"]);
}

#[test]
#[ignore = "needs php-laravel-framework"]
fn work_notices_a_deploy() {
    let shop = Shop::with_keys(
        "$schedule->call(fn () => trace('old'))->name('old');",
        "overrides: {'*': {cron: '* * * * * *', without_overlapping: true}}",
    );
    let _work = shop.start(&["work"]);
    shop.await_trace("old");
    shop.write("shop/routes/more.php", "<?php $schedule->call(fn () => trace('new'))->name('new');");
    shop.await_trace("new");
}

#[test]
#[ignore = "needs php-laravel-framework"]
fn a_task_whose_arguments_are_new_at_each_boot_runs_and_keeps_its_name() {
    let shop = Shop::new(
        r#"$token = fn () => '9x' . Illuminate\Support\Str::random(12);
        $schedule->exec('echo backup >> storage/trace; true ' . $token())->name('backup');
        $schedule->job(new App\Jobs\Report('north', $token()));
        $schedule->job(new App\Jobs\Report('fixed'));
        $schedule->job(new App\Jobs\Report('south', $token()));
        foreach (['eu', 'us'] as $region) $schedule->command("say $region-" . now()->format('Ymd_His') . ' --env=' . $token());
        $cursor = cache('cursor', 0);
        $schedule->call(fn () => cache()->forever('cursor', $cursor + 1));"#,
    );
    let before = shop.names();
    (0..2).for_each(|number| shop.tick(number).silent());
    assert_eq!(before[..6], ["backup", "Report:north", "Report:fixed", "Report:south", "say:eu", "say:us"]);
    assert_eq!((shop.names(), shop.outcomes()), (before, vec!["succeeded".to_owned(); 14]));
    assert_eq!(shop.trace()[..4], ["backup", "report for north", "report for fixed", "report for south"]);
}

#[test]
#[ignore = "needs php-laravel-framework"]
fn no_other_task_runs_in_place_of_one_that_has_gone() {
    let shop = Shop::new(
        r#"cache('x');
        if (! getenv('SCHED_RUN_ID')) {
            $schedule->call(fn () => trace('listed'));
            $schedule->command('say listed');
            foreach (['a', 'b'] as $tenant) $schedule->job(new App\Jobs\Report($tenant));
        } else {
            $schedule->call(fn () => trace('another closure'));
            $schedule->command('say not-due')->yearly();
            $schedule->job(new App\Jobs\Report('b'));
        }"#,
    );
    shop.tick(0).silent();
    assert_eq!(shop.trace(), ["report for b"]);
}

#[test]
#[ignore = "needs php-laravel-framework"]
fn maintenance_mode_a_file_elsewhere_and_a_task_that_has_gone_have_it_listed_again() {
    let shop = Shop::new(
        "app()->isDownForMaintenance() || $schedule->call(fn () => trace('up')); require base_path('../shared.php');",
    );
    shop.write("shop/storage/framework/down", "{}");
    shop.write("shared.php", "");
    shop.tick(0).silent();
    shop.artisan("up").ok();
    shop.tick(1).silent();
    assert_eq!(shop.trace(), ["up"]);

    shop.write("word", "a");
    shop.write("shared.php", "<?php $schedule->call(fn () => 1)->name(file_get_contents('../word'));");
    shop.tick(2).silent();
    shop.write("word", "b");
    shop.tick(3).exits(1);
    shop.tick(4).silent();
    assert_eq!([outcomes_of(&shop, "a"), outcomes_of(&shop, "b")], ["failed succeeded", "succeeded"]);
}

#[test]
#[ignore = "needs php-laravel-framework"]
fn long_steps_and_fixed_offsets_mean_what_they_do_in_laravel() {
    let timings = [
        "cron('*/90 * * * *')",
        "cron('0 */25 * * *')",
        "daily()->timezone('+05:30')",
        "daily()->timezone('PST')",
        "daily()->timezone('GMT+2')",
    ];
    let tasks: String =
        timings.iter().map(|timing| format!("$schedule->command('say a')->{timing};")).collect();
    let next = "trace($task->nextRunDate(new DateTime('2026-07-01 00:10 UTC'))->timestamp)";
    let shop = Shop::new(&format!("{tasks} foreach ($schedule->events() as $task) {next};"));
    let listed = shop.json(&["list", "--at", "2026-07-01T00:10Z"]);
    let next_runs: Vec<String> =
        column(&listed, "next_run").iter().map(|time| unix_seconds(time).to_string()).collect();
    assert_eq!(next_runs, shop.trace());
}

#[test]
#[ignore = "needs php-laravel-framework and libfaketime"]
fn work_lists_a_schedule_that_reads_the_real_clock_in_the_minute_itself() {
    let shop =
        Shop::new("$schedule->call(fn () => trace('minute ' . getenv('SCHED_EVENT')))->name(date('i'));");
    shop.set_clock("2026-01-05T10:01:00Z");
    let _work = shop.start_as("work", with_clock(&mut shop.program(SCHED), &shop.path("clock")).arg("work"));
    shop.await_text("work.out", "working");
    shop.set_clock("2026-01-05T10:01:58Z");
    shop.await_trace("minute 02");
    assert_eq!(shop.json(&["history", "shop/02"])[0]["slot"], minute(2));
}
