//! The calendar, the charts, what is going on now and the graph: of local events and of shared ones.

use serde_json::json;

use super::Server;
use crate::fleet::Fleet;
use crate::world::{ONCE, World, event, schedule_file};

pub const SHARINGS: [&str; 2] = ["on_one_server: false", "on_one_server: true"];
const NEVER: &str = "frequency: never";

#[test]
#[ignore = "needs chromium"]
fn the_chart_shows_a_job_that_is_getting_slower_with_axes_and_outliers() {
    let world = World::with_job("true", &[NEVER]);
    world.sched(&["test", "job"]).ok();
    // Every half hour from 5 January, from 4 to 8 minutes. One takes 20, and one fails.
    let fill = "WITH RECURSIVE numbers(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n < 476)
        INSERT INTO runs (id, event, slot, trigger, attempt, host, started_at, duration_ms, peak_memory_bytes, outcome)
        SELECT printf('%016x', n), events.id, 1767571200 + n * 1800, 'schedule', 1, 'a', (1767571200 + n * 1800 + n % 3) * 1000,
            iif(n = 300, 1200000, 240000 + n * 240000 / 476), 50 << 20, iif(n = 100, 'failed', 'succeeded') FROM numbers, events;
        DELETE FROM runs WHERE trigger = 'manual'";
    world.database().execute_batch(fill).unwrap();
    let server = Server::start(&world);
    let browser = server.browser_at("event?id=job");
    browser
        .await_text("#durations", "It has risen from 4m 23s to 7m 36s. Median 6m, highest 20m, of 477 runs.");
    let axes = |chart: &str| {
        let plot = format!("document.querySelector('{chart} .chart').plot");
        browser.await_true(&format!("{plot}?.axes[0]._values?.length > 1"));
        browser.evaluate(&format!("{plot}.axes.map((axis) => axis._values.join())"))
    };
    let labels = axes("#durations");
    assert!(labels[0].as_str().unwrap().contains("Jan 7") && labels[1] == "0m,5m,10m,15m,20m", "{labels}");
    assert_eq!(browser.texts(".outliers li").len(), 1);
    let outlier = "((plot) => [plot.rect.x + plot.valToPos(plot.data[0][300], 'x') + 5, plot.rect.y + plot.valToPos(12e5, 'y')])";
    browser.evaluate("durations.scrollIntoView()");
    browser.click_at(&format!("{outlier}((durations.querySelector('.chart').plot.syncRect(), durations.querySelector('.chart').plot))"), None);
    browser.await_text(".facts", "000000000000012c");
    server.visit(&browser, "event?id=job");
    browser.click(".outliers a");
    browser.await_text(".facts", "000000000000012c");

    server.visit(&browser, "charts?id=job");
    browser.type_in("[name=since]", "2026-01-06");
    browser.type_in("[name=until]", "2026-01-06\n");
    browser.await_text("#duration", "of 48 runs");
    browser.await_text("#lateness", "Median 1s, highest 2s");
    browser.await_text("#memory", "Median 50M");
    assert!(axes("#memory")[1].as_str().unwrap().contains("32M"));
    browser.click(".choice a");
    browser.await_text("#charts", "No run on record is in this range");
    assert_eq!(browser.errors(), json!([]));
    server.ask("GET /uplot/LICENSE").has("The MIT License");
}

