//! `sched diff`

use serde_json::{Value, json};

use crate::world::{Ran, World, assert_includes, column, event, schedule_file};

const FROM: &str = "2027-03-10T10:00:00Z";

fn diff(world: &World, old: &str, new: &str, flags: &[&str]) -> Ran {
    world.write("old/schedules/main.yaml", old);
    world.write("new/schedules/main.yaml", new);
    world.sched(&[&["diff", "old/schedules", "new/schedules", "--from", FROM], flags].concat())
}

fn changes(old: &str, new: &str) -> Vec<Value> {
    let ran = diff(&World::empty(), old, new, &["--json"]);
    let changes: Vec<Value> = ran.json();
    ran.exits((!changes.is_empty()).into());
    changes
}

/// The change to one event whose keys were, and are, these.
fn change(old: &[&str], new: &[&str]) -> Value {
    let [old, new] = [old, new].map(|keys| schedule_file("", &[event("job", "true", keys)]));
    changes(&old, &new).pop().unwrap_or_default()
}

#[test]
fn it_says_in_sentences_what_changes() {
    let old = [
        event("backup", "./backup", &["cron: 0 2 * * *", "without_overlapping: true"]),
        event("gone", "./gone", &["cron: 0 0 1 * *"]),
        event("mail", "./mail", &[]),
        event("same", "./same", &[]),
    ];
    let new = [
        event("backup", "./backup --all", &["cron: 0 2 * * mon-fri", "timeout: 90m"]),
        event("send-mail", "./mail", &["renamed_from: mail"]),
        event("same", "./same", &[]),
        event("invoices", "./invoices", &["frequency: businessDay(3, '09:00')", "timezone: Europe/Berlin"]),
    ];
    let world = World::empty();
    let ran = diff(&world, &schedule_file("", &old), &schedule_file("", &new), &[]).exits(1);
    let expected = "\
backup changes.
  `command` changes
  `cron` changes from `0 2 * * *` to `0 2 * * mon-fri`
  `without_overlapping` changes from `true` to `false`
  `timeout` is set to `1h 30m`
  it loses 8 slots: 2027-03-13 02:00, 2027-03-14 02:00, 2027-03-20 02:00 and 5 more (UTC)
  warning: it loses its lock, so its runs may overlap
send-mail is renamed from mail.
invoices is added, and runs at 09:00 on the 3rd business day of every month.
  it gains 1 slot: 2027-04-05 09:00 (Europe/Berlin)
gone is removed.
  it loses 1 slot: 2027-04-01 00:00 (UTC)

4 changes, 1 warning. Slots are counted for 30 days from 2027-03-10 10:00:00.
";
    assert_eq!((ran.out.as_str(), ran.err.as_str()), (expected, ""));
    assert!(!world.has("state"));
    let changes = changes(&schedule_file("", &old), &schedule_file("", &new));
    assert_eq!(column(&changes, "change"), ["changed", "renamed", "added", "removed"]);
    let keys = ["command", "cron", "without_overlapping", "timeout"];
    let first = json!({"app": "shop", "event": "backup", "keys": keys, "slots_lost": 8, "slots_gained": 0});
    assert_includes(&changes[0], &first);
}

#[test]
fn what_has_no_effect_is_no_change() {
    let old = "events:\n- {name: a, command: x, cron: 0 2 * * *, timeout: 1h, env: {A: 1, B: 2}, retries: 0}\n\
               - {name: b, command: y, cron: 0 2 * * *, timeout: 3600s, cwd: sub, needs: a}";
    let new = "# New layout\ndefaults: {cron: '0 2 * * *', timeout: 60m}\nevents:\n\
               - {name: b, command: y, cwd: sub, needs: [a]}\n- {name: a, command: x, env: {B: 2, A: 1}}";
    // They have no `app`, and lie in two folders.
    assert_eq!(diff(&World::empty(), old, new, &[]).ok().out, "No event changes.\n");
    assert!(changes(old, new).is_empty());
}

