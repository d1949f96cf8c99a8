//! A program that uses all of the library as release 92f9112 had it, and prints what comes of that. It is built against
//! that release too, so it must use nothing newer. It works in the current folder.

use std::error::Error as _;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use sched::chrono::{DateTime, TimeDelta, Utc};
use sched::{
    Builder, Entry, EntryId, Error, Event, Job, ManualClock, Notice, Outcome, Overlap, Rule, Run, Schedule,
    Scheduler, Spec, Tick, Timing,
};

type Time = DateTime<Utc>;

const MINUTE: Duration = Duration::from_secs(60);

fn time(text: &str) -> DateTime<Utc> {
    format!("2026-{text}:00Z").parse().expect("a time")
}

/// Prints each of the traits that each of the types has. An inherent constant hides a trait's, where its bound holds.
macro_rules! print_traits {
    ($types:tt, $($bound:path),*) => { $(print_traits!(@ $types $bound);)* };
    (@ [$($type:ty),*] $bound:path) => {{
        struct Probe<T: ?Sized>(std::marker::PhantomData<T>);
        #[allow(dead_code)]
        trait Lacks {
            const HAS: bool = false;
        }
        impl<T: ?Sized> Lacks for Probe<T> {}
        #[allow(dead_code)]
        impl<T: $bound> Probe<T> {
            const HAS: bool = true;
        }
        $(if <Probe<$type>>::HAS {
            println!("trait {} for {}", stringify!($bound), stringify!($type));
        })*
    }};
}

fn types() {
    print_traits!(
        [
            Builder, Entry, EntryId, Error, Event, ManualClock, Notice<'static>, Outcome, Overlap, Rule, Run, Schedule,
            Scheduler, Spec, Tick, Box<dyn Job>, Box<dyn Timing>
        ],
        Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, FromStr,
        std::hash::Hash, std::fmt::Debug, std::fmt::Display, std::error::Error, Timing, Into<Spec>,
        From<std::io::Error>, serde::Serialize, serde::de::DeserializeOwned
    );
    let _: fn() -> std::process::ExitCode = sched::cli::main;

    use Outcome::{Failed, Interrupted, Lost, Running, Skipped, Succeeded, TimedOut};
    for outcome in [Running, Succeeded, Failed, TimedOut, Interrupted, Lost, Skipped] {
        let json = serde_json::to_string(&outcome).expect("a word");
        println!(
            "{outcome:>12} {outcome:?} {} {json} {:?}",
            outcome as u8,
            serde_json::from_str::<Outcome>(&json)
        );
    }
    for overlap in [Overlap::default(), Overlap::Allow, Overlap::Skip, Overlap::Delay] {
        println!("{overlap:?} {}", overlap as u8);
    }
    println!("{:?}", Tick::default());
}

fn describe(error: &Error) -> String {
    let parts = match error {
        Error::Rule { job, rule, reason } => format!("rule {:?}", [job, rule, reason].map(String::as_str)),
        Error::Invalid(message) => {
            format!("invalid, and displayed as it is: {}", *message == error.to_string())
        }
        Error::UnknownEntry(id) => format!("unknown {:?}", EntryId::clone(id)),
        Error::Io(error) => format!("io {:?}", error.kind()),
        _ => "another".to_owned(),
    };
    format!("{error} ({parts}; has a source: {})", error.source().is_some())
}

fn refused<T>(result: Result<T, Error>) {
    println!("refused: {}", result.err().map_or("nothing".to_owned(), |error| describe(&error)));
}

fn rules() {
    for text in [
        "*/20 9-17 * * mon-fri",
        "TZ=Europe/Berlin 30 2 * * *",
        "CRON_TZ=America/New_York 0 30 1 * * *",
        "0 0 12 LW * ? 2026",
        "0 9 1 * 5#2",
        "@every 90m",
        "@weekly",
        "@reboot",
        "never",
        "0 0 30 2 *",
        "weekdays()->twiceDaily(1, 13)->timezone('Asia/Tokyo')",
        "every_five_minutes between(22:00, 3:00)",
        "61 * * * *",
        "hourlly",
        "",
    ] {
        match Rule::from_str(text) {
            Ok(rule) => {
                let slots = std::iter::successors(rule.next_after(time("03-28T12:00")), |slot| {
                    rule.next_after(*slot)
                });
                println!("{text}: {rule}: {:?}", slots.take(3).collect::<Vec<_>>());
            }
            failed => refused(failed),
        }
    }
}

struct Every(TimeDelta);

impl Timing for Every {
    fn next_after(&self, after: DateTime<Utc>) -> Option<DateTime<Utc>> {
        Some(after + self.0)
    }
}

struct Sender(mpsc::Sender<DateTime<Utc>>);

impl Job for Sender {
    fn run(&self, slot: DateTime<Utc>) {
        self.0.send(slot).expect("a receiver");
    }
}

