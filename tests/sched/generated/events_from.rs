//! Events that a command prints, and what serves when it does not.

use serde_json::json;

use crate::servers::HttpServer;
use crate::world::{World, column, event, eventually, minute, outcomes_of, schedule_file};

const GENERATOR: &str = "events_from: echo >> asked; . ./generator";

fn tracing(names: &[&str]) -> String {
    names.iter().map(|name| event(name, "echo $SCHED_EVENT >> trace", &[])).collect()
}

/// The generator prints the file `list`.
fn world_with(head: &str, names: &[&str]) -> World {
    let world = World::new(&format!("app: shop\n{head}\n"));
    world.write("generator", "cat list");
    world.write("list", tracing(names));
    world
}

fn names(world: &World) -> Vec<String> {
    column(&world.json(&["list"]), "name")
}

fn times_asked(world: &World) -> usize {
    world.lines("asked").len()
}

#[test]
fn generated_events_follow_the_files_own_and_get_its_defaults_and_overrides() {
    let head = "defaults: {env: {WHO: all}, cwd: work}
events_from: echo noise >&2; sed s/FROM/$WHO/g list
overrides:
  report:eu: {env: {WHO: exact}}
  'report:*': {env: {WHO: pattern}}
  '*:*s*': {frequency: never}";
    let world = World::new(&schedule_file(head, &[event("own", "echo own >> trace", &[])]));
    world.write("schedules/next.yaml", schedule_file("", &[event("last", "echo last >> work/trace", &[])]));
    world.write("work/trace", "");
    let one =
        |name| json!({"name": name, "command": "echo $SCHED_EVENT FROM $WHO >> trace", "cron": "* * * * *"});
    world.write(
        "list",
        json!([one("plain"), one("report:eu"), one("report:in"), one("report:us")]).to_string(),
    );
    world.sched(&["check"]).ok().says("6 valid events; all is well");
    world.tick(0).silent();
    assert_eq!(
        world.lines("work/trace"),
        ["own", "plain all all", "report:eu all exact", "report:in all pattern", "last"]
    );
}

#[test]
fn it_is_asked_at_each_tick_and_may_say_that_there_is_nothing() {
    let world = world_with(GENERATOR, &["a"]);
    world.tick(0).silent();
    world.write("list", format!("\u{feff}events:\r\n{}", tracing(&["b"]).replace('\n', "\r\n")));
    world.tick(1).silent();
    world.write("list", "[]");
    world.tick(2).silent();
    assert_eq!((world.lines("trace"), times_asked(&world)), (vec!["a".to_owned(), "b".to_owned()], 3));
    world.sched(&["status", "--at", &minute(2)]).ok();
}

#[test]
fn whatever_goes_wrong_the_last_good_answer_serves_and_the_app_is_unhealthy() {
    let many = "seq 100001 | sed 's/.*/- {name: e&}/'";
    for (script, reason) in [
        ("echo no database >&2; exit 3", "it failed: exit code 3: no database"),
        ("cat list; exit 1", "exit code 1"),
        ("missing-program", "not found"),
        ("kill -9 $$", "killed by SIGKILL"),
        ("true", "it printed no event"),
        ("echo events:", "it printed no event"),
        ("echo -", "it printed no event"),
        ("echo '<html>Bad Gateway</html>'", "must print a list"),
        ("echo '{\"error\": \"try later\"}'", "must print a list"),
        ("echo '[{\"name\": \"a\", \"comm'", "not valid YAML"),
        ("echo '[1, 2]'", "expected `key: value` pairs"),
        ("echo '[{name: c}]'", "needs a `command`"),
        ("printf '\\377'", "not UTF-8"),
        ("yes", "larger than 16 MiB"),
        ("printf '%0100d' 0 | tr 0 '['; printf '%0100d' 0 | tr 0 ']'", "more than 64 deep"),
        (many, "more than 100,000 events"),
    ] {
        let server = HttpServer::start();
        let world =
            world_with(&format!("{GENERATOR}\ndefaults: {{alert_webhook: '{}'}}", server.url), &["a", "b"]);
        world.tick(0).silent();
        world.write("generator", script);
        world.tick(1).exits(2).complains("main.yaml:2: error: ").complains(reason);
        assert_eq!(world.lines("trace"), ["a", "b", "a", "b"], "{script}");

        // What cron finds counts, even if it would work from here.
        world.write("generator", "cat list");
        let status = world.sched(&["status", "--at", &minute(1)]).exits(1).says(reason);
        status.says("its last good list still runs").hides("the schedule is invalid");
        world.tick(2).silent();
        world.sched(&["status", "--at", &minute(2)]).ok();
        let bodies = server.bodies();
        assert_eq!(column(&bodies, "healthy"), ["false", "true"], "{script}");
        assert!(bodies[0]["text"].as_str().unwrap().contains(reason), "{bodies:?}");
    }
}

