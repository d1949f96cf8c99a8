//! The state of an event that another `needs`, for one slot of that child.

use std::fmt;

use super::name::Name;
use super::reason::Reason;
use super::slot_status::SlotStatus;
use crate::text::{listed_with_more, rfc3339};
use crate::timing::Slot;

pub enum ParentState {
    Succeeded,
    /// This slot of it may yet succeed.
    Awaited(Slot),
    Unmet(Unmet),
}

/// Why there is no use in waiting for it.
#[derive(Clone, Debug)]
pub enum Unmet {
    Inactive(Box<Reason>),
    NoSlot,
    NotRehearsed(Slot),
    Slot(Slot, SlotStatus),
}

impl Unmet {
    /// Whether the child's work is wanted, and nobody has called it off.
    pub fn is_failure(&self) -> bool {
        matches!(self, Self::Slot(_, status) if !matches!(status, SlotStatus::Paused | SlotStatus::Declined))
    }

    /// Of several parents, a failure counts most, and then a pause, since that leaves a gap.
    pub fn weight(&self) -> impl Ord {
        (self.is_failure(), matches!(self, Self::Slot(_, SlotStatus::Paused)))
    }
}

/// It follows the parent's name.
impl fmt::Display for Unmet {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Inactive(reason) => write!(f, "({reason})"),
            Self::NoSlot => write!(f, "has had no slot"),
            Self::NotRehearsed(slot) => write!(f, "at {} (that slot has not been rehearsed)", rfc3339(*slot)),
            Self::Slot(slot, SlotStatus::Paused) => write!(f, "at {}", rfc3339(*slot)),
            Self::Slot(slot, status) => write!(f, "at {} ({})", rfc3339(*slot), status.reason()),
        }
    }
}

/// The first few, each with its slot if that is known.
#[derive(Clone, Debug)]
pub struct AwaitedParents {
    first: Vec<(Name, Option<Slot>)>,
    others: usize,
}

impl AwaitedParents {
    pub fn of<'a>(mut all: impl ExactSizeIterator<Item = (&'a Name, Option<Slot>)>) -> Self {
        let first = all.by_ref().take(3).map(|(name, slot)| (name.clone(), slot)).collect();
        Self { first, others: all.len() }
    }
}

impl fmt::Display for AwaitedParents {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let named = self.first.iter().map(|(name, slot)| match slot {
            Some(slot) => format!("`{name}` at {}", rfc3339(*slot)),
            None => format!("`{name}`"),
        });
        f.write_str(&listed_with_more(named, self.others as u64))
    }
}
