-- The result of each slot, by the rules of model/slot_status.rs and in the rows of model/result_row.rs.
-- A member of `results:EVENT` is 'FIRST LAST NOTED_AT TEXT', and its score is FIRST.

local RESULT_DAYS, MAX_WORDS = 400, 32
-- Of a broadcast's shards, the one that comes last here counts.
local LETTERS = 'sdekopnmulitf'
local LETTER_OF = { succeeded = 's', failed = 'f', timed_out = 't', interrupted = 'i', lost = 'l' }
local BACKFILL = { backfill = true, backfill_with_followers = true }
local PAST_SLOT = { past_slot = true, catch_up_all = true, backfill = true, backfill_with_followers = true }

local function row_at(event, slot)
    return call('ZREVRANGEBYSCORE', 'results:' .. event, slot, '-inf', 'LIMIT', 0, 1)[1]
end

local function parts_of(row)
    local first, text = string.match(row or '', '^(%S+) %S+ %S+ (.*)')
    local parts, step = {}, 1
    for new_step, status, count in string.gmatch(text or '', '(%d*):?(%a%d*)%*?(%d*)') do
        step = tonumber(new_step) or step
        local start = #parts > 0 and parts[#parts].last + step or tonumber(first)
        local last = start + step * ((tonumber(count) or 1) - 1)
        parts[#parts + 1] = { first = start, last = last, step = step, status = status }
    end
    return parts
end

local function status_among(parts, slot)
    for _, part in ipairs(parts) do
        if part.first <= slot and slot <= part.last and (slot - part.first) % part.step == 0 then
            return part.status
        end
    end
end

local function stored_status(event, slot)
    return status_among(parts_of(row_at(event, slot)), slot)
end

local function words_of(parts, from, to)
    local words = {}
    local function add(step, status, count)
        local last = words[#words]
        if last and last.step == step and last.status == status then
            last.count = last.count + count
        elseif count > 0 then
            words[#words + 1] = { step = step, status = status, count = count }
        end
    end
    -- The first slot has no step before it, so it takes that of the second.
    local head = parts[from]
    local first_step = head.last > head.first and head.step or from < to and parts[from + 1].first - head.first or 1
    local last = head.first - first_step
    for place = from, to do
        local part = parts[place]
        add(part.first - last, part.status, 1)
        add(part.step, part.status, (part.last - part.first) / part.step)
        last = part.last
    end
    local step = 1
    for place, word in ipairs(words) do
        words[place] = (word.step ~= step and word.step .. ':' or '') .. word.status
            .. (word.count > 1 and '*' .. word.count or '')
        step = word.step
    end
    return words
end

local function add_row(event, parts, from, to, words)
    local text = table.concat(words or words_of(parts, from, to), ' ')
    local row = table.concat({ parts[from].first, parts[to].last, now, text }, ' ')
    call('ZADD', 'results:' .. event, parts[from].first, row)
end

-- `change` gets the stored status, and gives the new one or nothing.
local function change_status(event, slot, change)
    local row = row_at(event, slot)
    local old = parts_of(row)
    local status = change(status_among(old, slot))
    if not status then
        return
    end
    local parts, later = {}, {}
    for _, part in ipairs(old) do
        local step = part.step
        local before = math.min(part.last, slot - 1 - (slot - 1 - part.first) % step)
        local after = math.max(part.first, slot - (slot - part.first) % step + step)
        if part.first < slot then
            parts[#parts + 1] = { first = part.first, last = before, step = step, status = part.status }
        end
        if slot < part.last then
            later[#later + 1] = { first = after, last = part.last, step = step, status = part.status }
        end
    end
    parts[#parts + 1] = { first = slot, last = slot, step = 1, status = status }
    append(parts, later)
    if row then
        call('ZREM', 'results:' .. event, row)
    end
    local words = words_of(parts, 1, #parts)
    if #words <= MAX_WORDS then
        return add_row(event, parts, 1, #parts, words)
    end
    local early = #later == 0 and #parts - 1 or math.floor(#parts / 2)
    add_row(event, parts, 1, early)
    add_row(event, parts, early + 1, #parts)
end

-- Release 92f9112 does not say which of its runs are rehearsals, but their claims are not real.
local function gives_result(run)
    return run.slot and run.trigger ~= 'parent' and (not run.kind or PAST_SLOT[run.kind])
        and (run.slot * 1000 <= (run.started_at or now) or call('ZSCORE', 'claims:' .. run.event, run.slot))
end

-- The letter of a skip, by the words that its reason starts with.
local SKIP_LETTERS = {
    [REASONS.app_paused] = 'p', [REASONS.event_paused] = 'p', [REASONS.lock] = 'k', [REASONS.never_started] = 'm',
    [REASONS.served_by] = 'e', [REASONS.parent_failed] = 'n', [REASONS.parent_paused] = 'p', [REASONS.pool] = 'o',
}

local function letter_of(run)
    for start, letter in pairs(LETTER_OF[run.outcome] and {} or SKIP_LETTERS) do
        if string.sub(run.reason or '', 1, #start) == start then
            return letter
        end
    end
    return LETTER_OF[run.outcome] or 'd'
end

-- As `StoredStatus::after_end`.
local function after_end(stored, letter)
    local earlier, round = string.match(string.lower(stored or 'u'), '(%a)(%d*)')
    local keeps_earlier = earlier ~= 'u' and (
        letter == 'm' or string.match(letter, '[pkon]') and earlier ~= 'm'
        or string.match(letter, '[de]') and not string.match(earlier, '[kopnmitf]')
    )
    return (keeps_earlier and earlier or letter) .. round
end

-- Notes a shard's letter. Gives the worst of all shards once each has one.
local function worst_shard(run, letter)
    local key = 'group:' .. run.group
    if call('EXISTS', key) == 0 then
        return
    end
    call('HSET', key, 'letter:' .. run.shard.index, letter)
    local group, worst, has_success = hash(key), 's', false
    for index = 0, run.shard.total - 1 do
        local other = group['letter:' .. index]
        if not other then
            return
        end
        worst = string.find(LETTERS, other) > string.find(LETTERS, worst) and other or worst
        has_success = has_success or other == 's'
    end
    -- "Skipped" or "missed" would say that none of the work was done, and that a backfill repeats none.
    return has_success and string.match(worst, '[kopnm]') and 'i' or worst
end

local function is_abandoned(event, slot)
    return tonumber((call('HGET', 'event:' .. event, 'abandoned_slot'))) == slot
end

-- For the end of a run's last attempt. The real result of a lost run replaces only what was in doubt.
local function note_result(run)
    if run.retry or not gives_result(run) or run.reason == REASONS.earlier_attempt_succeeded then
        return
    end
    local letter = letter_of(run)
    if run.group then
        letter = worst_shard(run, letter)
    end
    -- Any release's `catch_up` may yet serve a slot that was abandoned.
    if letter and not (letter == 'm' and is_abandoned(run.event, run.slot)) then
        change_status(run.event, run.slot, function(stored)
            local is_settled = run.overruled and string.match(stored or 'u', '^[sdekopnmitf]')
            return not is_settled and after_end(stored, letter)
        end)
    end
end

local function prune_results(event)
    local oldest_kept = days_before(RESULT_DAYS)
    call('ZREMRANGEBYSCORE', 'occurrences:' .. event, '-inf', oldest_kept / 1000)
    for _, row in ipairs(call('ZRANGEBYSCORE', 'results:' .. event, '-inf', oldest_kept / 1000, 'LIMIT', 0, BATCH)) do
        local last, noted_at = string.match(row, '^%S+ (%S+) (%S+)')
        if math.max(last * 1000, tonumber(noted_at)) < oldest_kept then
            call('ZREM', 'results:' .. event, row)
            local pruned = tonumber(call('HGET', 'event:' .. event, 'pruned_until') or last)
            call('HSET', 'event:' .. event, 'pruned_until', math.max(pruned, tonumber(last)))
        end
    end
end

-- The range in which release 92f9112 has dropped claims. It leaves no result in their place.
local function dropped_by_release(event)
    local floor, own_floor, first, last =
        unpack(call('HMGET', 'event:' .. event, 'floor', 'own_floor', 'dropped_from', 'dropped_until'))
    if floor and floor ~= own_floor then
        first, last = first or (own_floor or -1) + 1, floor
    end
    return tonumber(first), tonumber(last)
end

local function stored_timings(event)
    local timings, timing, since = unpack(call('HMGET', 'event:' .. event, 'timings', 'timing', 'seen_since'))
    return { timings = timings or nil, timing = timing or nil, seen_since = tonumber(since) }
end

-- What the next sweep will store for a run whose lease has run out, unless it goes to another executor.
local function status_if_expired(run)
    if is_live(run.id) then
        return nil
    elseif run.phase == 'running' then
        return not (run.route and run.attempt <= run.retries) and 'l' or nil
    end
    return not run.route and (run.attempt > 1 and 'l' or after_end(stored_status(run.event, run.slot), 'm')) or nil
end

function reads.slot_facts()
    local event, open, forgotten = args.event, {}, {}
    for _, id in ipairs(call('SMEMBERS', 'open:' .. event)) do
        local run = load(id)
        if run and gives_result(run) then
            local is_catch_up = run.trigger == 'catch_up' and not BACKFILL[run.kind]
            open[#open + 1] = { slot = run.slot, status = status_if_expired(run), is_catch_up = is_catch_up }
        end
    end
    local abandoned, pruned, queued, floor =
        unpack(call('HMGET', 'event:' .. event, 'abandoned_slot', 'pruned_until', 'queued_slot', 'floor'))
    forgotten[1] = unless_empty({ dropped_by_release(event) })
    forgotten[#forgotten + 1] = pruned and { 0, tonumber(pruned) } or nil
    local later_rows = call('ZRANGEBYSCORE', 'results:' .. event, args.first + 1, args.last)
    local facts = stored_timings(event)
    facts.results = unless_empty(append({ row_at(event, args.first) }, later_rows))
    local claims = call('ZCOUNT', 'claims:' .. event, args.first, args.last)
    if claims > (args.most_claims or claims) then
        facts.unlisted_claims = { count = claims, floor = tonumber(floor) }
    elseif claims > 0 then
        facts.claims = call('ZRANGEBYSCORE', 'claims:' .. event, args.first, args.last)
    end
    facts.queued = tonumber(queued)
    facts.open, facts.forgotten, facts.abandoned = unless_empty(open), unless_empty(forgotten), tonumber(abandoned)
    -- An empty answer would be sent as a list.
    facts.event = event
    return facts
end

local function last_stored_success(event, last)
    local row = row_at(event, last)
    for _ = 1, BATCH do
        local parts = parts_of(row)
        for place = #parts, 1, -1 do
            local part = parts[place]
            if part.first <= last and string.match(part.status, '^s') then
                return math.min(part.last, last - (last - part.first) % part.step)
            end
        end
        if #parts == 0 then
            return nil
        end
        row = row_at(event, parts[1].first - 1)
    end
end

-- As `last_success` in state/slot_results.rs.
local function last_success_before(event, before)
    local stored = last_stored_success(event, before - 1)
    local run = load(call('HGET', 'event:' .. event, 'last_success')) or {}
    local counts = run.slot and run.slot < before and run.slot * 1000 <= run.started_at
    return counts and math.max(run.slot, stored or run.slot) or stored
end

function reads.last_success()
    return last_success_before(args.event, args.before)
end
