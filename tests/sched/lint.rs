//! The warnings of `check`.

use crate::world::{World, column, event, schedule_file};

fn warnings(command: &str, keys: &[&str]) -> Vec<String> {
    column(&World::with_job(command, keys).sched(&["check", "--json"]).ok().json::<Vec<_>>(), "message")
}

#[test]
fn each_classic_mistake_has_a_warning_that_the_event_can_silence() {
    for (command, keys, name) in [
        ("true", &["cron: '* 3 * * *'"][..], "every_minute"),
        ("true", &["cron: '* */2 * * *'"], "every_minute"),
        ("true", &["cron: 0 0 31 4 *"], "never_due"),
        ("true", &["cron: 0 0 1 * 1"], "either_day"),
        ("true", &["cron: 30 2 * * *", "timezone: Europe/Berlin"], "clock_change"),
        ("true", &["frequency: dailyAt('01:30')", "timezone: America/New_York"], "clock_change"),
        ("cd /tmp && A=1 no-such-program 2>&1", &[], "not_on_path"),
        ("ls", &["env: {PATH: /nowhere}"], "not_on_path"),
        ("[[ -e x ]] && ls", &[], "bash_syntax"),
        ("source .env; ls", &[], "bash_syntax"),
        ("ls &> out", &[], "bash_syntax"),
        ("cp a{,.bak}", &[], "bash_syntax"),
        ("ls | gzip > out", &[], "pipeline"),
        ("ls # note", &["args: [-l]"], "args_after_comment"),
        ("true", &["env_file: .env"], "missing_path"),
        ("true", &["cron: '* */10 * * * *'"], "every_minute"),
        ("true", &["cron: '*/45 * * * *'"], "uneven_step"),
        ("true", &["frequency: cron('0 9 * * * *')"], "laravel_reading"),
        ("true", &["frequency: dailyAt('9pm')"], "laravel_reading"),
        ("ls | grep -v x", &[], "quiet_grep"),
        ("ls 2>&1 | grep ERROR", &["shell: bash -o pipefail"], "quiet_grep"),
        ("./bin/nosuch.sh", &[], "missing_path"),
        ("cd schedules && timeout 1h nice -n 5 flock -n lock ./nosuch.sh", &[], "missing_path"),
        ("sleep 30; /usr/bin/env A=1 ./nosuch.sh", &[], "missing_path"),
        ("ls >> logs/$(date +%F).log 2>&1", &[], "missing_path"),
        ("cd nosuch && ls", &[], "missing_path"),
        ("sh nosuch.sh", &[], "missing_path"),
        ("schedules/main.yaml", &[], "missing_path"),
        ("true", &["on_failure: ~/nosuch.sh"], "missing_path"),
        ("true", &["shell: nosuch"], "not_on_path"),
        ("true", &["alert_webhook: ${SLAK_URL}"], "unknown_variable"),
        ("true", &["healthcheck: https://hc-ping.com/${UUID}"], "unknown_variable"),
        ("echo ${SLAK_URL}", &["env: {SLACK_URL: x}"], "unknown_variable"),
        ("true", &["env: {PATH: '$PATH:/opt/bin'}"], "literal_variable"),
        ("echo \"issue", &[], "unclosed_quote"),
        ("date '+\\%F'", &[], "escaped_percent"),
        ("ls > out 2>&1 &", &[], "ampersand"),
        ("test -x /usr/bin/docker && docker exec -it db dump", &[], "needs_terminal"),
    ] {
        let found = warnings(command, keys);
        assert!(
            found.len() == 1 && found[0].ends_with(&format!("(ignore_warnings: {name})")),
            "{command} {keys:?}: {found:?}"
        );
        assert!(warnings(command, &[keys, &[&format!("ignore_warnings: {name}")]].concat()).is_empty());
    }
}

