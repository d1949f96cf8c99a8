//! What an event runs in place of a shell command.

use serde::{Deserialize, Serialize};

use super::laravel::LaravelTask;
use super::name::Name;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Callee {
    /// A function of this very program, by the name under which it was declared.
    Function(String),
    Laravel(LaravelTask),
}

impl Callee {
    /// What is shown where a command would be.
    pub fn summary(&self) -> String {
        match self {
            Self::Function(name) => format!("the function {name}"),
            Self::Laravel(task) => task.summary.clone(),
        }
    }

    pub fn family(&self) -> Option<&Name> {
        match self {
            Self::Function(_) => None,
            Self::Laravel(task) => task.family.as_ref(),
        }
    }
}
