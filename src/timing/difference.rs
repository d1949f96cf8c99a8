//! The slots that one timing has and another lacks.

use super::{Series, Slot};

/// How many of the first are named.
const NAMED: usize = 3;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct CountedSlots {
    pub count: u64,
    pub first: Vec<Slot>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct SlotDifference {
    pub lost: CountedSlots,
    pub gained: CountedSlots,
    pub kept: u64,
}

impl SlotDifference {
    /// Both are in order. It takes a step for each series rather than for each slot.
    pub fn between(mut old: impl Iterator<Item = Series>, mut new: impl Iterator<Item = Series>) -> Self {
        let (mut difference, mut rests) = (Self::default(), [old.next(), new.next()]);
        while let Some(end) = rests.iter().flatten().map(|rest| rest.last).min() {
            let [was, is] = rests.map(|rest| rest?.until(end));
            let kept = was.zip(is).map_or(0, |(was, is)| in_both(was, is));
            difference.kept += kept;
            difference.lost.add(was, is, kept);
            difference.gained.add(is, was, kept);
            let [was, is] = rests.map(|rest| rest?.after(end));
            rests = [was.or_else(|| old.next()), is.or_else(|| new.next())];
        }
        difference
    }
}

impl CountedSlots {
    fn add(&mut self, own: Option<Series>, other: Option<Series>, in_both: u64) {
        let Some(own) = own.filter(|own| own.count() > in_both) else { return };
        self.count += own.count() - in_both;
        let alone = own.slots().filter(|slot| !other.is_some_and(|other| other.contains(slot.timestamp())));
        self.first.extend(alone.take(NAMED - self.first.len()));
    }
}

/// The slots that two series share are evenly spaced too, so the first two give the rest.
fn in_both(one: Series, other: Series) -> u64 {
    let (sparse, dense) = if one.step > other.step { (one, other) } else { (other, one) };
    let slots =
        sparse.after(dense.first - 1).into_iter().flat_map(Series::slots).map(|slot| slot.timestamp());
    let mut shared = slots.filter(|slot| dense.contains(*slot));
    match (shared.next(), shared.next()) {
        (Some(first), Some(second)) => {
            Series { first, last: one.last.min(other.last), step: second - first }.count()
        }
        (first, _) => first.is_some().into(),
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use chrono::TimeDelta;

    use super::*;
    use crate::timing::{Draft, Rule, Zone};

    #[test]
    fn it_agrees_with_the_sets_of_slots() {
        let timings = [
            "* * * * *",
            "*/7 * * * *",
            "1-59/2 9-17 * * mon-fri",
            "0,1,30 2 * * *",
            "@every 90s",
            "@every 7h",
            "@daily",
            "businessDay(-1, '02:30')",
            "never",
        ];
        let mut random = fastrand::Rng::with_seed(16);
        let mut pick = || {
            let zone = Zone::named(["UTC", "Europe/Berlin", "Asia/Kathmandu"][random.usize(..3)]).ok();
            Draft::parse(timings[random.usize(..timings.len())]).unwrap().in_zone(zone).unwrap()
        };
        // It has a clock change and the end of a month.
        let before: Slot = "2027-03-26T10:17:29Z".parse().unwrap();
        let last = before + TimeDelta::days(6);
        let set = |rule: &Rule| rule.slots(before, last).collect::<BTreeSet<_>>();
        let only_in = |one: &BTreeSet<Slot>, other: &BTreeSet<Slot>| CountedSlots {
            count: one.difference(other).count() as u64,
            first: one.difference(other).take(NAMED).copied().collect(),
        };
        for _ in 0..150 {
            let (old, new) = (pick(), pick());
            let (was, is) = (set(&old), set(&new));
            let (lost, gained, kept) =
                (only_in(&was, &is), only_in(&is, &was), was.intersection(&is).count() as u64);
            let [one, other] =
                [&old, &new].map(|rule| rule.clone().series(before.timestamp() + 1, last.timestamp()));
            assert_eq!(
                SlotDifference::between(one, other),
                SlotDifference { lost, gained, kept },
                "{old:?} {new:?}"
            );
        }
    }
}
