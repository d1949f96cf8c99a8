//! What a generator prints, and the listings of a Laravel application.

use std::collections::HashSet;
use std::path::Path;
use std::sync::{Arc, Mutex};

use super::assert_one_line;
use super::schedule::{assert_same_events, check_events, check_messages};
use crate::config::laravel::names;
use crate::config::source::Format;
use crate::config::{self, import};
use crate::model::event::Schedule;
use crate::model::generator::{Answer, Answers, Generator, Generators, Reply};
use crate::model::laravel::Listing;
use crate::model::name::Name;
use crate::sys::lock_unpoisoned;

const WITH_COMMAND: &str = "events_from: unused\noverrides: {'a*': {retries: 1}, b: {cron: '@hourly'}}";
const GOOD_ANSWER: &str = "[{name: a, command: x, cron: '@daily'}, {name: b, command: x}]";

pub fn check(text: &str) {
    check_answer(text);
    check_listing(text);
    check_import(text);
}

/// Stands in for both the program and the state.
#[derive(Default)]
struct Given {
    new: Option<Arc<Answer>>,
    kept: Mutex<Option<Arc<Answer>>>,
}

impl Generators for Given {
    fn ask(&self, _: &Generator) -> Answers {
        Answers { new: self.new.clone().map(Ok), kept: lock_unpoisoned(&self.kept).clone() }
    }

    fn keep(&self, _: &Generator, answer: &Arc<Answer>) {
        *lock_unpoisoned(&self.kept) = Some(answer.clone());
    }

    fn note_failure(&self, _: &Generator, _: &Reply) {}
}

impl Given {
    fn tick(&mut self, file: &str, answer: Option<&str>) -> Schedule {
        self.new = answer.map(|text| Answer { text: text.to_owned(), ..Answer::default() }.into());
        let schedule = config::files_from_text(file, Format::Yaml).with_generated(self);
        check_messages(&schedule, file);
        check_events(&schedule);
        schedule
    }

    fn has_kept(&self, text: &str) -> bool {
        lock_unpoisoned(&self.kept).as_ref().is_some_and(|kept| kept.text == text)
    }
}

/// An answer that is kept gives the same events at the next tick. One that is not is reported, and loses no
/// earlier event unless an error names it.
fn check_answer(text: &str) {
    let mut given = Given::default();
    let before = given.tick(WITH_COMMAND, Some(GOOD_ANSWER));
    assert_eq!(before.events.len(), 2);
    let after = given.tick(WITH_COMMAND, Some(text));
    if given.has_kept(text) {
        return assert_same_events(&after, &given.tick(WITH_COMMAND, None));
    }
    assert!(!after.errors.is_empty());
    for id in before.events.iter().map(|event| event.id()) {
        let is_named = after.errors.iter().any(|error| error.event.as_deref() == Some(id.name.as_str()));
        assert!(is_named || after.events.iter().any(|event| event.id() == id), "{id} is lost");
    }
}

/// Each task gets a name of its own, keeps it in the next listing, and becomes an event or an error.
fn check_listing(text: &str) {
    let Ok(mut listing) = serde_json::from_str::<Listing>(text) else { return };
    // The bridge gives each task an id, and no name.
    listing.tasks.retain(|task| !task.group().is_empty());
    listing.tasks.iter_mut().for_each(|task| task.name = Name::default());
    let mut again = listing.tasks.clone();
    names::assign(&mut listing.tasks, &[]);
    names::assign(&mut again, &listing.tasks);
    assert_eq!(listing.tasks.iter().map(|task| &task.name).collect::<HashSet<_>>().len(), again.len());
    assert!(listing.tasks.iter().zip(&again).all(|(first, second)| first.name == second.name));
    let schedule = Given::default().tick("laravel: .", serde_json::to_string(&listing).ok().as_deref());
    assert!(schedule.events.len() + schedule.errors.len() >= listing.tasks.len());
}

/// What `schedule:list --json` is imported as has no mistake.
fn check_import(text: &str) {
    match import::laravel_list::read(text, Path::new("text")) {
        Ok(imported) => {
            let (count, yaml) = (imported.events.len(), imported.into_yaml());
            let schedule = config::from_text(&yaml, Format::Yaml);
            assert_eq!((schedule.events.len(), schedule.errors), (count, Vec::new()), "{yaml}");
        }
        Err(error) => assert_one_line(&error.to_string()),
    }
}
