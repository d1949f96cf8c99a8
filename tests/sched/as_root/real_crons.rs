//! The same crontab under the real daemon and under `sched`. Each line must leave the same file, or get an error.

use std::collections::BTreeSet;

use chrono::{DateTime, Utc};
use serde_json::Value;

use super::host::on_own_host;
use crate::world::World;

/// Each weekday, both kinds of date, and the ends of the hour, the day, the month and the year.
const MINUTES: [&str; 7] = [
    "2027-01-01T00:00:00Z",
    "2027-01-02T09:00:00Z",
    "2027-01-31T23:59:00Z",
    "2027-03-01T02:30:00Z",
    "2027-06-15T22:05:00Z",
    "2027-12-22T12:20:00Z",
    "2027-09-30T01:45:00Z",
];

/// Neither dialect may refuse these.
const ORDINARY_TIMES: [&str; 19] = [
    "@hourly",
    "@daily",
    "@midnight",
    "@monthly",
    "@yearly",
    "* * * * sat-sun",
    "* * * * Mon-Fri",
    "* * * * 1-7",
    "* * */2 * *",
    "* * */2 * 1",
    "* * 1 * 0-6",
    "* * 1-31 * 1",
    "* * 15 * */3",
    "* * 25-5 * *",
    "* 22-2 * * *",
    "* * * nov-feb *",
    "* * * */3 *",
    "*/90 * * * *",
    "00,05,020 * * * *",
];

const COMMANDS: [&str; 14] = [
    "pwd > $F",
    "echo \"[$SHELL][$A][$B][$C]\" > $F",
    "> $F echo 100% sure",
    "> $F echo 100\\% sure",
    "> $F printf '[\\%s]' 'a\\\\b' 'c\\d'",
    "cat > $F %one%two\\%three",
    "cat > $F %",
    "> $F echo \"day-$(date +%Y | wc -c)\"",
    "> $F echo one # two",
    "> $F echo one#two",
    "> $F echo 'one # two'",
    "A=own sh -c 'echo $A' > $F",
    "\t > $F echo spaced \t ",
    "> $F echo f\u{fc}r",
];

/// A field that mostly keeps to the rules.
fn random_field(random: &mut fastrand::Rng, index: usize) -> String {
    let (low, high) = [(0, 59), (0, 23), (1, 31), (1, 12), (0, 7)][index];
    let names = ["", "", "", "jan mar JUN sep dec june", "sun mon Tue wed fri sat friday"][index];
    let value = |random: &mut fastrand::Rng| match random.choice(names.split_whitespace().collect::<Vec<_>>())
    {
        Some(name) if random.u8(..4) == 0 => name.to_owned(),
        _ => random.u32(low..=high + u32::from(random.clone().u8(..30) == 0)).to_string(),
    };
    let item = |random: &mut fastrand::Rng| match (
        random.u8(..12),
        value(random),
        value(random),
        random.u32(1..=high / 2 + 2),
    ) {
        (0..3, .., step) => format!("*/{step}"),
        (3..7, first, last, _) => format!("{first}-{last}"),
        (7..9, first, last, step) => format!("{first}-{last}/{step}"),
        (9, first, _, step) if step < 3 => format!("{first}/{step}"),
        (_, first, ..) => first,
    };
    (0..random.u8(1..=2)).map(|_| item(random)).collect::<Vec<_>>().join(",")
}

/// Times and commands, the ordinary ones first, and how many those are. The job at index N writes `out/N`.
fn jobs(seed: u64) -> (Vec<(String, String)>, usize) {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut jobs: Vec<(String, &str)> = ORDINARY_TIMES.map(|time| (time.to_owned(), "echo > $F")).into();
    jobs.extend(COMMANDS.map(|command| ("* * * * *".to_owned(), command)));
    let ordinary = jobs.len();
    for _ in 0..150 {
        let chosen = [random.usize(..5), random.usize(2..5), 4 * random.usize(..2)];
        let chosen = &chosen[..random.usize(1..=3)];
        let field =
            |index| if chosen.contains(&index) { random_field(&mut random, index) } else { "*".to_owned() };
        jobs.push(((0..5).map(field).collect::<Vec<_>>().join(" "), "echo > $F"));
    }
    let numbered = jobs.into_iter().enumerate();
    (
        numbered
            .map(|(index, (time, command))| (time, command.replace("$F", &format!("out/{index}"))))
            .collect(),
        ordinary,
    )
}

