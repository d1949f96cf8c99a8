//! `pool`

use std::collections::HashMap;
use std::sync::Arc;

use super::Refusals;
use crate::config::declarations::Lookup;
use crate::model::event::Schedule;
use crate::model::key::{Key, TopKey};
use crate::model::pool::Pool;

pub(super) fn resolve(Schedule { events, declarations, .. }: &mut Schedule, refusals: &mut Refusals) {
    let limits = Lookup::new(TopKey::Pools, &declarations.pools, u32::eq, &mut refusals.errors);
    // The name of each pool's first event, and whether that is shared.
    let mut firsts = HashMap::new();
    for (position, event) in events.iter_mut().enumerate() {
        let Some(name) = &event.pool else { continue };
        let (id, is_shared) = (event.id().sibling(name), event.job.sharing.is_some());
        let (first, first_is_shared) =
            firsts.entry(id.clone()).or_insert_with(|| (event.id().name.clone(), is_shared));
        match limits.get(&id.app, name) {
            Ok(_) if is_shared != *first_is_shared => {
                let kind = if is_shared { "local" } else { "shared" };
                let message = format!(
                    "a pool's events are all local or all shared, and `{first}`, the first in `{name}`, is {kind}"
                );
                refusals.add((position, event), Key::Pool, message);
            }
            Ok(&limit) => {
                Arc::make_mut(&mut event.job).pool =
                    Some(Pool { id, limit, position: position as u32 }.into())
            }
            Err(message) => refusals.add((position, event), Key::Pool, message),
        }
    }
}
