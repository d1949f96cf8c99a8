//! What a file held, so that a later tick can tell that it has been emptied.

use std::path::Path;
use std::sync::Arc;

use super::document::Document;
use super::source::{self, Format, Source};
use crate::model::known_schedule::{Content, ScheduleFile};
use crate::model::name::Name;

pub struct FileSummary {
    base: Option<Arc<Path>>,
    app: Option<Name>,
    content: Content,
}

impl FileSummary {
    pub fn nothing(file: &Path, content: Content) -> Self {
        Self { base: source::base(file).ok().map(Arc::from), app: None, content }
    }

    pub fn in_document(document: &Document, bytes: &[u8], format: Format) -> Self {
        let text = || String::from_utf8_lossy(bytes);
        let is_deliberate = || match format {
            Format::Yaml => document.has_empty_list || text().lines().any(is_event_in_comment),
            Format::Laravel | Format::Program(_) => true,
            Format::Crontab(_) => !text().trim().is_empty(),
        };
        let content = match document.events.valid.is_empty() && document.generators.is_empty() {
            false => Content::Events,
            true if !document.events.errors.is_empty() => Content::Unreadable,
            true if is_deliberate() => Content::NoEvents,
            true => Content::Blank,
        };
        Self { base: Some(document.base.clone()), app: document.app.clone(), content }
    }

    /// `lasting` is the lasting path of the file's source.
    pub fn at(self, file: &Path, source: &Source, lasting: &str) -> ScheduleFile {
        let in_folder = file.strip_prefix(&source.path).ok().filter(|name| !name.as_os_str().is_empty());
        ScheduleFile {
            label: file.to_string_lossy().into_owned(),
            is_crontab: matches!(source.format, Format::Crontab(_)),
            path: in_folder
                .map_or_else(|| lasting.to_owned(), |name| format!("{lasting}/{}", name.display())),
            base: self.base.map(|base| base.to_string_lossy().into_owned()),
            app: self.app,
            content: self.content,
        }
    }
}

/// A heading alone is what a template leaves when it fails.
fn is_event_in_comment(line: &str) -> bool {
    let comment = line.split_once('#').map_or("", |(_, comment)| comment);
    let mut words = comment.split(|letter: char| letter.is_whitespace() || "#-{,".contains(letter));
    words.any(|word| matches!(word, "name:" | "command:"))
}
