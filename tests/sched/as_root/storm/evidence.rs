//! What there is to judge a storm by: the jobs' own trace, and the claims and records that the store holds afterwards.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs::File;
use std::io::Write;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags};
use serde_json::Value;

use super::host::Host;
use super::standing::Standing;
use super::trace::{Start, Trace};
use crate::fleet::Redis;
use crate::world::{World, unix_seconds};

/// The ticks that only tidy up are for a minute before this.
const FIRST_SLOT: i64 = 1_000_000_000;

/// The runs whose records may be missing.
#[derive(Default)]
pub struct Excuses {
    /// In these, an event without a lock may run unrecorded.
    pub full_disk_minutes: BTreeSet<i64>,
    /// The slots before this were served before the last fault to the state.
    pub harmed_until: i64,
    /// How each run was on record before the faults to the state.
    earlier_records: HashSet<(String, Standing)>,
}

impl Excuses {
    /// Before a fault to the state. The file is for whoever has to explain a violation.
    pub fn note_records(&mut self, world: &World) {
        let mut file = File::options().append(true).create(true).open(world.path("earlier-records")).unwrap();
        let mut lines = String::new();
        for record in peek(world).and_then(|database| records(&database)).unwrap_or_default() {
            if self.earlier_records.insert((record.id.clone(), Standing::of(&record))) {
                lines += &format!("{record:?}\n");
            }
        }
        writeln!(file, "{lines}then a fault").unwrap();
    }

    pub fn was_on_record(&self, start: &Start, standing: Standing) -> bool {
        self.earlier_records.contains(&(start.id.clone(), standing))
    }
}

#[derive(Debug)]
pub struct Record {
    pub id: String,
    pub event: String,
    pub slot: i64,
    pub attempt: u32,
    pub outcome: String,
    pub reason: String,
    pub kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Usual,
    Backfill,
    /// By a tick that read the clock just after it was set back. Its claim blocks no real one.
    Rehearsal,
}

impl Kind {
    fn of(stored: Option<&str>) -> Self {
        match stored.map(|kind| kind.trim_matches('"')) {
            Some("backfill") => Self::Backfill,
            Some("rehearsal") => Self::Rehearsal,
            _ => Self::Usual,
        }
    }
}

struct Claim {
    event: String,
    slot: i64,
    is_rehearsal: bool,
}

pub struct Evidence {
    pub trace: Trace,
    /// Oldest first.
    records: Vec<Record>,
    claims: Vec<Claim>,
    /// The open runs, locks and places that the store still has.
    pub left_open: Vec<String>,
    pub damage: Vec<String>,
    pub excuses: Excuses,
}

/// All that is known of one slot of one event.
#[derive(Debug, Default)]
pub struct Slot<'a> {
    pub is_claimed: bool,
    pub is_rehearsed: bool,
    /// Each list is in order.
    pub starts: Vec<&'a Start>,
    pub records: Vec<&'a Record>,
}

impl<'a> Slot<'a> {
    pub fn record_of(&self, start: &Start) -> Option<&'a Record> {
        self.records.iter().copied().find(|record| record.id == start.id)
    }

    pub fn outcome_of(&self, start: &Start) -> Option<&'a str> {
        self.record_of(start).map(|record| &*record.outcome)
    }

    /// Those that were no rehearsal. Nothing else can start before a rehearsal of its slot.
    pub fn real_starts(&self) -> impl Iterator<Item = &'a Start> {
        let first_real = self.starts.iter().skip(1).position(|start| start.attempt == 1);
        let first_real = first_real.map_or(self.starts.len(), |place| place + 1);
        let is_rehearsal = move |place: usize, start: &Start| match self.record_of(start) {
            Some(record) => record.kind == Kind::Rehearsal,
            None => self.is_rehearsed && !start.is_backfill && place < first_real,
        };
        let starts = self.starts.iter().copied().enumerate();
        starts.filter(move |(place, start)| !is_rehearsal(*place, start)).map(|(_, start)| start)
    }
}

/// By event and by time.
pub type Slots<'a> = BTreeMap<&'a str, BTreeMap<i64, Slot<'a>>>;

impl Evidence {
    pub fn gather(host: &Host, excuses: Excuses) -> Self {
        let trace = Trace::parse(&host.world.read("trace"));
        let (records, claims, left_open, damage) = Default::default();
        let mut evidence = Self { trace, records, claims, left_open, damage, excuses };
        match &host.redis {
            Some(redis) => evidence.read_redis(host, redis),
            None => evidence.read_database(&host.world.database()).unwrap(),
        }
        evidence.records.retain(|record| record.slot > FIRST_SLOT);
        evidence.claims.retain(|claim| claim.slot > FIRST_SLOT);
        evidence
    }

