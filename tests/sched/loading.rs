//! Reading schedules, as people write and save them.

use crate::world::{Ran, SCHED, World, column, event};

const CLEAN: &str = "app: café\nevents:\n  - name: сверка 日報 नमस्ते\n    command: |\n      echo a\n      echo b\n    cron: '0 3 * * *'\n";

fn list(text: impl AsRef<[u8]>) -> Ran {
    let world = World::empty();
    world.write("schedules/main.yaml", text);
    world.sched(&["list", "--json", "--at", "2027-01-01"])
}

#[test]
fn a_file_as_people_save_it_reads_like_a_clean_one() {
    let clean = list(CLEAN).ok().says("сверка 日報 नमस्ते").out;
    for variant in [
        format!("\u{feff}{CLEAN}"),
        CLEAN.replace('\n', "\r\n"),
        format!("---\n{CLEAN}"),
        format!("\n\n# note\n{CLEAN}\n\n---\n"),
        CLEAN.trim_end().to_owned(),
    ] {
        assert_eq!(list(&variant).ok().out, clean, "{variant:?}");
    }
    for empty in ["", "\n", "# nothing yet\n", "---\n", "events:\n", "events: []"] {
        assert_eq!(list(empty).ok().out, "[]\n", "{empty:?}");
    }
}

#[test]
fn a_mistake_is_named_with_its_line_and_its_fix() {
    let with = |lines: &str| format!("events:\n  - name: job\n    command: 'true'\n{lines}\n");
    let timed = |lines: &str| with(&format!("    cron: '@daily'\n    {lines}"));
    for (text, expected) in [
        (
            with("    cron: */5 * * * *"),
            ":4: error: event `job`, key `cron`: YAML gives a leading * a meaning of its own; add quotes: cron: \"*/5 * * * *\"",
        ),
        (with("    cron: @daily"), "add quotes: cron: \"@daily\""),
        (with("\tcron: 0 3 * * *"), "indented with a tab"),
        (with(""), ":2: error: event `job`, key `cron`: say when it runs"),
        (with("    cron: daily()"), "put it under the key `frequency`"),
        (timed("cron: '@hourly'"), ":5: error: event `job`, key `cron`: duplicate key"),
        (timed("frequency: daily"), "either `cron` or `frequency`"),
        (
            timed("run_in_background: true\n    runInBackground: false"),
            ":6: error: event `job`, key `runInBackground`: duplicate key",
        ),
        (
            timed("without_overlaping: true"),
            ":5: error: event `job`, key `without_overlaping`: unknown key; did you mean `without_overlapping`?",
        ),
        (timed("timezone: Berlin"), "did you mean `Europe/Berlin`?"),
        (timed("enabled: maybe"), "neither true nor false"),
        (timed("when: ! test -f x"), "put the value in quotes"),
        (timed("when: [ -f x ]"), "put a shell test in quotes"),
        (timed("env: {A: 1, A: 2}"), "`A`: duplicate key"),
        (timed("args: [\"a\\0b\"]"), "NUL"),
        (timed("mutex: db\n    without_overlapping: false"), "remove one"),
        (timed("timeout: 90"), ":5: error: event `job`, key `timeout`: `90` has no unit"),
        (timed("retry_delay: soon"), ":5: error: event `job`, key `retry_delay`: `soon` is not a duration"),
        (
            timed("email_output_to: ops at example.com"),
            ":5: error: event `job`, key `email_output_to`: `ops at example.com` is not a mail",
        ),
        (timed("email_output_to: \"a@example.com\\nBcc: b@example.com\""), "is not a mail address"),
        (
            timed("healthcheck: hc.example.com/1"),
            ":5: error: event `job`, key `healthcheck`: not a valid URL",
        ),
        (timed("then_ping: \"http://example.com/\\r\\nX: 1\""), "not a valid URL"),
        (timed("user: no-such-account"), ":5: error: event `job`, key `user`: this host has no account"),
        (timed("then_run: job"), ":5: error: event `job`, key `then_run`: a cycle"),
        (timed("then_run: jbo"), "this app has no event `jbo`"),
        (timed("on_overlap: wiat"), "did you mean `wait`?"),
        (
            timed("") + "  - {name: job, command: x, cron: '@daily'}",
            ":6: error: event `job`, key `name`: duplicate name, first used at schedules/main.yaml:2",
        ),
        ("events:\n  - {name: a/b, command: x, cron: '@daily'}".to_owned(), "holds '/'"),
        ("event: []".to_owned(), ":1: error: key `event`: unknown key; did you mean `events`?"),
        ("- name: job".to_owned(), "under a line `events:`"),
        ("events: []\n---\nevents: []".to_owned(), "second YAML document"),
    ] {
        list(&text).exits(2).complains("schedules/main.yaml").complains(expected);
    }
}

