//! One application under its own `schedule:run` and under `sched`, minute by minute.

use super::{FIXTURES, Shop};
use crate::clock::with_clock;
use crate::servers::HttpServer;
use crate::world::{Ran, eventually};

const EFFECTS: [&str; 4] = ["trace", "background", "replaced.log", "appended.log"];

struct Side {
    shop: Shop,
    pings: HttpServer,
}

impl Side {
    fn new(zone: &str) -> Self {
        let tasks = std::fs::read_to_string(format!("{FIXTURES}/laravel-tasks.php")).unwrap();
        let (shop, pings) = (Shop::new(tasks.trim_start_matches("<?php\n")), HttpServer::start());
        shop.write(
            "shop/routes/more.php",
            "<?php $schedule->call(fn () => trace('more'))->daily()->name('more');",
        );
        shop.write(
            "shop/.env",
            format!("APP_ENV=production\nAPP_TIMEZONE={zone}\nMONITOR=true\nPINGS={}", pings.url),
        );
        Self { shop, pings }
    }

    /// As cron would start it, a second into the minute.
    fn by_laravel(&self, minute: &str) -> Vec<String> {
        let shop = &self.shop;
        shop.set_clock(&format!("{minute}:01Z"));
        let mut php = shop.program("php");
        Ran::of(
            with_clock(&mut php, &shop.path("clock"))
                .args(["artisan", "schedule:run"])
                .current_dir(shop.path("shop")),
        )
        .ok();
        let background = || shop.read("shop/storage/background");
        eventually(
            || !background().contains("Starting") || background().contains("BackgroundTaskFinished"),
            background,
        );
        self.take_effects()
    }

    fn by_sched(&self, minute: &str) -> Vec<String> {
        let ran = self.shop.sched(&["run", "--laravel", "shop", "--wait", "--at", &format!("{minute}Z")]);
        assert!(ran.code < 2 && !ran.err.contains("warning"), "{ran:?}");
        self.take_effects()
    }

    fn take_effects(&self) -> Vec<String> {
        let mut effects = vec![format!("pings: {}", self.pings.targets().join(" "))];
        for file in EFFECTS {
            effects.extend(
                self.shop.lines(&format!("shop/storage/{file}")).iter().map(|line| format!("{file}: {line}")),
            );
        }
        EFFECTS[..2].iter().for_each(|file| self.shop.write(&format!("shop/storage/{file}"), ""));
        effects
    }
}

/// Gives the effects of all the minutes.
fn assert_same(laravel: &Side, sched: &Side, minutes: &[&str]) -> String {
    let effects = minutes.iter().map(|minute| {
        let expected = laravel.by_laravel(minute);
        assert_eq!(sched.by_sched(minute), expected, "at {minute}");
        expected.join("\n") + "\n"
    });
    effects.collect()
}

#[test]
#[ignore = "needs php-laravel-framework and libfaketime"]
fn month_ends_and_weekends_have_the_same_effects_in_the_same_order() {
    let minutes = [
        "2024-02-28T02:00", // Not the month's end in a leap year.
        "2024-02-29T02:00",
        "2025-11-30T02:00", // A Sunday too.
        "2025-12-31T02:00",
        "2026-01-01T00:00",
        "2026-01-02T08:00",
        "2026-01-02T09:00",
        "2026-01-03T08:00",
        "2026-01-03T23:30",
        "2026-01-04T03:11",
    ];
    let effects = assert_same(&Side::new("UTC"), &Side::new("UTC"), &minutes);
    // So that the two do not merely agree on doing nothing.
    let expected = "said O'Brien & Sons|on success|on failure|reports to ops|said dated-2026-01-01|output replaced|GET /before GET /after|\
        background: ScheduledBackgroundTaskFinished detached [4|anonymous|said inside|ScheduledTaskFailed throws|false failed|\
        swept|polished silver|report for north|report for south|report for all|trace: window|trace: night|trace: even day|\
        ScheduledTaskSkipped not on Sunday|trace: offset|trace: production|trace: locked|trace: one server|trace: more|Recorded";
    expected.split('|').for_each(|effect| assert!(effects.contains(effect), "no {effect:?} in {effects}"));
    assert_eq!((effects.matches("trace: month end").count(), effects.contains("staging")), (3, false));
}

#[test]
#[ignore = "needs php-laravel-framework and libfaketime"]
fn maintenance_mode_has_the_same_effects() {
    let sides = [Side::new("UTC"), Side::new("UTC")];
    sides.iter().for_each(|side| side.shop.write("shop/storage/framework/down", "{}"));
    let effects = assert_same(&sides[0], &sides[1], &["2026-01-31T02:00"]);
    assert!(effects.contains("trace: despite maintenance") && !effects.contains("anonymous"), "{effects}");
    sides.iter().for_each(|side| _ = side.shop.artisan("up").ok());
    assert!(assert_same(&sides[0], &sides[1], &["2026-01-31T02:01"]).contains("anonymous"));
}

#[test]
#[ignore = "needs php-laravel-framework and libfaketime"]
fn a_clock_change_differs_only_in_that_a_skipped_or_repeated_time_runs_once() {
    let (laravel, sched) = (Side::new("America/Sao_Paulo"), Side::new("America/Sao_Paulo"));
    let difference = |minute: &str| {
        let effects = [laravel.by_laravel(minute), sched.by_sched(minute)];
        let is_at_half_past = |line: &&String| line.contains("Berlin 2:30");
        let others = effects
            .each_ref()
            .map(|lines| lines.iter().filter(|line| !is_at_half_past(line)).collect::<Vec<_>>());
        assert_eq!(others[0], others[1], "at {minute}");
        effects.map(|lines| lines.contains(&"trace: Berlin 2:30".to_owned()))
    };
    // Berlin's clocks went back at 01:00 UTC on the first of these days, and forward on the second.
    assert_eq!(difference("2025-10-26T00:30"), [true, true]);
    assert_eq!(difference("2025-10-26T01:00"), [false, false]);
    assert_eq!(difference("2025-10-26T01:30"), [true, false]);
    assert_eq!(difference("2026-03-29T00:00"), [false, false]);
    assert_eq!(difference("2026-03-29T01:00"), [false, true]);
    assert_eq!(difference("2026-03-29T01:30"), [false, false]);
}
