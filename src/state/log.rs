//! A run's output: its first and last 512 KiB.
//!
//! The start goes to `ID.log`. What follows goes round a ring in `ID.ring`, behind a count of all
//! bytes so far, so that the end survives a crash and can be followed. Sealing appends the ring.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use fs2::FileExt as Flock;

use super::{Result, State, absent_as_none, at, remove};
use crate::model::record::RunId;

const HALF: u64 = 512 << 10;
const COUNT_BYTES: u64 = 8;

impl State {
    pub fn log_path(&self, run: RunId) -> PathBuf {
        self.folder.join("logs").join(format!("{run}.log"))
    }

    fn ring_path(&self, run: RunId) -> PathBuf {
        self.log_path(run).with_extension("ring")
    }

    /// A silent run has no file until something needs one.
    pub fn ensure_log(&self, run: RunId) -> Result<File> {
        self.folder.create(&self.log_path(run), File::options().append(true))
    }

    pub fn kept_log(&self, run: RunId) -> Result<KeptOutput> {
        let read = |path: &Path| absent_as_none(fs::read(path)).map_err(at(path));
        // The ring first: if it is gone by then, the log is already whole.
        let ring = read(&self.ring_path(run))?;
        let mut head = read(&self.log_path(run))?.unwrap_or_default();
        let sealed = head.split_off(head.len().min(HALF as usize));
        let (end, total) = match ring {
            Some(ring) => unroll(&ring).unwrap_or_default(),
            None => unseal(sealed),
        };
        Ok(KeptOutput { total: if end.is_empty() { head.len() as u64 } else { total }, head, end })
    }

    /// Makes `ID.log` the whole of what is kept.
    pub fn seal_log(&self, run: RunId) -> Result<()> {
        if !self.ring_path(run).exists() {
            return Ok(());
        }
        let path = self.log_path(run);
        let whole = LogReader::new(run).read(self)?;
        self.folder.write_file(&path, &whole)?;
        remove(&self.ring_path(run)).map(drop)
    }

    pub(super) fn remove_log(&self, run: RunId) -> Result<()> {
        if remove(&self.log_path(run))? {
            remove(&self.ring_path(run))?;
        }
        Ok(())
    }
}

/// The start and the end of some output.
#[derive(Clone, Default)]
pub struct KeptOutput {
    head: Vec<u8>,
    end: Vec<u8>,
    /// The length of the whole.
    total: u64,
}

impl KeptOutput {
    pub fn whole(bytes: &[u8]) -> Self {
        Self { head: bytes.to_owned(), end: Vec::new(), total: bytes.len() as u64 }
    }

    pub fn is_empty(&self) -> bool {
        self.total == 0
    }

    /// At most this many bytes from each end.
    pub fn abridged(self, length: usize) -> Self {
        let Self { mut head, mut end, total } = self;
        let unbroken = (head.len() + end.len()) as u64 == total;
        let middle = head.split_off(head.len().min(length));
        if unbroken {
            end.splice(..0, middle);
        }
        Self { head, end: end.split_off(end.len().saturating_sub(length)), total }
    }

    /// The two lengths and then the bytes, or nothing for no output.
    pub fn pack(&self) -> Vec<u8> {
        let lengths = [self.total, self.head.len() as u64].map(u64::to_le_bytes);
        if self.is_empty() { Vec::new() } else { [lengths.as_flattened(), &self.head, &self.end].concat() }
    }

    pub fn unpack(bytes: &[u8]) -> Option<Self> {
        let (total, bytes) = bytes.split_first_chunk()?;
        let (head_length, bytes) = bytes.split_first_chunk()?;
        let (head, end) = bytes.split_at_checked(u64::from_le_bytes(*head_length) as usize)?;
        Some(Self { head: head.to_owned(), end: end.to_owned(), total: u64::from_le_bytes(*total) })
    }
}

