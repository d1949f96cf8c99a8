//! Who has a say in a run.

pub(super) mod shared;
