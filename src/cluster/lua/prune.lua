-- Forgetting old runs and their output, by the rules of state/prune.rs, clock.rs and output_limit.rs.

local LONGEST_GAP = DAY + DAY / 12
local GAPS_KEPT = 1000
-- For each call, so that a large clean-up never holds up Redis.
local BATCH = 200

local function note_clock()
    local last = tonumber(call('HGET', 'app', 'tick') or now)
    if now - last > LONGEST_GAP then
        call('ZADD', 'clock_gaps', now, last)
        call('ZREMRANGEBYRANK', 'clock_gaps', 0, -GAPS_KEPT - 1)
    end
    -- The clock may have gone back over a gap, or into it.
    for _, began in ipairs(call('ZRANGEBYSCORE', 'clock_gaps', now + 1, '+inf')) do
        call('ZREM', 'clock_gaps', began)
        if tonumber(began) < now then
            call('ZADD', 'clock_gaps', now, began)
        end
    end
    call('HSET', 'app', 'tick', now)
end

-- Gaps between ticks do not count towards the days.
local function days_before(days)
    local last = tonumber(call('HGET', 'app', 'tick') or 0)
    local instant = (now - last > LONGEST_GAP and last or now) - days * DAY
    local gaps = call('ZREVRANGE', 'clock_gaps', 0, -1, 'WITHSCORES')
    for i = 1, #gaps, 2 do
        local began, ended = tonumber(gaps[i]), math.min(tonumber(gaps[i + 1]), now)
        if began < ended and ended > instant then
            instant = instant - (ended - began)
        end
    end
    return math.max(instant, 0)
end

local function uncount_output(id)
    local counted = call('HGET', 'log_sizes', id)
    if counted then
        local group, bytes = string.match(counted, '(%d+) (%d+)')
        call('HDEL', 'log_sizes', id)
        call('ZREM', 'logs:' .. group, id)
        call('HINCRBY', 'log_totals', group, '-' .. bytes)
    end
end

-- Counts the log of a run that has ended, and removes the oldest ones until `keep_output` is met.
local function limit_output(run)
    local limit = run.keep.output
    local bytes = limit and call('STRLEN', 'log:' .. run.id) or 0
    if bytes == 0 then
        return
    end
    uncount_output(run.id)
    call('HSET', 'log_sizes', run.id, limit.group .. ' ' .. bytes)
    call('ZADD', 'logs:' .. limit.group, call('ZSCORE', 'runs', run.id) or 0, run.id)
    call('HINCRBY', 'log_totals', limit.group, bytes)
    for _ = 1, BATCH do
        local oldest = call('ZRANGE', 'logs:' .. limit.group, 0, 0)[1]
        if not oldest or tonumber(call('HGET', 'log_totals', limit.group)) <= limit.bytes then
            return
        end
        uncount_output(oldest)
        call('DEL', 'log:' .. oldest)
    end
end

local function forget(event, id)
    uncount_output(id)
    call('DEL', 'run:' .. id, prefix .. 'log:' .. id)
    for _, index in ipairs({ 'runs', 'runs:' .. event, 'failures', 'failures:' .. event, 'skips:' .. event }) do
        call('ZREM', index, id)
    end
end

local function prune(event, keep)
    local skips = call('ZCARD', 'skips:' .. event)
    local real = call('ZCARD', 'runs:' .. event) - skips
    local extra_skips = math.min(skips - math.max(keep.runs - real, math.floor(keep.runs / 10), 1), BATCH)
    for _, id in ipairs(extra_skips > 0 and call('ZRANGE', 'skips:' .. event, 0, extra_skips - 1) or {}) do
        forget(event, id)
    end
    local surplus = real - keep.runs
    local too_old = call('ZCOUNT', 'runs:' .. event, '-inf', days_before(keep.days) * 1000)
    local wanted = math.min(math.max(surplus, too_old), BATCH)
    if wanted <= 0 then
        return
    end
    local stays, is_skip = {}, {}
    for _, id in ipairs(call('HMGET', 'event:' .. event, 'last_run', 'last_result', 'last_success', 'last_failure')) do
        stays[id] = true
    end
    -- Older skips may stand before the real runs that are to go.
    local old_skips = call('ZRANGE', 'skips:' .. event, 0, surplus > 0 and -1 or wanted + 3)
    for _, id in ipairs(old_skips) do
        is_skip[id] = true
    end
    for place, id in ipairs(call('ZRANGE', 'runs:' .. event, 0, wanted + 3 + #old_skips)) do
        local is_surplus = surplus > 0 and not is_skip[id]
        if (is_surplus or place <= too_old) and not stays[id] and not call('ZSCORE', 'open', id) then
            forget(event, id)
            surplus = surplus - (is_skip[id] and 0 or 1)
        end
    end
end
