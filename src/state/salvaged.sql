-- Makes the rows that were read from a damaged database agree with each other.

-- A lost event's id will be given to another, which must not inherit its rows.
DELETE FROM claims WHERE event NOT IN (SELECT id FROM events) OR first > last OR step < 1;
DELETE FROM slot_results WHERE event NOT IN (SELECT id FROM events);
DELETE FROM occurrences WHERE event NOT IN (SELECT id FROM events);
DELETE FROM boots WHERE event NOT IN (SELECT id FROM events);
DELETE FROM runs WHERE event NOT IN (SELECT id FROM events);
DELETE FROM activity WHERE event NOT IN (SELECT id FROM events);
DELETE FROM totals WHERE event NOT IN (SELECT id FROM events);
DELETE FROM concluding;

-- Pages of different ages can show one run as both open and ended.
DELETE FROM open_runs WHERE event NOT IN (SELECT id FROM events)
    OR (phase != 'orphaned' AND id IN (SELECT id FROM runs WHERE outcome != 'running' OR phase = 'queued'));

UPDATE runs SET output_group = NULL WHERE output_bytes IS NULL AND output_group IS NOT NULL;
DELETE FROM output_totals;
INSERT INTO output_totals SELECT output_group, total(output_bytes) FROM runs WHERE output_group IS NOT NULL GROUP BY 1;

-- The whole journal is to be replayed.
DELETE FROM counters WHERE name = 'journal';
