//! Crontabs, imported and run in place, and Laravel's list.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::world::{Ran, World, column};

/// Writes the crontab to `tab` and its import to `tab.yaml`.
fn import(crontab: &str) -> (World, Ran) {
    let world = World::empty();
    world.write("tab", crontab);
    world.shell("for name in job poll rotate report; do ln -s /bin/true $name; done").ok();
    let ran = world.sched(&["import", "crontab", "tab"]);
    world.write("tab.yaml", &ran.out);
    (world, ran)
}

fn yaml(ran: &Ran) -> Value {
    serde_yaml::from_str(&ran.out).unwrap()
}

const BOTH: [[&str; 2]; 2] = [["--crontab", "tab"], ["--schedule", "tab.yaml"]];

#[test]
fn variables_apply_downwards_and_literally() {
    let (world, ran) = import(
        "   # 0 3 * * * /opt/old.sh
* * * * * echo \"[$LABEL]\" $PWD
PATH = $HOME/bin:/usr/bin
LABEL=\"  night shift \"
TZ=Asia/Kolkata
SHELL=/bin/bash
* * * * * echo \"[$LABEL]\" $PATH $TZ ${BASH_VERSION:+bash}",
    );
    ran.ok().complains("tab:3: warning: cron does not expand").says("# 0 3 * * * /opt/old.sh");
    for source in BOTH {
        let output = |name| world.sched(&[&source[..], &["test", name]].concat()).ok().out;
        assert_eq!(output("echo"), format!("[] {}\n", world.root().canonicalize().unwrap().display()));
        assert_eq!(output("echo-2"), "[  night shift ] $HOME/bin:/usr/bin Asia/Kolkata bash\n");
        assert_eq!(column(&world.json(&[&source[..], &["list"]].concat()), "timezone"), ["UTC"; 2]);
    }
}

#[test]
fn each_kind_of_line_keeps_its_meaning() {
    for (lines, expected, warning) in [
        (
            "MAILTO=a@example.com,b@example.com\n@daily ./job",
            json!({"email_output_to": ["a@example.com", "b@example.com"]}),
            "",
        ),
        (
            "MAILTO=a@example.com\nMAILTO=\"\"\n@reboot ./job",
            json!({"email_output_to": null, "cron": "@reboot"}),
            "",
        ),
        (
            "CRON_TZ=Asia/Kolkata\n@daily ./job",
            json!({"timezone": "Asia/Kolkata"}),
            "Debian's cron ignores it",
        ),
        (
            "5 1 * * * tar czf /b/etc-$(date +\\%F).tgz /etc",
            json!({"name": "tar-czf", "command": "tar czf /b/etc-$(date +%F).tgz /etc"}),
            "",
        ),
        ("0 9 * * mon cat%Stand-up%Room 4", json!({"command": "cat", "stdin": "Stand-up\nRoom 4\n"}), ""),
        (
            r"@daily printf 'a\\b\c'%one\%two\\%three",
            json!({"command": r"printf 'a\b\c'", "stdin": "one%two\\%three\n"}),
            "at the first `%`",
        ),
        (
            "09,39\t8-18/2\t* jan-mar Mon-Fri\tLANG=C ./poll",
            json!({"name": "poll", "command": "LANG=C ./poll", "cron": "09,39 8-18/2 * jan-mar Mon-Fri"}),
            "",
        ),
        (
            "0 4 * * 7 ./rotate --tag '#7' # weekly",
            json!({"command": "./rotate --tag '#7' # weekly", "run_in_background": true, "cwd": "~"}),
            "",
        ),
        ("0 0 */2 * 1 ./job", json!({"cron": "0 0 */2 * *", "days": ["mon"]}), ""),
        ("0 0 3 * */3 ./job", json!({"cron": "0 0 3 * *", "days": ["sun", "wed", "sat"]}), ""),
        ("0 0 1-7 * 1 ./job", json!({"cron": "0 0 1-7 * 1", "days": null}), "either matches"),
        ("*/90 * * * * ./job", json!({"cron": "*/60 * * * *"}), "tab:1: warning: the step"),
        ("0 22-2,5 * * * ./job", json!({"cron": "0 5 * * *"}), "runs backwards"),
        ("0 0 * * fri-sun ./job", json!({"enabled": false}), "runs backwards"),
        (
            "# Nightly\r\n# report\r\n0 2 * * * ./report\r",
            json!({"command": "./report", "description": "Nightly report"}),
            "",
        ),
        ("0 2 * * * ./report &> r.log", json!({"command": "./report &> r.log"}), "running in the background"),
        (
            "@hourly cd /srv/gone && nice -n 5 /usr/bin/php8.2 artisan queue:prune",
            json!({"name": "queue:prune"}),
            "/srv/gone does not exist",
        ),
    ] {
        let (world, ran) = import(lines);
        let event = &yaml(&ran)["events"][0];
        expected
            .as_object()
            .unwrap()
            .iter()
            .for_each(|(key, value)| assert_eq!(event[key], *value, "{lines}: {key}"));
        assert_eq!(ran.ok().complains(warning).err.is_empty(), warning.is_empty(), "{lines}");
        world.sched(&["check", "-s", "tab.yaml"]).ok();
        world.sched(&["check", "--crontab", "tab"]).ok().says(warning);
    }
}

