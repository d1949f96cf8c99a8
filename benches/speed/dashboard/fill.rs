//! A project with a long past, written as its runs would have written it.
//!
//! It has 1,000 events with 1,000 records each, and the results of a year in which one slot in 168 has failed.
//! The first event is due each minute, and the others each hour. The second hundred are ten chains of `needs`.

use std::io::Write;
use std::process::{Command, Stdio};

use chrono::{DateTime, Utc};
use serde_json::json;

use crate::measure::Project;

const EVENTS: usize = 1000;
const RECORDS: i64 = 1000;
const FAILS_EVERY: i64 = 168;
const SLOTS_IN_ROW: i64 = 13 * FAILS_EVERY;

pub fn project(keys: &[&str]) -> Project {
    Project::new(EVENTS, |number| {
        let cron = if number == 0 { "* * * * *".to_owned() } else { format!("{} * * * *", number % 59 + 1) };
        let needs = ((100..200).contains(&number) && number % 10 > 0)
            .then(|| format!("needs: [event-{}]", number - 1));
        let own = [format!("cron: '{cron}'"), "timezone: UTC".to_owned()];
        own.into_iter().chain(needs).chain(keys.iter().map(|key| key.to_string())).collect()
    })
}

/// The midnight a year ago. A tick for it must come before the rest.
pub fn start() -> DateTime<Utc> {
    DateTime::from_timestamp_secs((Utc::now().timestamp() / 86_400 - 365) * 86_400).unwrap()
}

/// One event's slots: `first`, `first + step`, and so on. They go on for a while past now, so that none is missed
/// during the measurement.
struct Past {
    name: String,
    first: i64,
    step: i64,
    count: i64,
}

struct Run {
    id: String,
    slot: i64,
    duration_ms: i64,
    outcome: &'static str,
}

impl Past {
    fn all() -> Vec<Self> {
        let (start, end) = (start().timestamp(), Utc::now().timestamp() + 1200);
        let past = |number: usize| {
            let (first, step) =
                if number == 0 { (start, 60) } else { (start + 60 * (number as i64 % 59 + 1), 3600) };
            Self { name: format!("event-{number}"), first, step, count: (end - first) / step + 1 }
        };
        (0..EVENTS).map(past).collect()
    }

    fn slot(&self, number: i64) -> i64 {
        self.first + number * self.step
    }

    fn has_failed(number: i64) -> bool {
        number % FAILS_EVERY == FAILS_EVERY - 1
    }

    /// The first slot, the last and the text of each row of results.
    fn rows(&self) -> impl Iterator<Item = (i64, i64, String)> {
        (0..self.count).step_by(SLOTS_IN_ROW as usize).map(|from| {
            let length = SLOTS_IN_ROW.min(self.count - from);
            let mut words = vec![format!("s*{} f", FAILS_EVERY - 1); (length / FAILS_EVERY) as usize];
            words.extend((length % FAILS_EVERY > 0).then(|| format!("s*{}", length % FAILS_EVERY)));
            (self.slot(from), self.slot(from + length - 1), format!("{}:{}", self.step, words.join(" ")))
        })
    }

    fn run(&self, event: usize, place: i64) -> Run {
        let number = self.count - RECORDS + place;
        let outcome = if Self::has_failed(number) { "failed" } else { "succeeded" };
        Run {
            id: run_id(event, place),
            slot: self.slot(number),
            duration_ms: 4000 + place + number % 7 * 100,
            outcome,
        }
    }

    fn last_success(&self, event: usize) -> Run {
        (0..RECORDS).rev().map(|place| self.run(event, place)).find(|run| run.outcome == "succeeded").unwrap()
    }
}

pub fn run_id(event: usize, place: i64) -> String {
    format!("{event:08x}{place:08x}")
}

/// The latest five blocks of the timeline, each with a run in every hour.
fn activity() -> impl Iterator<Item = (i64, i64)> {
    let block = Utc::now().timestamp() / 21_600;
    (block - 4..=block).map(|block| (block, 0x11_1111))
}

