-- Slots are Unix seconds; other times are Unix milliseconds.

CREATE TABLE events (
    id              INTEGER PRIMARY KEY,
    app             TEXT NOT NULL,
    name            TEXT NOT NULL,
    timing          TEXT,     -- what the two `since` columns hold for
    seen_since      INTEGER,  -- earlier slots were not missed
    rehearsed_since INTEGER,
    abandoned_slot  INTEGER,  -- the latest slot, if it was claimed and never started
    made_up_at      INTEGER,  -- the last start that no slot caused
    last_boot       TEXT,     -- the boot in which @reboot last ran
    last_run        INTEGER,  -- these four are `runs.seq`
    last_result     INTEGER,
    last_success    INTEGER,
    last_failure    INTEGER,
    run_count       INTEGER NOT NULL DEFAULT 0,
    kept            INTEGER NOT NULL DEFAULT 0,  -- its rows in `runs`
    alerted         INTEGER NOT NULL DEFAULT 0,  -- an alert stands
    UNIQUE (app, name)
);

-- The slots first, first + step, ... last. Rows never overlap and are never pruned.
CREATE TABLE claims (
    event     INTEGER NOT NULL,
    rehearsal INTEGER NOT NULL,
    first     INTEGER NOT NULL,
    last      INTEGER NOT NULL,
    step      INTEGER NOT NULL,
    PRIMARY KEY (event, rehearsal, first)
) WITHOUT ROWID;

-- Runs that have not ended, each with the process that supervises it.
CREATE TABLE open_runs (
    id            TEXT PRIMARY KEY,
    event         INTEGER NOT NULL,
    slot          INTEGER,
    trigger       TEXT NOT NULL,
    attempt       INTEGER NOT NULL,
    owner         TEXT NOT NULL,  -- a file in live/
    boot          TEXT NOT NULL,
    phase         TEXT NOT NULL,
    queued_at     INTEGER NOT NULL,
    waits_for     TEXT,           -- NULL: its turn, or its retry
    mutex         TEXT,
    pid           INTEGER,
    pid_started   INTEGER,
    deadline      INTEGER,
    kill_after_ms INTEGER,
    stop_reason   TEXT,
    shared        INTEGER NOT NULL
) WITHOUT ROWID;

-- Runs that have ended, while their hooks, followers and notifications are under way.
CREATE TABLE concluding (
    id    TEXT PRIMARY KEY,
    event INTEGER NOT NULL,
    owner TEXT NOT NULL
) WITHOUT ROWID;

CREATE TABLE runs (
    seq         INTEGER PRIMARY KEY,
    id          TEXT NOT NULL UNIQUE,
    event       INTEGER NOT NULL,
    slot        INTEGER,
    trigger     TEXT NOT NULL,
    attempt     INTEGER NOT NULL,
    host        TEXT NOT NULL,
    pid         INTEGER,
    started_at  INTEGER NOT NULL,
    finished_at INTEGER,
    duration_ms INTEGER,
    outcome     TEXT NOT NULL,
    exit_code   INTEGER,
    signal      INTEGER,
    reason      TEXT,
    shared      INTEGER NOT NULL DEFAULT 0  -- a copy of a record that Redis has
);
CREATE INDEX runs_by_event ON runs (event, seq);
CREATE INDEX failures ON runs (seq) WHERE outcome IN ('failed', 'timed_out', 'interrupted', 'lost');

-- The quarters of an hour in which an event ran, as bits of a six-hour block. Pruning leaves them alone.
CREATE TABLE activity (
    event  INTEGER NOT NULL,
    place  INTEGER NOT NULL,  -- block % 5, so that a block replaces the one of 30 hours before
    block  INTEGER NOT NULL,
    ran    INTEGER NOT NULL,
    failed INTEGER NOT NULL,
    PRIMARY KEY (event, place)
) WITHOUT ROWID;

-- Sums that pruning leaves alone.
CREATE TABLE totals (
    event       INTEGER NOT NULL,
    outcome     TEXT NOT NULL,
    runs        INTEGER NOT NULL,
    duration_ms INTEGER NOT NULL,
    PRIMARY KEY (event, outcome)
) WITHOUT ROWID;