#[test]
fn a_change_to_any_key_is_seen() {
    let schema: Value = World::empty().sched(&["schema"]).json();
    let keys = crate::editors::event_keys(&schema);
    let make_the_event = ["name", "for_each", "laravel_task"];
    let mut seen = 0;
    for (key, property) in keys.iter().filter(|(key, _)| !key.contains(char::is_uppercase)) {
        let mut old = json!({"name": "job", "command": "true", "cron": "@daily", "timezone": "UTC"});
        match key.as_str() {
            "on_holiday" => old["calendar"] = "office".into(),
            "labels" => old["route"] = "first".into(),
            "catch_up_all" => old["catch_up"] = true.into(),
            "alert_after" | "recover_after" | "remind_every" => old["on_alert"] = "true".into(),
            key if make_the_event.contains(&key) => continue,
            _ => {}
        }
        let mut new = old.clone();
        if key == "frequency" || key == "once" {
            new["cron"] = Value::Null;
        }
        new[key] = match property["examples"][0].clone() {
            Value::Bool(_) => (key != "enabled").into(),
            example => example,
        };
        let [old, new] = [old, new].map(|event| {
            let events = [event, json!({"name": "report", "command": "true", "cron": "@daily"})];
            json!({"app": "shop", "calendars": {"office": {}}, "pools": {"db": 1}, "events": events})
                .to_string()
        });
        let changes = changes(&old, &new);
        assert!(
            changes.len() == 1 && changes[0]["keys"].as_array().unwrap().contains(&json!(key)),
            "{key}: {changes:?}"
        );
        seen += 1;
    }
    assert!(seen > 60);
}

#[test]
fn slots_are_counted_as_they_would_come() {
    for (old, new, lost, gained) in [
        (&["cron: 0 2 * * *"][..], &["cron: 0 3 * * *"][..], 30, 30),
        (&["cron: 0 2 * * *"], &["frequency: dailyAt('02:00')"], 0, 0),
        (&["cron: '*/2 * * * *'"], &["cron: '*/3 * * * *'"], 14_400, 7200),
        (&["cron: 0 12 * * *"], &["cron: 0 13 * * *", "timezone: Europe/Berlin"], 12, 12),
        (&["cron: '@daily'"], &["cron: '@daily'", "enabled: false"], 30, 0),
        (&["cron: '@daily'", "environments: staging"], &["cron: '@daily'"], 0, 30),
        (&["cron: '@daily'"], &["cron: '@daily'", "ends_at: 2027-03-31"], 9, 0),
        (&["frequency: never"], &["cron: null", "once: 2027-03-10 10:00"], 0, 1),
        (&["frequency: never"], &["cron: null", "once: 2027-04-09 10:00"], 0, 0),
    ] {
        assert_includes(&change(old, new), &json!({"slots_lost": lost, "slots_gained": gained}));
    }
    let [old, new] = ["'@daily'", "'@hourly'"]
        .map(|cron| schedule_file("", &[event("job", "true", &[&format!("cron: {cron}")])]));
    diff(&World::empty(), &old, &new, &["--days", "2"]).exits(1).says("it gains 46 slots");
}

#[test]
fn an_edit_of_a_calendar_file_or_a_pool_shows_in_their_events() {
    let events = [
        event("pay", "true", &["frequency: businessDay(1)", "calendar: office"]),
        event("export", "true", &["pool: db"]),
    ];
    let [old, new] = [4, 2].map(|limit| {
        schedule_file(&format!("pools: {{db: {limit}}}\ncalendars: {{office: {{file: days}}}}"), &events)
    });
    let world = World::empty();
    world.write("old/days", "2027-12-24\n");
    world.write("new/days", "2027-04-01\n2027-12-24\n");
    diff(&world, &old, &new, &[])
        .exits(1)
        .says("the closed days of its `calendar` `office` change\n  it loses 1 slot: 2027-04-01 00:00 (UTC)\n  it gains 1 slot: 2027-04-02")
        .says("`pool` changes from `db (4 at once)` to `db (2 at once)`")
        .says("0 warnings");
}

