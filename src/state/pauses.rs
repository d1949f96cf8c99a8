//! Pauses. Each is a file, so that it still holds when the disk is full.

use std::path::{Path, PathBuf};

use chrono::{DateTime, Utc};

use super::{Error, Result, State, read_json, remove};
use crate::model::job::Job;
use crate::model::name::{EventId, Name};
use crate::model::pause::{Pause, PauseNote, PauseScope};

const PAUSED: &str = "paused";

/// Whatever the file holds, it is a pause.
fn read_note(path: &Path) -> Option<PauseNote> {
    path.exists().then(|| read_json(path).unwrap_or_default())
}

impl State {
    fn pause_file(&self, app: &Name, event: Option<&Name>) -> PathBuf {
        match event {
            Some(event) => self.event_file(&EventId { app: app.clone(), name: event.clone() }, PAUSED),
            None => self.app_file(app, PAUSED),
        }
    }

    /// Pauses one event or the whole app or, without a note, resumes it. Says whether there was a pause before.
    pub fn set_pause(&self, app: &Name, event: Option<&Name>, note: Option<&PauseNote>) -> Result<bool> {
        let path = self.pause_file(app, event);
        self.check_format()?;
        let was_paused = self.unless_over(&path).is_some();
        let Some(note) = note else { return remove(&path).map(|_| was_paused) };
        self.prepare()?;
        let _folder_lock = self.folder.lock_folder()?;
        match self.folder.write_file(&path, &serde_json::to_vec(note).unwrap_or_default()) {
            // An empty file is a pause too, though it has no end.
            Err(Error::Full(_)) if path.exists() && note.until.is_none() => Ok(was_paused),
            written => written.map(|()| was_paused),
        }
    }

    /// The pause that holds this job back now, and still would at that time.
    pub fn pause_of(&self, job: &Job, at: DateTime<Utc>) -> Option<Pause> {
        let pause = |scope, path: &Path| {
            Some(Pause { scope, note: self.unless_over(path).filter(|note| !note.is_over(at))? })
        };
        let of_event = self.event_file(&job.id, PAUSED);
        let of_app = || pause(PauseScope::App, &of_event.with_file_name(PAUSED));
        let of_former = || pause(PauseScope::Event, &self.event_file(&job.former_id()?, PAUSED));
        pause(PauseScope::Event, &of_event)
            .or_else(of_former)
            .or_else(|| (!job.even_when_paused).then(of_app)?)
    }

    pub fn app_pause(&self, app: &Name) -> Option<Pause> {
        Some(Pause { scope: PauseScope::App, note: self.unless_over(&self.pause_file(app, None))? })
    }

    /// So that the pause of its former name outlasts `renamed_from`.
    pub fn inherit_pause(&self, job: &Job) -> Result<()> {
        let note = job.former_id().and_then(|former| self.unless_over(&self.event_file(&former, PAUSED)));
        match note.filter(|_| self.unless_over(&self.event_file(&job.id, PAUSED)).is_none()) {
            Some(note) => self.set_pause(&job.id.app, Some(&job.id.name), Some(&note)).map(drop),
            None => Ok(()),
        }
    }

    /// One that is over is removed, since release 92f9112 would go on obeying it.
    fn unless_over(&self, path: &Path) -> Option<PauseNote> {
        let is_over = |note: &PauseNote| note.is_over(Utc::now());
        let note = read_note(path)?;
        if !is_over(&note) {
            return Some(note);
        }
        // Someone may just have paused it again.
        if let Ok(_folder_lock) = self.folder.lock_folder()
            && read_note(path).is_some_and(|note| is_over(&note))
        {
            let _ = remove(path);
        }
        None
    }
}
