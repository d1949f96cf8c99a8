//! What the pages say when things are paused, removed, broken or out of date.

use serde_json::json;

use super::Server;
use crate::world::{World, column, event, eventually, schedule_file};

const NEVER: &str = "frequency: never";

#[test]
#[ignore = "needs chromium"]
fn an_open_page_says_that_its_event_was_broken_removed_or_renamed_and_keeps_its_runs() {
    let other = event("other", "true", &[NEVER]);
    let world = World::with_events(&[event("job", "echo fine", &[NEVER]), other.clone()]);
    world.sched(&["run"]).ok();
    world.sched(&["test", "job"]).ok();
    let server = Server::start(&world);
    let browser = server.browser_at("event?id=shop/job");
    browser.await_text("h1", "healthy");

    let edits = [
        (event("job", "true", &["cron: '61 * * * *'"]), "invalid", "main.yaml:7: error: event job, key cron"),
        (String::new(), "removed", "It has been removed from the schedule"),
        ("  - [".to_owned(), "invalid", "a file that is empty or cannot be read"),
        (event("new", "true", &[NEVER, "renamed_from: job"]), "renamed", "It has been renamed to new"),
    ];
    for (text, badge, finding) in edits {
        world.schedule(&format!(
            "app: shop\nevents:\n  - {{name: other, command: 'true', {NEVER}}}\n\n{text}"
        ));
        browser.await_text("#head", finding);
        assert!(browser.text("h1").contains(badge));
        assert_eq!((browser.count("main button"), browser.count("#runs tbody tr")), (0, 1), "{badge}");
    }
    browser.click("#runs tbody a");
    browser.await_text("#output", "fine");

    server.visit(&browser, "event?id=shop/job");
    world.schedule(&schedule_file("", &[event("job", "true", &[NEVER])]));
    browser.await_text("h1", "healthy");
    browser.await_text("#trigger", "Run now");
    // This one has never run.
    server.ask("GET /event?id=shop/other").is(200).has("It has been removed");
    server.ask("GET /event?id=shop/jbo").is(404).has("did you mean");
}

#[test]
fn under_work_an_event_with_a_refused_edit_is_not_called_healthy() {
    let world = World::with_job("true", &[NEVER]);
    let server = Server::work(&world);
    world.schedule(&schedule_file("", &[event("job", "true", &[NEVER, "timeout: soon"])]));
    eventually(
        || server.ask("GET /event?id=job").body.contains("goes on as it was"),
        || world.read("serve.err"),
    );
    server.ask("GET /event?id=job").has("job, invalid · sched").has("is not a duration");
    server.ask("GET /runs").has("The schedule is invalid, so the last good one goes on");
}

#[test]
#[ignore = "needs chromium"]
fn every_time_shows_its_zone_and_a_repeated_hour_reads_differently() {
    let keys = ["cron: '30 * * * *'", "timezone: Europe/Berlin"];
    let world = World::with_events(&[
        event("job", "true", &keys),
        event("night", "true", &["cron: '30 2 * * *'", keys[1]]),
    ])
    .set("TZ", "Europe/Berlin");
    world.tick_at("2026-10-25T00:30:00Z").ok();
    world.tick_at("2026-10-25T01:30:00Z").ok();
    let server = Server::start(&world);
    let browser = server.browser_at("");
    browser.emulate("setTimezoneOverride", json!({ "timezoneId": "Asia/Kolkata" }));
    let runs = column(&world.json(&["history", "job"]), "id");
    for page in
        ["", "event?id=night", "runs", &format!("run?id={}", runs[0]), "backfill?id=job&since=2026-10-25"]
    {
        server.visit(&browser, page);
        let times = browser.texts("time:not(.relative, .fixed)");
        assert!(
            !times.is_empty() && times.iter().all(|time| time.ends_with("GMT+5:30")),
            "{page}: {times:?}"
        );
    }
    server.visit(&browser, "event?id=night");
    assert!(browser.texts("#coming .own-zone").iter().all(|time| time.contains(":00 in Europe/Berlin")));
    server.visit(&browser, "day?id=job&date=2026-10-25");
    assert_eq!(browser.texts("#slots .when")[..3], ["02:30 +02:00", "02:30 +01:00", "03:30 +01:00"]);

    browser.emulate("setTimezoneOverride", json!({ "timezoneId": "Europe/Berlin" }));
    let slots = runs.iter().map(|id| {
        server.visit(&browser, &format!("run?id={id}"));
        browser.text(".facts a time").rsplit(' ').take(2).collect::<Vec<_>>().join(" at ")
    });
    assert_eq!(Vec::from_iter(slots), ["GMT+1 at 02:30", "GMT+2 at 02:30"]);
}

