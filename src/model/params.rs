//! The parameters that an event declares, and the values that one run has for them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::text::{quoted, suggest};

/// Each parameter reaches the job in a variable that starts with this.
pub const VARIABLE_PREFIX: &str = "SCHED_PARAM_";

/// In bytes. Every record keeps its values.
const MAX_VALUE: usize = 10_000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Param {
    pub name: String,
    pub default: String,
    /// Empty if any value is allowed.
    pub allowed: Vec<String>,
}

impl Param {
    /// The most that one event may declare.
    pub const MAX: usize = 100;

    pub fn check_name(name: &str) -> Result<(), String> {
        let is_word = name.chars().all(|letter| letter.is_ascii_alphanumeric() || "_-".contains(letter));
        let is_valid = is_word && (1..=100).contains(&name.len()) && !name.starts_with('-');
        let advice = "a parameter's name has up to 100 of the letters a to z, digits, _ and -";
        is_valid.then_some(()).ok_or_else(|| format!("{}: {advice}", quoted(name)))
    }

    pub fn check_value(&self, value: &str) -> Result<(), String> {
        let name = &self.name;
        if value.len() > MAX_VALUE || value.contains('\0') {
            Err(format!("the value of `{name}` must be text of at most {MAX_VALUE} bytes"))
        } else if self.allowed.is_empty() || self.allowed.iter().any(|allowed| allowed == value) {
            Ok(())
        } else {
            let allowed: Vec<String> = self.allowed.iter().map(|allowed| quoted(allowed)).collect();
            Err(format!("`{name}` cannot be {}; use one of {}", quoted(value), allowed.join(", ")))
        }
    }
}

pub fn variable_of(name: &str) -> String {
    format!("{VARIABLE_PREFIX}{}", name.to_ascii_uppercase().replace('-', "_"))
}

/// Values by their parameter's name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Params(BTreeMap<String, String>);

impl Params {
    pub fn defaults(declared: &[Param]) -> Self {
        Self(declared.iter().map(|param| (param.name.clone(), param.default.clone())).collect())
    }

    /// The given values, and the defaults of the rest.
    pub fn resolve<'a>(
        declared: &[Param],
        given: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Result<Self, String> {
        let (mut params, mut seen) = (Self::defaults(declared), Vec::new());
        for (name, value) in given {
            let param = declared.iter().find(|param| param.name == name);
            param.ok_or_else(|| undeclared(name, declared))?.check_value(value)?;
            if seen.contains(&name) {
                return Err(format!("`{name}` is given twice"));
            }
            seen.push(name);
            params.0.insert(name.to_owned(), value.to_owned());
        }
        Ok(params)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }
}

fn undeclared(name: &str, declared: &[Param]) -> String {
    let names: Vec<&str> = declared.iter().map(|param| param.name.as_str()).collect();
    let hint = match suggest(name, names.iter().copied()) {
        _ if names.is_empty() => "; declare it under `params`".to_owned(),
        hint if hint.is_empty() => format!("; it has {}", names.join(", ")),
        hint => hint,
    };
    format!("the event has no parameter {}{hint}", quoted(name))
}
