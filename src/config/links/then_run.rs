//! `then_run`

use super::{Index, Named, Refusals, may_be_invalid};
use crate::model::diagnostic::Diagnostic;
use crate::model::key::Key;

pub(super) fn check(index: &Index, errors: &[Diagnostic], refusals: &mut Refusals) -> Named {
    let followers = index.follow(Key::ThenRun, |event| &event.job.hooks.then_run, refusals);
    // A follower that has a mistake must not stop its parent.
    for (position, name) in
        index.missing(&followers).filter(|(_, name)| !may_be_invalid(errors, name.as_str()))
    {
        refusals.add(
            (*position, &index.events[*position]),
            Key::ThenRun,
            index.no_such_event(name, refusals),
        );
    }
    followers
}
