-- Take a partition, which fences its last owner. ARGV: the new token, then seconds to hold it for a rebuild, or 0.
local now = tonumber(redis.call('TIME')[1])
if tonumber(redis.call('HGET', KEYS[1], 'held_until') or 0) > now then
  return false
end
redis.call('HSET', KEYS[1], 'token', ARGV[1], 'number', 0)
if tonumber(ARGV[2]) > 0 then
  redis.call('HSET', KEYS[1], 'held_until', now + ARGV[2])
end
return redis.call('HGETALL', KEYS[1])
