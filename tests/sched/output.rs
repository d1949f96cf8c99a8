//! What becomes of a job's output.

use crate::servers::HttpServer;
use crate::world::{World, column, event, eventually};

const PLACEMENTS: [&str; 2] = ["run_in_background: false", "run_in_background: true"];

#[test]
fn the_whole_commands_output_goes_to_the_file() {
    for command in
        ["echo a; echo \"b'c\" # note", "echo a; echo \"b'c\" &", "echo a\necho \"b'c\" >/dev/stderr\n"]
    {
        for placement in PLACEMENTS {
            let world = World::with_job(command, &["send_output_to: my logs/it's.log", placement]);
            world.tick(0).silent();
            world.await_outcomes(&["succeeded"]);
            world.await_text("my logs/it's.log", "a\nb'c\n");
        }
    }
}

#[test]
fn send_replaces_and_append_adds() {
    for (key, expected) in [("send_output_to: out", "x\n"), ("append_output_to: out", "x\nx\n")] {
        let world = World::with_job("echo x", &[key]);
        (0..2).for_each(|number| world.tick(number).silent());
        assert_eq!(world.read("out"), expected);
    }
    World::with_job("echo x", &["send_output_to: /dev/full"])
        .tick(0)
        .exits(1)
        .complains("cannot write to /dev/full");
}

#[test]
fn a_failure_goes_to_stderr_with_the_tail() {
    let world = World::with_job("echo out; echo err >&2; printf '\\377'; exit 3", &[]);
    let ran = world
        .tick(0)
        .exits(1)
        .complains("shop/job failed")
        .complains("exit code 3")
        .complains("| out\n  | err");
    assert_eq!(ran.out, "");
    assert_eq!(world.sched(&["logs", "job"]).bytes, b"out\nerr\n\xff");
}

#[test]
fn a_long_output_keeps_its_start_and_its_end() {
    const HALF: usize = 512 << 10;
    for length in [HALF, HALF + 1, 2 * HALF, 2 * HALF + 1, 10_000_000] {
        let whole: Vec<u8> = (0..length).map(|index| b'a' + (index % 23) as u8).collect();
        let world = World::with_job("cat whole; exit 1", &["send_output_to: out"]);
        world.write("whole", &whole);
        assert!(world.tick(0).exits(1).err.len() < 5000);
        let expected = match length.checked_sub(2 * HALF + 1) {
            None => whole.clone(),
            Some(over) => [
                &whole[..HALF],
                format!("\n[sched: {} bytes omitted]\n", over + 1).as_bytes(),
                &whole[length - HALF..],
            ]
            .concat(),
        };
        assert!(world.sched(&["logs", "job"]).bytes == expected, "{length}");
        assert_eq!(world.read("out").len(), length);
    }
}

#[test]
fn a_gibibyte_of_output_fits_in_16_mib_and_the_cap() {
    let world = World::with_job("head -c 1073741824 /dev/zero", &[]);
    // Limits that the kernel enforces: on the heap and stacks, and on the size of any file.
    world.shell("ulimit -d 16384; ulimit -f 2200; $SCHED run").silent();
    assert_eq!(
        world.sched(&["logs", "job"]).bytes.len(),
        (1 << 20) + "\n[sched: 1072693248 bytes omitted]\n".len()
    );
}

#[test]
fn follow_prints_output_as_it_comes_past_the_cap_too() {
    let world = World::with_job("seq 300000; $AWAIT_GO; echo end", &["run_in_background: true"]);
    world.tick(0).silent();
    let mut follower = world.start(&["logs", "job", "--follow"]);
    eventually(|| world.read("logs.out").ends_with("\n300000\n"), || "the end never showed".to_owned());
    world.go();
    assert_eq!(follower.code(), 0);
    assert!(
        world.read("logs.out").starts_with("1\n2\n") && world.read("logs.out").ends_with("\n300000\nend\n")
    );
}

#[test]
fn pruning_keeps_the_last_success_and_failure_and_reopens_no_slot() {
    let world = World::new(
        "keep_runs: 3\nevents:\n- {name: job, command: 'echo x | tee -a ran; test -e fine', cron: '* * * * *'}",
    );
    world.tick(0).exits(1);
    world.write("fine", "");
    (1..8).for_each(|number| world.tick(number).silent());
    assert_eq!(world.outcomes(), ["failed", "succeeded", "succeeded"]);
    assert_eq!(std::fs::read_dir(world.path("state/logs")).unwrap().count(), 3);
    world.tick(2).silent();
    assert_eq!(world.lines("ran").len(), 8);
    assert_eq!(world.json(&["list"])[0]["run_count"], 8);
}

#[test]
fn runs_older_than_keep_days_are_pruned() {
    let world = World::with_job("true", &[]);
    (0..4).for_each(|number| world.tick(number).silent());
    let store = world.database();
    store.execute("UPDATE runs SET finished_at = finished_at - (32 - seq) * 86400000 - 1000", []).unwrap();
    world.tick(4).silent();
    assert_eq!(column(&world.history(), "slot"), [2, 3, 4].map(crate::world::minute));
}

