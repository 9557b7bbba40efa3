-- Set the field ARGV[1] of a hash to ARGV[2], even if Redis is full.
-- Redis lets a script go past its memory limit once it has made a write that takes no memory.
redis.call('HDEL', KEYS[1], ARGV[1])
redis.call('HSET', KEYS[1], ARGV[1], ARGV[2])
