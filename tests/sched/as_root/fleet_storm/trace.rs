//! The job that every event runs, and the trace that it writes.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};

use crate::world::{World, unix_seconds};

/// Its arguments are what it must have to itself, or `-`, how long it works, and one in how many runs fails. A kill
/// can cut a write short, so each entry is marked at both ends.
pub const JOB: &str = r#"
note() { read -r now _ < /proc/uptime; echo "@ $now $* ." >> trace; }
note begin "$SCHED_RUN_ID $HOST $SCHED_EVENT $SCHED_SLOT $SCHED_ATTEMPT ${SCHED_SHARD_INDEX:-0} ${SCHED_SHARD_TOTAL:-1}" \
    "${SCHED_PARAM_BY:-tick}"
if [ "$1" != - ]; then
    exec 9>> "busy-$1"
    if flock -n 9; then echo "$SCHED_RUN_ID $HOST" > "holder-$1"; else note overlap "$SCHED_RUN_ID $HOST $(cat "holder-$1")"; fi
fi
[ "$SCHED_EVENT" != chatty ] || head -c 45000 /dev/zero | base64 -w 0
[ "$2" = 0 ] || sleep "$2"
[ -z "$3" ] || [ $((0x${SCHED_RUN_ID#????????} % $3)) != 0 ] || { note fail "$SCHED_RUN_ID $HOST"; exit 1; }
note end "$SCHED_RUN_ID $HOST"
"#;

/// In seconds. No host's clock has a say in it.
pub fn uptime() -> f64 {
    fs::read_to_string("/proc/uptime").unwrap().split(' ').next().unwrap().parse().unwrap()
}

/// A run on a host. After a lost write, one id can be on two.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Placed {
    pub id: String,
    pub host: String,
}

#[derive(Clone, Debug)]
pub struct Start {
    pub run: Placed,
    pub event: String,
    pub slot: i64,
    pub attempt: u32,
    pub shard: u32,
    pub shards: u32,
    pub is_backfill: bool,
    pub at: f64,
    /// With its work done.
    pub ended_at: Option<f64>,
    /// By itself, rather than by a fault.
    pub has_failed: bool,
}

#[derive(Clone, Debug)]
pub struct Overlap {
    pub runs: [Placed; 2],
    pub at: f64,
}

#[derive(Default)]
pub struct Trace {
    pub starts: Vec<Start>,
    pub overlaps: Vec<Overlap>,
    /// Into `starts`.
    indexes: HashMap<Placed, usize>,
    bytes_read: u64,
}

impl Trace {
    /// Adds what has been written since the last call.
    pub fn read_on(&mut self, world: &World) {
        let (Ok(mut file), mut text) = (File::open(world.path("trace")), String::new()) else { return };
        file.seek(SeekFrom::Start(self.bytes_read)).unwrap();
        file.read_to_string(&mut text).unwrap();
        text.truncate(text.rfind('\n').map_or(0, |end| end + 1));
        self.bytes_read += text.len() as u64;
        text.split('@').filter_map(|entry| entry.trim().strip_suffix(" .")).for_each(|entry| self.add(entry));
    }

    /// The latest first.
    pub fn starts_since(&self, uptime: f64) -> impl Iterator<Item = &Start> {
        self.starts.iter().rev().take_while(move |start| start.at > uptime)
    }

    fn add(&mut self, entry: &str) {
        let placed = |id: &str, host: &str| Placed { id: id.to_owned(), host: host.to_owned() };
        let words: Vec<&str> = entry.split(' ').collect();
        let at = words[0].parse().unwrap();
        match words[1..] {
            ["begin", id, host, event, slot, attempt, shard, shards, by] => {
                self.indexes.insert(placed(id, host), self.starts.len());
                self.starts.push(Start {
                    run: placed(id, host),
                    event: event.to_owned(),
                    slot: unix_seconds(slot),
                    attempt: attempt.parse().unwrap(),
                    shard: shard.parse().unwrap(),
                    shards: shards.parse().unwrap(),
                    is_backfill: by == "backfill",
                    at,
                    ended_at: None,
                    has_failed: false,
                });
            }
            ["end", id, host] => self.starts[self.indexes[&placed(id, host)]].ended_at = Some(at),
            ["fail", id, host] => self.starts[self.indexes[&placed(id, host)]].has_failed = true,
            // The holder may not have written its name yet.
            ["overlap", id, host, ref holder @ ..] => {
                let holder = placed(holder[0], holder.get(1).unwrap_or(&""));
                self.overlaps.push(Overlap { runs: [placed(id, host), holder], at });
            }
            _ => panic!("the trace has {entry:?}"),
        }
    }
}
