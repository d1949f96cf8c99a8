//! Each action in the browser: its progress, its result, and that it happens once.

use serde_json::json;

use super::Server;
use super::pictures::SHARINGS;
use crate::fleet::Fleet;
use crate::world::{World, assert_includes, column, event, eventually, minute, unix_seconds};

const NEVER: &str = "frequency: never";

#[test]
#[ignore = "needs chromium"]
fn two_clicks_are_one_action() {
    let world = World::with_job("$AWAIT_GO", &[NEVER]);
    let server = Server::start(&world);
    let browser = server.browser_at("");
    for (round, apart_ms) in [0, 400].into_iter().enumerate() {
        server.visit(&browser, "event?id=job");
        browser.click_twice("#trigger", apart_ms);
        browser.await_text("#kill", "Stop this run");
        browser.await_buttons();
        assert_eq!(
            (world.outcomes(), browser.count("dialog[open]")),
            (vec!["running".to_owned(); round + 1], 0)
        );

        server.visit(&browser, "event?id=job");
        browser.click_twice("#pause", apart_ms);
        browser.click_twice("#confirm-pause", apart_ms);
        browser.await_text("#pause", "Resume");
        browser.click_twice("#pause", apart_ms);
        browser.await_text("#result", "Its pause has ended");
        assert_eq!((&world.json(&["list"])[0]["paused"], browser.count("dialog[open]")), (&json!(false), 0));
    }
    // The same from the keyboard, where the focus goes back to a button that has become Resume.
    browser.await_buttons();
    browser.press("\n\n\n\n");
    browser.await_text("#result", "Paused");
    browser.await_buttons();
    assert_eq!(world.json(&["list"])[0]["paused"], true);
    world.go();
}

#[test]
#[ignore = "needs chromium"]
fn buttons_come_back_after_an_action_however_slowly_the_page_runs() {
    let world = World::with_job("true", &[NEVER]);
    world.sched(&["pause", "job"]).ok();
    let server = Server::start(&world);
    let browser = server.browser_at("event?id=job");
    // A second passes between any two readings of the clock.
    browser.evaluate("((now) => (performance.now = () => (now += 1000)))(performance.now())");
    browser.click("#pause");
    browser.await_text("#result", "Its pause has ended");
    browser.click("#pause");
    assert_eq!(browser.count("dialog[open]"), 1);
}

#[test]
#[ignore = "needs chromium and redis-server"]
fn a_run_gets_its_parameters_and_a_pause_its_end_and_reason() {
    for sharing in SHARINGS {
        let keys = [NEVER, "params: {region: [eu, us], note: ''}", sharing];
        let fleet = Fleet::new(&[event("job", "echo \"$SCHED_PARAM_REGION/$SCHED_PARAM_NOTE\"", &keys)]);
        let server = Server::start(&fleet);
        let browser = server.browser_at("event?id=job");
        browser.click("#trigger");
        browser.type_in("[data-param=region] select", "us");
        browser.type_in("[data-param=note] input", "$(id) <i>\n");
        browser.await_text("#output", "us/$(id) <i>");
        browser.await_text("h1", "succeeded");
        browser.await_text(".facts", "manual, from the dashboard");
        assert_includes(
            &fleet.history()[0],
            &json!({ "requested_by": "the dashboard", "params": { "region": "us" } }),
        );

        browser.click("h1 a");
        browser.click("#pause");
        browser.type_in("[name=reason]", "disk swap");
        browser.type_in("[name=for]", "2\n");
        browser.await_text("dialog[open] .error", "has no unit");
        browser.await_buttons();
        browser.type_in("[name=for]", "h\n");
        browser.await_text("#head", "disk swap");
        let pause = fleet.json(&["list"])[0]["pause"].take();
        let seconds = |key: &str| unix_seconds(pause[key].as_str().unwrap());
        assert_eq!(
            (&pause["by"], (seconds("until") - seconds("since") + 1) / 60),
            (&json!("the dashboard"), 120)
        );

        browser.click("#pause");
        browser.await_text("#pause", "Pause");
        browser.click("#pause");
        browser.evaluate("document.querySelector('[name=until]').value = '2099-01-01T09:00'");
        browser.click("#confirm-pause");
        browser.await_text("#pause", "Resume");
        assert_eq!(fleet.json(&["list"])[0]["pause"]["until"], "2099-01-01T00:00:00Z");
    }
}