#[test]
#[ignore = "needs chromium"]
fn a_paused_app_and_a_silent_server_are_said_in_view_and_the_page_recovers() {
    let world = World::with_events(&Vec::from_iter(
        (0..40).map(|number| event(&format!("job-{number}"), "true", &[NEVER])),
    ));
    world.sched(&["run"]).ok();
    let server = Server::start(&world);
    let browser = server.browser_at("");
    assert_eq!(browser.text("h1"), "All is well");
    world.sched(&["pause", "job-1"]).ok();
    browser.await_text("h1", "1 of 40 events is paused");
    world.sched(&["pause", "--reason", "a migration"]).ok();
    browser.await_text("h1", "The app is paused");
    browser.await_text("#verdict", "a migration");
    for page in ["runs", "now", "graph", "nodes", "event?id=job-1"] {
        server.ask(&format!("GET /{page}")).has("The app is paused by");
    }

    let address = server.address();
    drop(server);
    browser.await_text("#notice", "This page may be out of date");
    let seen = browser.evaluate("(scrollTo(0, 1e6), [scrollY > 1000, notice.getBoundingClientRect().top, getComputedStyle(main).filter, document.title])");
    assert_eq!(seen, json!([true, 0, "grayscale(1)", "Out of date · sched"]));
    world.sched(&["resume"]).ok();
    let server = Server::start_at(&world, &address);
    browser.await_text("h1", "1 of 40 events is paused");
    assert_eq!(browser.evaluate("[notice.hidden, getComputedStyle(main).filter]"), json!([true, "none"]));

    // One that hangs gives no error.
    server.process.signal(rustix::process::Signal::STOP);
    browser.await_text("#notice", "This page may be out of date");
    server.process.signal(rustix::process::Signal::CONT);
    browser.await_true("notice.hidden");
}

#[test]
#[ignore = "needs chromium"]
fn a_past_skip_paused_slots_and_many_errors_are_told_as_they_are() {
    let world = World::with_job("$AWAIT_GO", &["without_overlapping: true", "run_in_background: true"]);
    world.tick(0).ok();
    world.tick(1).ok();
    world.go();
    world.await_outcomes(&["succeeded", "skipped"]);
    let server = Server::start(&world);
    let browser = server.browser_at("event?id=job");
    browser.await_text("#head", "the lock shop/job was held by");
    assert_eq!(browser.count("#head .finding.dim time"), 2);
    assert!(!browser.text("main").contains("is held"));

    let daily = (chrono::Utc::now() + chrono::TimeDelta::hours(6)).format("cron: '0 %H * * *'").to_string();
    world.schedule(&schedule_file("", &[event("job", "true", &[&daily])]));
    world.sched(&["pause", "job", "--for", "2d"]).ok();
    browser.await_true("[...document.querySelectorAll('#coming li')].map((slot) => +slot.innerText.includes('paused')).join('') === '11000'");

    let broken =
        Vec::from_iter((0..7).map(|number| event(&format!("bad-{number}"), "true", &["timeout: soon"])));
    world.schedule(&schedule_file("", &broken));
    server.visit(&browser, "");
    browser.await_text("#verdict", "bad-4");
    browser.click("#verdict summary");
    let hidden =
        world.sched(&["status", "--json"]).json::<serde_json::Value>()["reasons"].as_array().unwrap().len()
            - 5;
    assert_eq!(browser.text("#verdict summary"), format!("and {hidden} more"));
    browser.evaluate("document.addEventListener('refreshed', () => { window.hasRefreshed = true; })");
    browser.await_true("window.hasRefreshed");
    assert!(browser.text("#verdict").contains("bad-6"));
}

#[test]
#[ignore = "needs chromium"]
fn a_bad_query_or_path_gets_a_page() {
    let world = World::with_job("true", &[]);
    let server = Server::start(&world);
    let queries = [
        "event",
        "run",
        "?offset=-1",
        "runs?failed=no",
        "event?id=job&before=x",
        "day?id=job&date=30.2.",
        "calendar?id=job&until=%ff",
    ];
    for query in queries {
        let reply = server.ask(&format!("GET /{query}")).is(400).has("This address is not valid");
        assert!(reply.header("content-type").starts_with("text/html"), "{query}");
    }
    for page in [
        "?offset=18446744073709551615",
        "calendar?id=job&until=1970-01-01",
        "day?id=job&date=9999-12-31",
        "day?id=job&date=1970-01-01",
        "graph?offset=7",
    ] {
        server.ask(&format!("GET /{page}")).is(200);
    }
    assert_eq!(server.ask("GET /api/nothing").is(404).header("content-type"), "application/json");
    let browser = server.browser_at("no/such/page");
    assert_eq!(
        (browser.text("h1"), browser.evaluate("getComputedStyle(main).display")),
        ("Not found".to_owned(), json!("grid"))
    );
    browser.click(".brand");
    browser.await_text("#events", "job");
}

#[test]
fn an_event_is_not_blamed_for_the_mistake_of_its_namesake() {
    let world = World::with_job("true", &[NEVER]);
    world.sched(&["test", "job"]).ok();
    world.schedule("app: shop\nevents: []");
    world.write(
        "schedules/other.yaml",
        format!("app: other\nevents:\n{}", event("job", "true", &["timeout: soon"])),
    );
    let server = Server::start(&world);
    server.ask("GET /event?id=shop/job").has("It has been removed");
    server.ask("GET /event?id=other/job").has("It has a mistake");
}

#[test]
#[ignore = "needs chromium"]
fn the_focus_stays_with_its_item_as_a_list_changes() {
    let world = World::with_events(&[event("good", "true", &[NEVER]), event("bad", "false", &[NEVER])]);
    let server = Server::start(&world);
    let browser = server.browser_at("");
    browser.tab_to(".events .name[href$=bad]");
    world.sched(&["test", "bad"]).exits(1);
    browser.await_text(".events .name", "bad");
    assert_eq!(browser.evaluate("document.activeElement.innerText"), "bad");
    world.schedule(&schedule_file("", &["new", "good", "bad"].map(|name| event(name, "true", &[NEVER]))));
    world.sched(&["test", "bad"]).ok();
    browser.await_text(".events .name", "new");
    assert_eq!(browser.evaluate("document.activeElement.innerText"), "bad");
}
