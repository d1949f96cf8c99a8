-- Executors, and what becomes of the runs of a host that has gone.

-- Release 92f9112 reads a queue as a member of this group.
local GROUP = 'executors'
-- Of a fleet's heartbeats, one in this many milliseconds sweeps.
local SWEEP_INTERVAL = 900

-- For a run that has not started and has no supervisor. Gives the runs that have ended.
local function reroute_or_close(run, reason, excluded_node)
    if run.stop then
        return { close_as(run, 'interrupted', run.stop) }
    elseif run.route then
        run.waits_for = nil
        return { route(run, excluded_node).phase == 'ended' and run or nil }
    elseif run.attempt > 1 then
        return { close_as(run, 'lost', reason) }
    end
    local timed = (run.trigger == 'schedule' or run.trigger == 'catch_up') and not PAST_SLOT[run.kind]
    if timed and latest_claim(run.event, NEVER, 'live') == run.slot then
        call('HSET', 'event:' .. run.event, 'abandoned_slot', run.slot)
    end
    run.abandoned = true
    return { close_as(run, 'skipped', reason) }
end

local function evict(node)
    local ended = {}
    call('ZREM', 'nodes', node)
    call('DEL', 'queue:' .. node, prefix .. 'instances:' .. node)
    live_cache = nil
    for _, id in ipairs(call('HKEYS', 'assigned:' .. node)) do
        local run = load(id)
        append(ended, run and run.phase == 'queued' and reroute_or_close(run) or {})
    end
    return ended
end

function writes.sweep()
    local ended = {}
    if must_await_executors() then
        return nil
    elseif call('EXISTS', 'recovering') == 1 then
        return ended
    end
    for _, node in ipairs(call('ZRANGEBYSCORE', 'nodes', '-inf', now - EVICT_AFTER - 1)) do
        append(ended, evict(node))
    end
    for _, id in ipairs(call('ZRANGEBYSCORE', 'open', '-inf', now, 'LIMIT', 0, 1000)) do
        local run = load(id)
        if not run then
            call('ZREM', 'open', id)
        elseif run.phase == 'running' then
            run.outcome, run.reason = 'lost', REASONS.host_silent
            append(ended, close_or_reroute(run))
        else
            append(ended, reroute_or_close(run, REASONS.host_silent_before_start))
        end
    end
    return ended
end

function writes.heartbeat()
    local sweeps = call('SET', 'swept', 1, 'NX', 'PX', SWEEP_INTERVAL)
    if sweeps then
        note_silence(SUSPECT_AFTER)
    end
    call('ZADD', 'instances:' .. args.node, now, args.instance)
    call('ZREMRANGEBYSCORE', 'instances:' .. args.node, '-inf', now - EVICT_AFTER)
    if call('ZADD', 'nodes', now, args.node) == 1 then
        -- It fails only if the group is there already.
        redis.pcall('XGROUP', 'CREATE', prefix .. 'queue:' .. args.node, GROUP, 0, 'MKSTREAM')
    end
    local ended, queued = sweeps and writes.sweep() or {}, {}
    for place, entry in ipairs(call('XRANGE', 'queue:' .. args.node, '-', '+', 'COUNT', 100)) do
        queued[place] = { id = entry[1], run = entry[2][2] }
    end
    return { ended = unless_empty(ended), queued = unless_empty(queued) }
end

function writes.leave()
    -- In a deploy, the next process of this name may have started already.
    call('ZREM', 'instances:' .. args.node, args.instance)
    return call('ZCOUNT', 'instances:' .. args.node, now - SUSPECT_AFTER, '+inf') == 0 and evict(args.node) or {}
end

function writes.take()
    local taken = {}
    for _, entry in ipairs(args.entries) do
        call('XACK', 'queue:' .. args.node, GROUP, entry.id)
        call('XDEL', 'queue:' .. args.node, entry.id)
        local run = load(entry.run)
        if run and run.node == args.node and (run.phase == 'queued' or run.token == args.token) then
            run.phase, run.token, run.host = 'held', args.token, args.node
            renew(run)
            save(run)
            taken[#taken + 1] = run
        end
    end
    return taken
end

function writes.give_back()
    local run = owned_run(args.id, args.token)
    return run and run.phase == 'held' and reroute_or_close(run, args.reason, run.node) or {}
end

function reads.nodes()
    local nodes = {}
    for place, node in ipairs(live_nodes()) do
        nodes[place] = {
            node = node,
            last_seen = tonumber(call('ZSCORE', 'nodes', node)),
            running = call('HLEN', 'assigned:' .. node),
        }
    end
    return nodes
end