#[test]
#[ignore = "needs chromium"]
fn a_job_that_ignores_term_shows_as_stopping_until_it_has_ended() {
    let world = World::with_job(
        "trap 'echo TERM >> signals' TERM; echo ready; $AWAIT_GO",
        &[NEVER, "kill_after: 70s"],
    );
    let server = Server::start(&world);
    let id = server.trigger("job");
    let browser = server.browser_at(&format!("run?id={id}"));
    browser.await_text("#output", "ready");
    browser.click("#kill");
    browser.click("#confirm-kill");
    browser.await_text("#kill", "Stopping…");
    world.await_lines("signals", 1);
    assert_eq!(server.post(&format!("runs/{id}/kill"), json!({ "wait": false })).json()["ended"], false);

    server.visit(&browser, &format!("run?id={id}"));
    browser.await_text("#head", "KILL if it has not ended 1m 10s later");
    assert_eq!(browser.text("#kill"), "Stopping…");
    server.ask("GET /now").has("stopping");
    world.go();
    browser.await_text("h1", "interrupted");
    browser.await_text("#head", "Stopped by the dashboard");
    assert_eq!(world.lines("signals").len(), 1);
}

#[test]
#[ignore = "needs chromium and redis-server"]
fn a_backfill_is_previewed_followed_stopped_and_completed() {
    for sharing in SHARINGS {
        let script = "test ! -e gaps-made || { echo $SCHED_SLOT $SCHED_PARAM_MODE >> ran; $AWAIT_GO; }";
        let ends = format!("ends_at: {}", minute(4));
        let fleet = Fleet::new(&[event("job", script, &[sharing, &ends, "params: {mode: [quick, full]}"])]);
        [0, 4].into_iter().for_each(|number| drop(fleet.tick(number).ok()));
        fleet.write("gaps-made", "");
        let server = Server::start(&fleet);
        let browser = server.browser_at("backfill?id=job&since=");
        browser.await_text("#preview", "Give the start of the range");
        browser.type_in("[name=since]", "2026-01-05\n");
        browser.await_text("#preview", "3 gaps to run");
        assert_eq!((browser.count(".preview li"), fleet.has("ran")), (3, false));

        browser.type_in("#preview [data-param=mode] select", "full");
        browser.click_twice("#start-backfill", 400);
        fleet.await_lines("ran", 1);
        server.visit(&browser, "now");
        browser.await_text("#backfills", "0 of 3 slots");
        browser.click("#backfills a");
        browser.click("#stop-backfill");
        browser.await_text("#progress h2", "stopping");
        fleet.go();
        browser.await_text("#progress", "1 of 3 slots: 1 served, 2 not tried");
        assert!(browser.text("#progress h2").contains("stopped"));

        server.visit(&browser, "backfill?id=job&since=2026-01-05");
        browser.click("#start-backfill");
        browser.await_text("#progress", "2 of 2 slots: 2 served");
        browser.await_text("#preview", "It has no gap in this range");
        assert_eq!(fleet.lines("ran"), [1, 2, 3].map(|number| format!("{} full", minute(number))));
        assert_eq!(column(&fleet.history()[2..], "requested_by"), ["the dashboard"; 3]);
        browser.click("#progress li a");
        browser.await_text(".facts", "backfill, from the dashboard");
        assert_eq!(browser.errors(), json!([]));
    }
}

#[test]
#[ignore = "needs chromium and redis-server"]
fn attempts_link_to_each_other_and_stop_covers_the_latest() {
    for sharing in SHARINGS {
        let keys = [NEVER, "retries: 2", "retry_delay: 0s", sharing];
        let fleet = Fleet::new(&[event(
            "job",
            "echo try $SCHED_ATTEMPT; test $SCHED_ATTEMPT = 3 && sleep 600",
            &keys,
        )]);
        let server = Server::start(&fleet);
        let (id, other) = (server.trigger("job"), server.trigger("job"));
        let browser = server.browser_at(&format!("run?id={id}"));
        browser.await_text("#head", ": running");
        assert_eq!(browser.texts("#parts .name"), ["attempt 1 (this one)", "attempt 2", "attempt 3"]);
        browser.click("#kill");
        browser.click("#confirm-kill");
        browser.await_text("#head", ": interrupted");
        browser.click("#parts .name a");
        browser.await_text("#output", "try 2");
        browser.await_text(".facts", "from the dashboard");
        browser.click("#parts .name a");
        browser.await_text(".facts", &id);
        // The other run is none of its attempts.
        eventually(|| column(&fleet.json(&["ps"]), "attempt") == ["3"], || format!("{:?}", fleet.history()));
        assert_eq!(
            server.post(&format!("runs/{other}/kill"), json!({ "whole_run": true })).json()["ended"],
            true
        );
    }
}
