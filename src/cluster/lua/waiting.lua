-- What runs that wait for others ask. state/waiting.rs does the same.

-- Among how many of an event's records those of one slot, or of one run, are looked for.
local RUNS_SEARCHED = 1000

function writes.note_wait()
    local run = owned_run(args.id, args.token)
    if run and run.phase == 'held' then
        run.waits_for = args.reason
        save(run)
    end
end

-- A host has these slots in a lane, and claims each when its turn comes.
function writes.note_queued()
    for _, queued in ipairs(args.slots) do
        call('HSET', 'event:' .. queued.event, 'queued_slot', queued.slot)
    end
end

local function last_end()
    return tonumber(call('ZRANGE', 'ends', -1, -1, 'WITHSCORES')[2] or 0)
end

function writes.announce_end()
    call('ZADD', 'ends', last_end() + 1, args.event)
end

function reads.ends_after()
    local events = args.after and call('ZRANGEBYSCORE', 'ends', args.after + 1, '+inf') or {}
    return { last = last_end(), events = unless_empty(events) }
end

function reads.runs_of_slot()
    local runs, found = {}, { is_open = false }
    for _, id in ipairs(call('SMEMBERS', 'open:' .. args.event)) do
        found.is_open = found.is_open or (load(id) or {}).slot == args.slot
    end
    for _, id in ipairs(found.is_open and {} or call('ZREVRANGE', 'runs:' .. args.event, 0, RUNS_SEARCHED - 1)) do
        local run = load(id)
        runs[#runs + 1] = run and run.slot == args.slot and run or nil
    end
    found.runs = unless_empty(runs)
    return found
end