/// Waits until the daemon has run one minute's jobs, and then has `sched` serve the minute in `$at`.
const THEN_SCHED: &str = r#"
    others() { for status in /proc/[0-9]*/status; do
        case $status in /proc/1/*|/proc/$daemon/*) continue;; esac
        while read -r key value rest; do [ $key = State: ] && [ $value != Z ] && return 0; done 2>/dev/null < $status
    done; return 1; }
    until [ -s time ] && grep -q '^State:.S' /proc/$daemon/status && ! others; do sleep 0.1; done
    kill $daemon
    mv out theirs; mkdir out
    $SCHED $source check --json > check.json
    $SCHED $source run --wait --at "$(eval "$at")"
"#;

/// `index_of` gives the job that a diagnostic is about. Says how many jobs ran.
fn compare(
    world: &World,
    (jobs, ordinary): &(Vec<(String, String)>, usize),
    index_of: fn(&Value) -> usize,
) -> usize {
    let diagnostics: Vec<Value> = serde_json::from_str(&world.read("check.json")).unwrap();
    let refused: BTreeSet<usize> =
        diagnostics.iter().filter(|one| one["severity"] == "error").map(index_of).collect();
    assert!(refused.len() < jobs.len() / 3 && refused.iter().all(|index| index >= ordinary), "{refused:?}");
    let file = |folder, index| std::fs::read_to_string(world.path(&format!("{folder}/{index}"))).ok();
    for (index, job) in jobs.iter().enumerate() {
        let expected = file("theirs", index).filter(|_| !refused.contains(&index));
        assert_eq!(file("out", index), expected, "{job:?} at {}", world.read("time"));
    }
    (0..jobs.len()).filter(|index| file("out", *index).is_some()).count()
}

fn at_each_minute(probe: impl Fn(u64, DateTime<Utc>) -> usize + Sync) {
    let probe = &probe;
    std::thread::scope(|scope| {
        for (seed, minute) in (1..).zip(MINUTES) {
            scope.spawn(move || assert!((20..150).contains(&probe(seed, minute.parse().unwrap()))));
        }
    });
}

#[test]
#[ignore = "needs root and Debian's cron"]
fn each_line_means_what_it_does_to_debians_cron() {
    at_each_minute(|seed, minute| {
        let (world, jobs) = (World::empty(), jobs(seed));
        // One bad line has cron pass over its whole file.
        for (index, (time, command)) in jobs.0.iter().enumerate() {
            world.write(
                &format!("cron.d/{index}"),
                format!("A = 'one'\nB=$A # two\n{time} root {command}\nC=late\n"),
            );
        }
        let start = (minute - chrono::TimeDelta::seconds(8)).format("%F %T");
        let script = format!(
            "mkdir out; install -m 644 cron.d/* /etc/cron.d; echo '* * * * * root echo {minute} > time' > /etc/cron.d/time
            start_cron '{start}'; source='--system-crontab cron.d'; at='echo {}'; {THEN_SCHED}",
            minute.to_rfc3339()
        );
        on_own_host(&world, &script);
        compare(&world, &jobs, |one| {
            one["file"].as_str().unwrap().trim_start_matches("cron.d/").parse().unwrap()
        })
    });
}

/// The static BusyBox takes no preloaded clock, so a zone that is off by months brings the wanted minute.
fn zone_file(offset: i32) -> Vec<u8> {
    let counts = [0u32, 0, 0, 0, 1, 4].map(u32::to_be_bytes).concat();
    [&b"TZif"[..], &[0; 16], &counts, &offset.to_be_bytes(), b"\0\0OFF\0"].concat()
}

#[test]
#[ignore = "needs root and BusyBox"]
fn each_line_means_what_it_does_to_busybox() {
    at_each_minute(|seed, minute| {
        let (world, mut jobs) = (World::empty(), jobs(seed));
        let continued = format!("echo one \\\n  two > out/{}", jobs.0.len());
        jobs.0.push(("* * * * *".to_owned(), continued));
        // Debian 12's BusyBox crashes on a descriptor such as @daily.
        jobs.0
            .iter_mut()
            .filter(|(time, _)| time.starts_with('@'))
            .for_each(|(time, _)| *time = "0 0 1 1 *".to_owned());
        let lines: String = jobs.0.iter().map(|(time, command)| format!("{time} {command}\n")).collect();
        world.write("tab", format!("A=one\nSHELL=/bin/bash # two\n{lines}"));
        let offset = minute.timestamp() - (Utc::now().timestamp() + 65) / 60 * 60;
        world.write("zone", zone_file(offset.try_into().unwrap()));
        let script = format!(
            "mkdir out; {{ cat tab; echo '* * * * * date +%s > time'; }} > /var/spool/cron/crontabs/root
            TZ=$HOME/zone busybox crond -f -L log & daemon=$!
            source='--crontab tab --dialect busybox'; at='date -Is -d @$(($(cat time) + {offset}))'; {THEN_SCHED}"
        );
        on_own_host(&world, &script);
        compare(&world, &jobs, |one| one["line"].as_u64().unwrap() as usize - 3)
    });
}
