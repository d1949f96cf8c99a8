//! The boots in which each `@reboot` event has run. Containers that share a folder each have their own.

use super::sql::{Db, EventRow, Sql};
use crate::sys::linux;

/// For each event.
const KEPT: i64 = 1000;

impl Db<'_> {
    /// The last release notes only `last_boot`, so that decides if it was the last to write.
    pub(super) fn ran_this_boot(self, event: EventRow) -> Sql<bool> {
        let query = "SELECT iif(
            EXISTS (SELECT 1 FROM boots WHERE event = ?1 AND boot = last_boot),
            EXISTS (SELECT 1 FROM boots WHERE event = ?1 AND boot = ?2 AND instance = ?3),
            last_boot IS ?2) FROM events WHERE id = ?1";
        Ok(self.value(query, (event, linux::boot_id(), linux::namespace_instance()))?.unwrap_or(false))
    }

    pub(super) fn note_boot(self, event: EventRow, boot: &str, instance: &str) -> Sql<()> {
        self.run("UPDATE events SET last_boot = ? WHERE id = ?", (boot, event))?;
        let oldest = "DELETE FROM boots WHERE seq IN (SELECT seq FROM boots WHERE event = ? ORDER BY seq DESC LIMIT -1 OFFSET ?)";
        self.run(oldest, (event, KEPT))?;
        self.run(
            "INSERT OR IGNORE INTO boots (event, boot, instance) VALUES (?, ?, ?)",
            (event, boot, instance),
        )
        .map(drop)
    }

    pub(super) fn knows_boot(self, event: EventRow, boot: &str, instance: &str) -> Sql<bool> {
        let query = "SELECT 1 FROM boots WHERE event = ? AND boot = ? AND instance = ?";
        Ok(self.value::<bool>(query, (event, boot, instance))?.is_some())
    }
}
