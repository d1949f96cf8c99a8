//! What a year of results costs to audit and to store.

use std::process::Stdio;

use chrono::{DateTime, Utc};

use crate::measure::Target::AtMost;
use crate::measure::{Project, Table, interleaved, succeed, time};

const DAY: i64 = 86_400;

fn at(seconds: i64) -> String {
    DateTime::from_timestamp_secs(seconds).unwrap().to_rfc3339()
}

fn audit(project: &Project, since: i64, until: i64) -> Vec<serde_json::Value> {
    let mut command = project.sched(&["audit", "--json", "--since", &at(since), "--until", &at(until)]);
    serde_json::from_slice(&command.stdout(Stdio::piped()).output().unwrap().stdout).unwrap()
}

pub fn run(table: &mut Table) {
    let start = (Utc::now().timestamp() / DAY - 366) * DAY;
    a_year_of_hours(table, start);
    a_year_of_minutes(table, start);
}

/// Each event fails once a week, in a zone whose clocks change. The rows are written as a run would write them.
fn a_year_of_hours(table: &mut Table, start: i64) {
    let keys =
        |number| vec![format!("cron: {} * * * *", number % 59 + 1), "timezone: Europe/Berlin".to_owned()];
    let project = Project::new(1000, keys);
    succeed(project.sched(&["run", "--at", &at(start)]));
    let quarter = format!("3600:{}", ["s*167 f"; 13].join(" "));
    let fill = format!(
        "CREATE TEMP VIEW firsts AS SELECT id, {start} + 60 * (substr(name, 7) % 59 + 1) AS slot FROM events;
         INSERT INTO claims SELECT id, 0, slot, slot + 8735 * 3600, 3600 FROM firsts;
         INSERT INTO slot_results SELECT firsts.id, slot + value * 2184 * 3600, slot + (value * 2184 + 2183) * 3600,
             unixepoch() * 1000, '{quarter}' FROM firsts, json_each('[0, 1, 2, 3]');"
    );
    project.database().execute_batch(&fill).unwrap();
    let end = start + 365 * DAY - 1;
    let audits = audit(&project, start, end);
    let is_right = |event: &serde_json::Value| {
        event["succeeded"] == 8684 && event["failed"] == 52 && event["missed"] == 24
    };
    assert!(audits.len() == 1000 && audits.iter().all(is_right), "{}", audits[0]);
    let cost = |flags: &[&str]| {
        let audit = project.sched(&[&["audit", "--since", &at(start), "--until", &at(end)], flags].concat());
        // It exits 1 for the gaps.
        time(project.wrap(&["sh", "-c", "\"$@\"; test $? = 1", "sh"], &audit))
    };
    let [text, json] = interleaved(7, [&|| cost(&[]), &|| cost(&["--json"])]);
    table.check("audit, a year of 1,000 hourly events, 53,000 gaps", text, "ms", AtMost(1000.0));
    table.check("  as JSON", json, "ms", AtMost(1000.0));
}

/// Every slot goes through a real tick. A pause stands in for success, since it takes as much room and no process.
fn a_year_of_minutes(table: &mut Table, start: i64) {
    let keys =
        ["command: 'false'", "cron: '* * * * *'", "timezone: UTC", "catch_up: 2d", "catch_up_all: true"];
    let project = Project::new(1, |_| keys.map(String::from).into());
    let sched = |arguments: &[&str]| _ = project.sched(arguments).stderr(Stdio::null()).status().unwrap();
    for midnight in (0..365).map(|day| start + day * DAY) {
        sched(&["resume"]);
        sched(&["run", "--at", &at(midnight)]);
        sched(&["pause"]);
        [DAY / 2, DAY - 60].into_iter().for_each(|time| sched(&["run", "--at", &at(midnight + time)]));
    }
    let counts = audit(&project, start, start + 365 * DAY - 1).remove(0);
    assert_eq!([&counts["failed"], &counts["skipped"]], [365, 365 * 1439]);
    let pages = "SELECT sum(pgsize) FROM dbstat WHERE name IN ('slot_results', 'claims')";
    let bytes: i64 = project.database().query_row(pages, [], |row| row.get(0)).unwrap();
    table.check(
        "results and claims, a year of minutes with a failure a day",
        bytes as f64 / 1000.0,
        "kB",
        AtMost(100.0),
    );
}