#[test]
fn no_line_is_dropped_silently() {
    let (world, ran) =
        import("* * * * * touch good\n61 * * * * a\n0 0 L * * b\n* * * * *\nTOKEN=\"hunter2\n@every 5m c\n");
    let ran = ran.exits(2).says("NOT IMPORTED, line 2").says("61 * * * * a");
    assert!(
        (2..=6).all(|line| ran.err.contains(&format!("tab:{line}: error"))) && !ran.err.contains("hunter2"),
        "{}",
        ran.err
    );
    world.sched(&["--crontab", "tab", "run", "--wait"]).exits(2).complains("tab:2: error");
    assert!(world.has("good"));
}

#[test]
fn shared_settings_go_under_defaults() {
    let (_, ran) = import("A=1\nB=1\n@daily true\nB=2\n@daily true\n");
    let expected = json!({
        "defaults": {"run_in_background": true, "cwd": "~", "env": { "A": "1", "SHELL": "/bin/sh" }},
        "events": [
            {"name": "true", "command": "true", "cron": "@daily", "env": {"B": "1"}},
            {"name": "true-2", "command": "true", "cron": "@daily", "env": {"B": "2"}},
        ],
    });
    assert_eq!(yaml(&ran), expected);
}

#[test]
fn debians_own_crontabs_import_whole() {
    let text = include_str!("../crontabs/debian");
    let world = World::empty();
    // Only root is sure to have an account here.
    world.write(
        "tab",
        text.replace("\tlogcheck ", "\troot ")
            .replace(" logcheck ", " root ")
            .replace(" munin ", " root ")
            .replace("www-data", "root"),
    );
    let imported = yaml(&world.sched(&["import", "crontab", "--system", "tab"]).ok());
    let jobs: Vec<&str> = text
        .lines()
        .filter(|line| line.starts_with(|first: char| first.is_ascii_digit() || "*@".contains(first)))
        .collect();
    let events = imported["events"].as_array().unwrap();
    assert_eq!((events.len(), &imported["defaults"]["user"]), (jobs.len(), &json!("root")));
    for (event, line) in events.iter().zip(jobs) {
        assert!(line.replace("\\%", "%").trim_end().ends_with(event["command"].as_str().unwrap()), "{line}");
        assert!(
            line.split_whitespace()
                .collect::<Vec<_>>()
                .join(" ")
                .starts_with(event["cron"].as_str().unwrap()),
            "{line}"
        );
    }
    assert_eq!(column(events, "name")[..2], ["run-parts-cron.hourly", "run-parts-cron.daily"]);
    assert_eq!(world.json(&["list", "--system-crontab", "tab"]).len(), events.len());
}

#[test]
fn a_crontabs_jobs_start_side_by_side_under_work() {
    let world = World::empty();
    world.write("cron.d/jobs", "@reboot while [ ! -e second ] && [ -e cron.d ]; do sleep 0.02; done; touch first\n@reboot touch second\n");
    world.write("cron.d/jobs.dpkg-old", "nonsense");
    let _work = world.start(&["--crontab", "cron.d", "work"]);
    world.await_file("first");
    assert_eq!(world.read("work.err"), "");
}

