//! The library, and through its manual clock the engine.

use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use sched::{Error, ManualClock, Notice, Outcome, Overlap, Rule, Schedule, Scheduler, Spec, Timing};

use crate::world::{World, eventually};

const MINUTE: Duration = Duration::from_secs(60);

fn time(text: &str) -> DateTime<Utc> {
    format!("2027-{text}Z").parse().unwrap()
}

struct TestScheduler {
    clock: ManualClock,
    scheduler: Scheduler,
    notices: Arc<Mutex<Vec<String>>>,
}

impl TestScheduler {
    fn start(at: &str) -> Self {
        let clock = ManualClock::new(time(at));
        let notices = Arc::new(Mutex::new(Vec::new()));
        let received = notices.clone();
        let listener = move |notice: &Notice| match notice {
            Notice::Skipped { job, .. } => received.lock().unwrap().push(format!("{job} skipped")),
            Notice::Panicked { job, message, .. } => {
                received.lock().unwrap().push(format!("{job}: {message}"))
            }
            _ => {}
        };
        let scheduler = Scheduler::builder()
            .timezone("America/New_York")
            .clock(&clock)
            .listener(listener)
            .build()
            .unwrap();
        scheduler.start().unwrap();
        Self { clock, scheduler, notices }
    }

    /// Adds a job, and returns a way to take the slots that it has run for since the last call.
    fn record(&self, spec: impl Into<Spec>) -> impl Fn() -> Vec<DateTime<Utc>> {
        let (sender, slots) = mpsc::channel();
        self.scheduler.add("job", spec, move |slot| sender.send(slot).unwrap()).unwrap();
        move || {
            self.scheduler.wait();
            let mut slots: Vec<_> = slots.try_iter().collect();
            slots.sort();
            slots
        }
    }
}

#[test]
fn a_whole_year_with_its_clock_changes() {
    let test = TestScheduler::start("01-01T05:00:00");
    let skipped = test.record("dailyAt('02:30')");
    let repeated = test.record("30 1 * * *");
    let following = test.record("*/30 1-2 * * *");
    let hourly = test.record("@hourly");
    let elsewhere = test.record(Spec::new("15 2 * * *").timezone("Australia/Lord_Howe"));
    test.clock.advance(MINUTE * 60 * 24 * 365);

    let (skipped, repeated, following) = (skipped(), repeated(), following());
    assert_eq!([skipped.len(), repeated.len(), elsewhere().len(), hourly().len()], [365, 365, 365, 8760]);
    assert!(skipped.contains(&time("03-14T07:00:00")));
    assert!(repeated.contains(&time("11-07T05:30:00")) && !repeated.contains(&time("11-07T06:30:00")));
    let on = |day: &str| following.iter().filter(|slot| slot.format("%m-%d").to_string() == day).count();
    assert_eq!([on("03-13"), on("03-14"), on("11-07")], [4, 2, 6]);
}

#[test]
fn a_suspend_brings_no_burst() {
    let test = TestScheduler::start("01-01T00:00:00");
    let (seconds, minutes, hours) =
        (test.record("everySecond"), test.record("everyMinute"), test.record("hourly"));
    test.clock.set(time("01-03T07:10:20"));
    assert!(seconds().iter().all(|slot| *slot >= time("01-03T07:10:15")));
    assert_eq!(minutes(), [time("01-03T07:10:00")]);
    assert!(hours().is_empty());
    // A stall of a few seconds loses nothing.
    test.clock.set(time("01-03T07:10:23"));
    assert_eq!(seconds().len(), 3);
}

#[test]
fn a_clock_that_is_set_back_repeats_no_slot_and_stalls_no_entry() {
    let test = TestScheduler::start("01-01T00:00:00");
    let slots = test.record("everyMinute");
    test.clock.advance(MINUTE * 10);
    test.clock.set(time("01-01T00:02:30"));
    test.clock.advance(MINUTE * 9);
    assert_eq!(slots().len(), 11);

    // Half a year ahead by mistake, and corrected.
    test.clock.set(time("07-01T00:00:00"));
    test.clock.set(time("01-01T00:12:30"));
    test.clock.advance(MINUTE);
    assert_eq!(slots(), [time("01-01T00:13:00"), time("07-01T00:00:00")]);
}

#[test]
fn no_series_of_clock_steps_runs_a_slot_twice() {
    for seed in 0..30 {
        let mut random = fastrand::Rng::with_seed(seed);
        let test = TestScheduler::start("01-01T00:00:00");
        let slots = test.record("*/20 * * * * *");
        for _ in 0..25 {
            test.clock.set(test.clock.now() + TimeDelta::seconds(random.i64(-400..300)));
            test.clock.advance(Duration::from_secs(random.u64(..200)));
        }
        let slots = slots();
        assert!(slots.len() > 20 && slots.windows(2).all(|pair| pair[0] < pair[1]), "seed {seed}");
    }
}

#[test]
fn entries_change_while_it_runs() {
    let test = TestScheduler::start("01-01T00:00:00");
    let scheduler = &test.scheduler;
    let later = scheduler.add("later", "@yearly", |_| {}).unwrap();
    let id = scheduler.add("sync", "everyMinute", |_| {}).unwrap();
    test.clock.advance(MINUTE * 3);
    assert!(
        matches!(scheduler.reschedule(id, "often"), Err(Error::Rule { job, rule, .. }) if job == "sync" && rule == "often")
    );
    scheduler.reschedule(id, "everyTenMinutes").unwrap();
    test.clock.advance(MINUTE * 10);
    let entry = &scheduler.entries()[0];
    assert_eq!((entry.id, entry.run_count), (id, 4));
    assert_eq!(
        (entry.previous_run, entry.next_run),
        (Some(time("01-01T00:10:00")), Some(time("01-01T00:20:00")))
    );
    assert!(scheduler.remove(id) && !scheduler.remove(id));
    assert!(matches!(scheduler.reschedule(id, "@daily"), Err(Error::UnknownEntry(_))));

    scheduler.stop();
    test.clock.advance(MINUTE * 600);
    scheduler.start().unwrap();
    test.clock.advance(MINUTE);
    assert_eq!(scheduler.entry(later).unwrap().run_count, 0);
}

