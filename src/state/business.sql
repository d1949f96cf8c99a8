-- What calendars, `needs` and pools have added. Release 92f9112 ignores it too.

-- The slot that has served a business day, or a slot that moved from a closed day.
CREATE TABLE occurrences (
    event      INTEGER NOT NULL,
    occurrence TEXT NOT NULL,
    slot       INTEGER NOT NULL,
    PRIMARY KEY (event, occurrence)
) WITHOUT ROWID;

-- The events that runs may be waiting for, in the order of their latest ends.
CREATE TABLE ends (
    seq   INTEGER PRIMARY KEY,
    event INTEGER NOT NULL UNIQUE
);

-- Set while a run waits for a place in a pool: APP/NAME, and where it stands in the queue.
ALTER TABLE open_runs ADD COLUMN pool TEXT;
ALTER TABLE open_runs ADD COLUMN pool_rank INTEGER;
CREATE INDEX pool_queues ON open_runs (pool, pool_rank, id) WHERE pool IS NOT NULL;