pub struct LogWriter<'a> {
    state: &'a State,
    run: RunId,
    head: Option<File>,
    ring: Option<File>,
    written: u64,
}

impl<'a> LogWriter<'a> {
    pub fn new(state: &'a State, run: RunId) -> Self {
        Self { state, run, head: None, ring: None, written: 0 }
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let room = HALF.saturating_sub(self.written) as usize;
        let (start, mut rest) = bytes.split_at(room.min(bytes.len()));
        let folder = &self.state.folder;
        if !start.is_empty() {
            let path = self.state.log_path(self.run);
            let head = match &mut self.head {
                Some(head) => head,
                none => {
                    let head = folder.create(&path, File::options().write(true))?;
                    // It keeps the log from being removed to make room.
                    Flock::lock_shared(&head).map_err(at(&path))?;
                    none.insert(head)
                }
            };
            folder.with_room(&path, || head.write_all_at(start, self.written))?;
            self.written += start.len() as u64;
        }
        while !rest.is_empty() {
            let path = self.state.ring_path(self.run);
            let ring = match &mut self.ring {
                Some(ring) => ring,
                none => none.insert(folder.create(&path, File::options().write(true))?),
            };
            let position = self.written % HALF;
            let (part, later) = rest.split_at(rest.len().min((HALF - position) as usize));
            self.written += part.len() as u64;
            folder.with_room(&path, || {
                ring.write_all_at(part, COUNT_BYTES + position)?;
                ring.write_all_at(&self.written.to_le_bytes(), 0)
            })?;
            rest = later;
        }
        Ok(())
    }

    pub fn close(self) -> Result<()> {
        if self.ring.is_some() { self.state.seal_log(self.run) } else { Ok(()) }
    }
}

/// Reads a log whole, or bit by bit while it grows.
pub struct LogReader {
    run: RunId,
    /// Counts the bytes of the output, those that were dropped included.
    pub position: u64,
}

impl LogReader {
    pub fn new(run: RunId) -> Self {
        Self { run, position: 0 }
    }

    /// What has come since the last call, with a note in place of what was dropped.
    pub fn read(&mut self, state: &State) -> Result<Vec<u8>> {
        Ok(self.advance(state.kept_log(self.run)?))
    }

    /// The same, from a log that someone else has fetched.
    pub fn advance(&mut self, KeptOutput { head, end, total }: KeptOutput) -> Vec<u8> {
        let mut fresh = head.get(self.position as usize..).unwrap_or_default().to_vec();
        self.position = self.position.max(head.len() as u64);
        if !end.is_empty() && total > self.position {
            let end_starts = total.saturating_sub(end.len() as u64);
            if end_starts > self.position {
                fresh.extend(omission(end_starts - self.position).bytes());
            }
            fresh.extend(&end[self.position.saturating_sub(end_starts) as usize..]);
            self.position = total;
        }
        fresh
    }
}

fn omission(bytes: u64) -> String {
    format!("\n[sched: {bytes} bytes omitted]\n")
}

/// The ring's bytes in order, and the length of the whole output.
fn unroll(ring: &[u8]) -> Option<(Vec<u8>, u64)> {
    let (count, ring) = ring.split_first_chunk()?;
    let total = u64::from_le_bytes(*count);
    let mut end = ring.get(..total.checked_sub(HALF)?.min(HALF) as usize)?.to_vec();
    if total > 2 * HALF {
        end.rotate_left((total % HALF) as usize);
    }
    Some((end, total))
}

/// The same from the part of a sealed log that follows its start.
fn unseal(mut sealed: Vec<u8>) -> (Vec<u8>, u64) {
    let end = sealed.split_off(sealed.len().saturating_sub(HALF as usize));
    let note = String::from_utf8_lossy(&sealed);
    let omitted = note.split_whitespace().find_map(|word| word.parse::<u64>().ok());
    let total = omitted.unwrap_or(0).saturating_add(HALF + end.len() as u64);
    (end, total)
}
