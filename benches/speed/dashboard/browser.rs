//! How long a run's output holds up its page, in headless Chromium.

use std::thread::sleep;
use std::time::Duration;

use serde_json::{Value, json};

use super::{ask, serve};
use crate::measure::Target::AtMost;
use crate::measure::{Project, Table, free_port};
use crate::work::Daemon;

/// It prints a thousand coloured lines of 100 bytes each second, for a minute.
const JOB: &str = r#"command: perl -e '$| = 1; for (1 .. 600) { print "\e[32mok\e[m ", "x" x 88, "\n" for 1 .. 100; select undef, undef, undef, 0.1 }'"#;

/// The longest time between two frames, and the bytes that were shown, once the run has ended.
const WATCH: &str = "return new Promise((done) => {
    let [last, longest] = [performance.now(), 0];
    const frame = () => {
        [longest, last] = [Math.max(longest, performance.now() - last), performance.now()];
        document.querySelector('[data-live][data-busy]') ? requestAnimationFrame(frame) : done([longest, output.textContent.length]);
    };
    frame();
})";

/// The time from the start of the page until its output has been drawn.
const AWAIT_OUTPUT: &str = "return new Promise((done) => {
    const frame = () => requestAnimationFrame(output.children.length > 1 ? () => setTimeout(() => done(performance.now())) : frame);
    frame();
})";

pub fn run(table: &mut Table) {
    let project = Project::new(1, |_| vec![JOB.to_owned(), "frequency: never".to_owned()]);
    let ((_server, port), driver_port) = (serve(project.sched(&["serve"])), free_port());
    let mut driver = project.program("chromedriver");
    driver.arg(format!("--port={driver_port}")).env("HOME", project.path(""));
    let _driver = Daemon::start(driver);
    sleep(Duration::from_secs(1));
    let (agent, sessions) =
        (ureq::Agent::new_with_defaults(), format!("http://127.0.0.1:{driver_port}/session"));
    let post = |url: &str, body: Value| {
        let text = agent.post(url).send(body.to_string()).unwrap().body_mut().read_to_string().unwrap();
        text.parse::<Value>().unwrap()["value"].take()
    };
    let mut flags =
        vec!["--headless", "--disable-gpu", "--disable-background-networking", "--window-size=1200,900"];
    // Chromium does not start as root otherwise.
    flags.extend(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
    let wanted = json!({ "goog:chromeOptions": { "args": flags }, "timeouts": { "script": 120_000 } });
    let session = post(&sessions, json!({ "capabilities": { "alwaysMatch": wanted } }));
    let session = format!("{sessions}/{}", session["sessionId"].as_str().unwrap());
    let open = |page: &str| {
        post(&format!("{session}/url"), json!({ "url": format!("http://127.0.0.1:{port}/{page}") }))
    };
    let evaluate =
        |script: &str| post(&format!("{session}/execute/sync"), json!({ "script": script, "args": [] }));

    open("?token=bench");
    let started: Value = ask(&port, "POST /api/events/bench/event-0/trigger").1.parse().unwrap();
    let page = format!("run?id={}", started["id"].as_str().unwrap());
    open(&page);
    let watched = evaluate(WATCH);
    open(&page);
    let opened = evaluate(AWAIT_OUTPUT);
    agent.delete(&session).call().unwrap();
    assert!(watched[1].as_u64() > Some(3_000_000), "{watched}");
    table.check(
        "The longest frame, following 100 kB a second for a minute",
        watched[0].as_f64().unwrap(),
        "ms",
        AtMost(200.0),
    );
    table.check(
        "Opening that run's page, with 1 MiB of output",
        opened.as_f64().unwrap(),
        "ms",
        AtMost(1000.0),
    );
}
