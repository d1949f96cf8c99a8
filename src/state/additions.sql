-- What has been added to schema.sql. Release 92f9112 ignores all of it, so the format stays 1.

CREATE TABLE counters (
    name  TEXT PRIMARY KEY,
    value INTEGER NOT NULL
) WITHOUT ROWID;

ALTER TABLE open_runs ADD COLUMN tree TEXT;  -- JSON: how to find the run's processes

ALTER TABLE runs ADD COLUMN cpu_ms INTEGER;
ALTER TABLE runs ADD COLUMN peak_memory_bytes INTEGER;
ALTER TABLE events ADD COLUMN cpu_ms INTEGER;  -- the sum, which pruning leaves alone

CREATE INDEX open_runs_by_event ON open_runs (event, phase, queued_at);

-- The boots, and the containers within them, in which `@reboot` has run.
CREATE TABLE boots (
    seq      INTEGER PRIMARY KEY,
    event    INTEGER NOT NULL,
    boot     TEXT NOT NULL,  -- as in `events.last_boot`
    instance TEXT NOT NULL,  -- when the PID namespace began, since its number is reused
    UNIQUE (event, boot, instance)
);