#[test]
fn one_that_hangs_is_stopped_and_delays_no_command_that_only_finds_runs() {
    let world = world_with(GENERATOR, &["a"]);
    world.tick(0).silent();
    world.write("generator", "echo $$ > pid; exec sleep 600");
    world.sched(&["kill", "a"]).ok();
    assert_eq!((outcomes_of(&world, "a"), times_asked(&world)), ("succeeded".to_owned(), 1));
    world.tick(1).exits(2).complains("it gave no answer in 30s");
    assert_eq!(world.lines("trace"), ["a", "a"]);
    crate::world::await_death(crate::world::pid_of(&world.read("pid")));
}

#[test]
fn one_that_has_never_worked_alerts_the_defaults_and_holds_back_nothing_else() {
    let server = HttpServer::start();
    let head = format!("defaults: {{alert_webhook: '{}', env: {{KEY: hunter2}}, secrets: KEY}}", server.url);
    let world =
        World::new(&format!("app: shop\n{head}\nevents_from: echo bad $KEY >&2; false\noverrides: {{a: }}"));
    world.write("schedules/other.yaml", format!("app: other\nevents:\n{}", tracing(&["other"])));
    world.tick(0).exits(2).complains("bad ***").hides("hunter2");
    assert_eq!(world.lines("trace"), ["other"]);
    assert_eq!(column(&server.bodies(), "app"), ["shop"]);
    world.sched(&["check"]).exits(2).hides("matches no");
    world.sched(&["status", "--at", &minute(0)]).says("bad ***").hides("still runs");
}

#[test]
fn an_event_with_a_mistake_keeps_its_last_good_version_while_the_others_move_on() {
    let world = world_with(GENERATOR, &["kept", "gone"]);
    world.tick(0).silent();
    world.write("list", tracing(&["new"]) + &event("kept", "false", &["timeout: soon"]));
    let error = "main.yaml:2: error: event `kept`, key `timeout`: `soon` is not a duration";
    world.tick(1).exits(2).complains(error).complains("(line 6 of the generator's output)");
    assert_eq!(world.lines("trace")[2..], ["new", "kept"]);
    world.sched(&["status", "--at", &minute(1)]).exits(1).says("new");
    world.tick(2).exits(2);
    world.write("generator", "false");
    world.tick(3).exits(2);
    assert_eq!(world.lines("trace")[4..], ["new", "kept", "new", "kept"]);
}

#[test]
fn an_answer_serves_until_its_refresh_a_watched_file_or_the_generator_changes() {
    let head = |keys: &str| format!("events_from: {{command: 'echo >> asked; cat list', {keys}}}");
    let world = world_with(&head("watch: [list, tenants, absent]"), &["a"]);
    world.write("tenants/deep/north", "1");
    (0..2).for_each(|number| world.tick(number).silent());
    assert_eq!((names(&world), times_asked(&world)), (vec!["a".to_owned()], 1));
    let changes =
        ["echo 2 > tenants/deep/north", "rm tenants/deep/north", "touch absent", "sed -i s/a$/b/ list"];
    for (change, number) in changes.into_iter().zip(1..) {
        world.shell(change).ok();
        (0..2).for_each(|more| world.tick(2 * number + more).silent());
        assert_eq!(times_asked(&world), 1 + number as usize, "{change}");
    }
    assert_eq!(world.lines("trace").last().unwrap(), "b");

    world.schedule(&format!("app: shop\n{}", head("refresh: 300ms")));
    eventually(
        || world.tick(20).code == 0 && times_asked(&world) >= 7,
        || "it was not asked again".to_owned(),
    );
}

#[test]
fn a_file_that_changes_while_the_generator_runs_is_not_missed() {
    let world = world_with("events_from: {command: . ./generator, watch: list}", &["a"]);
    // File times are coarser than the clock.
    world.write("generator", "cat list; sleep 0.05; sed -i s/a$/b/ list");
    (0..2).for_each(|number| world.tick(number).silent());
    assert_eq!(world.lines("trace"), ["a", "b"]);
}