#[test]
fn another_encoding_is_named() {
    let utf16: Vec<u8> = "events: []\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    list([&[0xff, 0xfe], &utf16[..]].concat()).exits(2).complains("save it as UTF-8");
    list(&utf16).exits(2).complains("save it as UTF-8");
    list(b"events: []\n# caf\xe9\n").exits(2).complains("main.yaml:2").complains("save it as UTF-8");
}

#[test]
fn a_missing_schedule_is_named() {
    World::empty()
        .sched(&["run", "-s", "nowhere.yaml"])
        .exits(2)
        .complains("nowhere.yaml")
        .complains("does not exist");
}

#[test]
fn bad_events_do_not_stop_the_others() {
    let world = World::with_events(&[
        event("first", "touch first", &[]),
        event("minute", "touch bad", &["cron: 61 * * * *"]),
        event("key", "touch bad", &["colour: red"]),
        event("zone", "touch bad", &["timezone: Europe/Stokholm"]),
        event("last", "touch last", &["then_run: zone"]),
    ]);
    let ran = world.tick(0).exits(2).complains("main.yaml:8: error: event `minute`");
    ran.complains("main.yaml:11: error: event `key`").complains("main.yaml:15: error: event `zone`");
    assert!(world.has("first") && world.has("last") && !world.has("bad"));
    let errors = world.json(&["check"]);
    assert_eq!(column(&errors, "key"), ["cron", "colour", "timezone"]);
    assert_eq!(column(&errors, "line"), ["8", "11", "15"]);
}

#[test]
fn a_folder_is_read_in_name_order_past_a_broken_file() {
    let world = World::empty();
    for name in ["b.yml", "a.yaml", ".hidden.yaml", "c.txt"] {
        world.write(
            &format!("schedules/{name}"),
            format!("events:\n{}", event(name, "echo $SCHED_EVENT >> ran", &[])),
        );
    }
    world.write("schedules/ab.yaml", "events: [ {");
    world.tick(0).exits(2).complains("ab.yaml");
    assert_eq!(world.lines("ran"), ["a.yaml", "b.yml"]);
}

#[test]
fn a_bad_default_holds_back_only_the_events_that_inherit_it() {
    let events = event("inherits", "touch bad", &[]) + &event("overrides", "touch good", &["timezone: UTC"]);
    let world = World::new(&format!("defaults:\n  timezone: Mars/Olympus\nevents:\n{events}"));
    world.tick(0).exits(2).complains("main.yaml:2");
    assert!(world.has("good") && !world.has("bad"));
}

#[test]
fn own_keys_win_over_merges_and_those_over_defaults() {
    let world = World::new(
        "x-first: &first {env: {B: first, C: first}, frequency: everyMinute}
x-second: &second {env: {B: second, D: second}, enabled: no}
defaults:
  cron: 0 0 1 1 *
  env: {A: default, B: default}
  runInBackground: on
events:
  - <<: [*first, *second]
    name: job
    command: echo $A $B $C $D
    enabled: yes
    run_in_background: off
    env: {C: own}
",
    );
    world.tick(0).silent();
    assert_eq!(world.sched(&["logs", "job"]).out, "default first own second\n");
}

#[test]
fn scalars_keep_their_spelling() {
    let world =
        World::with_job("echo $V", &["args: [1.10, 007, 0x1F, 1e3, True, +5, ~, no]", "env: {V: 3.10}"]);
    assert_eq!(world.sched(&["test", "job"]).ok().out, "3.10 1.10 007 0x1F 1e3 True +5 ~ no\n");
}

#[test]
fn a_schedule_comes_from_stdin_flags_variables_and_usual_places() {
    let world = World::empty();
    let json = r#"{"events": [{"name": "piped", "command": "touch piped", "cron": "* * * * *", "timeout": null, "description": "\ud83d\ude00"}]}"#;
    world.shell(&format!("printf %s '{json}' | $SCHED run -s -")).silent();
    assert!(world.has("piped"));

    for path in ["one.yaml", "two.yaml", ".config/sched/own.yaml"] {
        world.write(path, format!("events:\n{}", event(&path.replace('/', "-"), "true", &[])));
    }
    let names = |ran: Ran| column(&ran.json::<Vec<_>>(), "name");
    assert_eq!(
        names(world.sched(&["-s", "one.yaml", "list", "--json", "-s", "two.yaml"])),
        ["one.yaml", "two.yaml"]
    );
    assert_eq!(names(world.shell("SCHED_SCHEDULE=two.yaml $SCHED list --json")), ["two.yaml"]);
    assert_eq!(names(world.sched(&["list", "--json"])), [".config-sched-own.yaml"]);
}

