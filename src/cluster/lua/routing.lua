-- Choosing an executor, and queueing a run for it.

-- Milliseconds of silence after which an executor is evicted, and after which `failover` avoids it.
local EVICT_AFTER, SUSPECT_AFTER = 10000, 3000

-- `labels` has those of each executor that has any, as '/gpu/ssd/'.
local function has_labels(stored, labels)
    for _, label in ipairs(labels) do
        if not string.find(stored or '', '/' .. label .. '/', 1, true) then
            return false
        end
    end
    return true
end

local function labels_of(node)
    cache.labels = cache.labels or hash('labels')
    return cache.labels[node]
end

-- Those with all of these labels, by name.
local function live_nodes(labels)
    local key = '/' .. table.concat(labels or {}, '/')
    if key == '/' and not cache[key] then
        cache[key] = call('ZRANGEBYSCORE', 'nodes', now - EVICT_AFTER, '+inf')
        table.sort(cache[key])
    elseif not cache[key] then
        local nodes = {}
        for _, node in ipairs(live_nodes()) do
            nodes[#nodes + 1] = has_labels(labels_of(node), labels) and node or nil
        end
        cache[key] = nodes
    end
    return cache[key]
end

-- If all executors have been silent this long, Redis was probably away. Once for each such silence, they get a
-- moment to come back and bring their results.
local function note_silence(limit)
    local freshest = call('ZRANGE', 'nodes', -1, -1, 'WITHSCORES')[2]
    if freshest and tonumber(freshest) < now - limit and call('HGET', 'app', 'silent_since') ~= freshest then
        call('HSET', 'app', 'silent_since', freshest)
        call('SET', 'recovering', 1, 'PX', SUSPECT_AFTER)
    end
end

local function must_await_executors()
    if not args.may_wait or call('ZCOUNT', 'nodes', '-inf', now - EVICT_AFTER - 1) == 0 then
        return false
    end
    note_silence(EVICT_AFTER)
    return call('EXISTS', 'recovering') == 1
end

-- The first of the nodes with the lowest cost.
local function cheapest(nodes, cost)
    local best, lowest
    for _, node in ipairs(nodes) do
        local own = cost(node)
        if not best or own < lowest then
            best, lowest = node, own
        end
    end
    return best
end

local function next_turn(run)
    return call('HINCRBY', 'event:' .. run.event, 'turn', 1)
end

-- What a strategy has noted of each node for this event, less the nodes that have gone.
local function notes(key, nodes)
    local stored, kept = hash(key), {}
    for _, node in ipairs(nodes) do
        kept[node], stored[node] = tonumber(stored[node]), nil
    end
    for node in pairs(stored) do
        call('HDEL', key, node)
    end
    return kept
end

local strategies = {}

function strategies.first(nodes)
    return nodes[1]
end

function strategies.last(nodes)
    return nodes[#nodes]
end

function strategies.round_robin(nodes, run)
    return nodes[(next_turn(run) - 1) % #nodes + 1]
end

-- Only a shard that lost its executor is routed by this.
strategies.broadcast = strategies.round_robin

function strategies.random(nodes, run)
    return nodes[tonumber(string.sub(run.id, 1, 7), 16) % #nodes + 1]
end

-- Rendezvous hashing: an event moves only to a node that joins, or from one that leaves.
-- The choice is kept for as long as the nodes are the same, since it takes a hash for each.
function strategies.consistent_hash(nodes, run)
    cache[nodes] = cache[nodes] or redis.sha1hex(table.concat(nodes, '/'))
    local among, chosen = unpack(call('HMGET', 'event:' .. run.event, 'hashed_among', 'hashed_to'))
    if among ~= cache[nodes] then
        chosen = cheapest(nodes, function(node)
            return tonumber(string.sub(redis.sha1hex(node .. '/' .. run.event), 1, 7), 16)
        end)
        call('HSET', 'event:' .. run.event, 'hashed_among', cache[nodes], 'hashed_to', chosen)
    end
    return chosen
end

function strategies.least_frequent(nodes, run)
    local key = 'uses:' .. run.event
    local uses, fewest = notes(key, nodes), nil
    for _, count in pairs(uses) do
        fewest = math.min(fewest or count, count)
    end
    -- A newcomer goes next, but does not get every run until it has caught up.
    for _, node in ipairs(nodes) do
        if not uses[node] then
            uses[node] = (fewest or 1) - 1
            call('HSET', key, node, uses[node])
        end
    end
    local node = cheapest(nodes, function(node) return uses[node] end)
    call('HINCRBY', key, node, 1)
    return node
end

function strategies.least_recent(nodes, run)
    local key = 'turns:' .. run.event
    local turns = notes(key, nodes)
    local node = cheapest(nodes, function(node) return turns[node] or 0 end)
    call('HSET', key, node, next_turn(run))
    return node
end

function strategies.failover(nodes)
    for _, node in ipairs(nodes) do
        if tonumber(call('ZSCORE', 'nodes', node)) >= now - SUSPECT_AFTER then
            return node
        end
    end
    return nodes[1]
end

-- How many runs the node has, in all and of each event.
local function workload_of(node)
    cache.workloads = cache.workloads or {}
    if not cache.workloads[node] then
        local events, counts = call('HVALS', 'assigned:' .. node), {}
        for _, event in ipairs(events) do
            counts[event] = (counts[event] or 0) + 1
        end
        cache.workloads[node] = { total = #events, of = counts }
    end
    return cache.workloads[node]
end

function strategies.busyover(nodes, run)
    local chosen
    for _, node in ipairs(nodes) do
        if workload_of(node).total == 0 then
            chosen = node
            break
        end
    end
    return chosen or cheapest(nodes, function(node)
        return workload_of(node).total + (workload_of(node).of[run.event] or 0) * 1000000
    end)
end

local function enqueue(run, node)
    run.phase, run.node, run.host, run.token = 'queued', node, node, nil
    -- It has no lease until it is taken: it moves when its node is evicted.
    call('ZADD', 'open', NEVER, run.id)
    call('HSET', 'assigned:' .. node, run.id, run.event)
    local counted = cache.workloads and cache.workloads[node]
    if counted then
        counted.total, counted.of[run.event] = counted.total + 1, (counted.of[run.event] or 0) + 1
    end
    call('XADD', 'queue:' .. node, '*', 'run', run.id)
    save(run)
    return run
end

-- Queues an open run for an executor other than `excluded_node`, or ends it as failed.
local function route(run, excluded_node)
    release_all(run)
    local nodes = live_nodes(run.labels)
    if excluded_node then
        local others = {}
        for _, node in ipairs(nodes) do
            others[#others + 1] = node ~= excluded_node and node or nil
        end
        nodes = others
    end
    if #nodes == 0 then
        local labels = run.labels and table.concat(run.labels, ', ')
        return close_as(run, 'failed', labels and REASONS.no_executor_with_labels .. labels or REASONS.no_executor)
    end
    return enqueue(run, (strategies[run.route] or strategies.first)(nodes, run))
end
