//! The dashboard over a full state folder and a full Redis, and a tick beside it.

mod browser;
mod fill;

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::{Duration, Instant};

use chrono::{TimeDelta, Utc};

use crate::fleet::Fleet;
use crate::measure::Target::AtMost;
use crate::measure::{Table, free_port, interleaved, succeed, time_to_exit};
use crate::records::project_with_runs;
use crate::work::Daemon;

/// With its port.
fn serve(mut command: Command) -> (Daemon, String) {
    let port = free_port();
    command.args(["--listen", &port]).env("SCHED_TOKEN", "bench");
    let server = Daemon::start(command);
    sleep(Duration::from_secs(1));
    (server, port)
}

/// Takes "METHOD /path". Gives the milliseconds until the whole answer has come, and its body.
fn ask(port: &str, target: &str) -> (f64, String) {
    let start = Instant::now();
    let (mut stream, mut answer) = (TcpStream::connect(format!("127.0.0.1:{port}")).unwrap(), String::new());
    stream
        .write_all(
            format!("{target} HTTP/1.1\r\nHost: bench\r\nAuthorization: Bearer bench\r\n\r\n").as_bytes(),
        )
        .unwrap();
    stream.read_to_string(&mut answer).unwrap();
    assert!(answer.starts_with("HTTP/1.1 200"), "{target}: {answer}");
    (start.elapsed().as_secs_f64() * 1000.0, answer.split_once("\r\n\r\n").unwrap().1.to_owned())
}

fn time_routes(table: &mut Table, place: &str, server: Command) {
    let (_server, port) = serve(server);
    let (yesterday, id) = ((Utc::now() - TimeDelta::days(1)).date_naive(), fill::run_id(7, 500));
    // Each with a text that shows that it has found the data.
    let pages = [
        ("/", "event-7"),
        ("/?q=event-7", "event-77"),
        ("/event?id=event-7", "of 1000 runs"),
        ("/calendar?id=event-7", "23 succeeded"),
        ("/calendar?id=event-0", "1431 succeeded"),
        (&format!("/day?id=event-7&date={yesterday}"), "run?id="),
        ("/day?id=event-0", "Gaps"),
        ("/charts?id=event-7&since=50d", "Peak memory"),
        ("/backfill?id=event-0&since=365d", "gaps to run"),
        (&format!("/run?id={id}"), "Processor time"),
        ("/runs", "run?id="),
        (&format!("/runs?failed=true&before={id}-0"), "run?id="),
        ("/now", "0 running"),
        ("/graph", "needs event-198"),
        ("/nodes", "Executors"),
    ];
    let for_programs = [
        ("/api/events", "event-999"),
        ("/api/runs", "event-7"),
        ("/api/audit", "the run failed"),
        ("/metrics", "result=\"failed\"} 1"),
    ];
    for (number, (path, text)) in pages.iter().chain(&for_programs).enumerate() {
        let target = format!("GET {path}");
        assert!(ask(&port, &target).1.contains(text), "no {text:?} in {path}");
        let ([cost], what) =
            (interleaved(25, [&|| ask(&port, &target).0]), format!("{place}: {}", path.replace(&id, "ID")));
        if number < pages.len() || place == "local" {
            table.check(&what, cost, "ms", AtMost(100.0))
        } else {
            table.figure(&what, cost, "ms")
        }
    }
}

fn time_tick(table: &mut Table) {
    let project = project_with_runs(1_000_000);
    let (_server, port) = serve(project.sched(&["serve"]));
    let tick = || time_to_exit(project.sched(&["run", "--at", &project.fresh_minute()]));
    let beside_pages = || {
        let done = AtomicBool::new(false);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                while !done.load(Ordering::Relaxed) {
                    ask(&port, "GET /");
                }
            });
            sleep(Duration::from_millis(5));
            (tick(), done.store(true, Ordering::Relaxed)).0
        })
    };
    let [beside, alone] = interleaved(25, [&beside_pages, &tick]);
    table.figure("A tick with one event due, while the overview is being built", beside, "ms");
    table.check("  its cost alone", beside / alone, "times", AtMost(1.5));
}

pub fn run(table: &mut Table) {
    let first_tick = ["run", "--at", &fill::start().to_rfc3339()];
    let local = fill::project(&[]);
    succeed(local.sched(&first_tick));
    fill::fill_database(&local);
    time_routes(table, "local", local.sched(&["serve"]));

    let fleet = Fleet::start(fill::project(&["on_one_server: true"]), 0);
    succeed(fleet.sched(&first_tick));
    // Redis would go on rewriting its file during the measurement.
    fleet.ask(&["config", "set", "appendonly", "no"]);
    fill::fill_redis(&fleet.port);
    time_routes(table, "shared", fleet.sched(&["serve"]));
    drop(fleet);

    time_tick(table);
    browser::run(table);
}
