//! Asking a daemon's generators, on a thread of their own so that no slot waits for them.

use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use chrono::{DateTime, Timelike, Utc};

use crate::config::Files;
use crate::model::event::Schedule;
use crate::run::GeneratorRunner;
use crate::scheduler::plan::Minute;

pub struct Generating {
    runner: Arc<GeneratorRunner>,
    /// The accepted files, if they have generators.
    files: Option<Files>,
    /// Of what those generators watch.
    stamp: u64,
    next_time: Instant,
    /// The only minute for which their answers hold, if they read the real clock.
    only_minute: Option<Minute>,
    under_way: Option<mpsc::Receiver<Loaded>>,
}

pub struct Loaded {
    pub schedule: Schedule,
    /// If they have generators.
    files: Option<Files>,
    /// The files were read anew, rather than only their generators asked.
    pub is_edit: bool,
    began_in: Minute,
}

impl Generating {
    /// And the first schedule, for which it waits.
    pub fn start(runner: GeneratorRunner, files: Files) -> (Self, Schedule) {
        let mut loaded = load(&runner, files, true);
        let stamp = runner.stamp(&loaded.schedule.generated.generators);
        let mut generating = Self {
            runner: runner.into(),
            files: None,
            stamp,
            next_time: Instant::now(),
            only_minute: None,
            under_way: None,
        };
        generating.accept(&mut loaded);
        (generating, loaded.schedule)
    }

    /// At once if there is no generator to ask.
    pub fn load(&mut self, files: Files, is_edit: bool) -> Option<Loaded> {
        if !files.has_generators() {
            return Some(load(&self.runner, files, is_edit));
        }
        let ((sender, receiver), runner, copy) = (mpsc::channel(), self.runner.clone(), files.clone());
        match std::thread::Builder::new().spawn(move || sender.send(load(&runner, copy, is_edit)).ok()) {
            Ok(_) => self.under_way = Some(receiver),
            Err(_) => return Some(load(&self.runner, files, is_edit)),
        }
        None
    }

    pub fn is_under_way(&self) -> bool {
        self.under_way.is_some()
    }

    /// Whether they must be asked again before any slot of this minute is known.
    pub fn is_behind(&self, now: DateTime<Utc>) -> bool {
        self.only_minute.is_some_and(|minute| minute != Minute::of(now))
    }

    pub fn finished(&mut self) -> Option<Loaded> {
        let received = self.under_way.as_ref()?.try_recv();
        self.under_way.take_if(|_| !matches!(received, Err(mpsc::TryRecvError::Empty)));
        received.ok()
    }

    /// Asks again if it is time to, or if a watched file has changed.
    pub fn renew(&mut self, current: &Schedule) -> Option<Loaded> {
        let files = self.files.as_ref()?;
        let stamp = self.runner.stamp(&current.generated.generators);
        let is_due = Instant::now() >= self.next_time || self.is_behind(Utc::now());
        if std::mem::replace(&mut self.stamp, stamp) == stamp && !is_due {
            return None;
        }
        self.load(files.clone(), false)
    }

    /// From now on it is these files whose generators are asked.
    pub fn accept(&mut self, loaded: &mut Loaded) {
        let (generators, now) = (&loaded.schedule.generated.generators, Utc::now() + GeneratorRunner::LEAD);
        let until_minute =
            Duration::from_secs(60).saturating_sub(Duration::new(now.second().into(), now.nanosecond()));
        let refreshes = generators.iter().filter_map(|generator| generator.refresh);
        self.next_time = Instant::now() + refreshes.fold(until_minute, Duration::min);
        self.only_minute = loaded.schedule.generated.is_for_present_minute.then_some(loaded.began_in);
        self.files = loaded.files.take();
    }
}

fn load(runner: &GeneratorRunner, files: Files, is_edit: bool) -> Loaded {
    Loaded {
        began_in: Minute::of(Utc::now()),
        files: files.has_generators().then(|| files.clone()),
        schedule: files.with_generated(runner),
        is_edit,
    }
}
