local format = tonumber((redis.call('GET', KEYS[1])))
if format and format > FORMAT then
    return redis.error_reply('NEWER ' .. format)
elseif not format and writes[ARGV[1]] then
    redis.call('SET', KEYS[1], FORMAT)
end

local answer = (writes[ARGV[1]] or reads[ARGV[1]])()
if ARGV[1] == 'output' then
    return answer
elseif answer == nil then
    return 'null'
end
return type(answer) == 'table' and next(answer) == nil and '[]' or cjson.encode(answer)
