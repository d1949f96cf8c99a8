//! `for_each`: one copy of an event for each combination of its variables' values.

use std::collections::HashSet;
use std::sync::Arc;

use super::limits::Copied;
use super::node::{Node, Value};
use super::shell;
use crate::model::name::Name;
use crate::model::secret::Secret;
use crate::text::quoted;

/// Each adds at least two characters to a name.
const MOST_VARIABLES: usize = Name::MAX_LENGTH / 2;

pub struct ForEach(Vec<(String, Vec<Choice>)>);

struct Choice {
    value: Secret,
    in_name: String,
}

/// What sets one copy apart.
pub struct Combination {
    /// `:north`, or `:north:eu`.
    pub suffix: String,
    pub variables: Arc<[(String, Secret)]>,
}

impl ForEach {
    pub fn read(node: &Node) -> Result<Self, String> {
        let pairs = if matches!(node.value, Value::Map(_)) { node.pairs()? } else { Vec::new() };
        if pairs.is_empty() {
            return Err("give a variable and its values, such as {TENANT: [north, south]}".to_owned());
        } else if pairs.len() > MOST_VARIABLES {
            return Err(format!("it has more than {MOST_VARIABLES} variables, which is the limit"));
        }
        pairs.into_iter().map(variable).collect::<Result<_, _>>().map(Self)
    }

    pub fn count(&self) -> usize {
        self.0.iter().fold(1, |count, (_, choices)| count.saturating_mul(choices.len()))
    }

    /// What each copy holds, on average.
    pub fn copied(&self) -> Copied {
        let of_variable = |(name, choices): &(String, Vec<Choice>)| {
            let total: usize = choices.iter().map(|choice| choice.value.reveal().len()).sum();
            Copied { values: 1, bytes: name.len() + total / choices.len() }
        };
        self.0.iter().map(of_variable).sum()
    }

    /// The last variable changes fastest.
    pub fn combination(&self, mut number: usize) -> Combination {
        let (mut suffix, mut variables) = (String::new(), Vec::new());
        for (name, choices) in self.0.iter().rev() {
            let choice = &choices[number % choices.len()];
            number /= choices.len();
            suffix = format!(":{}{suffix}", choice.in_name);
            variables.insert(0, (name.clone(), choice.value.clone()));
        }
        Combination { suffix, variables: variables.into() }
    }
}

fn variable((name, values): (&str, &Node)) -> Result<(String, Vec<Choice>), String> {
    if !shell::is_name(name) || name.starts_with(|first: char| first.is_ascii_digit()) {
        return Err(format!("{} is not a variable's name; use letters, digits and _", quoted(name)));
    }
    let (mut choices, mut seen) = (Vec::new(), HashSet::new());
    for item in values.items() {
        let value = item.text().map_err(|reason| format!("`{name}`: {reason}"))?;
        let in_name = Name::part_from(value, Name::MAX_LENGTH);
        if value.contains(',') && !matches!(values.value, Value::List(_)) {
            return Err(format!("write several values as a list: `{name}: [north, south]`"));
        } else if in_name.is_empty() {
            return Err(format!("a value of `{name}` has no letter or digit for its event's name"));
        } else if !seen.insert(in_name.clone()) {
            return Err(format!("two values of `{name}` would both be called {}", quoted(&in_name)));
        }
        choices.push(Choice { value: Secret::new(value), in_name });
    }
    if choices.is_empty() {
        return Err(format!(
            "`{name}` has no value, so nothing would run; to mean that, write `enabled: false`"
        ));
    }
    Ok((name.to_owned(), choices))
}
