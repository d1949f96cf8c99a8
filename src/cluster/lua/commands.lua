-- What commands query and change, from any host.

-- A run as it will be after the next sweep. One that has not started has no record yet.
local function as_displayed(id)
    local run = load(id)
    if run and run.phase == 'running' and not is_live(id) then
        run.outcome, run.reason = 'lost', REASONS.host_silent
    end
    return run and run.outcome and run
end

function reads.record()
    return as_displayed(args.id)
end

function reads.output()
    return call('GET', 'log:' .. args.id) or ''
end

function reads.history()
    local index = (args.failed and 'failures' or 'runs') .. (args.event and ':' .. args.event or '')
    local before = args.before and (call('ZSCORE', 'runs', args.before.id) or args.before.started_at .. '000')
    local runs = {}
    local newest = before and '(' .. before or '+inf'
    for _, id in ipairs(call('ZREVRANGEBYSCORE', index, newest, '-inf', 'LIMIT', 0, args.limit)) do
        runs[#runs + 1] = as_displayed(id)
    end
    return runs
end

-- The attempts and shards of one run. They are looked for on either side of one of them.
function reads.attempts()
    local index, runs = 'runs:' .. args.event, {}
    local rank = call('ZRANK', index, args.id) or call('ZCARD', index)
    for _, id in ipairs(call('ZRANGE', index, math.max(rank - RUNS_SEARCHED, 0), rank + RUNS_SEARCHED)) do
        local run = string.find(call('GET', 'run:' .. id) or '', args.first_id, 1, true) and as_displayed(id)
        runs[#runs + 1] = run and (run.group or run.first_id or run.id) == args.first_id and run or nil
    end
    return runs
end

function reads.open_runs()
    return live_runs(call('ZRANGE', 'open', 0, -1))
end

-- The latest runs with this outcome in an index, from after the run `id`.
local function latest_after(index, id, outcome)
    local place, runs = id and call('ZSCORE', 'runs', id) or 0, {}
    for _, later in ipairs(call('ZREVRANGEBYSCORE', index, '+inf', '(' .. place, 'LIMIT', 0, SUMMARY.latest)) do
        local run = load(later)
        runs[#runs + 1] = run and run.outcome == outcome and not run.is_behind and run or nil
    end
    return unless_empty(runs)
end

local function longest_ms(event)
    local longest
    for _, id in ipairs(call('ZRANGE', 'runs:' .. event, -1000, -1)) do
        local run = load(id) or {}
        if run.duration_ms and (run.outcome == 'succeeded' or run.outcome == 'failed') then
            longest = math.max(longest or 0, run.duration_ms)
        end
    end
    return longest
end

local function running_among(runs)
    local oldest, slots, has_slot = nil, 0, {}
    for _, run in ipairs(runs) do
        if run.phase == 'running' then
            oldest = oldest and oldest.started_at <= run.started_at and oldest or run
            if run.slot and not has_slot[run.slot] then
                slots, has_slot[run.slot] = slots + 1, true
            end
        end
    end
    return oldest and {
        oldest = oldest.id, since = oldest.started_at, slot = oldest.slot, host = oldest.host, slots = slots,
        longest_ms = slots >= SUMMARY.pile and longest_ms(args.event) or nil,
    }
end

-- The runs with these ids, each once and as JSON. Only one that is open has to be decoded.
local function records_of(ids, is_open)
    local records = {}
    for place, id in ipairs(ids) do
        if id and id ~= ids[place - 1] then
            local run = is_open[id] and as_displayed(id)
            records[#records + 1] = run and cjson.encode(run) or call('GET', 'run:' .. id) or nil
        end
    end
    return unless_empty(records)
end

-- As state/summary.rs.
function reads.summary()
    local last_run, last_result, last_success, has_skips, run_count, streak, first_seen, seen_since, abandoned_slot,
        made_up_at, alerted, alerts, paused, streak_until = unpack(call(
        'HMGET', 'event:' .. args.event, 'last_run', 'last_result', 'last_success', 'runs:skipped', 'run_count',
        'streak', 'first_seen', 'seen_since', 'abandoned_slot', 'made_up_at', 'alerted', 'alerts', 'paused',
        'streak_until'
    ))
    local runs, is_open = {}, {}
    for _, id in ipairs(call('SMEMBERS', 'open:' .. args.event)) do
        local run = is_live(id) and load(id)
        runs[#runs + 1], is_open[id] = run and run.kind ~= 'trial' and run or nil, true
    end
    local summary = {
        last_run = last_run or nil, last_result = last_result or nil, last_success = last_success or nil,
        records = records_of({ last_run, last_result, last_success }, is_open),
        run_count = tonumber(run_count) or 0, streak = current_streak(streak, streak_until, last_result),
        first_seen = tonumber(first_seen or seen_since),
        abandoned_slot = tonumber(abandoned_slot), made_up_at = tonumber(made_up_at),
        alerts = alerts or nil, alerted = alerted and true or nil, may_be_paused = paused and true or nil,
        running = running_among(runs),
        skips = has_skips and latest_after('runs:' .. args.event, last_run, 'skipped') or nil,
    }
    if last_run ~= last_success then
        summary.interruptions = latest_after('failures:' .. args.event, last_success, 'interrupted')
    end
    for _, run in ipairs(runs) do
        summary.retrying = summary.retrying or run.attempt > 1
        if run.survivors then
            summary.survivors = { run = run.id, host = run.host, pids = run.survivors }
        end
        if run.phase ~= 'running' and run.queued_at < (summary.waiting_since or NEVER) then
            summary.waiting_since = run.queued_at
            summary.waits_for, summary.waits_on = run.waits_for, run.host or run.node
        end
    end
    return summary
end

function reads.totals()
    local event, outcomes = hash('event:' .. args.event), {}
    for field, count in pairs(event) do
        local outcome = string.match(field, '^runs:(.+)')
        if outcome then
            local duration_ms = tonumber(event['ms:' .. outcome])
            outcomes[#outcomes + 1] = { outcome = outcome, runs = tonumber(count), duration_ms = duration_ms }
        end
    end
    return { outcomes = unless_empty(outcomes), cpu_ms = tonumber(event.cpu_ms) }
end

-- Each block as JSON.
function reads.activity()
    local blocks, fields = {}, { 'activity:0', 'activity:1', 'activity:2', 'activity:3', 'activity:4' }
    for _, noted in ipairs(call('HMGET', 'event:' .. args.event, unpack(fields))) do
        blocks[#blocks + 1] = noted or nil
    end
    return blocks
end

function reads.holder()
    return as_holder(live_runs(call('SMEMBERS', 'lock:' .. args.mutex))[1])
end

function reads.pause()
    local scope, note = pause_among(args.pauses, args.at)
    return scope and { scope = scope, note = note }
end

-- All that `status` needs to know of most events.
function reads.overview()
    local overview = reads.summary()
    cache.app_pauses = cache.app_pauses or call('HEXISTS', 'app', 'paused')
    overview.may_be_paused = overview.may_be_paused or cache.app_pauses > 0 or nil
    overview.holder = args.mutex and reads.holder()
    overview.latest_claim = tonumber(call('ZREVRANGEBYSCORE', 'claims:' .. args.event, args.at, 0, 'LIMIT', 0, 1)[1])
    return overview
end

function reads.last_tick()
    return tonumber((call('HGET', 'app', 'tick')))
end

function reads.clock()
    return now
end

-- Says whether there was a pause before.
function writes.set_pause()
    local key = args.event and 'event:' .. args.event or 'app'
    local was_paused = pause_note(key) and true or false
    set_or_remove(key, 'paused', args.note and cjson.encode(args.note))
    return was_paused
end

local function holds_alert_lock()
    return tonumber((call('GET', 'alerting:' .. args.event))) == args.token
end

function writes.lock_alerts()
    call('SET', 'alerting:' .. args.event, args.token, 'NX', 'PX', args.limit_ms + args.lease_ms)
    return holds_alert_lock()
end

function writes.save_alerts()
    set_or_remove('event:' .. args.event, 'alerts', args.alerts)
    set_or_remove('event:' .. args.event, 'alerted', args.alerted and 1)
end

function writes.unlock_alerts()
    if holds_alert_lock() then
        call('DEL', 'alerting:' .. args.event)
    end
end

function writes.stop()
    local run = load(args.id)
    if run and run.phase == 'queued' then
        close_as(run, 'interrupted', args.reason)
    elseif run and run.phase ~= 'ended' then
        run.stop = run.stop or args.reason
        save(run)
    end
end

function writes.release_lock()
    local answer, ended = {}, {}
    for _, id in ipairs(call('SMEMBERS', 'lock:' .. args.mutex)) do
        local run = load(id)
        if run and args.only and args.only ~= id then
            answer.kept = answer.kept or is_live(id)
        elseif run and is_live(id) then
            answer.released = as_holder(run)
            call('SREM', 'lock:' .. args.mutex, id)
            run.mutex = nil
            note_released(run)
        elseif run and run.phase == 'running' then
            run.exit_code, run.outcome, run.reason = args.code, args.outcome, args.reason or REASONS.host_silent
            append(ended, close_or_reroute(run))
        end
    end
    answer.ended = unless_empty(ended)
    return answer
end
