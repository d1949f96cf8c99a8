-- The condition of the app's keys as a whole.

function reads.condition()
    local created_at, lost_at, output_removed_at =
        unpack(call('HMGET', 'app', 'created_at', 'lost_at', 'output_removed_at'))
    local refusal = write_refusal()
    return {
        created_at = tonumber(created_at), lost_at = tonumber(lost_at), output_removed_at = tonumber(output_removed_at),
        twins = unless_empty(call('ZRANGEBYSCORE', 'twins', now - SUSPECT_AFTER, '+inf')), is_full = is_full(refusal),
        -- One who only looks may use a replica, or an account that cannot write.
        refusal = string.match(refusal, 'NOREPLICAS.*') or string.match(refusal, 'MISCONF.*'),
    }
end

-- Each host remembers when the keys were created. Another time shows that they have been lost since.
function writes.check_in()
    call('HSETNX', 'app', 'created_at', now)
    local created_at = call('HGET', 'app', 'created_at')
    if args.created_at and args.created_at ~= tonumber(created_at) then
        call('HSET', 'app', 'lost_at', created_at)
    end
    return reads.condition()
end