fn crontab() -> impl Strategy<Value = String> {
    let field = |low: u32, high: u32| {
        prop_oneof![
            3 => Just("*".to_owned()),
            1 => (1..high * 2).prop_map(|step| format!("*/{step}")),
            2 => (low..=high, low..=high, low..=high).prop_map(|(a, b, c)| format!("{a}-{b},{c}")),
        ]
    };
    let text = "[ -~é日\t\u{85}\u{2028}]{0,14}";
    let job =
        (field(0, 59), field(0, 23), field(1, 31), field(1, 12), field(0, 7), "[^\\x00\\n\\r%]{0,10}", text)
            .prop_map(|(a, b, c, d, e, comment, input)| {
                format!("{a} {b} {c} {d} {e} echo \"[$A][$B]\"; cat # {comment} %{input}")
            });
    let variable = (select(&["A", "B"][..]), select(&["=", " = "][..]), text)
        .prop_map(|(name, sign, value)| format!("{name}{sign}{value}"));
    let line = prop_oneof![3 => job, 3 => variable, 1 => text.prop_map(|text| format!("#{text}")), 1 => Just("CRON_TZ=America/Havana".to_owned())];
    prop::collection::vec(line, 0..9).prop_map(|lines| lines.join("\n"))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 30, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_import_and_the_file_in_place_agree(crontab in crontab()) {
        let (world, _) = import(&crontab);
        let [in_place, imported] = BOTH.map(|source| {
            let sched = |arguments: &[&str]| world.sched(&[&source[..], arguments].concat());
            let listed: Vec<Value> = sched(&["list", "--json"]).json();
            let slots: Vec<Value> = sched(&["next", "--json", "--from", "2027-01-01", "--count", "300"]).json();
            let outputs: Vec<_> = column(&listed, "name").iter().map(|name| sched(&["test", name]).ok().out).collect();
            (column(&listed, "command"), column(&listed, "description"), column(&slots, "event"), column(&slots, "at"), outputs)
        });
        prop_assert_eq!(in_place.0.len(), crontab.matches("; cat # ").count());
        prop_assert_eq!(in_place, imported);
    }
}

#[test]
fn laravels_list_imports_with_its_gaps_stated() {
    let world = World::empty();
    let entry = |expression,
                 command,
                 description: Option<&str>,
                 repeat: Option<u32>,
                 environments: &[&str]| {
        json!({"expression": expression, "command": command, "description": description, "timezone": "Europe/Berlin",
            "next_due_date": "2027-01-01 00:00:00 +01:00", "has_mutex": false, "repeat_seconds": repeat, "environments": environments})
    };
    let list = json!([
        entry(
            "0 13 * * 1-5",
            "php artisan emails:send 'O'\\''Brien'",
            Some("Send mail"),
            None,
            &["production"]
        ),
        entry("* * * * *", "Closure at: routes/console.php:12", None, None, &[]),
        entry("* * * * *", "App\\Jobs\\Heartbeat", Some("App\\Jobs\\Heartbeat"), None, &[]),
        entry("* * * * *", "node /home/forge/poll.js", None, Some(10), &[]),
    ]);
    world.write("list.json", list.to_string());
    let ran =
        world.shell("$SCHED import laravel - < list.json").exits(2).complains("entry 2").complains("entry 3");
    let ran = ran
        .complains("withoutOverlapping")
        .says("withoutOverlapping")
        .says("# NOT IMPORTED, entry 2: `Closure at: routes/console.php:12`");
    let expected = json!({
        "defaults": {"timezone": "Europe/Berlin"},
        "events": [
            {"name": "emails:send", "description": "Send mail", "command": "php artisan emails:send 'O'\\''Brien'",
                "cron": "0 13 * * 1-5", "environments": ["production"]},
            {"name": "poll", "command": "node /home/forge/poll.js", "cron": "*/10 * * * * *"},
        ],
    });
    assert_eq!(yaml(&ran), expected);
    world
        .shell("echo 'No scheduled tasks' | $SCHED import laravel -")
        .exits(2)
        .complains("schedule:list --json");
}

#[test]
fn every_kind_of_line_end_gives_the_same_schedule() {
    let world = World::empty();
    let imported = ["\n", "\r\n", "\r"].map(|end| {
        world.write("tab", ["# Nightly", "A=1", "0 3 * * * true", ""].join(end));
        world.sched(&["import", "crontab", "tab"]).ok().says("command: \"true\"").out
    });
    assert_eq!([&imported[1], &imported[2]], [&imported[0]; 2]);
}

#[test]
fn messages_speak_of_what_is_imported_and_not_of_a_schedule_file() {
    let (world, ran) = import("* * * * * echo \"open\n");
    assert!(ran.err.contains("never closed") && !ran.err.contains("YAML"), "{}", ran.err);
    world.shell("$SCHED check --crontab - < tab 2>&1").says("never closed").hides("YAML");
    for kind in ["crontab", "laravel"] {
        world.sched(&["import", kind, "missing"]).exits(2).complains("missing: error: there is no such file");
    }
    world.sched(&["import", "crontab", "."]).exits(2).complains("this is a folder");
}
