//! The pages, as an operator uses them.

use serde_json::json;

use super::browser::Browser;
use super::{Server, TOKEN};
use crate::world::{World, column, event, eventually};

#[test]
#[ignore = "needs chromium"]
fn an_operator_finds_a_failure_runs_a_job_and_pauses_it() {
    let world = World::with_events(&[
        event(
            "import",
            "echo first; $AWAIT_GO; printf '\\033[1msecond\\033[0m\\n'; sleep 600",
            &["cron: '0 3 * * *'"],
        ),
        event("backup", "echo the disk is full; exit 3", &["frequency: never"]),
    ]);
    world.sched(&["test", "backup"]).exits(3);
    let (server, browser) = (Server::start(&world), Browser::start());
    browser.open(&server.link);
    assert_eq!(browser.evaluate("[location.href, document.cookie]"), json!([format!("{}/", server.url), ""]));
    assert_eq!(browser.text("h1"), "1 of 2 events needs attention");
    assert_eq!(browser.text(".events .name"), "backup");
    assert_eq!(browser.text("#zone"), "Asia/Tokyo");
    browser.await_text(".events li:last-child .timing", "12:00");
    browser.click(".culprits a");
    browser.await_text("#output", "the disk is full");
    browser.await_text("#head", "Exit code 3");

    browser.click(".brand");
    browser.type_in("#search", "imp");
    browser.await_text(".events .name", "import");
    browser.click(".events .name");
    browser.click("#trigger");
    browser.await_text("#output", "first");
    world.go();
    browser.await_text("#output", "first\nsecond\n");
    browser.click("#kill");
    browser.click("#confirm-kill");
    browser.await_text("h1", "interrupted");
    assert_eq!(column(&world.history(), "outcome"), ["failed", "interrupted"]);

    browser.click("h1 a");
    // By keyboard: the button keeps the focus as it changes.
    browser.await_buttons();
    browser.tab_to("#pause");
    browser.press("\n\x1b\ndisk swap\n");
    browser.await_text("#pause", "Resume");
    assert_eq!(
        (&world.json(&["list"])[0]["paused"], browser.evaluate("document.activeElement.id")),
        (&json!(true), json!("pause"))
    );
    browser.click("#pause");
    eventually(|| world.json(&["list"])[0]["paused"] == false, || browser.text("body"));
    browser.await_text("#pause", "Pause");
    world.sched(&["pause", "import"]).ok();
    browser.await_text("h1", "paused");
    assert_eq!(browser.errors(), json!([]));

    drop(server);
    browser.await_text("#notice", "may be out of date");
}

#[test]
#[ignore = "needs chromium"]
fn markup_shows_as_text_and_every_page_fits_a_phone_in_the_dark() {
    let markup = "<img src=x onerror=alert(1)><b id=\"forged\">&amp;</b></pre></title>";
    let name = "a-long-name".repeat(9);
    let (description, test) =
        (format!("description: {}", json!(markup)), format!("before: {}", json!(format!("true '{markup}'"))));
    let params = format!("params: {{note: {0}, kind: [{0}]}}", json!(markup));
    let world = World::with_events(&[
        event(&name, &format!("echo '{markup}'; false"), &[&description, &test, &params, "then_run: [next]"]),
        event("next", "true", &["frequency: never"]),
    ]);
    world.write("schedules/other.yaml", format!("events:\n{}", event("<b id=forged>", "true", &[])));
    world.tick(0).exits(2);
    let (server, browser) = (Server::start(&world), Browser::start());
    browser.pretend_to_be_a_phone();
    browser.emulate(
        "setEmulatedMedia",
        json!({ "features": [{ "name": "prefers-color-scheme", "value": "dark" }] }),
    );

    // Without the link, the form signs in and leads on to the page that was asked for.
    browser.open(&format!("{}/runs?failed=true", server.url));
    browser.type_in("#token", "wrong\n");
    browser.await_text(".notice", "That token is wrong");
    browser.type_in("#token", &format!("{TOKEN}\n"));
    browser.await_text(".choice [aria-current]", "Failed");

    let run = format!("run?id={}", column(&world.history(), "id")[0]);
    let event = format!("event?id=shop/{name}");
    let pages = [
        ("", markup),
        ("", "<b id=forged>"),
        (&event, markup),
        (&run, markup),
        ("runs", &name),
        ("nodes", "one host"),
        ("now", "Nothing is running"),
        ("graph", "a-long-n"),
    ];
    let tabs = [
        "calendar?until=2026-01-05&",
        "day?date=2026-01-05&",
        "charts?",
        "graph?",
        "backfill?since=2026-01-05&",
    ];
    let tabs = tabs.map(|tab| format!("{tab}id=shop/{name}"));
    for (page, text) in pages.into_iter().chain(tabs.iter().map(|tab| (tab.as_str(), markup))).chain([
        (&*format!("backfill?id=shop/{name}&since=%22%3E%3Cb%20id=forged%3E"), "write it like"),
        ("event?id=%3Cb%20id=forged%3E", "<b id=forged>"),
        ("?q=%22%3E%3Cb%20id=forged%3E", "No event matches"),
    ]) {
        browser.open(&format!("{}/{page}", server.url));
        browser.await_text("main", text);
        assert_eq!(browser.evaluate("document.querySelectorAll('#forged, main img').length"), 0, "{page}");
        assert_eq!(browser.evaluate("document.documentElement.scrollWidth <= innerWidth"), true, "{page}");
        assert_eq!(browser.evaluate("getComputedStyle(document.body).backgroundColor"), "rgb(16, 19, 24)");
        let elsewhere =
            "performance.getEntriesByType('resource').filter((one) => !one.name.startsWith(origin))";
        assert_eq!(browser.evaluate(elsewhere), json!([]));
    }
}