#[test]
fn what_only_looks_like_a_mistake_has_none() {
    for (command, keys) in [
        ("true", &["cron: '* 9-17 * * *'"][..]),
        ("true", &["cron: 30 2 * * mon", "timezone: Europe/Berlin"]),
        ("true", &["frequency: never"]),
        ("echo 'a | b [[ &> # x' \"$(ls | wc -l)\" ${HOME} || true", &["args: x"]),
        ("ls | gzip; [[ -e x ]]", &["shell: bash -o pipefail"]),
        ("if test -e x; then\n  ./local >log 2>&1 # note\nfi", &[]),
        ("command -v optional && optional", &[]),
        ("cat <<END\nnot a program\nEND", &[]),
        ("print('a | b')", &["shell: perl"]),
        ("true", &["cron: '*/7 * * * *'"]),
        ("true", &["cron: '0 */10 * * * *'"]),
        ("true", &["frequency: dailyAt('9am')->between('1am', '5pm')"]),
        ("ls | grep -q x", &[]),
        ("ls | grep -v x", &["success_codes: [0, 1]"]),
        ("ls | wc || true; echo a | wc; ls | head -1", &[]),
        ("test -x /opt/nosuch && /opt/nosuch", &[]),
        ("cp /bin/ls mine && ./mine", &[]),
        ("./mine", &["before: cp /bin/ls mine"]),
        ("cd \"$SITE\" && ./job", &[]),
        ("cd nosuch || exit 0", &[]),
        ("timeout -s KILL 5 ls", &[]),
        ("nice tar czf /nosuch/new.tgz .", &[]),
        ("sh -c 'ls'", &[]),
        ("mkdir -p logs; ls > logs/a", &[]),
        ("for DB_USERS in a; do echo $DB_USERS $RANDOM_SEED; done", &["env: {DB_USER: a, RANDOM_SEED: 1}"]),
        ("echo $FROM_THE_CONTAINER $DB_HOST2 ${SCHED_SLOT}", &["env: {DB_HOST: a, PASSWORD: 'pa$$word'}"]),
        ("true", &["alert_webhook: ${URL}", "env: {URL: 'http://a/b'}"]),
        ("date +\\%F; ls & wait", &[]),
        ("ls &", &["cron: '@reboot'"]),
    ] {
        assert_eq!(warnings(command, keys), [""; 0], "{command} {keys:?}");
    }
}

#[test]
fn a_release_folder_needs_an_app() {
    let world = World::empty();
    let events = format!("events:\n{}", event("job", "true", &[]));
    world.write("releases/42/schedules/a.yaml", &events);
    world.shell("ln -s releases/42 current; $SCHED check -s current/schedules").ok().says("release folder");
    world.write("releases/42/schedules/a.yaml", format!("app: shop\n{events}"));
    world.sched(&["check", "-s", "current/schedules"]).ok().says("all is well");
}

#[test]
fn a_program_is_looked_for_on_the_path_that_the_job_will_inherit() {
    let world = World::with_job("mine", &["cron: '@yearly'"]);
    world.write_program("bin/mine", "#!/bin/sh");
    world.shell("PATH=$PWD/bin:$PATH $SCHED check --strict").ok().says("all is well");
    world.tick(0).silent();
    world
        .shell("PATH=$PWD/bin:$PATH $SCHED check --strict")
        .exits(2)
        .says("not on the last tick's PATH; write /");
    world.shell("PATH=$PWD/bin:$PATH $SCHED run; $SCHED check --strict").ok();
}

#[test]
fn keys_that_seem_to_add_up_or_to_name_an_event_are_warned_of() {
    let world = World::new(&schedule_file(
        "defaults: {skip: test -e down, alert_webhook: '${SLAK_URL}'}",
        &[
            event("dump", "true", &["skip: test -e full"]),
            event("upload", "true", &["after: [dump]"]),
            event("both", "true", &["skip: [test -e down, test -e full]"]),
            event("neither", "true", &["skip: []"]),
            event("pasted", "true", &["frequency: daily()->evenInMaintenanceMode()"]),
        ],
    ));
    let found = world.sched(&["check", "--json", "--strict"]).exits(2).json::<Vec<_>>();
    assert_eq!(column(&found, "key"), ["alert_webhook", "skip", "after"]);
    world.sched(&["check"]).ok().says("replaces the test in `defaults`, `test -e down`").says("use `needs`");
}

#[test]
fn the_examples_have_no_warning() {
    let examples = concat!(env!("CARGO_MANIFEST_DIR"), "/schedules");
    World::empty().sched(&["check", "--strict", "-s", examples]).ok();
}

#[test]
fn a_method_for_maintenance_mode_does_not_drop_other_tests_unnoticed() {
    let pasted = event("job", "true", &["frequency: daily()->evenInMaintenanceMode()"]);
    let world = World::new(&schedule_file("defaults: {skip: [test -e down, test -e holiday]}", &[pasted]));
    world.sched(&["check"]).ok().says("`test -e holiday`");
}

#[test]
fn a_script_with_windows_line_ends_is_named() {
    let world = World::with_job("./job", &[]);
    world.write_program("job", "#!/bin/sh\r\ntrue\r\n");
    world.sched(&["check"]).ok().says("has Windows line ends");
}