#[test]
fn check_and_a_dry_run_always_ask_and_store_nothing() {
    let world = world_with("events_from: {command: cat list, refresh: 1h}", &["a"]);
    world.sched(&["check"]).ok();
    world.sched(&["run", "--dry-run"]).ok().says("# a: would run");
    assert!(!world.has("state"));

    world.tick(0).silent();
    world.write("list", tracing(&["b"]));
    world.sched(&["run", "--dry-run"]).ok().says("# b: would run");
    world.write("list", "nonsense");
    world.sched(&["check"]).exits(2);
    world.tick(1).silent();
    assert_eq!(world.lines("trace"), ["a", "a"]);
}

#[test]
fn a_tick_does_not_trust_what_a_persons_shell_was_told() {
    let world = world_with("events_from: {command: 'cat ${LIST:-list}', refresh: 1h}", &["a"]);
    world.write("mine", tracing(&["mine"]));
    world.shell("LIST=mine $SCHED list").ok().says("mine");
    world.tick(0).silent();
    assert_eq!(world.lines("trace"), ["a"]);
}

#[test]
fn a_generator_that_calls_sched_does_not_ask_itself() {
    let world = world_with("events_from: echo >> asked; $SCHED list >&2; cat list", &["a"]);
    world.tick(0).silent();
    assert_eq!(times_asked(&world), 1);
}

#[test]
fn mistakes_in_its_keys_and_in_overrides_name_their_lines() {
    for (head, message) in [
        ("events_from:\n  comand: cat list", ":3: error: key `events_from`: unknown key `comand`"),
        ("events_from: {refresh: 1h}", ":2: error: key `events_from`: it has no `command`"),
        (
            "events_from:\n  command: x\n  refresh: 5",
            ":4: error: key `events_from`: `refresh`: `5` has no unit",
        ),
        ("events_from: [python3, list.py]", "expected text, not a list"),
        ("laravel: true", "give the application's folder"),
        ("laravel: {pth: .}", "did you mean `path`?"),
        ("events_from: cat list\noverrides: [a]", ":3: error: key `overrides`"),
        ("events_from: cat list\noverrides:\n  a: {name: c}", ":4: error: key `name`: an override cannot"),
    ] {
        world_with(head, &["a"]).sched(&["check"]).exits(2).says(message);
    }
    let overriding =
        |line| world_with(&format!("events_from: cat list\noverrides:\n  {line}"), &["first", "second"]);
    let world = overriding("first: {retris: 1}");
    world.sched(&["check"]).exits(2).says(":4: error: key `retris`");
    assert_eq!(names(&world), ["second"]);
    let warning = ":4: warning: key `overrides`: `secnd` matches no generated event; did you mean `second`?";
    overriding("secnd: {retries: 1}").sched(&["check"]).ok().says(warning);

    let world = world_with(&format!("{GENERATOR}\ndefaults: {{usr: nobody}}"), &["a"]);
    world.sched(&["check"]).exits(2);
    assert_eq!(times_asked(&world), 0);
}

#[test]
fn work_follows_a_generator_and_no_slot_waits_for_it() {
    let each_second = |name| event(name, "echo $SCHED_EVENT >> trace", &["cron: '* * * * * *'"]);
    let world = World::new("app: shop\nevents_from: {command: . ./generator, watch: generator}");
    world.write("generator", "exit 9");
    let _work = world.start(&["work"]);
    world.await_text("work.err", "exit code 9");
    world.write("list", each_second("a"));
    world.write("generator", "cat list");
    world.await_text("trace", "a");

    world.write("list", each_second("b"));
    world.write("generator", format!("touch waiting; {}; cat list", crate::world::AWAIT_GO));
    world.await_file("waiting");
    world.await_lines("trace", world.lines("trace").len() + 2);
    world.go();
    world.await_text("trace", "b");

    // Its failure keeps its events, and does not block an edit of the file.
    world.write("generator", "exit 8");
    world.await_text("work.err", "exit code 8");
    world.schedule(&schedule_file("events_from: exit 8", &[each_second("own")]));
    world.await_text("trace", "own");
    world.write("trace", "");
    world.await_text("trace", "b");
}
