//! `events_from`, `overrides` and `for_each`.

mod events_from;
mod for_each;
