-- Which hosts claim a set of due slots, and which do the upkeep. It only saves work: the claims decide who has a slot.

-- How long a set's planners have before more may join, and how long it is remembered that they are done.
local PLANNER_LEASE, DONE_MS = 2000, 180000

function writes.lease_planner()
    local keys, answers = {}, {}
    for place, set in ipairs(args.sets) do
        keys[place] = prefix .. 'planners:' .. set.id
    end
    for place, planners in ipairs(redis.call('MGET', unpack(keys))) do
        if planners == 'done' then
            answers[place] = 'done'
        elseif tonumber(planners or 0) >= args.sets[place].most_planners then
            answers[place] = 'taken'
        else
            answers[place] = 'granted'
            if redis.call('INCR', keys[place]) == 1 then
                redis.call('PEXPIRE', keys[place], PLANNER_LEASE)
            end
        end
    end
    return answers
end

function writes.finish_planning()
    call('SET', 'planners:' .. args.id, 'done', 'PX', DONE_MS)
end

-- Several, so that one that dies or cannot reach a webhook delays nothing.
local UPKEEP_HOSTS = 3

function writes.lease_upkeep()
    local key = 'upkeep:' .. args.id
    if call('SCARD', key) >= UPKEEP_HOSTS then
        return call('SISMEMBER', key, args.host) == 1
    end
    call('SADD', key, args.host)
    call('PEXPIRE', key, DONE_MS)
    return true
end

if has_operation() then
    return reply()
end
