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

ALTER TABLE events ADD COLUMN retention TEXT;  -- JSON, as last declared
CREATE INDEX skips ON runs (event, seq) WHERE outcome = 'skipped';

-- Times of over a day in which no tick came, or which the clock jumped over.
CREATE TABLE clock_gaps (
    ended INTEGER PRIMARY KEY,
    began INTEGER NOT NULL
);

-- `keep_output`. Triggers keep the sums, since the release removes runs too.
ALTER TABLE runs ADD COLUMN output_bytes INTEGER;
ALTER TABLE runs ADD COLUMN output_group INTEGER;  -- NULL: its log is not counted, or has been removed
CREATE INDEX counted_logs ON runs (output_group, seq) WHERE output_group IS NOT NULL;
CREATE TABLE output_totals (
    output_group INTEGER PRIMARY KEY,
    bytes        INTEGER NOT NULL
);
CREATE TRIGGER log_counted AFTER UPDATE OF output_group ON runs BEGIN
    UPDATE output_totals SET bytes = bytes - old.output_bytes WHERE output_group = old.output_group;
    INSERT INTO output_totals SELECT new.output_group, new.output_bytes WHERE new.output_group IS NOT NULL
        ON CONFLICT DO UPDATE SET bytes = bytes + new.output_bytes;
END;
CREATE TRIGGER log_pruned AFTER DELETE ON runs WHEN old.output_group IS NOT NULL BEGIN
    UPDATE output_totals SET bytes = bytes - old.output_bytes WHERE output_group = old.output_group;
END;

-- The release claims slots without the journal. This build clears the flag after its own claims.
INSERT INTO counters VALUES ('unjournaled', 0);
CREATE TRIGGER slot_claimed AFTER INSERT ON claims BEGIN
    UPDATE counters SET value = 1 WHERE name = 'unjournaled' AND value = 0;
END;
