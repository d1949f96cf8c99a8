//! Taking a place in a pool of this host, in turn.

use std::time::{Duration, Instant};

use crate::run::Run;
use crate::run::gate::{Decision, Held, PlaceRequest};
use crate::state::{Result, TryPlace};

/// A run that leaves a free place untaken for this long loses its turn. Its process may have been suspended.
const RESERVATION_LIMIT: Duration = Duration::from_secs(2);

pub fn take_place(
    run @ Run { supervisor, attempt, .. }: &Run,
    request: &mut PlaceRequest,
) -> Result<Decision> {
    let (state, pool) = (&supervisor.state, &request.pool);
    // Without the queue the order is lost, but not the limit.
    let ahead =
        supervisor.report_if_err(state.ahead_in_queue(pool, request.rank, attempt.id)).unwrap_or_default();
    let is_queue_too_long = ahead.count >= pool.limit && !request.is_waiting;
    let answer =
        if is_queue_too_long { TryPlace::Full } else { state.take_place(pool, ahead.count, attempt)? };
    request.reserved_for = match (answer, ahead.first) {
        (TryPlace::Taken(place), _) => {
            if request.is_waiting {
                leave_queue(run);
            }
            return Ok(Decision::Go(Held { lock: None, place: Some(place) }));
        }
        (TryPlace::Reserved, Some((first, owner))) => {
            let known = request.reserved_for.filter(|(known, _)| *known == first);
            if known.is_some_and(|(_, since)| since.elapsed() > RESERVATION_LIMIT) {
                supervisor.report_if_err(state.drop_from_queues(owner));
            }
            known.or(Some((first, Instant::now())))
        }
        _ => None,
    };
    let has_joined = supervisor.report_if_err(state.join_queue(pool, request.rank, attempt)).unwrap_or(true);
    Ok(if has_joined { request.wait() } else { request.skip() })
}

pub fn leave_queue(Run { supervisor, attempt, .. }: &Run) {
    supervisor.report_if_err(supervisor.state.leave_queue(attempt.id));
}
