-- Claiming slots.

-- A claim is dropped only when it is this many claims and this many seconds old. The latest
-- dropped one stays as the event's `floor`, at or below which every slot counts as served.
local CLAIMS_KEPT, CLAIM_SECONDS = 2000, 3600
local ZONE_MS = 180000

local function latest_claim(event, slot, mode)
    local function among(key)
        return tonumber(call('ZREVRANGEBYSCORE', key .. event, slot, '-inf', 'LIMIT', 0, 1)[1]) or -1
    end
    local floor = math.min(tonumber(call('HGET', 'event:' .. event, 'floor')) or -1, slot)
    return math.max(floor, among('claims:'), mode ~= 'live' and among('rehearsals:') or -1)
end

-- Each leaves a result behind, so that a slot below the floor which has none is known to have been missed.
local function drop_claims(event, kept)
    local surplus = math.min(call('ZCARD', 'claims:' .. event) - kept, BATCH)
    local old = surplus > 0
        and call('ZRANGEBYSCORE', 'claims:' .. event, '-inf', '(' .. now / 1000 - CLAIM_SECONDS, 'LIMIT', 0, surplus)
    if not old or #old == 0 then
        return
    end
    for _, slot in ipairs(old) do
        change_status(event, tonumber(slot), function(stored) return not stored and 'u' end)
    end
    local first, last = dropped_by_release(event)
    if first then
        call('HSET', 'event:' .. event, 'dropped_from', first, 'dropped_until', last)
    end
    local floor = math.max(tonumber(old[#old]), tonumber(call('HGET', 'event:' .. event, 'floor') or 0))
    call('HSET', 'event:' .. event, 'floor', floor, 'own_floor', floor)
    call('ZREMRANGEBYSCORE', 'claims:' .. event, '-inf', old[#old])
end

-- Notes as missed an abandoned slot up to this one, which `catch_up` will no longer serve.
local function give_up_abandoned(event, slot)
    local abandoned = tonumber((call('HGET', 'event:' .. event, 'abandoned_slot')))
    if abandoned and abandoned <= slot then
        call('HDEL', 'event:' .. event, 'abandoned_slot')
        change_status(event, abandoned, function(stored) return stored or 'm' end)
    end
end

local function add_claim(event, slot)
    -- Only a real run of a later slot takes the place of an abandoned one.
    give_up_abandoned(event, slot)
    if slot > tonumber(call('HGET', 'event:' .. event, 'floor') or -1) then
        call('ZADD', 'claims:' .. event, slot, slot)
        drop_claims(event, CLAIMS_KEPT)
    end
end

-- `names` are the event's own and its former one. The slot must be free under both, and is taken under both.
local function try_claim(run, names, mode)
    local is_free, is_offered = true, false
    for _, event in ipairs(names) do
        is_free = is_free and latest_claim(event, run.slot, mode) ~= run.slot
        -- A rehearsal would leave it without a result.
        if run.trigger == 'catch_up' and mode ~= 'rehearsal' and is_abandoned(event, run.slot) then
            is_offered = call('HDEL', 'event:' .. event, 'abandoned_slot') == 1
        end
    end
    for _, event in ipairs(is_free and names or {}) do
        if mode == 'rehearsal' then
            call('ZADD', 'rehearsals:' .. event, run.slot, run.slot)
            call('ZREMRANGEBYRANK', 'rehearsals:' .. event, 0, -CLAIMS_KEPT - 1)
            call('PEXPIRE', 'rehearsals:' .. event, 7 * DAY)
        else
            add_claim(event, run.slot)
        end
    end
    return is_free or is_offered
end

-- Takes a past slot if it is still as the caller saw it.
local function try_claim_past(run, names, seen)
    local stored = stored_status(run.event, run.slot) or is_abandoned(run.event, run.slot) and 'm' or nil
    local is_claimed = false
    for _, event in ipairs(names) do
        is_claimed = is_claimed or call('ZSCORE', 'claims:' .. event, run.slot) and true
    end
    if stored ~= seen.stored or not stored and is_claimed ~= seen.is_claimed then
        return false
    end
    change_status(run.event, run.slot, function() return seen.reopened end)
    for _, event in ipairs(names) do
        add_claim(event, run.slot)
    end
    return true
end

-- Takes the slot of a run that was interrupted, unless a backfill has it.
local function try_claim_for_retry(run)
    local letter, round = string.match(stored_status(run.event, run.slot) or 'i', '(%a)(%d*)')
    if string.match(letter, '%u') then
        return false
    end
    change_status(run.event, run.slot, function() return 'I' .. (tonumber(round) or 0) + 1 end)
    return true
end

-- The zone of the other hosts, if it is not this one. The first host sets it, for as long as it ticks.
local function other_zone(zone)
    local agreed = zone and call('GET', 'zone')
    if agreed and agreed ~= zone then
        return agreed
    elseif zone then
        call('SET', 'zone', zone, 'PX', ZONE_MS)
    end
end

local function broadcast(run)
    local nodes, shards = live_nodes(run.labels), {}
    for place, node in ipairs(nodes) do
        local shard = sibling(run, place == 1 and run.id or derived_id(run.id, place))
        shard.group, shard.shard = run.id, { index = place - 1, total = #nodes }
        shard.bidder = run.bidder
        open(shard)
        shards[place] = enqueue(shard, node)
    end
    return shards
end

-- A follower that every host asks for has one id on all of them. The id is kept after its record is pruned.
local function is_first_to_ask(run)
    local is_first = call('ZADD', 'followed:' .. run.event, 'NX', now, run.id) == 1
    call('ZREMRANGEBYRANK', 'followed:' .. run.event, 0, -CLAIMS_KEPT - 1)
    call('PEXPIRE', 'followed:' .. run.event, 7 * DAY)
    return is_first
end

-- Whether an executor may still have only the former name. Hosts with different schedules register each minute,
-- and hosts that agree each hour.
local function is_still_declared(former, event)
    local declared_at = tonumber(call('HGET', 'event:' .. former, 'declared_at') or 0)
    local renamed_at = tonumber(call('HGET', 'event:' .. event, 'renamed_at') or now)
    return now - declared_at < (now - renamed_at < 120000 and 3900000 or 180000)
end

local function claim_run(request)
    local run = request.run
    local stored = load(run.id)
    if stored then
        return stored.bidder == run.token and { won = { stored } } or 'served'
    end
    -- `bidder` is the token of the claim, by which a repeated call is recognised.
    run.bidder = run.token
    run.first_queued_at = now - request.queued_ms
    local zone, names = other_zone(request.zone), { run.event, request.renamed_from }
    if zone then
        return { other_zone = zone }
    elseif request.mode and not try_claim(run, names, request.mode) then
        return 'served'
    elseif request.seen and not try_claim_past(run, names, request.seen) then
        return 'served'
    elseif request.is_retry and not try_claim_for_retry(run) then
        return 'served'
    elseif run.trigger == 'parent' and not is_first_to_ask(run) then
        return 'served'
    end
    if run.route and not run.kind and request.renamed_from and is_still_declared(request.renamed_from, run.event) then
        run.event = request.renamed_from
    end
    local pause = obeys_pause(run) and pause_among(request.pauses, run.slot)
    if pause then
        return { won = { close_as(run, 'skipped', REASONS[pause .. '_paused']) } }
    elseif run.route == 'broadcast' and #live_nodes(run.labels) > 0 then
        return { won = broadcast(run) }
    end
    open(run)
    if run.route then
        return { won = { route(run) } }
    end
    run.phase = 'held'
    if run.node then
        call('HSET', 'assigned:' .. run.node, run.id, run.event)
    end
    renew(run)
    save(run)
    return { won = { run } }
end

function writes.claim()
    local answers = {}
    if args.requests[1].run.route and must_await_executors() then
        return nil
    end
    for place, request in ipairs(args.requests) do
        answers[place] = claim_run(request)
    end
    return answers
end

-- In a deploy, hosts take turns to replace each other's timing. So the one that was replaced is kept for this many
-- minutes, not counting those without a tick.
local FORMER_TIMING_MINUTES = 3

local function ticked_minutes()
    return tonumber(call('HGET', 'app', 'ticked_minutes') or 0)
end

local function former_timing(event, timing)
    local former = cjson.decode(call('HGET', 'event:' .. event, 'former_timing') or '{}')
    return former.timing == timing and ticked_minutes() - former.minute <= FORMER_TIMING_MINUTES and former or nil
end

function reads.claim_summary()
    local timing, seen, rehearsed, abandoned =
        unpack(call('HMGET', 'event:' .. args.event, 'timing', 'seen_since', 'rehearsed_since', 'abandoned_slot'))
    local since = tonumber(seen)
    if args.mode ~= 'live' and rehearsed then
        since = math.min(since or NEVER, tonumber(rehearsed))
    end
    if timing ~= args.timing then
        local former = args.timing ~= '' and former_timing(args.event, args.timing)
        since = former and former.is_disputed and former.since or nil
    end
    return {
        since = since,
        abandoned = args.mode ~= 'rehearsal' and tonumber(abandoned) or nil,
        latest = latest_claim(args.event, args.slot, args.mode),
    }
end

-- The slot that has served a business day or a moved slot, if that is not this one.
local function other_slot_of(event, occurrence)
    local key, own = 'occurrences:' .. event, occurrence.slot
    local slot = tonumber(
        call('ZSCORE', key, occurrence.real_key) or call('ZSCORE', key, occurrence.key)
        or own and call('ZSCORE', 'claims:' .. event, own)
        or own and args.mode == 'rehearsal' and call('ZSCORE', 'rehearsals:' .. event, own)
        or args.slot
    )
    return slot ~= args.slot and slot or nil
end

local function other_slot_under_any_name(occurrence)
    local other
    for _, event in ipairs(args.names) do
        other = other or other_slot_of(event, occurrence)
    end
    return other
end

-- As state/occurrences.rs.
function reads.served_by_other()
    local served_by
    for _, occurrence in ipairs(args.occurrences) do
        local other = other_slot_under_any_name(occurrence)
        if not other then
            return nil
        end
        served_by = served_by or other
    end
    return served_by
end

function writes.claim_occurrences()
    local served_by = reads.served_by_other()
    for _, occurrence in ipairs(args.occurrences) do
        local other = other_slot_under_any_name(occurrence)
        for _, event in ipairs(not other and occurrence.slot ~= args.slot and args.names or {}) do
            call('ZADD', 'occurrences:' .. event, args.slot, occurrence.key)
        end
    end
    return served_by
end

if has_operation() then
    return reply()
end