/// Shell text that prints its two arguments in reads of their own: it waits until the first is in the file `out`.
fn split(first: &str, second: &str) -> String {
    format!("printf \"{first}\"; until [ -s out ]; do sleep 0.01; done; printf \"{second}\"")
}

#[test]
fn a_matching_line_fails_a_run_that_exits_0() {
    for placement in PLACEMENTS {
        let command = split("fine\\n\\033[31mERR", "OR\\033[m: no space\\nfine\\n");
        let world = World::with_job(&command, &["failOnOutput: '^ERROR'", "send_output_to: out", placement]);
        world.tick(0);
        world.await_outcomes(&["failed"]);
        let reason = "its output matched `fail_on_output` `^ERROR`: `ERROR: no space`";
        assert_eq!(column(&world.history(), "reason"), [reason]);
        world.sched(&["test", "job"]).exits(1);
    }
    World::with_job("echo no ERROR", &["fail_on_output: '^ERROR'", "before: echo ERROR"]).tick(0).silent();
}

#[test]
fn a_bad_pattern_or_secret_is_an_error_with_its_line() {
    for (key, cause) in [
        ("fail_on_output: '(a'", "not a valid regular expression: unclosed group"),
        ("fail_on_output: '(?<=a)b'", "look-around"),
        ("fail_on_output: '\\w{900}{900}'", "it is too large"),
        ("secrets: [TOKEN=hunter2]", "the names of variables"),
        ("secrets: $TOKEN", "with no `$`"),
    ] {
        let checked = World::with_job("true", &[key]).sched(&["check"]).exits(2);
        checked.says("main.yaml:5: error").says(cause).hides("hunter2");
    }
}

#[test]
fn secrets_are_hidden_everywhere_but_in_the_output_file() {
    let server = HttpServer::start();
    let keys = [
        "secrets: [OWN, FILED, INHERITED, UNSET]",
        "env: {OWN: hunter2}",
        "env_file: .env",
        "send_output_to: out",
        "fail_on_output: token",
        "after: echo hook $OWN; false",
        "skip: echo $OWN; exit 127",
        &format!("healthcheck: {}/check", server.url),
    ];
    let world = World::with_events(&[
        event("job", &split("token hun", "ter2 $FILED $INHERITED hunt"), &keys),
        event("early", "true", &["secrets: INHERITED", "before: echo $INHERITED; false"]),
    ])
    .set("INHERITED", "hunter4");
    world.write(".env", "FILED=hunter3");
    let ticked = world.tick(0).exits(1).hides("hunter");
    ticked.complains("| token *** *** *** hunt").complains("hook ***").complains("could not run: `***`");
    assert_eq!(world.read("out"), "token hunter2 hunter3 hunter4 hunt");
    assert_eq!(server.requests()[1].body, "token *** *** *** hunt");
    world.sched(&["test", "job"]).exits(1).says("token *** *** *** hunt").hides("hunter");
    world.shell("grep -r hunter state").exits(1);
}

#[test]
fn output_is_shown_without_terminal_codes_and_kept_with_them() {
    let printed = "10%\r\x1b[K\x1b[1m100%\x1b(B\x1b[m\n\x1b]0;title\x07done";
    let world = World::with_job("cat printed; false", &["cron: '@reboot'"]);
    world.write("printed", printed);
    world.tick(0).exits(1).complains("\n  | 100%\n  | done\n");
    assert_eq!(world.sched(&["logs", "job"]).out, printed);
    let _work = world.start(&["work"]);
    world.await_text("work.out", "job | done\n");
    assert!(world.read("work.out").contains("job | 100%\n"));
}

#[test]
fn check_warns_of_a_secret_that_nothing_sets() {
    let world = World::with_job("true", &["secrets: [A, B, C, hunter2]", "env: {A: a}", "env_file: .env"])
        .set("C", "c");
    world.write(".env", "B=b");
    world.sched(&["check"]).ok().says("name 4 in this list").hides("hunter2");
}

#[test]
fn an_output_key_may_name_scheds_own_stream_which_is_never_truncated() {
    for placement in ["run_in_background: false", "run_in_background: true"] {
        let world = World::with_events(&[
            event("replaces", "echo one", &[placement, "send_output_to: /dev/stdout"]),
            event("appends", "echo two", &[placement, "append_output_to: /dev/stderr"]),
            event("leads", "true", &[placement, "then_run: follows"]),
            event("follows", "echo three", &["frequency: never", "send_output_to: link"]),
        ]);
        world.shell("ln -s /proc/self/fd/1 link; echo before > out; $SCHED run >> out 2> err").ok();
        world.await_lines("out", 3);
        world.await_lines("err", 1);
        let mut lines = world.lines("out");
        lines.sort();
        assert_eq!((lines.join(" "), world.read("err")), ("before one three".to_owned(), "two\n".to_owned()));
    }
}

#[test]
fn only_the_runs_that_write_to_the_ticks_stream_keep_it_open() {
    let world = World::with_events(&[
        event("prints", "echo one", &["run_in_background: true", "append_output_to: /dev/stdout"]),
        event("waits", "$AWAIT_GO", &["run_in_background: true"]),
    ]);
    assert_eq!(world.tick(0).ok().out, "one\n");
    world.go();
}