fn print_entry(entry: Entry) {
    let Entry { id, name, next_run, previous_run, run_count, running, .. } = entry;
    let fields: (EntryId, String, Option<Time>, Option<Time>, u64, usize) =
        (id, name, next_run, previous_run, run_count, running);
    println!("{fields:?}");
}

fn scheduler() -> Result<(), Error> {
    let (clock, notices) = (ManualClock::new(time("01-05T10:00")), Arc::new(Mutex::new(Vec::new())));
    let heard = notices.clone();
    let listener = move |notice: &Notice| {
        heard.lock().expect("no panic").push(match *notice {
            Notice::Started { job, slot } => format!("{job} {slot} started"),
            Notice::Finished { job, slot } => format!("{job} {slot} finished"),
            Notice::Skipped { job, slot } => format!("{job} {slot} skipped"),
            Notice::Panicked { job, slot, message } => format!("{job} {slot} panicked: {message}"),
            _ => format!("{notice:?}"),
        });
    };
    let scheduler: Scheduler =
        Scheduler::builder().timezone("Europe/Berlin").clock(&clock).listener(listener).build()?;
    let (sender, slots) = mpsc::channel();
    let own = scheduler.add_job("own", Every(TimeDelta::seconds(70)), Sender(sender))?;
    scheduler.add(String::from("zoned"), Spec::new("dailyAt('19:02')").timezone("Asia/Tokyo"), |_| {})?;
    scheduler.add("local", String::from("1 11 * * *"), |_| panic!("out of ink"))?;
    scheduler.add("parsed", "@yearly".parse::<Rule>()?, |_| {})?;
    let gate = Arc::new(Mutex::new(()));
    let closed = gate.lock();
    for overlap in [Overlap::Allow, Overlap::Skip, Overlap::Delay] {
        let gate = gate.clone();
        scheduler.add(format!("{overlap:?}"), Spec::new("everyMinute").overlap(overlap), move |_| {
            drop(gate.lock())
        })?;
    }
    scheduler.start()?;
    clock.advance(MINUTE * 3);
    println!("{} ended: {}", clock.now(), scheduler.wait_timeout(Duration::ZERO));
    drop(closed);
    scheduler.wait();
    scheduler.entries().into_iter().for_each(print_entry);

    refused(scheduler.reschedule(own, "often"));
    scheduler.reschedule(own, "everyTenMinutes")?;
    clock.set(time("01-07T08:10"));
    scheduler.wait();
    scheduler.entry(own).into_iter().for_each(print_entry);
    println!("removed: {:?}", [scheduler.remove(own), scheduler.remove(own)]);
    refused(scheduler.reschedule(own, "@daily"));
    scheduler.stop();
    clock.advance(MINUTE * 5);
    let (mut slots, mut notices) =
        (Vec::from_iter(slots.try_iter()), notices.lock().expect("no panic").clone());
    slots.sort();
    notices.sort();
    println!("{slots:?}\n{}", notices.join("\n"));

    refused(Builder::default().timezone("Mars/Olympus").build());
    refused(Scheduler::default().add("job", Spec::new("@daily").timezone("Mars/Olympus"), |_| {}));
    let on_real_clock = Scheduler::new();
    let handle = on_real_clock.clone();
    let id = on_real_clock.add("once", "@reboot", move |_| handle.stop())?;
    on_real_clock.run()?;
    println!("ran at the start: {:?}", on_real_clock.entry(id).map(|entry| entry.run_count));
    Ok(())
}

fn run_line(run: Run) -> String {
    let Run { id, event, slot, outcome, exit_code, reason, output, .. } = run;
    let fields: (String, Option<Time>, Outcome, Option<i32>, Option<String>, String) =
        (event, slot, outcome, exit_code, reason, output);
    format!("run with an id of {}: {fields:?}", String::len(&id))
}

/// Background runs end in any order.
fn print_tick(tick: Tick) {
    let Tick { runs, problems, .. } = tick;
    let mut lines: Vec<String> = runs.into_iter().map(run_line).chain(problems).collect();
    lines.sort();
    println!("a tick with {}\n{}", lines.len(), lines.join("\n"));
}

fn shop() -> Schedule {
    Schedule::new("shop").base(".").state_dir(PathBuf::from("state"))
}

