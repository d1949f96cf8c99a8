//! What must hold of the parsers on any text. `tests/fuzz/run` looks for text on which it does not.

use std::path::Path;

use chrono::{DateTime, TimeDelta};

use crate::config::import::crontab::{self, Dialect};
use crate::config::{self, source::Format};
use crate::model::event::{Event, Schedule};
use crate::model::secret::Secret;
use crate::timing::{Calendar, Draft, Zone};

pub fn expression(text: &str) {
    timing(Draft::cron(text));
}

pub fn frequency(text: &str) {
    timing(Draft::frequency(text));
}

/// An error fits on one line. A valid timing has a description, and `next_after` and `latest` agree on it.
fn timing(draft: Result<Draft, String>) {
    let rule = match draft.and_then(|draft| draft.in_zone(Zone::named("America/Santiago").ok())) {
        Ok(rule) => rule,
        Err(message) => {
            return assert!(!message.is_empty() && !message.contains(char::is_control), "{message:?}");
        }
    };
    assert!(!rule.describe().is_empty());
    // An hour before that zone's clocks go back.
    let start = DateTime::from_timestamp_secs(1_806_804_000).unwrap_or_default();
    rule.next_time_in_clock_change(start);
    let Some(slot) = rule.next_after(start) else { return };
    assert!(slot > start);
    assert_eq!(rule.next_after(slot - TimeDelta::seconds(1)), Some(slot));
    assert_eq!(rule.latest(start, slot), Some(slot));
    assert!(rule.is_sub_minute() || slot.timestamp() % 60 == 0);
}

/// An error fits on one line. A valid calendar closes the same days once it has been stored.
pub fn calendar(text: &str) {
    let holidays = match config::calendar::parse(text) {
        Ok(contents) => contents.holidays,
        Err((line, message)) => {
            return assert!(line > 0 && !message.contains(char::is_control), "{message:?}");
        }
    };
    holidays.last();
    let calendar = Calendar::new("", Calendar::USUAL_WEEKEND, holidays);
    let stored: Option<Calendar> = serde_json::to_value(&calendar).and_then(serde_json::from_value).ok();
    // The years 2027 and 2028.
    assert!(
        (20_819..21_550)
            .all(|day| Some(calendar.is_closed(day)) == stored.as_ref().map(|days| days.is_closed(day)))
    );
}

/// The imported schedule is valid, and means what the crontab does when it is run in place.
pub fn crontab(text: &str) {
    let meanings = |schedule: &Schedule, dialect| {
        let meaning = |Event { rule, job, .. }: &Event| {
            let (exec, variables) =
                (&job.exec, job.exec.variables().collect::<std::collections::BTreeMap<_, _>>());
            // An import cannot know the folder that supercronic was started in.
            let cwd = exec.cwd.as_ref().filter(|_| dialect != Dialect::Supercronic);
            let place = (cwd, &exec.shell, &exec.user, &exec.stdin);
            let notifications = job.notifications.iter().map(|notification| {
                (notification.key, notification.targets.iter().map(Secret::reveal).collect::<Vec<_>>())
            });
            format!(
                "{:?}",
                (
                    &job.id.name,
                    (job.enabled, job.lock.is_some()),
                    rule.signature(),
                    job.script(),
                    variables,
                    place,
                    notifications.collect::<Vec<_>>(),
                    &job.policy
                )
            )
        };
        schedule.events.iter().map(meaning).collect::<Vec<_>>()
    };
    for form in crontab::ALL_FORMS {
        let in_place = config::from_text(text, Format::Crontab(form));
        let yaml = crontab::read(text.as_bytes(), form, Path::new("text")).into_yaml();
        let imported = config::from_text(&yaml, Format::Yaml);
        assert!(imported.errors.len() <= in_place.errors.len(), "{yaml}\n{:?}", imported.errors);
        assert_eq!(meanings(&imported, form.dialect()), meanings(&in_place, form.dialect()), "{yaml}");
    }
}

#[test]
fn the_seeds_and_all_that_fuzzing_has_found_pass() {
    let targets = [
        ("expression", expression as fn(&str)),
        ("frequency", frequency),
        ("crontab", crontab),
        ("calendar", calendar),
    ];
    for (name, target) in targets {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fuzz/cases").join(name);
        for file in std::fs::read_dir(folder).unwrap() {
            target(&std::fs::read_to_string(file.unwrap().path()).unwrap());
        }
    }
}

#[cfg(test)]
mod properties {
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn made_of(pieces: &'static str) -> impl Strategy<Value = String> {
        prop::collection::vec(select(pieces.split('|').collect::<Vec<_>>()), 0..12)
            .prop_map(|pieces| pieces.concat())
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 800, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn any_chain_is_read_or_refused(text in made_of("daily()|at(|between(|cron(|exec(|thenPing(|->|(|)|[|]|,|'|\"|\\|=>|:|time:|$|//|/*|*/|;|\n| |9|pm|.|*|é|H")) {
            timing(config::chain_keys::timing_of(&text));
        }

        #[test]
        fn any_env_file_is_read_or_refused_at_one_of_its_lines(text in made_of("A|A=|\nB=|export |\"|'|\\|$|${|${A|}|:|-|?|+|#| |\n|\r|é")) {
            if let Err((line, _)) = config::env_file::read(text.as_bytes(), &mut Default::default(), |_| None) {
                prop_assert!((1..=text.split(['\n', '\r']).count()).contains(&line));
            }
        }

        #[test]
        fn any_crontab_means_what_its_import_does(text in made_of("* * * * * |* * * * |0 |* |7|0-7|5-1|/2|,|L|#|1#2|?|2027 |@daily |ls| |%|\\|\n|A=|MAILTO=|'|é")) {
            crontab(&text);
        }
    }
}
