-- Executors, and what becomes of the runs of a host that has gone.

-- Release 92f9112 reads a queue as a member of this group.
local GROUP = 'executors'
-- Of a fleet's heartbeats, one in this many milliseconds sweeps.
local SWEEP_INTERVAL = 900
-- In a deploy, the old and the new process of a name may live together this long without a warning.
local TWIN_GRACE = 5000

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
    call('ZADD', 'recent_nodes', call('ZSCORE', 'nodes', node) or now, node)
    call('ZREM', 'nodes', node)
    call('DEL', 'queue:' .. node, prefix .. 'instances:' .. node)
    cache = {}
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

-- As `Twin` in nodes.rs. A twin lasts once it has had a heartbeat well after this process first saw it.
local function find_twin()
    local key, twin = 'instances:' .. args.node, 'none'
    local instances = call('ZRANGE', key, 0, -1, 'WITHSCORES')
    local since = args.twin_ms and now - args.twin_ms
    for i = 1, #instances, 2 do
        local is_other, seen = tonumber(instances[i]) ~= args.instance, tonumber(instances[i + 1])
        if is_other and seen <= now - EVICT_AFTER then
            call('ZREM', key, instances[i])
        elseif is_other and since and seen > since + TWIN_GRACE then
            twin = 'lasting'
        elseif is_other and twin == 'none' then
            twin = 'recent'
        end
    end
    return twin
end

-- In the form that `has_labels` reads.
local function joined_labels(labels)
    return '/' .. table.concat(labels, '/') .. '/'
end

-- The labels that it had before were last live when it was last seen.
local function note_labels()
    local former, labels = call('HGET', 'labels', args.node), joined_labels(args.labels)
    local last_seen = call('ZSCORE', 'nodes', args.node) or call('ZSCORE', 'recent_nodes', args.node)
    if former and former ~= labels and last_seen then
        call('ZADD', 'former_labels', 'GT', last_seen, former)
        call('PEXPIRE', 'former_labels', DAY)
    end
    set_or_remove('labels', args.node, args.labels[1] and labels)
end

function writes.heartbeat()
    local sweeps = call('SET', 'swept', 1, 'NX', 'PX', SWEEP_INTERVAL)
    if sweeps then
        note_silence(SUSPECT_AFTER)
    end
    -- A twin may have left its own labels.
    if call('ZADD', 'instances:' .. args.node, now, args.instance) == 1 or args.twin_ms then
        note_labels()
    end
    local twin = find_twin()
    if twin == 'lasting' then
        call('ZADD', 'twins', now, args.node)
        call('PEXPIRE', 'twins', EVICT_AFTER)
    end
    if call('ZADD', 'nodes', now, args.node) == 1 then
        -- It fails only if the group is there already.
        redis.pcall('XGROUP', 'CREATE', prefix .. 'queue:' .. args.node, GROUP, 0, 'MKSTREAM')
    end
    local ended, queued = sweeps and writes.sweep() or {}, {}
    for place, entry in ipairs(call('XRANGE', 'queue:' .. args.node, '-', '+', 'COUNT', 100)) do
        queued[place] = { id = entry[1], run = entry[2][2] }
    end
    return { ended = unless_empty(ended), queued = unless_empty(queued), twin = twin }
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
    if run and args.labels then
        -- They add up, so that hosts whose schedules differ do not pass it back and forth.
        local before = joined_labels(run.labels or {})
        for _, label in ipairs(args.labels) do
            run.labels = has_labels(before, { label }) and run.labels or append(run.labels or {}, { label })
        end
    end
    return run and run.phase == 'held' and reroute_or_close(run, args.reason, run.node) or {}
end

-- The last heartbeat of each node that has had one within a day.
local function recent_nodes()
    local last_seen = {}
    for _, key in ipairs({ 'recent_nodes', 'nodes' }) do
        local flat = call('ZRANGEBYSCORE', key, now - DAY, '+inf', 'WITHSCORES')
        for i = 1, #flat, 2 do
            last_seen[flat[i]] = tonumber(flat[i + 1])
        end
    end
    return last_seen
end

function reads.nodes()
    local nodes, is_live_node = {}, {}
    for _, node in ipairs(live_nodes()) do
        is_live_node[node] = true
    end
    for node, last_seen in pairs(recent_nodes()) do
        local labels, runs = {}, live_runs(call('HKEYS', 'assigned:' .. node))
        for label in string.gmatch(labels_of(node) or '', '[^/]+') do
            labels[#labels + 1] = label
        end
        nodes[#nodes + 1] = {
            node = node, is_live = is_live_node[node] == true, last_seen = last_seen,
            labels = unless_empty(labels), runs = unless_empty(runs),
        }
    end
    return nodes
end

function reads.no_executor()
    if #live_nodes(args.labels) > 0 then
        return nil
    end
    local last_seen, lacking = nil, {}
    local function note_if_fitting(labels, seen)
        last_seen = has_labels(labels, args.labels) and math.max(seen, last_seen or 0) or last_seen
    end
    for node, seen in pairs(recent_nodes()) do
        note_if_fitting(labels_of(node), seen)
    end
    local former = call('ZRANGEBYSCORE', 'former_labels', now - DAY, '+inf', 'WITHSCORES')
    for i = 1, #former, 2 do
        note_if_fitting(former[i], tonumber(former[i + 1]))
    end
    for _, label in ipairs(args.labels) do
        lacking[#lacking + 1] = #live_nodes({ label }) == 0 and label or nil
    end
    -- An empty answer would be sent as a list.
    return {
        labels = unless_empty(args.labels), lacking = unless_empty(lacking), last_seen = last_seen, is_lacking = true,
    }
end

if has_operation() then
    return reply()
end
