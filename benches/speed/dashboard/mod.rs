//! The dashboard over a full state folder, and a tick beside it.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::measure::Target::AtMost;
use crate::measure::{Table, free_port, interleaved, time_to_exit};
use crate::records::project_with_runs;
use crate::work::Daemon;

/// Milliseconds until the whole answer has come.
fn fetch(port: &str, path: &str) -> f64 {
    let start = Instant::now();
    let (mut stream, mut answer) = (TcpStream::connect(format!("127.0.0.1:{port}")).unwrap(), Vec::new());
    stream
        .write_all(
            format!("GET {path} HTTP/1.1\r\nHost: bench\r\nAuthorization: Bearer bench\r\n\r\n").as_bytes(),
        )
        .unwrap();
    stream.read_to_end(&mut answer).unwrap();
    assert!(answer.starts_with(b"HTTP/1.1 200"), "{path}: {}", String::from_utf8_lossy(&answer));
    start.elapsed().as_secs_f64() * 1000.0
}

pub fn run(table: &mut Table) {
    let (project, port) = (project_with_runs(1_000_000), free_port());
    let mut time_tick = project.sched(&["serve", "--listen", &port]);
    time_tick.env("SCHED_TOKEN", "bench");
    let _server = Daemon::start(time_tick);
    sleep(Duration::from_secs(1));
    let id: String = project
        .database()
        .query_row("SELECT id FROM runs LIMIT 1 OFFSET 500000", [], |row| row.get(0))
        .unwrap();
    let pages = [
        "/",
        "/?q=event-7",
        "/event?id=event-7",
        "/run?id=ID",
        "/runs",
        "/runs?failed=true&before=ID-0",
        "/nodes",
    ];
    for path in pages.into_iter().chain(["/api/events", "/api/runs", "/metrics"]) {
        let [cost] = interleaved(25, [&|| fetch(&port, &path.replace("ID", &id))]);
        table.check(&format!("{path}, 1,000 events, 1,000,000 runs"), cost, "ms", AtMost(100.0));
    }

    let tick = || time_to_exit(project.sched(&["run", "--at", &project.fresh_minute()]));
    let beside_pages = || {
        let done = AtomicBool::new(false);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                while !done.load(Ordering::Relaxed) {
                    fetch(&port, "/");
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
