//! Asking Redis about many events in few calls.
//!
//! The code that asks is the same as for one event. It runs once to find out what it would ask, and again with the
//! answers, for as many rounds as its questions depend on one another.

use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;

use serde_json::Value;
use serde_json::value::RawValue;

use super::{Call, Cluster, key, read_answer};
use crate::model::name::Name;
use crate::state::{Error, Result};
use crate::sys::lock_unpoisoned;

/// Redis does nothing else while a script runs. The script also stops when its answer has grown large.
const QUESTIONS_IN_A_CALL: usize = 250;

/// What is still open then is asked one by one.
const MOST_ROUNDS: usize = 16;

/// A question is its operation and its arguments, as a JSON list.
#[derive(Default)]
pub(super) struct Batch {
    /// By app. `None` until it has been asked.
    answers: BTreeMap<Name, HashMap<String, Option<Box<RawValue>>>>,
    has_missed: bool,
}

impl Batch {
    pub(super) fn answer(&mut self, app: &Name, operation: &str, arguments: &Value) -> Result<&str> {
        let answers = self.answers.entry(app.clone()).or_default();
        let answer = answers.entry(format!("[\"{operation}\",{arguments}]")).or_default();
        self.has_missed |= answer.is_none();
        answer.as_deref().map(RawValue::get).ok_or_else(|| Error::Redis(String::new()))
    }
}

impl Cluster {
    /// What `ask` gives for each item. It may run several times, so it must only read.
    pub fn ask_each<I, T>(&self, items: &[I], ask: impl Fn(&Self, &I) -> Result<T>) -> Result<Vec<T>> {
        let batched = Self { batch: Some(Mutex::default()), ..Self::new(&self.options) };
        let batch = || batched.batch.iter().map(lock_unpoisoned);
        let mut results: Vec<Option<T>> = items.iter().map(|_| None).collect();
        for _ in 0..MOST_ROUNDS {
            for (item, result) in items.iter().zip(&mut results).filter(|(_, result)| result.is_none()) {
                let answer = ask(&batched, item);
                if !batch().any(|mut batch| std::mem::take(&mut batch.has_missed)) {
                    *result = Some(answer?);
                }
            }
            if results.iter().all(Option::is_some) {
                break;
            }
            batch().try_for_each(|mut batch| self.fetch(&mut batch))?;
        }
        items.iter().zip(results).map(|(item, result)| result.map_or_else(|| ask(self, item), Ok)).collect()
    }

    fn fetch(&self, batch: &mut Batch) -> Result<()> {
        for (app, answers) in &mut batch.answers {
            let mut open: Vec<_> = answers.iter_mut().filter(|(_, answer)| answer.is_none()).collect();
            let mut rest = &mut open[..];
            while !rest.is_empty() {
                let questions: Vec<&str> =
                    rest.iter().take(QUESTIONS_IN_A_CALL).map(|(question, _)| question.as_str()).collect();
                let arguments = &format!("[{}]", questions.join(","));
                let call = Call { key: &key(app, "format"), operation: "batch", arguments, bytes: &[] };
                let replies: Vec<Box<RawValue>> =
                    read_answer(app, &self.client()?.call(call).map_err(Error::Redis)?)?;
                let (answered, later) = rest.split_at_mut(replies.len().clamp(1, rest.len()));
                answered.iter_mut().zip(replies).for_each(|((_, answer), reply)| **answer = Some(reply));
                rest = later;
            }
        }
        Ok(())
    }
}