    pub fn slots(&self) -> Slots<'_> {
        fn at<'a, 'b>(slots: &'b mut Slots<'a>, event: &'a str, time: i64) -> &'b mut Slot<'a> {
            slots.entry(event).or_default().entry(time).or_default()
        }
        let mut slots = Slots::new();
        for claim in &self.claims {
            let slot = at(&mut slots, &claim.event, claim.slot);
            *if claim.is_rehearsal { &mut slot.is_rehearsed } else { &mut slot.is_claimed } = true;
        }
        self.trace
            .starts
            .iter()
            .for_each(|start| at(&mut slots, &start.event, start.slot).starts.push(start));
        self.records
            .iter()
            .for_each(|record| at(&mut slots, &record.event, record.slot).records.push(record));
        slots
    }

    fn read_database(&mut self, database: &Connection) -> rusqlite::Result<()> {
        self.records = records(database)?;
        let query = "SELECT name, rehearsal, first, last, step FROM claims JOIN events ON id = event";
        for (event, is_rehearsal, first, last, step) in rows::<(String, _, i64, _, u32)>(database, query)? {
            let slots = (first..=last).step_by(step as usize);
            self.claims.extend(slots.map(|slot| Claim { event: event.clone(), slot, is_rehearsal }));
        }
        self.left_open =
            texts(database, "SELECT id || ' ' || phase FROM open_runs UNION ALL SELECT id FROM concluding")?;
        self.damage = texts(database, "PRAGMA integrity_check")?;
        self.damage.retain(|line| line != "ok");
        Ok(())
    }

    fn read_redis(&mut self, host: &Host, redis: &Redis) {
        let keys = redis.ask("KEYS '*'");
        let is_left = |key: &&str| [":open", ":pool", ":lock:"].iter().any(|part| key.contains(part));
        self.left_open = keys.lines().filter(is_left).map(String::from).collect();
        for (part, is_rehearsal) in [(":claims:", false), (":rehearsals:", true)] {
            for (key, event) in keys.lines().filter_map(|key| Some((key, key.split_once(part)?.1))) {
                let claim =
                    |slot: &str| Claim { event: event.to_owned(), slot: slot.parse().unwrap(), is_rehearsal };
                self.claims.extend(redis.ask(&format!("ZRANGE '{key}' 0 -1")).lines().map(claim));
            }
        }
        let history: Vec<Value> = host.ask(&["history", "--json", "--limit", "1000000"]).ok().json();
        for record in history.iter().rev().filter(|record| !record["slot"].is_null()) {
            let text = |key: &str| record[key].as_str().unwrap_or_default().to_owned();
            let (id, event, slot) = (text("id"), text("event"), unix_seconds(&text("slot")));
            let is_its_rehearsal = |claim: &Claim| claim.is_rehearsal && claim.slot == slot;
            // `history` does not say which runs are rehearsals.
            let kind = if self.claims.iter().any(is_its_rehearsal) {
                let stored = redis.ask(&format!("GET 'sched:{{storm}}:run:{id}'"));
                Kind::of(serde_json::from_str::<Value>(&stored).unwrap()["kind"].as_str())
            } else {
                Kind::of(record["trigger"].as_str().filter(|trigger| *trigger == "backfill"))
            };
            let (attempt, outcome) = (record["attempt"].as_u64().unwrap() as u32, text("outcome"));
            self.records.push(Record { id, event, slot, attempt, outcome, reason: text("reason"), kind });
        }
    }
}

fn rows<T: for<'a> TryFrom<&'a rusqlite::Row<'a>, Error = rusqlite::Error>>(
    database: &Connection,
    query: &str,
) -> rusqlite::Result<Vec<T>> {
    database.prepare(query)?.query_map([], |row| T::try_from(row))?.collect()
}

fn records(database: &Connection) -> rusqlite::Result<Vec<Record>> {
    // The release has no kinds.
    let kind = if database.column_exists(None, "runs", "kind")? { "r.kind" } else { "NULL" };
    let query = format!(
        "SELECT r.id, name, slot, attempt, outcome, coalesce(reason, ''), {kind}
         FROM runs r JOIN events e ON e.id = event WHERE slot IS NOT NULL ORDER BY seq"
    );
    let record = |(id, event, slot, attempt, outcome, reason, kind): (_, _, _, _, _, _, Option<String>)| {
        Record { id, event, slot, attempt, outcome, reason, kind: Kind::of(kind.as_deref()) }
    };
    Ok(rows(database, &query)?.into_iter().map(record).collect())
}

fn texts(database: &Connection, query: &str) -> rusqlite::Result<Vec<String>> {
    Ok(rows(database, query)?.into_iter().map(|(text,)| text).collect())
}

/// During the storm, when the database may be missing or damaged, and must be left as it is.
fn peek(world: &World) -> rusqlite::Result<Connection> {
    let database =
        Connection::open_with_flags(world.path("state/state.db"), OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    database.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    Ok(database)
}

pub fn count_claims(world: &World) -> Option<usize> {
    let query = format!(
        "SELECT sum((last - first) / step + 1) FROM claims WHERE NOT rehearsal AND first > {FIRST_SLOT}"
    );
    Some(rows::<(u32,)>(&peek(world).ok()?, &query).ok()?[0].0 as usize)
}
