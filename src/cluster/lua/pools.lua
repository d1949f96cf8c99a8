-- Pools. `pool:NAME` has the runs that hold a place, and `pool_queue:NAME` those that wait for one.
-- Either lasts as long as the run's lease. state/places.rs and state/pool_queue.rs do the same.

local function places_taken(pool)
    local count = 0
    for _, id in ipairs(call('SMEMBERS', 'pool:' .. pool)) do
        if is_live(id) then
            count = count + 1
        else
            call('SREM', 'pool:' .. pool, id)
        end
    end
    return count
end

-- Whether a run in the queue is among the first `count` that live.
local function is_among_first(run, count)
    local index = 0
    while index < count do
        local id = call('ZRANGE', 'pool_queue:' .. run.pool_queue, index, index)[1]
        if id == run.id then
            return true
        elseif is_live(id) then
            index = index + 1
        else
            call('ZREM', 'pool_queue:' .. run.pool_queue, id)
        end
    end
    return false
end

-- A backfill waits beside the one run of its event, and the shards of a broadcast count as one.
local function is_awaited_by_other(run)
    for _, other in ipairs(live_runs(call('SMEMBERS', 'open:' .. run.event))) do
        if other.pool_queue and not other.fills_gap and group_or_own_id(other) ~= group_or_own_id(run) then
            return true
        end
    end
    return false
end

function writes.take_place()
    local run = owned_run(args.id, args.token)
    if not run then
        return 'gone'
    elseif run.stop then
        return { stopped = run.stop }
    end
    renew(run)
    if run.pool then
        return 'granted'
    end
    local answer, was_waiting = 'queued', run.pool_queue
    run.pool_queue, run.fills_gap = args.pool, args.fills_gap or nil
    call('ZADD', 'pool_queue:' .. args.pool, args.rank, run.id)
    if is_among_first(run, args.limit - places_taken(args.pool)) then
        leave_pool(run)
        answer, run.pool = 'granted', args.pool
        call('SADD', 'pool:' .. args.pool, run.id)
    elseif not (was_waiting or run.fills_gap or run.attempt > 1) and is_awaited_by_other(run) then
        leave_pool(run)
        answer = 'other_waits'
    end
    save(run)
    return answer
end

-- For a run that has to wait for its lock first.
function writes.leave_pool()
    local run = owned_run(args.id, args.token)
    if run and run.phase == 'held' then
        leave_pool(run)
        save(run)
    end
end

-- Gives how many it has freed.
function writes.release_places()
    local count, is_wanted = 0, {}
    for _, event in ipairs(args.events) do
        is_wanted[event] = true
    end
    for _, id in ipairs(call('SMEMBERS', 'pool:' .. args.pool)) do
        local run = is_live(id) and (args.only or id) == id and load(id)
        if run and is_wanted[run.event] then
            leave_pool(run)
            note_released(run)
            count = count + 1
        end
    end
    return count
end

function reads.pool_use()
    local taken = 0
    for _, id in ipairs(call('SMEMBERS', 'pool:' .. args.pool)) do
        taken = taken + (is_live(id) and 1 or 0)
    end
    return { taken = taken, waiting = call('ZCARD', 'pool_queue:' .. args.pool) }
end
