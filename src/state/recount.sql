-- After rows have been lost or discarded: what `events` says of its runs is found anew.

DELETE FROM runs WHERE outcome = 'running' AND id NOT IN (SELECT id FROM open_runs);

UPDATE events SET
    kept         = (SELECT count(*) FROM runs WHERE event = events.id),
    last_run     = (SELECT max(seq) FROM runs WHERE event = events.id AND is_behind IS NULL AND outcome != 'skipped'),
    last_success = (SELECT max(seq) FROM runs WHERE event = events.id AND is_behind IS NULL AND outcome = 'succeeded'),
    last_failure = (SELECT max(seq) FROM runs WHERE event = events.id AND is_behind IS NULL
                    AND outcome IN ('failed', 'timed_out', 'lost'));

UPDATE events SET last_result = nullif(max(coalesce(last_success, 0), coalesce(last_failure, 0)), 0);
