-- What the supervisor of a run does with it.

-- Those of these runs whose lease holds.
local function live_runs(ids)
    local runs = {}
    for _, id in ipairs(ids) do
        runs[#runs + 1] = is_live(id) and load(id) or nil
    end
    return runs
end

local function as_holder(run)
    return run and { event = run.event, run = run.id, host = run.host, pid = run.pid, since = run.locked_at }
end

-- The shards of one broadcast share a lock, and count as one run when they wait for it.
local function group_or_own_id(run)
    return run.group or run.id
end

local function may_wait(run)
    local waiter = load(call('HGET', 'event:' .. run.event, 'waiter'))
    local is_waiting = waiter and waiter.waits_for and not waiter.pool_queue and is_live(waiter.id)
    if is_waiting and group_or_own_id(waiter) ~= group_or_own_id(run) then
        return false
    end
    call('HSET', 'event:' .. run.event, 'waiter', run.id)
    return true
end

-- When a host first queued the run, which may be long before its claim. Not every release stores that.
local function first_queued_at(run)
    return run.first_queued_at or run.queued_at
end

-- The same rule as `holder_is_newer` in run/gate/lock.rs.
local function is_newer(holder, run)
    if holder.slot and holder.slot == run.slot then
        return false
    elseif holder.slot and run.slot and holder.event == run.event and holder.slot * 1000 <= now then
        return holder.slot > run.slot
    end
    local since = holder.attempt == 1 and first_queued_at(holder) or holder.locked_at
    return first_queued_at(run) < since and since <= now
end

function writes.lock()
    local run = owned_run(args.id, args.token)
    if not run then
        return 'gone'
    elseif run.stop then
        return { stopped = run.stop }
    end
    local others = {}
    for _, holder in ipairs(live_runs(call('SMEMBERS', 'lock:' .. args.mutex))) do
        others[#others + 1] = group_or_own_id(holder) ~= group_or_own_id(run) and holder or nil
    end
    local group = run.group and hash('group:' .. run.group) or {}
    -- If one shard was skipped, all are. But a run that has begun, in an attempt or a shard, is not skipped.
    local holder = group.refused and cjson.decode(group.refused) or as_holder(others[1])
    local has_begun = run.attempt > 1 or group.granted
    local replaces = args.on_overlap == 'replace' and not has_begun
    local may_be_skipped = not has_begun and args.on_overlap ~= 'queue'
    -- A run that was delayed must not replace a newer one.
    local is_late = replaces and others[1] and is_newer(others[1], run)
    if not holder and args.only_look then
        run.waits_for = run.waits_for ~= args.wait_reason and run.waits_for or nil
    elseif not holder then
        run.mutex, run.locked_at, run.waits_for = args.mutex, now, nil
        call('SADD', 'lock:' .. args.mutex, run.id)
        if run.group then
            call('HSET', 'group:' .. run.group, 'granted', 1)
        end
    elseif group.refused or may_be_skipped and (args.on_overlap == 'skip' or is_late or not may_wait(run)) then
        if run.group then
            call('HSET', 'group:' .. run.group, 'refused', cjson.encode(holder))
        end
        return { [(args.on_overlap == 'skip' or is_late) and 'refused' or 'already_awaited'] = holder }
    else
        run.waits_for = args.wait_reason
        for _, other in ipairs(replaces and others or {}) do
            other.stop = other.stop or (other.event == run.event and args.replace_reason or args.replace_other_reason)
            save(other)
        end
    end
    renew(run)
    save(run)
    return holder and { wait = holder } or 'granted'
end

function writes.begin()
    local run = owned_run(args.id, args.token)
    if not run then
        return 'gone'
    elseif run.phase ~= 'running' then
        local pause = run.attempt == 1 and obeys_pause(run) and pause_among(args.pauses, run.slot)
        if run.stop then
            return { stopped = run.stop }
        elseif pause then
            return { paused = pause }
        end
        run.phase, run.outcome, run.started_at = 'running', 'running', args.started_at
        enter_in_history(run)
        save(run)
    end
    renew(run)
    local latest
    for _, event in ipairs(args.names) do
        local slot = last_success_before(event, args.before)
        latest = slot and math.max(slot, latest or slot) or latest
    end
    return { begun = { last_success = latest or cjson.null } }
end

function writes.renew()
    local answers = {}
    for place, held in ipairs(args.runs) do
        local run = owned_run(held.id, held.token)
        if run then
            renew(run)
            if (held.pid and held.pid ~= run.pid) or held.survivors or run.survivors then
                run.pid, run.survivors = held.pid or run.pid, held.survivors
                save(run)
            end
        end
        answers[place] = not run and 'gone' or run.stop and { stopped = run.stop } or 'granted'
    end
    return answers
end

function writes.save_output()
    if owned_run(args.id, args.token) then
        store_output(args.id)
    end
end

-- Ends a run whose `outcome` is set. A lost one goes to an executor again if it has retries left.
-- Gives the runs that have ended.
local function close_or_reroute(run, excluded_node)
    if run.outcome ~= 'lost' or not run.route or run.attempt > run.retries or run.stop then
        return { close(run) }
    end
    local retry = sibling(run, derived_id(run.id, 'retry'))
    retry.attempt, run.retry = run.attempt + 1, retry.id
    open(retry)
    close(run)
    return { run, route(retry, excluded_node).phase == 'ended' and retry or nil }
end

-- The supervisor goes on to another attempt itself, with the same lock and place.
local function open_retry(run, id)
    local retry = sibling(run, id)
    retry.attempt, retry.phase, retry.waits_for = run.attempt + 1, 'held', REASONS.retry_delay
    retry.token, retry.node, retry.host = run.token, run.node, run.host
    retry.mutex, retry.locked_at, retry.pool = run.mutex, run.locked_at, run.pool
    retry.stop = run.stop or run.released and REASONS.lock_released or nil
    run.retry = id
    open(retry)
    if retry.node then
        call('HSET', 'assigned:' .. retry.node, id, retry.event)
    end
    if retry.mutex then
        call('SADD', 'lock:' .. retry.mutex, id)
    end
    if retry.pool then
        call('SADD', 'pool:' .. retry.pool, id)
    end
    renew(retry)
    save(retry)
end

-- `finish` has taken its lock or its place, so it is not retried.
local function note_released(run)
    run.released = true
    if run.phase == 'held' and run.attempt > 1 then
        run.stop = run.stop or REASONS.lock_released
    end
    save(run)
end

-- The real result of a run that had been taken for lost.
local function correct_lost(run)
    run.overruled = true
    index_failure(run)
    local retry = run.outcome == 'succeeded' and load(run.retry)
    if retry and (retry.phase == 'queued' or retry.phase == 'held') then
        close_as(retry, 'skipped', REASONS.earlier_attempt_succeeded)
        run.retry = nil
    end
    note_result(run)
    if run.outcome == 'succeeded' then
        local group
        if not run.retry and run.group and call('EXISTS', 'group:' .. run.group) == 1 then
            call('HINCRBY', 'group:' .. run.group, 'open', 1)
            group = count_shard(run)
        end
        run.completes = not run.retry and (not run.group or group ~= nil and group.completes)
        if (group or not run.group) and call('HGET', 'event:' .. run.event, 'last_result') == run.id then
            note_health(run, group)
        end
    end
    save(run)
end

local RESULT_FIELDS = {
    'pid', 'started_at', 'finished_at', 'duration_ms', 'cpu_ms', 'peak_memory_bytes', 'outcome', 'exit_code', 'signal',
    'reason', 'params',
}

function writes.record_end()
    local result = args.run
    -- After a failover that lost writes, Redis may not have the run.
    local run = load(result.id) or result
    if run.token ~= result.token or (run.phase == 'ended' and run.outcome ~= 'lost' and not run.delivered) then
        return {}
    end
    local ended = {}
    if not run.delivered then
        for _, field in ipairs(RESULT_FIELDS) do
            run[field] = result[field]
        end
        run.delivered = true
        if run.phase == 'ended' then
            correct_lost(run)
        else
            if args.retry and owned_run(run.id, run.token) then
                open_retry(run, args.retry)
            end
            ended = { close_or_reroute(run)[2] }
        end
        store_output(run.id)
        limit_output(run)
    end
    return { completes = run.completes, retry = run.retry, ended = unless_empty(ended) }
end

if has_operation() then
    return reply()
end
