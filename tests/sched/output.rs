//! What becomes of a job's output.

use crate::world::{World, column, eventually};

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
