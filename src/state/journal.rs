//! A second copy of the claims, so that no slot reopens when the database is damaged, deleted or
//! restored. It also takes the claims that the database cannot, in space that it has reserved.
//!
//! The file is a sequence of batches. Each is a line of JSON for each [`Entry`], and then a [`Trailer`].

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::time::{Duration, SystemTime};

use chrono::Utc;
use rustix::fs::{FallocateFlags, fallocate};
use serde::{Deserialize, Serialize};

use super::compaction::{with_unrecorded_joined, without_superseded};
use super::file_lock::FileLock;
use super::folder::Folder;
use super::{Error, Owner, Result, at};
use crate::model::name::EventId;
use crate::model::record::{Attempt, Record};
use crate::model::run_kind::RunKind;
use crate::timing::Series;

/// Kept allocated past the file's end, for a full volume.
const RESERVE: u64 = 64 << 10;

/// How much of its end is compacted in place once the reserve is used up.
const COMPACTED: u64 = 256 << 10;

/// It is rewritten when it has doubled, and grown by this much besides.
const SLACK: u64 = 256 << 10;

/// An empty file is named after the last batch. A backup that is copied over the folder leaves it there.
const MARKER: &str = "claims.at-";

/// How much of its end is read first for a recent slot.
const TAIL: u64 = 16 << 10;

/// A rewritten file has a trailer after so many entries, so that a reader can stop there.
const ENTRIES_PER_TRAILER: usize = 100;

/// A replay, or a claim on a stalled disk, holds the lock for seconds. Only a suspended process outlasts this.
const LONG_WAIT: Duration = Duration::from_secs(30);
const SHORT_WAIT: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Entry {
    Slots(Slots),
    /// Claimed while the database could not be written.
    Unrecorded(Slots),
    /// The slot's run has started, so `catch_up` must serve neither it nor an earlier claim, whatever the
    /// database says.
    Started {
        event: EventId,
        slot: i64,
    },
    /// `@reboot` has run in this boot.
    Boot {
        event: EventId,
        boot: String,
        instance: String,
    },
    /// A run that goes ahead although the database could not take it.
    Queued {
        attempt: Box<Attempt>,
        owner: Owner,
    },
    /// The end of a run, which the database could not take.
    Ended {
        record: Box<Record>,
        shared: bool,
        #[serde(default)]
        kind: RunKind,
    },
}

impl Entry {
    fn last_slot(&self) -> Option<i64> {
        match self {
            Self::Started { slot, .. } => Some(*slot),
            _ => Some(self.slots()?.series.last),
        }
    }

