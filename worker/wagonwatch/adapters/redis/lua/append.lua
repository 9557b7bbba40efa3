-- Add alert messages to the stream, each once: a wagon's message goes in only if its sequence is new.
-- KEYS: the stream, each wagon's last sequence, each partition's offset in the alerts topic.
-- Returns how many were new.
-- ARGV: partition, the offset that we last wrote, the new offset, the stream's length, messages as MessagePack.
if tonumber(redis.call('HGET', KEYS[3], ARGV[1]) or 0) < tonumber(ARGV[2]) then
  return -1 -- This Redis has lost writes.
end
if ARGV[2] ~= ARGV[3] then
  redis.call('HSET', KEYS[3], ARGV[1], ARGV[3])
end
local added = 0
for _, message in ipairs(cmsgpack.unpack(ARGV[5])) do
  local wagon, sequence, body = unpack(message)
  if sequence > tonumber(redis.call('HGET', KEYS[2], wagon) or 0) then
    redis.call('XADD', KEYS[1], 'MAXLEN', '~', ARGV[4], '*', 'data', body)
    redis.call('HSET', KEYS[2], wagon, sequence)
    added = added + 1
  end
end
return added
