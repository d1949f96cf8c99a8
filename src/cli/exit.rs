//! How a command ends.

use std::io;

use crate::project::Refusal;
use crate::state;

pub type CommandResult = Result<CommandStatus, CommandError>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum CommandStatus {
    Fine,
    /// A run failed or could not start, or the state could not be used.
    Failed,
    /// Wrong usage or an invalid schedule.
    Invalid,
    /// Another process's own status.
    Status(u8),
}

impl CommandStatus {
    pub fn unless_failed(fine: bool) -> Self {
        if fine { Self::Fine } else { Self::Failed }
    }

    /// For a command that has printed a verdict. A closed pipe must not turn a bad one into exit status 0.
    pub fn of_verdict(fine: bool, printed: io::Result<()>) -> CommandResult {
        if fine { Ok(printed.map(|()| Self::Fine)?) } else { Ok(Self::Failed) }
    }
}

impl From<CommandStatus> for u8 {
    fn from(exit: CommandStatus) -> Self {
        match exit {
            CommandStatus::Fine => 0,
            CommandStatus::Failed => 1,
            CommandStatus::Invalid => 2,
            CommandStatus::Status(status) => status,
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum CommandError {
    #[error("{0}")]
    Usage(String),
    #[error("{0}")]
    Other(String),
    #[error(transparent)]
    State(#[from] state::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl From<Refusal> for CommandError {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Invalid(message) | Refusal::NotFound(message) | Refusal::Conflict(message) => {
                Self::Usage(message)
            }
            Refusal::State(error) => Self::State(error),
        }
    }
}

impl CommandError {
    fn is_closed_pipe(&self) -> bool {
        matches!(self, Self::Io(error) if error.kind() == io::ErrorKind::BrokenPipe)
    }

    pub fn message(&self) -> Option<String> {
        (!self.is_closed_pipe()).then(|| self.to_string())
    }

    pub fn exit(&self) -> CommandStatus {
        match self {
            Self::Usage(_) => CommandStatus::Invalid,
            _ => CommandStatus::unless_failed(self.is_closed_pipe()),
        }
    }
}
