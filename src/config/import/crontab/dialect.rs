//! Whose rules a crontab follows, and whether it has a user column.

use super::{Line, busybox, cron, supercronic};

// Doc comments on these would put every `--help` into its long layout.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, clap::ValueEnum)]
pub enum Dialect {
    #[default]
    Cron,
    Supercronic,
    Busybox,
}

impl Dialect {
    pub fn name(self) -> &'static str {
        match self {
            Self::Cron => "cron",
            Self::Supercronic => "supercronic",
            Self::Busybox => "busybox",
        }
    }

    pub(super) fn preamble(self) -> &'static str {
        match self {
            Self::Cron => {
                "Cron mails any output to the crontab's owner. Here it is kept for `sched logs`, and only the jobs under a MAILTO mail it."
            }
            Self::Supercronic => {
                "Supercronic runs jobs in the folder that it was started in. Here they run in the project's folder, unless you set `cwd`."
            }
            Self::Busybox => {
                "BusyBox starts no job while its last run lives, and mails the output of those under a MAILTO."
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    User(Dialect),
    /// Cron's /etc/crontab and /etc/cron.d, with a user after the time.
    System,
}

impl Form {
    pub fn dialect(self) -> Dialect {
        match self {
            Self::User(dialect) => dialect,
            Self::System => Dialect::Cron,
        }
    }

    /// One line that is neither blank nor a comment, and has no blanks before it.
    pub fn read_line<'a>(self, line: &'a str, warnings: &mut Vec<String>) -> Result<Line<'a>, String> {
        if line.contains('\0') {
            return Err("the line holds a NUL byte, as UTF-16 does; save the file as UTF-8".to_owned());
        }
        let read = match self.dialect() {
            Dialect::Cron => cron::read(line, self, warnings),
            Dialect::Supercronic => supercronic::read(line, warnings),
            Dialect::Busybox => busybox::read(line, warnings),
        };
        // What cannot be seen is the likelier cause.
        read.map_err(|cause| match line.chars().find(|letter| matches!(letter, '\u{a0}' | '\u{1b}')) {
            Some('\u{a0}') => {
                "this line holds no-break spaces, as text from a web page can; use plain ones".to_owned()
            }
            Some(_) => "this line holds a terminal's colour codes; remove them".to_owned(),
            None => cause,
        })
    }
}

#[cfg(any(test, fuzzing))]
pub const ALL_FORMS: [Form; 4] =
    [Form::User(Dialect::Cron), Form::User(Dialect::Supercronic), Form::User(Dialect::Busybox), Form::System];