#[test]
fn it_warns_of_what_is_risky_and_of_nothing_else() {
    let alert = "alert_webhook: http://localhost/hook";
    for (old, new, warning) in [
        (&["cron: 0 3 * * *"][..], &["cron: '* 3 * * *'"][..], "it has 60 times as many slots"),
        (&["cron: 0 3 * * *"], &["cron: 0 3 30 2 *"], "it will never be due"),
        (
            &["cron: 0 6 1 * *"],
            &["cron: 0 6 15 * *"],
            "2027-03-01 06:00 is followed by one at 2027-03-15 06:00, so it may do the same work twice",
        ),
        (
            &["cron: 0 6 15 * *"],
            &["cron: 0 6 1 * *"],
            "2027-02-15 06:00 is followed by one at 2027-04-01 06:00, so it may leave a period out",
        ),
        (&["mutex: a"], &["mutex: b"], "its lock changes from `a` to `b`"),
        (&["on_one_server: true"], &[], "every host runs it"),
        (&[alert], &[], "reports its failures any more"),
        (&["cron: 0 2 * * *"], &["cron: 0 3 * * *"], ""),
        (&["cron: 0 * * * *"], &["cron: 5 * * * *"], ""),
        (&["cron: 0 2 * * *"], &["cron: 0 2 * * mon"], ""),
        (&[alert], &["healthcheck: http://localhost/ping"], ""),
        (&["without_overlapping: true"], &["enabled: false"], ""),
        (&["without_overlapping: true", "renamed_from: before"], &["without_overlapping: true"], ""),
    ] {
        let warnings = change(old, new)["warnings"].as_array().unwrap().clone();
        assert!(
            warnings.len() == usize::from(!warning.is_empty())
                && json!(warnings).to_string().contains(warning),
            "{new:?}: {warnings:?}"
        );
    }
}

#[test]
fn it_warns_of_work_that_a_calendar_moves_into_the_past() {
    let warnings = |timing, old: &str, new: &str| {
        let [old, new] = [old, new].map(|dates| {
            let job = event("job", "true", &[timing, "calendar: office", "on_holiday: previous"]);
            schedule_file(&format!("calendars: {{office: {{dates: [{dates}]}}}}"), &[job])
        });
        column(&changes(&old, &new), "warnings").join(" ")
    };
    let moved = "work that was yet to come moves to 2027-03-10 09:00, and is missed";
    assert!(warnings("cron: 0 9 11 * *", "", "03-11").contains(moved));
    assert!(warnings("frequency: businessDay(8, '09:00')", "03-01", "").contains(moved));
    // It merges with a slot that has come, or moves to one that is still ahead.
    assert_eq!(warnings("cron: 0 9 * * *", "", "03-11"), "[]");
    assert_eq!(warnings("cron: 0 11 11 * *", "", "03-11"), "[]");
}

#[test]
fn it_warns_of_the_children_of_a_parent_that_is_switched_off() {
    let with = |parent: &[&str], child: &str| {
        schedule_file(
            "",
            &[event("parent", "true", parent), event("child", "true", &["needs: parent", child])],
        )
    };
    let old = with(&[], "enabled: true");
    for off in ["enabled: false", "environments: staging"] {
        diff(&World::empty(), &old, &with(&[off], "enabled: true"), &[])
            .says("it is needed by `child`, which will be skipped");
        diff(&World::empty(), &old, &with(&[off], off), &[]).says("0 warnings");
    }
}

#[test]
fn it_warns_of_a_rename_without_renamed_from() {
    let warnings = |old: String, new: String| {
        let changes = changes(&schedule_file("", &[old]), &schedule_file("", &[new]));
        column(&changes, "warnings").join(" ")
    };
    let plain = warnings(event("backup", "./dump", &[]), event("dump", "./dump", &["env: {A: 1}"]));
    assert_eq!(
        plain.matches("`dump` looks like `backup` renamed; without `renamed_from: backup`").count(),
        2
    );
    let copies = "for_each: {T: [a, b]}";
    let family = warnings(event("bill", "./bill", &[copies]), event("invoice", "./bill", &[copies]));
    assert!(
        family.contains("`invoice:b` looks like `bill:b` renamed; without `renamed_from: bill` it"),
        "{family}"
    );
    assert!(
        !warnings(event("bill", "./bill", &[copies]), event("bill", "./bill", &["for_each: {T: [a, c]}"]))
            .contains("like")
    );
    assert!(!warnings(event("a", "./a", &[]), event("b", "./b", &[])).contains("like"));
    let old = schedule_file("", &[event("a", "./a", &[])]);
    diff(&World::empty(), &old, &old.replace("shop", "store"), &[])
        .exits(1)
        .says("`a` moves from the app `shop` to `store`");
}

