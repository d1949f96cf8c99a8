//! Finding and reading schedule files.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use super::limits::MAX_BYTES;
use super::node::Node;
use super::syntax::line_at;
use crate::config::import::crontab::Form;
use crate::model::diagnostic::Diagnostic;
use crate::sys::account;

/// The path that stands for standard input.
pub const STDIN: &str = "-";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Yaml,
    Crontab(Form),
    /// An application's folder.
    Laravel,
    /// The schedule that this very program has built.
    Program(&'static Program),
}

#[derive(Debug, PartialEq)]
pub struct Program {
    pub tree: Node<'static>,
    pub base: PathBuf,
}

impl Format {
    /// The flag that names a source of this format.
    pub fn flag(self) -> Option<&'static str> {
        match self {
            Self::Yaml => Some("--schedule"),
            Self::Crontab(Form::User(_)) => Some("--crontab"),
            Self::Crontab(Form::System) => Some("--system-crontab"),
            Self::Laravel => Some("--laravel"),
            Self::Program(_) => None,
        }
    }

    /// Whether its path holds the schedule as text.
    pub fn is_text(self) -> bool {
        matches!(self, Self::Yaml | Self::Crontab(_))
    }
}

/// A file, a folder of them, or standard input.
#[derive(Clone, Debug)]
pub struct Source {
    pub path: PathBuf,
    pub format: Format,
}

impl Source {
    pub fn yaml(path: &Path) -> Self {
        Self { path: path.to_owned(), format: Format::Yaml }
    }

    /// Its app derives from its path, so `../shop` becomes what `cd` would make of it.
    pub fn laravel(folder: &Path) -> Self {
        let mut path = PathBuf::new();
        for part in as_typed(folder).unwrap_or_else(|_| folder.to_owned()).components() {
            if part != Component::ParentDir || !path.pop() {
                path.push(part);
            }
        }
        // The script is an easy thing to name in place of its folder.
        if path.ends_with("artisan") && path.is_file() {
            path.pop();
        }
        Self { path, format: Format::Laravel }
    }

    /// What it is known by from one tick to the next. `None` for a pipe.
    pub fn lasting_path(&self) -> Option<String> {
        Some(as_typed(&self.path).ok().filter(|_| !is_pipe(&self.path))?.to_string_lossy().into_owned())
    }

    /// Itself, or a folder's files in name order.
    pub fn files(&self) -> Result<Vec<PathBuf>, Diagnostic> {
        Ok(self.files_and_others()?.0)
    }

    /// Also the files of its folder that are passed over for their names.
    pub fn files_and_others(&self) -> Result<(Vec<PathBuf>, Vec<PathBuf>), Diagnostic> {
        let path = &self.path;
        if path == Path::new(STDIN) || !self.format.is_text() || !path.is_dir() {
            return Ok((vec![path.to_owned()], Vec::new()));
        }
        let entries = fs::read_dir(path).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        let mut files: Vec<PathBuf> = entries.map_err(|error| unreadable(path, &error))?;
        files.sort();
        let name = |file: &Path| file.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let is_wanted = |file: &PathBuf| match self.format {
            // As cron reads /etc/cron.d, where this passes over backups such as `x.dpkg-old`.
            Format::Crontab(_) => {
                name(file).bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
            }
            _ => is_yaml(file),
        };
        Ok(files
            .into_iter()
            .filter(|file| !name(file).starts_with('.') && !file.is_dir())
            .partition(is_wanted))
    }
}

pub fn is_yaml(file: &Path) -> bool {
    file.extension().is_some_and(|end| end.eq_ignore_ascii_case("yaml") || end.eq_ignore_ascii_case("yml"))
}

pub(super) fn is_pipe(file: &Path) -> bool {
    file == Path::new(STDIN) || file.starts_with("/dev/fd") || file == Path::new("/dev/stdin")
}

/// The absolute path with its links kept, those in the shell's idea of the current folder too, so
/// that it follows a deploy.
pub fn as_typed(path: &Path) -> io::Result<PathBuf> {
    if path == Path::new(STDIN) {
        return Ok(path.to_owned());
    }
    let identity = |folder: &Path| folder.metadata().ok().map(|found| (found.dev(), found.ino()));
    let shells = std::env::var_os("PWD").map(PathBuf::from).filter(|folder| {
        path.is_relative() && folder.is_absolute() && identity(folder) == identity(Path::new("."))
    });
    Ok(std::path::absolute(shells.unwrap_or_default().join(path))?.components().collect())
}

/// What messages call the file.
pub fn label(file: &Path) -> &Path {
    if file == Path::new(STDIN) { Path::new("<stdin>") } else { file }
}

/// The file's folder, or the one above if that is named `schedules`. Links are resolved, so that
/// every way to reach a project gives it the same identity.
pub fn base(file: &Path) -> Result<PathBuf, Diagnostic> {
    let find = || {
        // A pipe, as from `-s <(generate)`, has no folder of its own either.
        if is_pipe(file) {
            return std::env::current_dir();
        }
        let mut folder = std::path::absolute(file)?;
        folder.pop();
        if !folder.ends_with("schedules") {
            folder = folder.canonicalize()?;
        }
        if folder.ends_with("schedules") {
            folder.pop();
        }
        folder.canonicalize()
    };
    find().map_err(|error| unreadable(file, &error))
}

/// The file's text, without a byte-order mark.
pub fn read(file: &Path) -> Result<String, Diagnostic> {
    Ok(as_text(&contents(file)?, file)?.to_owned())
}

/// The file's bytes, without a byte-order mark.
pub fn contents(file: &Path) -> Result<Vec<u8>, Diagnostic> {
    const MARK: &[u8] = "\u{feff}".as_bytes();
    let mut bytes = read_bytes(file).map_err(|error| unreadable(file, &error))?;
    if bytes.len() > MAX_BYTES {
        return Err(Diagnostic::error(
            label(file),
            None,
            "the file is larger than 16 MiB, which is the limit",
        ));
    }
    let marks = bytes.chunks(MARK.len()).take_while(|chunk| *chunk == MARK).count();
    bytes.drain(..marks * MARK.len());
    Ok(bytes)
}

pub fn as_text<'a>(bytes: &'a [u8], file: &Path) -> Result<&'a str, Diagnostic> {
    str::from_utf8(bytes).map_err(|error| {
        let line = line_at(&bytes[..error.valid_up_to()]);
        Diagnostic::error(label(file), Some(line), "the file is in another encoding; save it as UTF-8")
    })
}

pub(super) fn read_bytes(file: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let limit = MAX_BYTES as u64 + 1;
    if file == Path::new(STDIN) {
        io::stdin().take(limit).read_to_end(&mut bytes)?;
        return Ok(bytes);
    }
    let file = File::open(file)?;
    let metadata = file.metadata()?;
    if metadata.is_file() && metadata.mode() & 0o002 != 0 && account::is_root() {
        return Err(io::Error::other(
            "everyone can write this file, so root refuses it; run `chmod o-w` on it",
        ));
    }
    bytes.reserve(metadata.len().min(limit) as usize);
    file.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn unreadable(path: &Path, error: &io::Error) -> Diagnostic {
    let message = match error.kind() {
        io::ErrorKind::NotFound => "no schedule here: the file or folder does not exist".to_owned(),
        _ => format!("cannot read the schedule: {error}"),
    };
    Diagnostic::error(label(path), None, message)
}
