-- What the results of slots and the options of runs have added. Release 92f9112 ignores it too.

ALTER TABLE runs ADD COLUMN params TEXT;  -- JSON
ALTER TABLE open_runs ADD COLUMN params TEXT;