#[test]
fn input_past_a_limit_is_refused_within_256_mib() {
    let world = World::empty();
    let bomb = (1..10).fold("x-0: &a0 [a, a, a, a, a, a, a, a]\n".to_owned(), |text, level| {
        format!("{text}x-{level}: &a{level} [{}]\n", format!("*a{}, ", level - 1).repeat(9))
    });
    for (text, limit) in [
        (format!("# {}", "x".repeat(16 << 20)), "larger than 16 MiB"),
        (format!("events:\n{}", "- {name: a, command: b}\n".repeat(100_001)), "more than 100,000 events"),
        (bomb, "aliases expand"),
        (format!("x-a: &a {}\nx-b: [{}]", "x".repeat(100_000), "*a, ".repeat(5000)), "aliases expand"),
        (format!("x-a: {}", "[".repeat(500_000)), "nest more than"),
        ("x-a: &a [*a]".to_owned(), "contains itself"),
    ] {
        world.write("big.yaml", text);
        world.shell("ulimit -d 262144; $SCHED check -s big.yaml").exits(2).says(limit);
    }
}

#[test]
fn the_examples_are_valid_and_run() {
    let world = World::empty();
    let examples = concat!(env!("CARGO_MANIFEST_DIR"), "/schedules");
    world.sched(&["check", "-s", examples]).ok().says("all is well");
    Ran::of(world.program(SCHED).args(["run", "--wait", "-s", examples, "--at", "2027-01-04T07:30:00Z"]))
        .silent();
    assert_eq!(world.outcomes(), ["succeeded"; 5]);
    for name in ["night-watch", "month-end"] {
        world.sched(&["test", name, "-s", examples]).ok();
    }
}

#[test]
fn null_undoes_a_default_lock_unless_another_key_still_asks_for_one() {
    for (defaults, own, expected) in [
        ("mutex: db", "mutex: null", None),
        ("mutex: db", "mutex:", None),
        ("on_overlap: wait", "on_overlap: null", None),
        ("mutex: db, on_overlap: wait", "mutex: null, on_overlap: null", None),
        ("mutex: db", "without_overlapping: null", None),
        ("mutex: db", "without_overlapping: false, on_overlap: null", None),
        ("mutex: db", "<<: {mutex: other}, mutex: null", None),
        ("mutex: db", "on_overlap: null", Some("shop/db")),
        ("mutex: db, on_overlap: wait", "mutex: null", Some("shop/job")),
        ("mutex: db, without_overlapping: true", "mutex: null", Some("shop/job")),
        ("mutex: db", "mutex: null, without_overlapping: true", Some("shop/job")),
        ("without_overlapping: true", "without_overlapping: null, mutex: db", Some("shop/db")),
    ] {
        let job = format!("{{name: job, command: 'true', cron: '@daily', {own} }}");
        let listed = list(format!("app: shop\ndefaults: {{{defaults}}}\nevents: [{job}]")).ok();
        assert_eq!(listed.json::<serde_json::Value>()[0]["mutex"].as_str(), expected, "{defaults}; {own}");
    }
}

#[test]
fn deep_nesting_is_refused_whatever_hides_its_brackets() {
    let world = World::empty();
    for level in ["[", "[\"]\",", "[']',", "{\"}\": ", "[ # ]\n ", "[!<]> a,", "- "] {
        for count in [65, 40_000] {
            let closers = if level.starts_with('{') {
                "}"
            } else if level == "- " {
                ""
            } else {
                "]"
            };
            world.write("deep.yaml", format!("x-a:\n  {}a{}", level.repeat(count), closers.repeat(count)));
            world.sched(&["check", "-s", "deep.yaml"]).exits(2).says("nest more than 64 deep");
        }
    }
    world.write("deep.yaml", format!("x-a: {}a{}", "[\"]\",".repeat(63), "]".repeat(63)));
    world.sched(&["check", "-s", "deep.yaml"]).ok();
    world.write("deep.yaml", format!("x-a:\n{}", "  - ['[', \"{\"]\n".repeat(5000)));
    world.sched(&["check", "-s", "deep.yaml"]).ok();
}

#[test]
fn what_copying_from_a_page_leaves_is_named_on_its_own_line() {
    for (text, expected) in [
        ("```yaml\nevents: []\n```\n", ":1: error: this line is a Markdown code fence"),
        ("# Jobs\napp:\u{a0}shop\nevents: []\n", ":2: error: this line holds no-break spaces"),
    ] {
        World::new(text).sched(&["check"]).exits(2).says(expected);
    }
}
