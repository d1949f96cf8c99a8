-- Opening and ending runs.

local FAILURES = { failed = true, timed_out = true, interrupted = true, lost = true }
-- The outcomes that bear on health, and the field of the event that points to the latest of each.
local RESULTS = {
    succeeded = 'last_success', failed = 'last_failure', timed_out = 'last_failure', lost = 'last_failure',
}

local function open(run)
    run.queued_at = now
    call('SADD', 'open:' .. run.event, run.id)
    if run.group then
        call('HINCRBY', 'group:' .. run.group, 'open', 1)
    end
end

-- Another attempt, or another shard, of the same run.
local function sibling(run, id)
    return {
        id = id, event = run.event, slot = run.slot, trigger = run.trigger, attempt = run.attempt,
        route = run.route, retries = run.retries, keep = run.keep, group = run.group, shard = run.shard,
        params = run.params, kind = run.kind, labels = run.labels, first_id = run.first_id or run.id,
        requested_by = run.requested_by,
    }
end

local function obeys_pause(run)
    return run.trigger ~= 'manual' and not BACKFILL[run.kind]
end

local function derived_id(id, salt)
    return string.sub(redis.sha1hex(id .. salt), 1, 16)
end

-- As `is_behind` in state/records.rs.
local function is_behind(run)
    if not (PAST_SLOT[run.kind] and run.slot) then
        return nil
    end
    local health_slot, last_run = unpack(call('HMGET', 'event:' .. run.event, 'health_slot', 'last_run'))
    local function is_later(slot)
        return slot and run.slot < slot and slot * 1000 <= now or nil
    end
    return is_later(tonumber(health_slot)) or is_later((load(last_run) or {}).slot)
end

local function note_health_slot(run)
    local noted = tonumber(call('HGET', 'event:' .. run.event, 'health_slot') or 0)
    if run.slot and run.slot * 1000 <= now and (noted < run.slot or noted * 1000 > now) then
        call('HSET', 'event:' .. run.event, 'health_slot', run.slot)
    end
end

local entered = 0
local function enter_in_history(run)
    if run.kind == 'trial' then
        return
    end
    -- Microseconds, so that the order is Redis's own and can still be merged with a host's.
    local place = time[1] * 1000000 + time[2] + entered
    entered = entered + 1
    call('ZADD', 'runs', place, run.id)
    call('ZADD', 'runs:' .. run.event, place, run.id)
    call('SADD', 'events', run.event)
    run.is_behind = is_behind(run)
    if run.outcome == 'skipped' then
        call('ZADD', 'skips:' .. run.event, place, run.id)
        local reason = run.reason or ''
        local counts_for_health = string.find(reason, REASONS.held_by_event, 1, true) or letter_of(run) == 'n'
        return counts_for_health and note_health_slot(run)
    end
    call('HINCRBY', 'event:' .. run.event, 'run_count', 1)
    if not run.is_behind then
        call('HSET', 'event:' .. run.event, 'last_run', run.id)
        note_health_slot(run)
    end
    if (run.trigger == 'manual' or run.trigger == 'parent') and not PAST_SLOT[run.kind] then
        call('HSET', 'event:' .. run.event, 'made_up_at', now)
    end
end

local function leave_pool(run)
    if run.pool then
        call('SREM', 'pool:' .. run.pool, run.id)
    end
    if run.pool_queue then
        call('ZREM', 'pool_queue:' .. run.pool_queue, run.id)
    end
    run.pool, run.pool_queue = nil, nil
end

-- Frees its executor, its lock and its place in a pool.
local function release_all(run)
    leave_pool(run)
    if run.node then
        call('HDEL', 'assigned:' .. run.node, run.id)
    end
    if run.mutex then
        call('SREM', 'lock:' .. run.mutex, run.id)
        run.mutex = nil
    end
end

local function index_failure(run)
    for _, index in ipairs({ 'failures', 'failures:' .. run.event }) do
        if FAILURES[run.outcome] then
            call('ZADD', index, call('ZSCORE', 'runs', run.id), run.id)
        elseif run.overruled then
            call('ZREM', index, run.id)
        end
    end
end

-- Notes a shard's end, and gives what is known of its broadcast: the id of a shard that has `failed` and of one
-- that is `good`, whether one `fell_short` in another way, whether it `is_over`, and whether it `completes`.
local function count_shard(run)
    local key, succeeded = 'group:' .. run.group, run.outcome == 'succeeded'
    if succeeded then
        call('HDEL', key, 'failed:' .. run.shard.index)
        call('HSET', key, 'good', run.id)
    elseif RESULTS[run.outcome] then
        call('HSET', key, 'failed:' .. run.shard.index, run.id)
        call('HSETNX', key, 'result_before', call('HGET', 'event:' .. run.event, 'last_result') or '')
    elseif not string.match(letter_of(run), '[de]') then
        call('HSET', key, 'fell_short', 1)
    end
    if run.outcome == 'lost' then
        call('HSET', key, 'has_lost', 1)
    end
    local is_whole = call('HINCRBY', key, 'succeeded', succeeded and 1 or 0) == run.shard.total
    local group = hash(key)
    local failed
    for field, id in pairs(group) do
        failed = string.sub(field, 1, 7) == 'failed:' and id or failed
    end
    group.failed, group.completes, group.is_over = failed, succeeded and is_whole, call('HINCRBY', key, 'open', -1) <= 0
    if group.is_over then
        -- A lost shard's result may yet come.
        call('PEXPIRE', key, not is_whole and group.has_lost and DAY or 0)
    end
    return group
