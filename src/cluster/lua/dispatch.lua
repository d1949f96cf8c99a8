-- Running the operation that was asked for.

local BATCH_BYTES = 262144

local operation = ARGV[1]

-- Its arguments are a list of reads, each with its own. It gives the answers to the first few.
local function answer_batch()
    local answers, bytes = {}, 0
    for place, question in ipairs(args) do
        args = question[2]
        answers[place] = encode(reads[question[1]]())
        bytes = bytes + #answers[place]
        if bytes > BATCH_BYTES then
            break
        end
    end
    return '[' .. table.concat(answers, ',') .. ']'
end

-- Redis's time and the answer. Without an answer, the caller is to ask again.
local function reply()
    local format = tonumber((redis.call('GET', KEYS[1])))
    if format and format > FORMAT then
        return redis.error_reply('NEWER ' .. format)
    elseif operation == 'batch' then
        return { now, answer_batch() }
    elseif writes[operation] then
        -- Its caller may have given up, as when Redis was frozen with the request in its socket.
        if now > tonumber(ARGV[4]) then
            return { now, false }
        end
        if ARGV[5] ~= '0' then
            local may_have_room = make_room(tonumber(ARGV[5]))
            -- Only new runs wait for room. All else goes on, so that runs end and old ones are pruned.
            if operation == 'claim' then
                return may_have_room and { now, false } or redis.error_reply('OOM no output is left to remove')
            end
        end
        if not format then
            redis.call('SET', KEYS[1], FORMAT)
        end
    end

    local answer = (writes[operation] or reads[operation])()
    return { now, operation == 'output' and answer or encode(answer) }
end

-- Redis defines every function anew in each call, which takes longer than most operations. So a file with frequent
-- ones ends the script if it can.
local function has_operation()
    return writes[operation] or reads[operation]
end
