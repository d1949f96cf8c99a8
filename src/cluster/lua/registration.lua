-- Entering a schedule's events.

-- Release 92f9112 leaves no trace of an executor that it evicts, so those that are live are noted too.
local function note_nodes()
    local recent = prefix .. 'recent_nodes'
    redis.call('ZUNIONSTORE', recent, 2, recent, prefix .. 'nodes', 'AGGREGATE', 'MAX')
    for _, node in ipairs(call('ZRANGEBYSCORE', 'recent_nodes', '-inf', now - DAY, 'LIMIT', 0, 1000)) do
        call('ZREM', 'recent_nodes', node)
        call('HDEL', 'labels', node)
    end
end

-- Writes the app's heartbeat. Unless `register_events` has had this schedule within the hour, it gives the
-- events' timings. Release 92f9112 sets `seen` alone.
function writes.tick()
    local has_other_zone = other_zone(args.zone) ~= nil
    note_clock()
    note_nodes()
    if call('HGET', 'app', 'minute') ~= tostring(args.minute) then
        call('HSET', 'app', 'minute', args.minute, 'ticked_minutes', ticked_minutes() + 1)
    end
    if call('GET', 'seen') == args.fingerprint and call('GET', 'seen_timings') == args.fingerprint then
        return { is_registered = true }
    end
    local events = {}
    for _, name in ipairs(call('SMEMBERS', 'events')) do
        events[name] = stored_timings(name)
    end
    return { has_other_zone = has_other_zone, events = events }
end

local INHERITED = {
    'first_seen', 'made_up_at', 'last_run', 'last_result', 'last_success', 'last_failure', 'health_slot', 'streak',
    'streak_until', 'alerts', 'alerted',
}

-- As state/inherit.sql.
local function inherit(name, former)
    local event, old = 'event:' .. name, hash('event:' .. former)
    if call('HGET', event, 'renamed_from') ~= former then
        call('HSET', event, 'renamed_from', former, 'renamed_at', now)
        call('HINCRBY', event, 'run_count', old.run_count or 0)
        if old.timing and old.seen_since and call('HSETNX', event, 'timing', old.timing) == 1 then
            call('HSET', event, 'seen_since', old.seen_since)
        end
        for _, field in ipairs(INHERITED) do
            if old[field] then
                call('HSETNX', event, field, old[field])
            end
        end
    end
    call('HSET', 'event:' .. former, 'renamed_to', name)
    if old.paused then
        call('HSETNX', event, 'paused', old.paused)
    end
    local claims = prefix .. 'claims:' .. name
    redis.call('ZUNIONSTORE', claims, 2, claims, prefix .. 'claims:' .. former, 'AGGREGATE', 'MAX')
end

function reads.linked_names()
    local names = {}
    for _, name in ipairs(call('HMGET', 'event:' .. args.event, 'renamed_from', 'renamed_to')) do
        names[#names + 1] = name or nil
    end
    return names
end

-- A host that brings back the timing which another has just replaced has had it all along, and so have its slots.
local function replace_timing(name, new, old, since)
    local event, former = 'event:' .. name, former_timing(name, new)
    local is_disputed = former and former.replaced_by ~= args.host or nil
    call('HDEL', event, 'seen_since', 'rehearsed_since')
    if is_disputed then
        call('HSET', event, 'seen_since', former.since)
    end
    set_or_remove(event, 'former_timing', since and cjson.encode({
        timing = old, since = tonumber(since), minute = ticked_minutes(), replaced_by = args.host,
        is_disputed = is_disputed,
    }))
end

-- Notes from when each event's slots count as missed, and prunes the events that have stopped running.
function writes.register_events()
    local is_complete = true
    for _, change in ipairs(args.timings) do
        if (call('HGET', 'event:' .. change.name, 'timings') or nil) == change.before then
            call('HSET', 'event:' .. change.name, 'timings', change.after)
        else
            -- Another host came first, perhaps with another schedule.
            is_complete = false
        end
    end
    for _, seen in ipairs(args.events) do
        local event = 'event:' .. seen.name
        if seen.renamed_from then
            inherit(seen.name, seen.renamed_from)
        end
        local timing, since = unpack(call('HMGET', event, 'timing', 'seen_since'))
        if timing ~= seen.timing then
            if since and timing ~= '' then
                call('HSETNX', event, 'first_seen', since)
            end
            replace_timing(seen.name, seen.timing, timing, since)
            give_up_abandoned(seen.name, NEVER)
        end
        call('HSET', event, 'timing', seen.timing, 'declared_at', now, 'keep', cjson.encode(seen.keep))
        call('HSETNX', event, args.mode == 'rehearsal' and 'rehearsed_since' or 'seen_since', args.from)
        if args.mode == 'live' and tonumber(call('HGET', event, 'seen_since')) > args.from then
            call('HSET', event, 'seen_since', args.from)
        end
        call('SADD', 'events', seen.name)
    end
    for _, name in ipairs(call('SMEMBERS', 'events')) do
        local declared_at, keep = unpack(call('HMGET', 'event:' .. name, 'declared_at', 'keep'))
        if keep then
            keep = cjson.decode(keep)
            prune(name, keep)
            prune_results(name)
            if tonumber(declared_at) < days_before(math.max(keep.days, 1)) then
                drop_claims(name, 0)
                call('DEL', 'uses:' .. name, prefix .. 'turns:' .. name)
            end
        end
    end
    call('SET', 'seen', args.fingerprint, 'PX', 3600000)
    call('SET', 'seen_timings', is_complete and args.fingerprint or '', 'PX', 3600000)
end
