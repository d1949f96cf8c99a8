-- What parameters and the results of slots have added. Release 92f9112 ignores it too.

ALTER TABLE runs ADD COLUMN params TEXT;  -- JSON
ALTER TABLE open_runs ADD COLUMN params TEXT;
ALTER TABLE runs ADD COLUMN kind TEXT;    -- JSON; NULL for a usual run
ALTER TABLE open_runs ADD COLUMN kind TEXT;

ALTER TABLE runs ADD COLUMN is_behind INTEGER;      -- it was for a past slot, and has no say in health
ALTER TABLE events ADD COLUMN health_slot INTEGER;  -- the latest slot that has had a say

ALTER TABLE events ADD COLUMN timings TEXT;       -- JSON
ALTER TABLE events ADD COLUMN renamed_from TEXT;  -- these two outlast the key
ALTER TABLE events ADD COLUMN renamed_to TEXT;

-- The results of the slots from `first` to `last`, in the form of model/result_row.rs. Rows never overlap.
CREATE TABLE slot_results (
    event    INTEGER NOT NULL,
    first    INTEGER NOT NULL,
    last     INTEGER NOT NULL,
    noted_at INTEGER NOT NULL,
    results  TEXT NOT NULL,
    PRIMARY KEY (event, first)
) WITHOUT ROWID;
