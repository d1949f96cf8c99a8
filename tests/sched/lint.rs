//! The warnings of `check`.

use crate::world::{World, column, event};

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
        ("print('a | b')", &["shell: python3"]),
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
