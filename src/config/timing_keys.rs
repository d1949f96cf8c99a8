//! The keys that say when an event is due, and the rule that they make.

use super::node::{Node, Value, ValueError};
use crate::model::key::Key;
use crate::model::name::Name;
use crate::text::quoted;
use crate::timing::{Bounds, Draft, Limit, OnHoliday, Rule, WrittenTime, Zone};

#[derive(Clone, Default)]
pub struct TimingKeys {
    pub draft: Option<Draft>,
    pub zone: Option<Zone>,
    pub days: Option<Limit>,
    pub between: Option<Limit>,
    pub unless_between: Option<Limit>,
    pub starts_at: Option<WrittenTime>,
    pub ends_at: Option<WrittenTime>,
    pub calendar: Option<Name>,
    pub on_holiday: Option<OnHoliday>,
}

impl TimingKeys {
    pub fn is_in_host_zone(&self) -> bool {
        self.zone.is_none() && self.draft.as_ref().is_some_and(|draft| draft.zone.is_none())
    }

    /// `is_own` says whether the event has a key itself, rather than from `defaults`. The rule gets its
    /// calendar later, since any file may declare that.
    pub fn build(
        self,
        is_own: impl Fn(Key) -> bool,
        problems: &mut Vec<(Key, String)>,
    ) -> Option<(Rule, Option<(Name, OnHoliday)>)> {
        let Some(mut draft) = self.draft else {
            let message = "say when it runs, with `cron: \"0 3 * * *\"` or `frequency: dailyAt('03:00')`";
            problems.push((Key::Cron, message.to_owned()));
            return None;
        };
        if let (Some(inner), Some(outer)) = (&draft.zone, &self.zone)
            && inner.name() != outer.name()
            && is_own(Key::Timezone)
        {
            problems
                .push((Key::Timezone, format!("the timing names another zone, {}; keep one", inner.name())));
        }
        draft.limits.extend([self.days, self.between, self.unless_between].into_iter().flatten());
        let rule =
            draft.in_zone(self.zone).map_err(|message| problems.push((Key::Timezone, message))).ok()?;
        let first = self.starts_at.map(|time| time.first(rule.zone()));
        let last = self.ends_at.map(|time| time.last(rule.zone()));
        if first.zip(last).is_some_and(|(first, last)| last < first) {
            problems.push((Key::EndsAt, "it is earlier than `starts_at`".to_owned()));
        }
        // Those of `defaults` are for the events that can use them.
        if rule.is_reboot() || rule.is_never() {
            let keys = [
                (Key::StartsAt, first.is_some()),
                (Key::EndsAt, last.is_some()),
                (Key::Calendar, self.calendar.is_some()),
            ];
            let unused = keys.into_iter().filter(|(key, is_set)| *is_set && is_own(*key));
            problems.extend(
                unused.map(|(key, _)| (key, "the timing has no slots for it to apply to".to_owned())),
            );
            return Some((rule, None));
        }
        if self.on_holiday.is_some() && self.calendar.is_none() && is_own(Key::OnHoliday) {
            problems.push((Key::OnHoliday, "say which days are closed, with the key `calendar`".to_owned()));
        }
        let calendar = self.calendar.map(|name| (name, self.on_holiday.unwrap_or_default()));
        Some((rule.within(Bounds { first, last }), calendar))
    }
}

/// One timing or a list of them.
pub fn drafts(
    node: &Node,
    mut read: impl FnMut(&str) -> Result<Draft, String>,
) -> Result<Option<Draft>, ValueError> {
    let Value::List(items) = &node.value else { return Ok(node.optional(|node| read(node.text()?))?) };
    let is_one_line =
        matches!(&items[..], [first, second, ..] if first.line > 0 && first.line == second.line);
    let hint = if is_one_line { "; in [ ], a timing with a comma needs quotes" } else { "" };
    let read_item = |item: &Node| {
        let line = Some(item.line).filter(|line| *line > 0);
        item.text().and_then(&mut read).map_err(|message| ValueError { line, message: message + hint })
    };
    Ok(Some(Draft::list(items.iter().map(read_item).collect::<Result<_, _>>()?)?))
}

pub fn time(node: &Node) -> Result<WrittenTime, String> {
    let text = node.text()?;
    WrittenTime::parse(text).map_err(|advice| format!("{} is not a time; {advice}", quoted(text)))
}