fn frequencies() -> Result<(), Error> {
    let mut schedule = shop();
    let timings: [fn(&mut Event) -> &mut Event; 15] = [
        Event::every_minute,
        Event::every_five_minutes,
        Event::every_fifteen_minutes,
        Event::hourly,
        Event::daily,
        |event| event.hourly_at(5),
        |event| event.daily_at("10:05"),
        |event| event.weekly_on(6, "10:05"),
        |event| event.monthly_on(2, "00:00"),
        |event| event.last_day_of_month("10:05"),
        |event| event.weekdays().hourly(),
        |event| event.weekends().hourly(),
        |event| event.frequency("twiceDaily(0, 15)"),
        |event| event.cron("5 19 * * *").timezone("Asia/Tokyo"),
        |event| event.every_minute().between("10:00", "11:00"),
    ];
    for (number, timing) in timings.into_iter().enumerate() {
        timing(schedule.exec(format!("timing-{number}"), "true"));
    }
    schedule.check()?;
    for minute in ["01-31T10:05", "02-01T00:00", "02-02T00:00"] {
        let runs = schedule.tick_at(time(minute))?.runs;
        println!("due at {minute}: {:?}", Vec::from_iter(runs.iter().map(|run| &run.event)));
    }
    Ok(())
}

fn events() -> Result<(), Error> {
    let mut schedule = shop().environment("staging");
    let mut add = |name: &str, command: &str, set: fn(&mut Event) -> &mut Event| {
        set(schedule.exec(name, command).every_minute());
    };
    add("args", "printf '%s|' \"$WHO\"", |event| {
        event.args(["$(id)", "a b"]).env("WHO", "x").env("WHO", "me")
    });
    add("variables", "echo $SCHED_APP $SCHED_EVENT $SCHED_SLOT $SCHED_ATTEMPT $SCHED_MUTEX", |event| {
        event.mutex("db")
    });
    add("shell", "false | true", |event| event.shell("bash -o pipefail").description("a pipeline"));
    add("cwd", "pwd", |event| event.cwd("/"));
    add("no-cwd", "pwd", |event| event.cwd("/no/such/folder"));
    add("sent", "echo sent", |event| event.send_output_to("out/sent"));
    add("appended", "echo appended", |event| event.append_output_to("out/appended").run_in_background());
    add("when", "true", |event| event.when("true").when("false"));
    add("skip", "true", |event| event.skip("true"));
    add("hooks", "echo command >> hooks", |event| {
        event
            .before("echo before >> hooks")
            .after("echo after $SCHED_OUTCOME >> hooks")
            .on_success("echo good >> hooks")
    });
    add("retried", "echo $SCHED_ATTEMPT; exit 4", |event| {
        event.retries(1, Duration::ZERO).without_overlapping().on_failure("echo $SCHED_EXIT_CODE > failure")
    });
    add("slow", "exec sleep 60", |event| event.timeout(Duration::from_millis(100)));
    add("signalled", "kill -9 $$", |event| event);
    add("long", "seq 30; echo error >&2", |event| event);
    add("coloured", r"printf '\033[31mred\033[0m\n10%%\r100%%\n\tend \n'", |event| event);
    add("codes", "exit 24", |event| event.set("success_codes", ["0", "24"]).set("then_run", ["follower"]));
    add("staging", "true", |event| event.set("environments", ["staging"]));
    add("production", "true", |event| event.set("environments", ["production"]));
    schedule.exec("follower", "echo follows").frequency("never");
    schedule.check()?;
    for minute in ["01-05T10:00", "01-05T10:00", "01-05T10:01"] {
        print_tick(schedule.clone().tick_at(time(minute))?);
    }
    println!("{}", run_line(schedule.run_now("retried")?));
    for file in ["out/sent", "out/appended", "hooks", "failure"] {
        println!("{file}: {:?}", std::fs::read_to_string(file)?);
    }
    refused(schedule.run_now("retreid"));
    refused(schedule.tick_at(DateTime::<Utc>::MAX_UTC));
    Ok(())
}

fn mistakes() -> Result<(), Error> {
    let mistakes: [fn(&mut Event) -> &mut Event; 5] = [
        |event| event,
        |event| event.daily_at("25:00"),
        |event| event.cron("@daily").hourly(),
        |event| event.daily().set("timeuot", ["1s"]),
        |event| event.daily().user(""),
    ];
    for mistake in mistakes {
        let mut schedule = Schedule::new("faulty").state_dir("state");
        mistake(schedule.exec("job", "true"));
        refused(schedule.check());
        match schedule.tick_at(time("01-05T10:00")) {
            Ok(tick) => print_tick(tick),
            failed => refused(failed),
        }
    }
    let mut schedule = shop();
    schedule.exec("job", "true").daily().set("on_one_server", ["true"]);
    println!("a shared event is refused: {}", matches!(schedule.tick(), Err(Error::Invalid(_))));

    let mut schedule = Schedule::new("now").state_dir("state");
    schedule.exec("job", "true").every_minute();
    println!("on the real clock: {:?}", Vec::from_iter(schedule.tick()?.runs.iter().map(|run| run.outcome)));
    Ok(())
}

fn main() -> Result<(), Error> {
    if std::env::args().nth(1).as_deref() == Some("frequencies") {
        return frequencies();
    }
    types();
    rules();
    scheduler()?;
    frequencies()?;
    events()?;
    mistakes()
}