pub fn fill_database(project: &Project) {
    let (db, pasts) = (project.database(), Past::all());
    db.execute_batch(
        "BEGIN; DELETE FROM runs; DELETE FROM claims; DELETE FROM slot_results; DELETE FROM activity;",
    )
    .unwrap();
    let row_of = |past: &Past| {
        db.query_row("SELECT id FROM events WHERE name = ?", [&past.name], |row| row.get(0)).unwrap()
    };
    let rows: Vec<i64> = pasts.iter().map(row_of).collect();
    let insert = "INSERT INTO runs (id, event, slot, trigger, attempt, host, pid, started_at, finished_at, duration_ms, outcome,
        exit_code, cpu_ms, peak_memory_bytes)
        VALUES (?1, ?2, ?3, 'schedule', 1, 'bench', 2, ?3 * 1000, ?3 * 1000 + ?4, ?4, ?5, ?5 = 'failed', 20, 9000000)";
    let mut insert = db.prepare(insert).unwrap();
    for place in 0..RECORDS {
        for (event, past) in pasts.iter().enumerate() {
            let Run { id, slot, duration_ms, outcome } = past.run(event, place);
            insert.execute((id, rows[event], slot, duration_ms, outcome)).unwrap();
        }
    }
    for (past, event) in pasts.iter().zip(rows) {
        let claims = (event, past.first, past.slot(past.count - 1), past.step);
        db.execute("INSERT INTO claims VALUES (?, 0, ?, ?, ?)", claims).unwrap();
        for (first, last, text) in past.rows() {
            db.execute(
                "INSERT INTO slot_results VALUES (?, ?, ?, unixepoch() * 1000, ?)",
                (event, first, last, text),
            )
            .unwrap();
        }
        for (block, ran) in activity() {
            db.execute("INSERT INTO activity VALUES (?1, ?2 % 5, ?2, ?3, 0)", (event, block, ran)).unwrap();
        }
    }
    let sums = "UPDATE events SET (kept, run_count, last_run, last_result, last_success) =
            (SELECT count(*), count(*), max(seq), max(seq), max(iif(outcome = 'succeeded', seq, 0)) FROM runs WHERE event = events.id);
        REPLACE INTO totals SELECT event, outcome, count(*), sum(duration_ms) FROM runs GROUP BY 1, 2; COMMIT";
    db.execute_batch(sums).unwrap();
}

pub fn fill_redis(port: &str) {
    let mut client = Command::new("redis-cli")
        .args(["-p", port, "--pipe"])
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    let mut input = std::io::BufWriter::new(client.stdin.take().unwrap());
    let mut send = |command: &str, key: &str, values: &[&dyn ToString]| {
        let head = [command.to_owned(), format!("sched:{{bench}}:{key}")];
        let words = Vec::from_iter(head.into_iter().chain(values.iter().map(|value| value.to_string())));
        write!(input, "*{}\r\n", words.len()).unwrap();
        words.iter().for_each(|word| write!(input, "${}\r\n{word}\r\n", word.len()).unwrap());
    };
    for (event, past @ Past { name, .. }) in Past::all().iter().enumerate() {
        let own = |key: &str| format!("{key}:{name}");
        ["results", "claims", "runs"].into_iter().for_each(|key| send("DEL", &own(key), &[]));
        for Run { id, slot, duration_ms, outcome } in (0..RECORDS).map(|place| past.run(event, place)) {
            let run = json!({
                "id": id, "event": name, "slot": slot, "trigger": "schedule", "attempt": 1, "retries": 0, "phase": "ended",
                "keep": { "days": 400, "runs": RECORDS }, "token": id, "bidder": id, "host": "bench", "pid": 2, "delivered": true,
                "queued_at": slot * 1000, "first_queued_at": slot * 1000, "started_at": slot * 1000,
                "finished_at": slot * 1000 + duration_ms, "duration_ms": duration_ms, "cpu_ms": 20, "peak_memory_bytes": 9_000_000,
                "outcome": outcome, "exit_code": u8::from(outcome == "failed"), "completes": outcome == "succeeded",
            });
            send("SET", &format!("run:{id}"), &[&run]);
            for index in ["runs", "failures"].into_iter().take(if outcome == "failed" { 2 } else { 1 }) {
                [index.to_owned(), own(index)]
                    .iter()
                    .for_each(|key| send("ZADD", key, &[&(slot * 1_000_000 + event as i64), &id]));
            }
            send("ZADD", &own("claims"), &[&slot, &slot]);
        }
        past.rows().for_each(|(first, last, text)| {
            send("ZADD", &own("results"), &[&first, &format!("{first} {last} {last}000 {text}")])
        });
        let (last, floor) = (past.run(event, RECORDS - 1).id, past.slot(past.count - RECORDS - 1));
        let fields: [(&str, &dyn ToString); _] = [
            ("last_run", &last),
            ("last_result", &last),
            ("last_success", &past.last_success(event).id),
            ("run_count", &RECORDS),
            ("runs:succeeded", &RECORDS),
            ("ms:succeeded", &(RECORDS * 4000)),
            ("floor", &floor),
            ("own_floor", &floor),
        ];
        fields.into_iter().for_each(|(field, value)| send("HSET", &own("event"), &[&field, value]));
        for (block, ran) in activity() {
            send(
                "HSET",
                &own("event"),
                &[&format!("activity:{}", block % 5), &json!({ "block": block, "ran": ran, "failed": 0 })],
            );
        }
    }
    drop(input);
    assert!(client.wait().unwrap().success());
}