end

-- Sets the bits of the quarters of an hour in which it ran, as state/activity.rs does.
local function note_activity(run)
    local first = math.floor(run.started_at / 900000)
    local last = math.floor((run.started_at + (run.duration_ms or 0)) / 900000)
    for block = math.max(math.floor(first / 24), math.floor(last / 24) - 4), math.floor(last / 24) do
        local bits = 2 ^ (math.min(last - block * 24, 23) + 1) - 2 ^ math.max(first - block * 24, 0)
        local field = 'activity:' .. block % 5
        local noted = cjson.decode(call('HGET', 'event:' .. run.event, field) or '{}')
        noted = noted.block == block and noted or { block = block, ran = 0, failed = 0 }
        noted.ran, noted.failed = bit.bor(noted.ran, bits), bit.bor(noted.failed, FAILURES[run.outcome] and bits or 0)
        call('HSET', 'event:' .. run.event, field, cjson.encode(noted))
    end
end

-- Successful runs in a row or, below zero, failed ones. As in state/streak.sql, a later result has ended it.
local function current_streak(streak, streak_until, last_result)
    return streak_until == last_result and tonumber(streak) or 0
end

-- A broadcast has failed as soon as a shard has. It has succeeded only once it is over. Gives its step in the streak.
local function note_health_of_group(run, group)
    local event, step = 'event:' .. run.event, group.failed and group.is_over and -1 or 0
    local function is_of_group(field)
        return (load(call('HGET', event, field)) or {}).group == run.group
    end
    if RESULTS[run.outcome] == 'last_failure' then
        call('HSET', event, 'last_result', run.id, 'last_failure', run.id)
    elseif group.failed and (group.is_over or run.outcome == 'succeeded') then
        call('HSET', event, 'last_result', group.failed)
    elseif group.is_over and group.good and not group.fell_short then
        call('HSET', event, 'last_result', group.good, 'last_success', group.good)
        step = 1
    elseif run.outcome == 'succeeded' and group.result_before and is_of_group('last_result') then
        -- The shard that had failed has now succeeded.
        set_or_remove(event, 'last_result', group.result_before ~= '' and group.result_before)
    end
    if group.failed and is_of_group('last_run') then
        -- A shard that started later must not stand for the whole.
        call('HSET', event, 'last_run', group.failed)
    end
    return step
end

local function note_health(run, group)
    if not group and run.outcome == 'skipped' then
        return
    end
    local event, step = 'event:' .. run.event, 0
    local stored, streak_until, last_result = unpack(call('HMGET', event, 'streak', 'streak_until', 'last_result'))
    local streak = current_streak(stored, streak_until, last_result)
    if group then
        step = note_health_of_group(run, group)
        last_result = call('HGET', event, 'last_result')
    elseif RESULTS[run.outcome] then
        call('HSET', event, 'last_result', run.id, RESULTS[run.outcome], run.id)
        step, last_result = run.retry and 0 or run.outcome == 'succeeded' and 1 or -1, run.id
    end
    streak = streak * step >= 0 and streak + step or step
    streak = run.outcome == 'interrupted' and math.min(streak, 0) or streak
    call('HSET', event, 'streak', streak, 'streak_until', last_result or '')
end

-- Ends an open run, whose `outcome` is set. This also frees its lock.
local function close(run)
    local event = 'event:' .. run.event
    note_result(run)
    if run.phase ~= 'running' then
        run.started_at = run.started_at or now
        enter_in_history(run)
    end
    run.phase, run.finished_at = 'ended', run.finished_at or now
    release_all(run)
    call('ZREM', 'open', run.id)
    call('SREM', 'open:' .. run.event, run.id)
    if run.kind == 'trial' then
        call('DEL', 'run:' .. run.id, prefix .. 'log:' .. run.id)
        return run
    end
    index_failure(run)
    call('HINCRBY', event, 'runs:' .. run.outcome, 1)
    call('HINCRBY', event, 'ms:' .. run.outcome, run.duration_ms or 0)
    if run.outcome ~= 'skipped' then
        call('HINCRBY', event, 'cpu_ms', run.cpu_ms or 0)
        note_activity(run)
    end
    local group = run.group and count_shard(run)
    run.completes = run.outcome == 'succeeded' and (not group or group.completes)
    run.is_behind = run.is_behind or is_behind(run)
    if not run.is_behind then
        note_health(run, group)
    end
    save(run)
    prune(run.event, run.keep)
    limit_output(run)
    return run
end

local function close_as(run, outcome, reason)
    run.outcome, run.reason = outcome, reason
    return close(run)
end
