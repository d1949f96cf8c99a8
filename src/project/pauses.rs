//! Setting and reading pauses, here and in Redis.

use super::Project;
use crate::model::name::{EventId, Name};
use crate::model::pause::{Pause, PauseNote};
use crate::state::{Error, Result};

impl Project {
    /// Pauses one event or the whole app or, without a note, resumes it. Says whether there was a pause before.
    pub fn set_pause(&self, app: &Name, event: Option<&Name>, note: Option<&PauseNote>) -> Result<bool> {
        match event {
            Some(name) => self.set_event_pause(&EventId { app: app.clone(), name: name.clone() }, note),
            None => self.set_app_pause(app, note),
        }
    }

    fn set_event_pause(&self, event: &EventId, note: Option<&PauseNote>) -> Result<bool> {
        let job = self.schedule.get(event).map(|event| &event.job);
        let mut was_paused = false;
        // Hosts that still have its former name obey only that.
        for name in [&event.name].into_iter().chain(job.and_then(|job| job.renamed_from.as_ref())) {
            was_paused |= match job.and_then(|job| job.sharing) {
                Some(_) => self.cluster.set_pause(&event.app, Some(name), note)?,
                None => self.state.set_pause(&event.app, Some(name), note)?,
            };
        }
        Ok(was_paused)
    }

    fn set_app_pause(&self, app: &Name, note: Option<&PauseNote>) -> Result<bool> {
        let mut was_paused = self.state.set_pause(app, None, note)?;
        if self.schedule.shared_apps().contains(app) {
            was_paused |= self.cluster.set_pause(app, None, note).map_err(|error| {
                Error::Redis(format!("that took effect only for this host's own events: {error}"))
            })?;
        }
        Ok(was_paused)
    }

    /// Each app that is paused as a whole, here or in Redis.
    pub fn app_pauses(&self) -> Vec<(&Name, Pause)> {
        let shared = self.schedule.shared_apps();
        let in_redis =
            |app| shared.contains(app).then(|| self.query_redis(|cluster| cluster.app_pause(app))?)?;
        let pause = |app| Some((app, in_redis(app).or_else(|| self.state.app_pause(app))?));
        self.schedule.apps.iter().filter_map(pause).collect()
    }
}
