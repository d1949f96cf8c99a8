//! What a job's process is to run. `std::process::Command` would not give all of it back to [`super::exec`].

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

pub struct Program {
    /// Without a slash, it is looked for in the `PATH` of `variables`.
    pub path: OsString,
    /// The name that it is called by.
    pub name: OsString,
    pub arguments: Vec<OsString>,
    /// Its whole environment.
    pub variables: BTreeMap<OsString, OsString>,
    pub folder: Option<PathBuf>,
}

impl Program {
    /// With the variables and the folder of this process.
    pub fn new(path: impl AsRef<OsStr>) -> Self {
        let (path, variables) = (path.as_ref().to_owned(), env::vars_os().collect());
        Self { name: path.clone(), path, arguments: Vec::new(), variables, folder: None }
    }

    pub fn args(&mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> &mut Self {
        self.arguments.extend(arguments.into_iter().map(|argument| argument.as_ref().to_owned()));
        self
    }

    pub fn envs(&mut self, variables: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>) {
        for (name, value) in variables {
            self.variables.insert(name.as_ref().to_owned(), value.as_ref().to_owned());
        }
    }
}