    pub fn slots(&self) -> Option<&Slots> {
        match self {
            Self::Slots(slots) | Self::Unrecorded(slots) => Some(slots),
            Self::Started { .. } | Self::Boot { .. } | Self::Queued { .. } | Self::Ended { .. } => None,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Slots {
    #[serde(flatten)]
    pub event: EventId,
    pub rehearsal: bool,
    #[serde(flatten)]
    pub series: Series,
}

/// A line of fixed length, so that the last one can be read alone.
#[derive(Clone, Copy)]
struct Trailer {
    /// It grows with each batch. The database notes the last one that it has.
    batch: i64,
    /// The file's length when it was last rewritten.
    rewritten_length: u64,
    /// When the file was created, which a copy does not keep.
    birth: u64,
    /// No slot up to here is later than this one, but for those that were far in the future.
    latest_slot: i64,
}

impl Trailer {
    const LENGTH: usize = 84;

    fn parse(line: &[u8]) -> Option<Self> {
        let mut numbers = str::from_utf8(line).ok()?.strip_suffix('\n')?.split(' ');
        let batch = numbers.next()?.parse().ok()?;
        Some(Self {
            batch,
            rewritten_length: numbers.next()?.parse().ok()?,
            birth: numbers.next()?.parse().ok()?,
            latest_slot: numbers.next()?.parse().ok()?,
        })
    }

    fn last_in(file: &File, length: u64) -> Option<Self> {
        let mut line = [0; Self::LENGTH];
        file.read_exact_at(&mut line, length.checked_sub(Self::LENGTH as u64)?).ok()?;
        Self::parse(&line)
    }

    fn line(self) -> String {
        format!(
            "{:020} {:020} {:020} {:020}\n",
            self.batch, self.rewritten_length, self.birth, self.latest_slot
        )
    }
}

/// Locked, so that a claim and its entry are one step to other processes.
pub(super) struct Journal<'a> {
    pub folder: &'a Folder,
    file: File,
    length: u64,
    birth: u64,
    /// `None` if the file is new, or its end is damaged.
    last: Option<Trailer>,
    /// The batches that are named by marker files.
    markers: Vec<i64>,
    _lock: FileLock,
}

fn path_in(folder: &Folder) -> PathBuf {
    folder.join("claims")
}

impl<'a> Journal<'a> {
    pub fn exists(folder: &Folder) -> bool {
        fs::metadata(path_in(folder)).is_ok_and(|file| file.len() > 0)
    }

    /// It needs no lock, and in doubt it says yes.
    pub fn has_batch_after(folder: &Folder, known: i64) -> bool {
        let last = |file: File| Trailer::last_in(&file, file.metadata().ok()?.len());
        File::open(path_in(folder)).is_ok_and(|file| last(file).is_none_or(|last| last.batch > known))
    }

    /// The lock is on the folder itself, since the file is replaced now and then.
    pub fn lock(folder: &'a Folder, limit: Duration) -> Result<Self> {
        let open = || File::open(&**folder).map_err(at(folder));
        let lock =
            FileLock::take_within(folder, limit, open)?.ok_or_else(|| Error::Busy(folder.database()))?;
        folder.is_journal_stuck.store(false, Ordering::Relaxed);
        let path = path_in(folder);
        let file = folder.create(&path, File::options().read(true).write(true))?;
        let found = file.metadata().map_err(at(&path))?;
        let last = Trailer::last_in(&file, found.len());
        let names = super::entries_in(folder).map(|entry| entry.file_name());
        let markers = names.filter_map(|name| name.to_str()?.strip_prefix(MARKER)?.parse().ok()).collect();
        Ok(Self { folder, file, length: found.len(), birth: birth_of(&found), last, markers, _lock: lock })
    }

    /// For a write that nobody will try again. A suspended holder costs the long wait only once.
    pub fn wait_for(folder: &'a Folder) -> Result<Self> {
        let limit = if folder.is_journal_stuck.load(Ordering::Relaxed) { SHORT_WAIT } else { LONG_WAIT };
        Self::lock(folder, limit)
            .inspect_err(|error| folder.is_journal_stuck.store(error.is_busy(), Ordering::Relaxed))
    }

    pub fn last_batch(&self) -> Option<i64> {
        self.last.map(|last| last.batch)
    }

    /// From the clock too, so that it also exceeds the batches of a journal that was deleted.
    pub fn next_batch(&self, known: i64) -> i64 {
        known.max(self.last_batch().unwrap_or(0)).saturating_add(1).max(Utc::now().timestamp_micros())
    }

    pub fn is_copy(&self) -> bool {
        self.last.is_some_and(|last| {
            last.birth != self.birth || self.markers.iter().any(|batch| *batch > last.batch)
        })
    }

    pub fn is_overgrown(&self) -> bool {
        self.last
            .is_some_and(|last| self.length > last.rewritten_length.saturating_mul(2).saturating_add(SLACK))
    }

    /// Each with its batch. What cannot be read is left out. It needs no lock.
    pub fn entries(folder: &Folder) -> Vec<(i64, Entry)> {
        parse_entries(&fs::read(path_in(folder)).unwrap_or_default())
    }

    /// The entries that may have this slot or a later one. For a new slot that is none.
    pub fn entries_reaching(&self, slot: i64) -> Vec<Entry> {
        let is_earlier = |trailer: Trailer| trailer.latest_slot < slot;
        if self.last.is_some_and(is_earlier) {
            return Vec::new();
        }
        let mut length = TAIL;
        while length < self.length {
            let (mut entries, mut tail) = (Vec::new(), vec![0; length as usize]);
            if self.file.read_exact_at(&mut tail, self.length - length).is_ok() {
                for line in tail.split_inclusive(|byte| *byte == b'\n').rev() {
                    if Trailer::parse(line).is_some_and(is_earlier) {
                        return entries;
                    }
                    entries.extend(serde_json::from_slice::<Entry>(line));
                }
            }
            length *= 4;
        }
        Self::entries(self.folder).into_iter().map(|(_, entry)| entry).collect()
    }

    pub fn append(&mut self, batch: i64, entries: &[Entry]) -> Result<()> {
        let last = self.last.unwrap_or(Trailer {
            batch,
            rewritten_length: 0,
            birth: self.birth,
            latest_slot: i64::MAX,
        });
        let trailer = Trailer { batch, latest_slot: last.latest_slot.max(latest_slot(entries)), ..last };
        let mut bytes = if self.last.is_none() && self.length > 0 { b"\n".to_vec() } else { Vec::new() };
        bytes.extend(lines_of(entries));
        bytes.extend(trailer.line().bytes());
        let path = path_in(self.folder);
        self.length = match self.folder.with_room(&path, || self.file.write_all_at(&bytes, self.length)) {
            Err(full @ Error::Full(_)) => {
                self.compact_end(&bytes, trailer).map_err(at(&path))?.ok_or(full)?
            }
            written => written.map(|()| self.length + bytes.len() as u64)?,
        };
        self.last = Some(trailer);
        self.move_marker(batch);
        self.reserve();
        Ok(())
    }

    /// Fits a batch into the blocks that the file has, and gives the file's length. What is saved becomes a
    /// blank line, since another process would take any block that was freed.
    fn compact_end(&self, batch: &[u8], trailer: Trailer) -> io::Result<Option<u64>> {
        let mut start = self.length.saturating_sub(COMPACTED);
        let mut end = vec![0; (self.length - start) as usize];
        self.file.read_exact_at(&mut end, start)?;
        if start > 0 {
            // A batch that begins earlier keeps its trailer.
            let mut lines = end.split_inclusive(|byte| *byte == b'\n');
            lines.find(|line| Trailer::parse(line).is_some());
            let cut = end.len() - lines.map(<[u8]>::len).sum::<usize>();
            start += end.drain(..cut).len() as u64;
        }
        end.extend(batch);
        let entries = with_unrecorded_joined(without_superseded(parse_entries(&end)));
        let mut bytes = Vec::new();
        for entries in entries.chunk_by(|(one, _), (other, _)| one == other) {
            bytes.extend(lines_of(entries.iter().map(|(_, entry)| entry)));
            bytes.extend(Trailer { batch: entries[0].0, ..trailer }.line().bytes());
        }
        // The write that failed may have made it longer.
        let length = self.file.metadata()?.len();
        let last_line = format!("\n{}", trailer.line());
        let Some(blank) = length.checked_sub(start + (bytes.len() + last_line.len()) as u64) else {
            return Ok(None);
        };
        bytes.extend(std::iter::repeat_n(b' ', blank as usize).chain(last_line.bytes()));
        self.file.write_all_at(&bytes, start)?;
        self.file.sync_data().map(|()| Some(length))
    }

    /// For entries that the database does not have.
    pub fn append_durably(&mut self, entries: &[Entry]) -> Result<()> {
        self.append(self.next_batch(0), entries)?;
        self.file.sync_data().map_err(at(&path_in(self.folder)))
    }

    /// Drops those of these entries that would leave too little of the reserve for claims.
    pub fn fit_into_reserve(&self, entries: &mut Vec<Entry>) {
        let allocated = self.file.metadata().map_or(0, |file| file.blocks() * 512);
        let mut room = allocated.saturating_sub(self.length + RESERVE / 2);
        entries.retain(|entry| {
            let left = room.checked_sub(lines_of([entry]).len() as u64);
            room = left.unwrap_or(room);
            left.is_some()
        });
    }

    /// The latest slots come last, so that a claim reads only the end, however long the past is.
    pub fn rewrite(&mut self, batch: i64, mut entries: Vec<Entry>) -> Result<()> {
        entries.sort_by_key(Entry::last_slot);
        let (path, mut bytes) = (path_in(self.folder), Vec::new());
        let draft = tempfile::TempPath::try_from_path(path.with_extension("new")).map_err(at(&path))?;
        let file = self.folder.create(&draft, File::options().read(true).write(true).truncate(true))?;
        let birth = birth_of(&file.metadata().map_err(at(&draft))?);
        let mut trailer = Trailer { batch, rewritten_length: 0, birth, latest_slot: 0 };
        for entries in entries.chunks(ENTRIES_PER_TRAILER).chain(entries.is_empty().then_some(&[][..])) {
            bytes.extend(lines_of(entries));
            trailer.rewritten_length = bytes.len() as u64;
            trailer.latest_slot = trailer.latest_slot.max(latest_slot(entries));
            bytes.extend(trailer.line().bytes());
        }
        self.folder.with_room(&path, || file.write_all_at(&bytes, 0))?;
        draft.persist(&path).map_err(|error| at(&path)(error.error))?;
        (self.file, self.length, self.birth, self.last) = (file, bytes.len() as u64, birth, Some(trailer));
        self.move_marker(batch);
        self.reserve();
        Ok(())
    }

    /// Without a marker, only a copy that was written in place goes unnoticed.
    fn move_marker(&mut self, batch: i64) {
        let path = |batch: i64| self.folder.join(format!("{MARKER}{batch}"));
        if self.markers.is_empty() {
            let _ = self.folder.create_if_room(&path(batch), File::options().read(true));
        }
        for old in self.markers.iter().filter(|old| **old != batch) {
            let _ = fs::rename(path(*old), path(batch));
        }
        self.markers = vec![batch];
    }

    fn reserve(&self) {
        // It fails on a full volume, and on a file system that cannot reserve.
        let _ = fallocate(&self.file, FallocateFlags::KEEP_SIZE, self.length, RESERVE);
    }
}

/// A slot that is far in the future would have every later claim read the whole file.
fn latest_slot(entries: &[Entry]) -> i64 {
    let soon = Utc::now().timestamp() + 86_400;
    entries.iter().filter_map(Entry::last_slot).filter(|last| *last < soon).max().unwrap_or(0)
}

fn parse_entries(bytes: &[u8]) -> Vec<(i64, Entry)> {
    let (mut entries, mut batch) = (Vec::new(), i64::MAX);
    for line in bytes.split_inclusive(|byte| *byte == b'\n').rev() {
        match serde_json::from_slice(line) {
            Ok(entry) => entries.push((batch, entry)),
            Err(_) => batch = Trailer::parse(line).map_or(batch, |trailer| trailer.batch),
        }
    }
    entries.reverse();
    entries
}

/// The entries that a file of these bytes gives, written out again.
#[cfg(any(test, fuzzing))]
pub fn readable_in_journal(bytes: &[u8]) -> Vec<u8> {
    lines_of(parse_entries(bytes).iter().map(|(_, entry)| entry))
}

fn lines_of<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> Vec<u8> {
    let mut bytes = Vec::new();
    for entry in entries {
        // Neither writing to memory nor these types can fail.
        let _ = serde_json::to_writer(&mut bytes, entry);
        bytes.push(b'\n');
    }
    bytes
}

/// Zero where the file system does not say.
fn birth_of(file: &fs::Metadata) -> u64 {
    let since_epoch = file.created().ok().and_then(|birth| birth.duration_since(SystemTime::UNIX_EPOCH).ok());
    since_epoch.map_or(0, |birth| birth.as_nanos() as u64)
}
