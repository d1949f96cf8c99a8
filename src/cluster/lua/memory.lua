-- A Redis that has reached its maxmemory. It refuses a script's first write if that could add data, and no later
-- one. So a script that begins by removing something goes through.

local ROOM_BYTES, RUNS_SEARCHED_FOR_ROOM = 262144, 1000

-- The oldest runs that may still have output, with their places.
local function runs_with_output()
    local searched = call('HGET', 'app', 'output_removed_until') or 0
    return call('ZRANGEBYSCORE', 'runs', '(' .. searched, '+inf', 'WITHSCORES', 'LIMIT', 0, RUNS_SEARCHED_FOR_ROOM)
end

local removed_bytes

-- Removes the oldest output, and twice as much at each try. Says whether another try may find room.
local function make_room(try)
    redis.call('DEL', KEYS[2])
    local runs, last = runs_with_output(), nil
    removed_bytes = 0
    for i = 1, #runs, 2 do
        local bytes = removed_bytes < ROOM_BYTES * 2 ^ (try - 1) and call('STRLEN', 'log:' .. runs[i])
        if not bytes then
            break
        elseif bytes > 0 then
            uncount_output(runs[i])
            call('DEL', 'log:' .. runs[i])
        end
        removed_bytes, last = removed_bytes + bytes, runs[i + 1]
    end
    if last then
        call('HSET', 'app', 'output_removed_until', last)
    end
    if removed_bytes > 0 then
        call('HSET', 'app', 'output_removed_at', now)
    end
    return last ~= nil
end

local function store_output(id)
    if ARGV[3] == '' or (removed_bytes or #ARGV[3]) < #ARGV[3] or call('EXISTS', 'run:' .. id) == 0 then
        return
    end
    call('SET', 'log:' .. id, ARGV[3])
    local searched = tonumber((call('HGET', 'app', 'output_removed_until')))
    local place = searched and tonumber((call('ZSCORE', 'runs', id)))
    if place and place <= searched then
        call('HSET', 'app', 'output_removed_until', string.format('%.0f', place - 1))
    end
end

-- Why Redis would refuse a write. It writes nothing, since that key never exists.
local function write_refusal()
    local reply = redis.pcall('SET', KEYS[2], '', 'XX')
    return type(reply) == 'table' and reply.err or ''
end

-- Whether it refuses new runs, and removing output cannot help.
local function is_full(refusal)
    if not (removed_bytes or string.find(refusal, 'OOM')) then
        return false
    end
    local runs = runs_with_output()
    for i = 1, #runs, 2 do
        if call('EXISTS', 'log:' .. runs[i]) == 1 then
            return false
        end
    end
    return (removed_bytes or 0) == 0
end
