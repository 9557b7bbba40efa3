-- Keep a partition from the workers for ARGV[2] more seconds, if ARGV[1] is still its token.
if redis.call('HGET', KEYS[1], 'token') == ARGV[1] then
  redis.call('HSET', KEYS[1], 'held_until', redis.call('TIME')[1] + ARGV[2])
end