#[test]
fn it_warns_of_a_timeout_that_recent_runs_have_exceeded() {
    let with = |name, keys: &[&str]| schedule_file("", &[event(name, "sleep 0.3", keys)]);
    let world = World::new(&with("job", &[]));
    (0..2).for_each(|number| world.tick(number).silent());
    let warning = "warning: its `timeout` of 200ms would have stopped 2 of its last 2 successful runs, which took up to";
    diff(&world, &with("job", &[]), &with("job", &["timeout: 200ms"]), &[]).exits(1).says(warning);
    diff(&world, &with("job", &[]), &with("new", &["timeout: 200ms", "renamed_from: job"]), &[])
        .says(warning);
    diff(&world, &with("job", &[]), &with("job", &["timeout: 1h"]), &[]).exits(1).says("0 warnings");
    // As in CI, which has no state and no Redis.
    let [old, new] = ["retries: 0", "timeout: 1ms"].map(|key| with("job", &["on_one_server: true", key]));
    assert_eq!(diff(&World::empty(), &old, &new, &[]).exits(1).err, "");
}

#[test]
fn it_shows_no_secret() {
    let with = |secret: &str| {
        let keys = "env: {A: S}\nargs: [S]\nstdin: S\nparams: {a: S}\nbefore: S\nwhen: S\nshell: S\nhealthcheck: http://h/S\n\
                    alert_webhook: {url: 'http://h/S', headers: {A: S}}\non_alert: S\nalert_email: S@example.com";
        let keys = keys.replace('S', secret);
        let keys: Vec<&str> = keys.lines().collect();
        schedule_file(
            "",
            &[event("job", secret, &keys), event(&secret.replace("hunter", "n"), secret, &keys)],
        )
    };
    for flags in [&[][..], &["--json"]] {
        diff(&World::empty(), &with("hunter1"), &with("hunter2"), flags)
            .exits(1)
            .says("alert_webhook")
            .hides("hunter");
    }
}

#[test]
fn it_runs_a_generator_only_when_told_to() {
    let with = |head: &str| {
        let events = [event("child", "touch ran", &["needs: made", "when: touch ran"])];
        schedule_file(&format!("events_from: touch ran; cat list\n{head}"), &events)
    };
    let world = World::empty();
    world.write("old/list", "[{name: made, command: x, cron: '@daily'}]");
    world.write("new/list", "[{name: made, command: x, cron: '@weekly'}]");
    diff(&world, &with(""), &with("# A remark"), &[]).ok().complains("generated events were not compared");
    let changes: Value =
        diff(&world, &with(""), &with("overrides: {made: {enabled: false}}"), &["--json"]).exits(1).json();
    assert_includes(&changes[0], &json!({"app": "shop", "event": "", "keys": ["overrides"]}));
    assert!(!world.has("old/ran") && !world.has("new/ran"));
    let ran = diff(&world, &with(""), &with(""), &["--generate"]).exits(1).says("made changes.");
    assert!(ran.err.is_empty() && world.has("new/ran") && !world.has("state"));
}

#[test]
fn trouble_gives_status_2_and_no_comparison() {
    let (world, good) = (World::empty(), schedule_file("", &[event("job", "true", &[])]));
    let bad = schedule_file("", &[event("job", "true", &["pool: db"])]);
    assert_eq!(diff(&world, &good, &bad, &[]).exits(2).complains("new/schedules/main.yaml:").out, "");
    diff(&world, &bad, &good, &[]).exits(2).complains("old/schedules/main.yaml:");
    world.sched(&["diff", "nowhere", "new/schedules"]).exits(2).complains("does not exist");
    world.sched(&["diff", "old", "new"]).exits(2).complains("neither old nor new has a schedule file");
    world.sched(&["diff", "old", "new/schedules"]).exits(1).says("job is added");
    diff(&world, &good, &good, &["--days", "0"]).exits(2);
    world.shell("$SCHED diff /dev/null new/schedules > /dev/full").exits(2);
    world.shell("$SCHED diff /dev/null new/schedules").exits(1).says("job is added");
    world.shell("$SCHED diff - new/schedules/main.yaml < new/schedules/main.yaml").ok();
}
