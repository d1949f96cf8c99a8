//! How a command ends.

use std::io;
use std::process::ExitCode;

use crate::state;

pub type Answer = Result<Exit, Failure>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    Fine,
    /// A run failed or could not start, or the state could not be used.
    Failed,
    /// Wrong usage or an invalid schedule.
    Invalid,
    /// Another process's own status.
    Status(u8),
}

impl Exit {
    pub fn unless_failed(fine: bool) -> Self {
        if fine { Self::Fine } else { Self::Failed }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(match exit {
            Exit::Fine => 0,
            Exit::Failed => 1,
            Exit::Invalid => 2,
            Exit::Status(status) => status,
        })
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("{0}")]
    Usage(String),
    #[error("{0}")]
    Other(String),
    #[error(transparent)]
    State(#[from] state::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Failure {
    fn is_closed_pipe(&self) -> bool {
        matches!(self, Self::Io(error) if error.kind() == io::ErrorKind::BrokenPipe)
    }

    pub fn message(&self) -> Option<String> {
        (!self.is_closed_pipe()).then(|| self.to_string())
    }

    pub fn exit(&self) -> Exit {
        match self {
            Self::Usage(_) => Exit::Invalid,
            _ => Exit::unless_failed(self.is_closed_pipe()),
        }
    }
}