#[test]
fn a_slow_job_overlaps_is_skipped_or_is_delayed() {
    for (overlap, at_once, in_all, skips) in
        [(Overlap::Allow, 3, 3, 0), (Overlap::Skip, 1, 1, 2), (Overlap::Delay, 1, 3, 0)]
    {
        let test = TestScheduler::start("01-01T00:00:00");
        let (gate, entered) = (Arc::new(Mutex::new(())), Arc::new(Mutex::new(0)));
        let closed = gate.lock().unwrap();
        let job = {
            let (gate, entered) = (gate.clone(), entered.clone());
            move |_| {
                *entered.lock().unwrap() += 1;
                drop(gate.lock());
            }
        };
        let id = test.scheduler.add("slow", Spec::new("everyMinute").overlap(overlap), job).unwrap();
        test.clock.advance(MINUTE * 3);
        eventually(|| *entered.lock().unwrap() == at_once, || format!("{overlap:?}"));
        assert_eq!(test.scheduler.entry(id).unwrap().running, at_once);
        assert!(!test.scheduler.wait_timeout(Duration::ZERO));
        drop(closed);
        test.scheduler.wait();
        assert_eq!((*entered.lock().unwrap(), test.notices.lock().unwrap().len()), (in_all, skips));
    }
}

#[test]
fn a_panic_is_contained_and_reported() {
    struct Broken;
    impl Timing for Broken {
        fn next_after(&self, _: DateTime<Utc>) -> Option<DateTime<Utc>> {
            panic!("no idea")
        }
    }
    let test = TestScheduler::start("01-01T00:00:00");
    test.scheduler
        .add("fragile", Spec::new("everyMinute").overlap(Overlap::Delay), |_| panic!("out of {}", "ink"))
        .unwrap();
    let (broken, sound) = (test.record(Broken), test.record("everyMinute".parse::<Rule>().unwrap()));
    test.clock.advance(MINUTE * 2);
    assert_eq!((sound().len(), broken().len()), (2, 0));
    assert_eq!(*test.notices.lock().unwrap(), ["fragile: out of ink"; 2]);
}

#[test]
fn on_the_systems_clock_run_blocks_until_a_stop_and_the_jobs_end() {
    struct Soon;
    impl Timing for Soon {
        fn next_after(&self, after: DateTime<Utc>) -> Option<DateTime<Utc>> {
            Some(after + TimeDelta::milliseconds(20))
        }
    }
    let scheduler = Scheduler::new();
    let (handle, (sender, ran)) = (scheduler.clone(), mpsc::channel());
    let job = move |slot| {
        handle.stop();
        sender.send(Utc::now() >= slot).unwrap();
    };
    scheduler.add("soon", Soon, job).unwrap();
    scheduler.run().unwrap();
    assert_eq!(ran.try_recv(), Ok(true));
}

#[test]
fn a_built_schedule_shares_claims_and_records_with_the_command() {
    let world = World::with_job("echo from the file", &[]);
    let mut schedule = Schedule::new("shop").base(world.root()).state_dir(world.path("state"));
    schedule
        .exec("job", "echo $WHO")
        .args(["$(id)"])
        .env("WHO", "built")
        .every_minute()
        .without_overlapping();
    schedule.exec("typo", "true").daily_at("9:00')->everyMinute('");
    schedule.exec("flaky", "exit 4").frequency("never").retries(1, Duration::ZERO).on_failure("touch told");

    world.tick(0).silent();
    let tick = |number| schedule.tick_at(crate::world::minute(number).parse().unwrap()).unwrap();
    assert!(tick(0).runs.is_empty());
    let ticked = tick(1);
    assert_eq!(ticked.runs.iter().map(|run| &*run.output).collect::<Vec<_>>(), ["built $(id)"]);
    assert!(ticked.problems[0].contains("event `typo`, key `frequency`") && schedule.check().is_err());
    world.sched(&["logs", &ticked.runs[0].id]).says("built");

    let run = schedule.run_now("flaky").unwrap();
    assert_eq!((run.outcome, run.exit_code, world.has("told")), (Outcome::Failed, Some(4), true));
    assert!(schedule.run_now("flakey").unwrap_err().to_string().contains("did you mean `flaky`?"));
}

#[test]
fn a_built_schedule_has_needs_pools_and_calendars() {
    let world = World::empty();
    let mut schedule = Schedule::new("shop")
        .base(world.root())
        .state_dir(world.path("state"))
        .pool("db", 1)
        .calendar("office", "dates", ["2027-02-01"])
        .calendar("office", "weekend", ["tue", "wed"]);
    for (name, parents) in [("upload", &["a", "b"][..]), ("a", &[]), ("b", &[])] {
        let event = schedule.exec(name, "mkdir busy && sleep 0.1 && rmdir busy").timezone("UTC");
        event
            .business_day(1, "09:00")
            .calendar("office")
            .pool("db")
            .needs(parents.to_vec())
            .run_in_background();
    }
    assert!(schedule.tick_at(time("02-01T09:00:00")).unwrap().runs.is_empty());
    let runs = schedule.tick_at(time("02-04T09:00:00")).unwrap().runs;
    assert!(runs.len() == 3 && runs.iter().all(|run| run.outcome == Outcome::Succeeded), "{runs:?}");
}
