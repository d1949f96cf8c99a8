//! What apps, events and locks are called.

use std::fmt;
use std::hash::Hasher;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::text::quoted;

/// The name of an app, an event or a lock. It never holds a `/`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Name(Arc<str>);

impl Name {
    pub const MAX_LENGTH: usize = 100;

    pub fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim_matches(' ');
        if text.is_empty() {
            return Err("a name cannot be empty".to_owned());
        }
        if text.chars().count() > Self::MAX_LENGTH {
            return Err(format!("a name has at most {} characters", Self::MAX_LENGTH));
        }
        match text.chars().find(|letter| !Self::allows(*letter)) {
            Some(letter) => Err(format!(
                "{} holds {letter:?}; a name may have letters, digits, spaces and . _ : -",
                quoted(text)
            )),
            None => Ok(Self(text.into())),
        }
    }

    pub fn allows(letter: char) -> bool {
        // Many scripts spell with combining marks, which `is_alphanumeric` leaves out.
        unicode_ident::is_xid_continue(letter) || matches!(letter, ' ' | '.' | ':' | '-')
    }

    /// Any text as a part of a name, with `-` for what a name cannot hold. It may be empty.
    pub fn part_from(text: &str, most_letters: usize) -> String {
        let pieces =
            text.split(|letter| !Self::allows(letter)).map(str::trim).filter(|piece| !piece.is_empty());
        let joined = pieces.collect::<Vec<_>>().join("-");
        let start: String = joined.trim_start_matches('-').chars().take(most_letters).collect();
        start.trim_end_matches([' ', '-']).to_owned()
    }

    /// The app of a schedule that names none: its folder's name, and a hash of the whole path.
    pub fn of_folder(base: &Path) -> Self {
        Self::of_path(base, base)
    }

    /// The same for a path whose links are kept. Every deploy tool calls its link `current`.
    pub fn of_linked_folder(path: &Path) -> Self {
        Self::of_path(path, path.parent().filter(|_| path.ends_with("current")).unwrap_or(path))
    }

    fn of_path(base: &Path, shown: &Path) -> Self {
        let folder = shown.file_name().unwrap_or_default().to_string_lossy();
        let readable: String = folder.chars().filter(|letter| Self::allows(*letter)).take(24).collect();
        let readable = readable.trim_matches([' ', '.', '-']);
        let hash = stable_hash(base.as_os_str().as_bytes());
        let readable = if readable.is_empty() { "app" } else { readable };
        Self(format!("{readable}-{:08x}", (hash ^ hash >> 32) & 0xffff_ffff).into())
    }

    /// A name that was checked before it was stored.
    pub fn stored(text: &str) -> Self {
        Self(text.into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Name {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(&self.0)
    }
}

/// An event's identity, `APP/NAME`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct EventId {
    pub app: Name,
    pub name: Name,
}

impl EventId {
    pub fn parse(text: &str) -> Option<Self> {
        let (app, name) = text.split_once('/')?;
        Some(Self { app: Name::parse(app).ok()?, name: Name::parse(name).ok()? })
    }

    /// What an alert about the app itself has in place of an event.
    pub fn whole_app(app: Name) -> Self {
        Self { app, name: Name::default() }
    }

    pub fn is_whole_app(&self) -> bool {
        self.name.as_str().is_empty()
    }

    /// Another event of the same app.
    pub fn sibling(&self, name: &Name) -> Self {
        Self { app: self.app.clone(), name: name.clone() }
    }
}

impl fmt::Display for EventId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let slash = if self.is_whole_app() { "" } else { "/" };
        write!(formatter, "{}{slash}{}", self.app, self.name)
    }
}

/// A lock's identity. It is spelled like an event's, and by default is its event's.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct MutexId(pub EventId);

impl fmt::Display for MutexId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// FNV-1a. App names and file names are built on it, so it must never change.
pub fn stable_hash(bytes: impl AsRef<[u8]>) -> u64 {
    let mut hasher = fnv::FnvHasher::default();
    hasher.write(bytes.as_ref());
    hasher.finish()
}
