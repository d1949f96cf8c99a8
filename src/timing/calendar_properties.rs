//! Seeded properties of calendars, against a plain walk over the dates.

use std::collections::{BTreeMap, BTreeSet};

use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, TimeDelta};
use fastrand::Rng;

use super::field::Bits;
use super::properties::ZONES;
use super::{
    Calendar, Draft, Holidays, Occurrence, OnHoliday, Recurrence, Rule, Series, Slot, Stretch, Zone,
};

/// Some months around a clock change, with random holidays and a random weekend.
struct Case {
    random: Rng,
    zone: Zone,
    /// Whole months, which reach well beyond `from` and `until`.
    dates: Vec<NaiveDate>,
    closed: BTreeSet<NaiveDate>,
    calendar: Calendar,
    from: Slot,
    until: Slot,
}

impl Case {
    fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let zone = Zone::named(ZONES[seed as usize % ZONES.len()]).unwrap();
        let start = random.i64(1_300_000_000..2_400_000_000);
        let change =
            DateTime::from_timestamp_secs(zone.next_change(start, start + 400 * 86_400).unwrap_or(start))
                .unwrap();
        let first = (change - TimeDelta::days(100)).date_naive().with_day(1).unwrap();
        let dates: Vec<_> = first.iter_days().take(260).collect();
        let weekend = random.choice([&[6, 0][..], &[5, 6], &[3], &[]]).unwrap();
        let share = random.choice([0.0, 0.1, 0.4]).unwrap();
        let (mut holidays, mut closed) = (Holidays::default(), BTreeSet::new());
        for date in &dates {
            if random.f64() < share {
                holidays.add(date.to_epoch_days().into(), Stretch::ONE_DAY);
                closed.insert(*date);
            }
        }
        closed.extend(dates.iter().filter(|date| weekend.contains(&date.weekday().num_days_from_sunday())));
        let calendar = Calendar::new("office", Bits::from_iter(weekend.iter().copied()), holidays);
        let from = change - TimeDelta::seconds(random.i64(1..50 * 86_400));
        Self { random, zone, dates, closed, calendar, from, until: change + TimeDelta::days(50) }
    }

    /// Often one that a clock change skips or repeats.
    fn time(&mut self) -> (u32, u32) {
        (self.random.choice([0, 1, 2, 2, 3, 9, 23]).unwrap(), self.random.choice([0, 15, 30, 59]).unwrap())
    }

    fn rule(&self, timing: &str, on_holiday: OnHoliday) -> Rule {
        let mut rule = Draft::parse(timing).unwrap().in_zone(Some(self.zone.clone())).unwrap();
        rule.set_calendar(&self.calendar, on_holiday);
        rule
    }

    /// The first minute at which the clocks show this time or a later one.
    fn instant(&self, time: NaiveDateTime) -> Slot {
        let minutes = (-15 * 60..15 * 60).map(|count| time.and_utc() + TimeDelta::minutes(count));
        let coarse =
            minutes.step_by(15).find(|instant| self.zone.local(*instant).naive_local() >= time).unwrap();
        let mut minutes = (-15..=0).map(|count| coarse + TimeDelta::minutes(count));
        minutes.find(|instant| self.zone.local(*instant).naive_local() >= time).unwrap()
    }

    /// Every way of asking gives these slots.
    #[track_caller]
    fn check(&self, rule: &Rule, expected: impl IntoIterator<Item = Slot>, seed: u64) {
        let expected = expected.into_iter().filter(|slot| self.from < *slot && *slot <= self.until);
        let expected = Vec::from_iter(BTreeSet::from_iter(expected));
        let case = format!("seed {seed}: {} in {:?}", rule.describe(), self.zone);
        assert_eq!(rule.slots(self.from, self.until).collect::<Vec<_>>(), expected, "{case}");
        assert_eq!(rule.latest(self.from, self.until), expected.last().copied(), "{case}");
        let second = TimeDelta::seconds(1);
        for slot in &expected {
            assert_eq!(
                rule.slots(*slot - second, *slot + second * 59).collect::<Vec<_>>(),
                [*slot],
                "{case}"
            );
        }
        let stored = Rule::from_signature(&rule.signature(), &Zone::utc()).unwrap();
        assert_eq!(stored.signature(), rule.signature());
        let series = stored.series(self.from.timestamp() + 1, self.until.timestamp());
        assert_eq!(series.flat_map(Series::slots).collect::<Vec<_>>(), expected, "{case}");
    }
}

