//! Merges several sources of the same slots' statuses. It takes a step for each series, not for each slot.

use crate::model::slot_status::SlotStatus;
use crate::timing::Series;

pub type Part = (Series, SlotStatus);

/// In order, each beginning after the last has ended.
pub type Layer<'a> = Box<dyn Iterator<Item = Part> + 'a>;

/// Every slot of any layer, in order, with its status in the first layer that has it.
pub fn overlay(layers: Vec<Layer>) -> impl Iterator<Item = Part> {
    let mut heads: Vec<(Part, Layer)> =
        layers.into_iter().filter_map(|mut layer| Some((layer.next()?, layer))).collect();
    std::iter::from_fn(move || {
        let winner = (0..heads.len()).min_by_key(|index| heads[*index].0.0.first)?;
        let (series, status) = heads[winner].0;
        // How far it can go before another layer has a slot that it lacks, or one that counts more.
        let limit = |(index, ((other, _), _)): (usize, &(Part, Layer))| match index < winner {
            false if series.contains(other.first) && other.step % series.step == 0 => other.last,
            false if series.contains(other.first) => other.first,
            _ => other.first - 1,
        };
        let taken = series.until(heads.iter().enumerate().map(limit).min()?)?;
        heads.retain_mut(|(head, layer)| {
            let mut rest = std::iter::once(*head).chain(layer);
            let next = rest.find_map(|(series, status)| Some((series.after(taken.last)?, status)));
            next.map(|next| *head = next).is_some()
        });
        Some((taken, status))
    })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn it_agrees_with_a_walk_over_the_slots() {
        let slots = |(series, status): Part| series.slots().map(move |slot| (slot, status));
        for seed in 0..500 {
            let mut random = fastrand::Rng::with_seed(seed);
            let layers = [SlotStatus::Failed, SlotStatus::Unknown, SlotStatus::Missed].map(|status| {
                let mut last = 0;
                let mut part = |_| {
                    let (first, step) = (last + random.i64(1..9), random.i64(1..5));
                    last = first + step * random.i64(0..12);
                    (Series { first, last, step }, status)
                };
                (0..seed % 7).map(&mut part).collect::<Vec<_>>()
            });
            let model: BTreeMap<_, _> = layers.iter().rev().flatten().copied().flat_map(slots).collect();
            let merged = overlay(layers.map(|layer| Box::new(layer.into_iter()) as Layer).into());
            assert_eq!(merged.flat_map(slots).collect::<Vec<_>>(), Vec::from_iter(model), "seed {seed}");
        }
    }
}
