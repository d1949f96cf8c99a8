-- What the dashboard has added. Release 92f9112 ignores it too.

ALTER TABLE runs ADD COLUMN first_id TEXT;  -- the run's first attempt; NULL in that one
ALTER TABLE open_runs ADD COLUMN first_id TEXT;
ALTER TABLE runs ADD COLUMN requested_by TEXT;  -- NULL unless it was asked for over HTTP
ALTER TABLE open_runs ADD COLUMN requested_by TEXT;