#[test]
fn business_days_agree_with_a_walk_over_the_dates() {
    for seed in 0..600 {
        let mut case = Case::new(seed);
        let (hour, minute) = case.time();
        let mut numbers: Vec<i32> = (0..=seed % 4 * 5).map(|_| case.random.i32(-25..=25)).collect();
        numbers.retain(|number| *number != 0);
        numbers.push(-1);
        let mut expected = Vec::new();
        for month in case.dates.chunk_by(|date, next| date.month() == next.month()) {
            let open = month.iter().filter(|date| !case.closed.contains(date));
            let count = open.clone().count() as i32;
            for (date, number) in open.zip(1..) {
                if numbers.contains(&number) || numbers.contains(&(number - count - 1)) {
                    expected.push(case.instant(date.and_hms_opt(hour, minute, 0).unwrap()));
                }
            }
        }
        let rule = case.rule(&format!("businessDay({numbers:?}, '{hour}:{minute}')"), OnHoliday::Next);
        case.check(&rule, expected.iter().copied(), seed);
        let slots = rule.slots(case.from, case.until);
        let all: Vec<_> = slots
            .map(|slot| rule.occurrences(slot))
            .inspect(|own| assert!(!own.is_empty()))
            .flatten()
            .collect();
        assert!(
            all.iter().enumerate().all(|(place, one)| !all[..place].contains(one)),
            "seed {seed}: {all:?}"
        );
    }
}

#[test]
fn moved_slots_agree_with_a_walk_over_the_dates() {
    for seed in 0..600 {
        let mut case = Case::new(seed);
        let ((hour, minute), step) = (case.time(), case.random.u32(1..9));
        let on_holiday = OnHoliday::NAMED[case.random.usize(..3)].1;
        let mut expected: BTreeMap<Slot, Vec<Slot>> = BTreeMap::new();
        for date in case.dates.iter().filter(|date| date.day0() % step == 0) {
            let at = |date: &NaiveDate| case.instant(date.and_hms_opt(hour, minute, 0).unwrap());
            let is_open = |date: &NaiveDate| !case.closed.contains(date);
            // As with `days`, a time that a clock change pushes past midnight is judged by the new day.
            let unmoved = Some(at(date)).filter(|slot| is_open(&case.zone.local(*slot).date_naive()));
            let moved = match on_holiday {
                _ if is_open(date) => None,
                OnHoliday::Skip => None,
                OnHoliday::Previous => std::iter::successors(Some(*date), NaiveDate::pred_opt).find(is_open),
                OnHoliday::Next => date.iter_days().find(is_open),
            };
            for slot in unmoved.into_iter().chain(moved.as_ref().map(at)) {
                expected.entry(slot).or_default().push(at(date));
            }
        }
        let rule = case.rule(&format!("{minute} {hour} */{step} * *"), on_holiday);
        case.check(&rule, expected.keys().copied(), seed);
        for (slot, origins) in expected.range(case.from..case.until) {
            let found = rule.occurrences(*slot);
            let is_found = |origin: &Slot| found.contains(&Occurrence::At(*origin));
            assert!(
                origins.iter().all(is_found) && found.len() <= origins.len(),
                "seed {seed}: {found:?} for {origins:?}"
            );
        }
    }
}

#[test]
fn recurrences_agree_with_dateutil() {
    let rows =
        include_str!("../../tests/vectors/recurrences.tsv").lines().filter(|line| !line.starts_with('#'));
    let day = |text: &str| i64::from(NaiveDate::parse_from_str(text, "%Y%m%d").unwrap().to_epoch_days());
    assert!(rows.clone().count() > 100);
    for row in rows {
        let [first, text, from, days] = row.split('\t').collect::<Vec<_>>()[..] else { panic!("{row}") };
        let found = Recurrence::parse(day(first), text)
            .unwrap()
            .days(day(from), day("20600101"))
            .take(6)
            .collect::<Vec<_>>();
        assert_eq!(found, days.split_whitespace().map(day).collect::<Vec<_>>(), "{row}");
    }
}
