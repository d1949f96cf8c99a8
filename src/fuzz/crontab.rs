//! Crontabs, in each dialect.

use std::path::Path;

use super::schedule::check_messages;
use crate::config::import::crontab::{self, Dialect};
use crate::config::{self, source::Format};
use crate::model::event::{Event, Schedule};
use crate::model::secret::Secret;

/// The imported schedule is valid, and means what the crontab does when it is run in place.
pub fn check(text: &str) {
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
        check_messages(&in_place, text);
        let yaml = crontab::read(text.as_bytes(), form, Path::new("text")).into_yaml();
        let imported = config::from_text(&yaml, Format::Yaml);
        assert!(imported.errors.len() <= in_place.errors.len(), "{yaml}\n{:?}", imported.errors);
        assert_eq!(meanings(&imported, form.dialect()), meanings(&in_place, form.dialect()), "{yaml}");
    }
}
