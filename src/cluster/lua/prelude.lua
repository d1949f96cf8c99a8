-- These files are one script. KEYS[1] is the app's `format` key, which gives the prefix of all
-- others. ARGV is an operation, its arguments as JSON, any bytes that go with them, the time after which
-- it must not write, and how often Redis has refused it for lack of memory, if it just has.
-- A caller repeats an operation whose answer it lost, so each must be safe to repeat.

local FORMAT = 1
local NEVER = 99999999999999
local DAY = 86400000

local prefix = string.sub(KEYS[1], 1, -#'format' - 1)
local time = redis.call('TIME')
-- Redis's clock, in milliseconds. No host's clock decides who is alive.
local now = time[1] * 1000 + math.floor(time[2] / 1000)

local function without_nulls(value)
    for key, inner in pairs(value) do
        if inner == cjson.null then
            value[key] = nil
        elseif type(inner) == 'table' then
            without_nulls(inner)
        end
    end
end

local args = cjson.decode(ARGV[2])
if string.find(ARGV[2], 'null', 1, true) then
    without_nulls(args)
end
local reads, writes = {}, {}

-- What this call has worked out, so that it need not for each run or event.
local cache = {}

local redis_call = redis.call
local function call(command, key, ...)
    return redis_call(command, prefix .. key, ...)
end

local function hash(key)
    local flat, fields = call('HGETALL', key), {}
    for i = 1, #flat, 2 do
        fields[flat[i]] = flat[i + 1]
    end
    return fields
end

local function set_or_remove(key, field, value)
    if value then
        call('HSET', key, field, value)
    else
        call('HDEL', key, field)
    end
end

local function append(list, more)
    for _, item in ipairs(more) do
        list[#list + 1] = item
    end
    return list
end

-- cjson writes an empty list as an object.
local function unless_empty(list)
    return #list > 0 and list or nil
end

local function encode(answer)
    if answer == nil then
        return 'null'
    end
    return type(answer) == 'table' and next(answer) == nil and '[]' or cjson.encode(answer)
end

local function load(id)
    local text = id and call('GET', 'run:' .. id)
    return text and cjson.decode(text) or nil
end

local function save(run)
    call('SET', 'run:' .. run.id, cjson.encode(run))
end

-- A run's lease is its score in `open`. Its lock and its place in a pool last exactly as long.
local function renew(run)
    call('ZADD', 'open', now + args.lease_ms, run.id)
end

local function is_live(id)
    return tonumber(id and call('ZSCORE', 'open', id) or 0) > now
end

-- The run, if this token is still its lease.
local function owned_run(id, token)
    local run = load(id)
    if run and run.token == token and run.phase ~= 'ended' and (not (run.mutex or run.pool) or is_live(id)) then
        return run
    end
end

-- Release 92f9112 writes a 1 in place of the note. It would go on obeying a pause that is over.
local function pause_note(key)
    local text = call('HGET', key, 'paused')
    local note = text and (text == '1' and {} or cjson.decode(text))
    if note and (note['until'] or NEVER) * 1000 <= now then
        call('HDEL', key, 'paused')
        return nil
    end
    return note
end

-- The scope and the note of the first pause in these hashes that holds now, and still would at that time.
local function pause_among(keys, at)
    for _, key in ipairs(keys) do
        local note = pause_note(key)
        if note and (note['until'] or NEVER) > (at or 0) then
            return key == 'app' and 'app' or 'event', note
        end
    end
end
