//! When a generator is asked, and what is kept of its answers.

mod ask;
mod stamp;

use std::collections::HashMap;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use chrono::{DateTime, Utc};

use super::context::Context;
use crate::model::generator::{Answer, Answers, Basis, Generator, Generators, Reply};
use crate::model::job::{ExecOptions, Job};
use crate::model::laravel::{LaravelApp, Listing};
use crate::model::name::{EventId, Name};
use crate::state::State;
use crate::sys::lock_unpoisoned;
use ask::Asked;
pub(super) use ask::GENERATING;
use stamp::Stamp;

/// Why a schedule is being loaded.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// To serve its slots.
    Tick,
    /// To show it, or to run one event. Generators are asked as a tick would ask them.
    Look,
    /// To judge it. If ticks find a generator failing, that counts, whatever it would tell this process.
    Health,
    /// To find runs. What the last tick got will do, so that a generator that hangs delays no `kill`.
    Records,
    /// To try it out. Generators are always asked, and nothing is stored.
    Check,
}

pub struct GeneratorRunner {
    purpose: Purpose,
    state: Option<State>,
    environment: String,
    /// The time for which schedules are defined, if not the present.
    at: Option<DateTime<Utc>>,
    /// The last good answers, for a daemon whose state cannot be written.
    kept: Mutex<HashMap<(Name, String), Arc<Answer>>>,
}

impl GeneratorRunner {
    /// A daemon asks this long before a minute begins, and so for that minute.
    pub const LEAD: Duration = Duration::from_secs(5);

    pub fn new(purpose: Purpose, state: Option<State>, environment: &str, at: Option<DateTime<Utc>>) -> Self {
        Self { purpose, state, environment: environment.to_owned(), at, kept: Mutex::default() }
    }

    /// Changes when there is cause to load the schedule again, other than the passing of time.
    pub fn stamp(&self, generators: &[Generator]) -> u64 {
        let mut hasher = fnv::FnvHasher::default();
        for generator in generators {
            let kept = lock_unpoisoned(&self.kept).get(&key_of(generator)).cloned();
            Stamp::of(generator, kept.as_ref().map_or(&[], |kept| &kept.files)).value().hash(&mut hasher);
            (self.purpose == Purpose::Health && self.failed_reply(generator).is_some()).hash(&mut hasher);
        }
        hasher.finish()
    }

    fn kept_answer(&self, generator: &Generator) -> Option<Arc<Answer>> {
        let mut kept = lock_unpoisoned(&self.kept);
        // A daemon that ticks has the latest itself.
        if !(self.purpose == Purpose::Tick && kept.contains_key(&key_of(generator))) {
            let stored =
                self.state.as_ref().and_then(|state| state.kept_answer(generator, &self.environment));
            kept.extend(stored.map(|stored| (key_of(generator), stored.into())));
        }
        kept.get(&key_of(generator)).cloned()
    }

    fn failed_reply(&self, generator: &Generator) -> Option<Reply> {
        self.state.as_ref()?.failed_reply(generator, &self.environment)
    }

    fn still_holds(&self, generator: &Generator, kept: &Answer) -> bool {
        let outdated_at = || self.state.as_ref()?.answers_outdated_at(&generator.job.id.app);
        kept.basis.zip(generator.refresh).is_some_and(|(basis, refresh)| {
            (basis.is_of_tick || self.purpose != Purpose::Tick)
                && (Utc::now() - basis.asked_at).to_std().is_ok_and(|age| age < refresh)
                && outdated_at().is_none_or(|at| !(basis.asked_at..=Utc::now()).contains(&at))
                && basis.stamp == Stamp::of(generator, &kept.files).value()
        })
    }

    fn ask_now(&self, generator: &Generator, kept: Option<&Answer>) -> Reply {
        if std::env::var_os(GENERATING).is_some() {
            return Err("a generator cannot be asked from within one".to_owned());
        }
        let asked_at = Utc::now();
        let Asked { text, files, is_volatile } =
            ask::ask(generator, kept, self.at.unwrap_or(asked_at + Self::LEAD))?;
        let stamp = Stamp::of(generator, &files);
        let can_last =
            !is_volatile && generator.refresh.is_some() && stamp.is_reliable_for(asked_at..=Utc::now());
        let basis = Basis { asked_at, stamp: stamp.value(), is_of_tick: self.purpose == Purpose::Tick };
        Ok(Answer { text, files, basis: can_last.then_some(basis), earlier: None }.into())
    }
}

fn key_of(generator: &Generator) -> (Name, String) {
    (generator.job.id.app.clone(), generator.key.clone())
}

// Whatever keeps the state from being written is reported by the tick's other writes.
impl Generators for GeneratorRunner {
    fn ask(&self, generator: &Generator) -> Answers {
        let (kept, failed) = (self.kept_answer(generator), self.failed_reply(generator));
        let holds = || kept.as_ref().is_some_and(|kept| self.still_holds(generator, kept));
        let new = match self.purpose {
            Purpose::Health | Purpose::Records if failed.is_some() => failed,
            Purpose::Records if kept.is_some() => None,
            Purpose::Tick | Purpose::Look | Purpose::Health if failed.is_none() && holds() => None,
            _ => Some(self.ask_now(generator, kept.as_deref())),
        };
        Answers { new, kept }
    }

    fn keep(&self, generator: &Generator, answer: &Arc<Answer>) {
        let earlier = lock_unpoisoned(&self.kept).insert(key_of(generator), answer.clone());
        let Some(state) = self.state.as_ref().filter(|_| self.purpose != Purpose::Check) else { return };
        if earlier.as_ref() != Some(answer) {
            let _ = state.keep_answer(generator, &self.environment, answer);
        }
        if self.purpose == Purpose::Tick {
            let _ = state.note_failed_reply(generator, &self.environment, None);
        }
    }

    fn note_failure(&self, generator: &Generator, reply: &Reply) {
        if let Some(state) = self.state.as_ref().filter(|_| self.purpose == Purpose::Tick) {
            let _ = state.note_failed_reply(generator, &self.environment, Some(reply));
        }
    }
}

/// For `import`: the application's tasks, with the names that a first tick would give them.
pub fn list_laravel(app: &LaravelApp) -> Result<Listing, String> {
    let job = Job::new(EventId::default(), ExecOptions::new(std::path::Path::new("/").into()).into());
    ask::named_listing(&Context::of(&job.into()), app, Utc::now(), &Listing::default())
}