#[test]
#[ignore = "needs chromium and redis-server"]
fn the_calendar_leads_to_each_run_and_each_gap() {
    for sharing in SHARINGS {
        let keys = ["cron: '0 0,12 * * *'", "timezone: America/New_York", "ends_at: 2026-01-09", sharing];
        let fleet = Fleet::new(&[event("job", "echo for $SCHED_SLOT; test ! -e fail", &keys)]);
        let tick =
            |day: u32| ["05", "17"].map(|hour| fleet.tick_at(&format!("2026-01-0{day}T{hour}:00:00Z")).code);
        tick(5);
        fleet.sched(&["pause"]).ok();
        tick(6);
        fleet.sched(&["resume"]).ok();
        fleet.tick_at("2026-01-08T05:00:00Z").ok();
        fleet.write("fail", "");
        fleet.tick_at("2026-01-08T17:00:00Z").exits(1);

        let server = Server::start(&fleet);
        let browser = server.browser_at("calendar?id=job&until=2026-01-31");
        assert_eq!(browser.texts(".days a"), ["5 ✓", "6 II", "7 !", "8 ✕", "9 !"]);
        assert_eq!(
            browser.texts(".counts > span"),
            ["1 ✕ failed", "4 ! missed", "2 II skipped", "3 ✓ succeeded"]
        );
        browser.click(".days a[title='January 8: 1 failed, 1 succeeded']");
        browser.await_text("#day", "Thursday, January 8, 2026, in America/New_York");
        browser.click("#slots tr:last-child .details a");
        browser.await_text("#output", "for 2026-01-08T17:00:00Z");
        browser.click(".facts a");
        browser.click(".pager [rel=prev]");
        browser.await_text("#gaps", "2 slots: nobody served it");
        browser.click("#gaps .backfill");
        browser.await_text("#preview", "2 gaps to run");
    }
}

#[test]
fn a_day_of_many_slots_comes_in_pages() {
    let world = World::with_job("true", &[]);
    [0, 150].into_iter().for_each(|number| drop(world.tick(number).ok()));
    let server = Server::start(&world);
    let first =
        server.ask("GET /day?id=job&date=2026-01-05").has("149 slots: nobody served it").has("Later slots");
    assert_eq!((first.body.matches("<tr id=").count(), first.body.matches("run?id=").count()), (100, 1));
    let second = server.ask("GET /day?id=job&date=2026-01-05&slot=2026-01-05T12:30:00Z").has("Earlier slots");
    assert_eq!(second.body.matches("run?id=").count(), 1);
}

#[test]
#[ignore = "needs chromium and redis-server"]
fn now_and_the_graph_show_what_runs_and_what_waits_for_what() {
    for sharing in SHARINGS {
        let fleet = Fleet::new(&[]);
        let timed = ["run_in_background: true", ONCE, sharing];
        let events = [
            event("load", "$AWAIT_GO", &[&timed[..], &["pool: db"]].concat()),
            event("dump", "true", &[&timed[..], &["pool: db"]].concat()),
            event("report", "true", &[&timed[..], &["needs: [load]", "then_run: [mail]"]].concat()),
            event("mail", "false", &[NEVER, sharing]),
        ];
        fleet.schedule(&schedule_file("pools: {db: 1}", &events));
        fleet.tick(0).ok();
        let server = Server::start(&fleet);
        let browser = server.browser_at("now");
        for text in [
            "1 running, 2 waiting",
            "the pool db (1 at once) is full",
            "it needs load",
            "1 of 1 place taken, 1 waiting",
        ] {
            browser.await_text("main", text);
        }
        browser.click("#now tbody tr:last-child a");
        browser.await_text("#head", "It is waiting to start");

        server.visit(&browser, "graph");
        assert_eq!(
            browser.texts(".node title"),
            ["load: running", "report: waiting; needs load", "mail: no runs; follows report"]
        );
        assert_eq!((browser.count("path.needs"), browser.count("path.then-run")), (1, 1));
        fleet.go();
        browser.await_true("[...document.querySelectorAll('.node text:last-child')].map((one) => one.textContent).join() === '✓ healthy,✓ healthy,✕ unhealthy'");
        browser.tab_to(".node.bad");
        browser.press("\n");
        browser.await_text("#head", "Failed after");
        browser.click(".tabs [href^=graph]");
        browser.await_true("document.querySelector('.node[aria-current] .name')?.textContent === 'mail'");
        server.visit(&browser, "now");
        browser.await_text("#now", "Nothing is running or waiting");
    }
}

#[test]
fn a_large_graph_is_cut_to_the_events_nearest_to_one() {
    let link =
        |number: u32| event(&format!("step-{number}"), "true", &[&format!("needs: [step-{}]", number - 1)]);
    let world = World::with_events(&Vec::from_iter(
        [event("step-0", "true", &[])].into_iter().chain((1..100).map(link)),
    ));
    let server = Server::start(&world);
    assert!(!server.ask("GET /graph").has("and 40 more events").body.contains("step-99"));
    assert!(!server.ask("GET /graph?id=step-99").has("step-40: ").body.contains("step-39"));
}
