-- The event ?1 takes over from ?2, once, whatever it has not got of its own.
UPDATE events AS e SET
    renamed_from = o.name,
    timing       = coalesce(e.timing, o.timing),
    seen_since   = iif(e.timing IS NULL, o.seen_since, e.seen_since),
    first_seen   = coalesce(e.first_seen, o.first_seen),
    made_up_at   = coalesce(e.made_up_at, o.made_up_at),
    last_boot    = coalesce(e.last_boot, o.last_boot),
    last_run     = coalesce(e.last_run, o.last_run),
    last_result  = coalesce(e.last_result, o.last_result),
    last_success = coalesce(e.last_success, o.last_success),
    last_failure = coalesce(e.last_failure, o.last_failure),
    health_slot  = coalesce(e.health_slot, o.health_slot),
    streak       = coalesce(e.streak, o.streak),
    streak_until = iif(e.streak IS NULL, o.streak_until, e.streak_until),
    alerts       = coalesce(e.alerts, o.alerts),
    alerted      = iif(e.alerts IS NULL, o.alerted, e.alerted),
    run_count    = e.run_count + o.run_count
FROM events o WHERE e.id = ?1 AND o.id = ?2 AND e.renamed_from IS NOT o.name
