-- A page of a ranking, highest first. ARGV: its length, then the risk and id of the wagon that it follows.
local function precedes(id, other) -- By bytes, as Redis orders ties. Lua's own `<` follows the locale.
  for i = 1, #other do
    local ours, theirs = id:byte(i) or -1, other:byte(i)
    if ours ~= theirs then
      return ours < theirs
    end
  end
  return false
end

local first = 0
if ARGV[2] then
  -- Thousands of wagons may share a risk, so search among them by halves.
  first = redis.call('ZCOUNT', KEYS[1], '(' .. ARGV[2], '+inf')
  local last = redis.call('ZCOUNT', KEYS[1], ARGV[2], '+inf')
  while first < last do
    local middle = math.floor((first + last) / 2)
    if precedes(redis.call('ZREVRANGE', KEYS[1], middle, middle)[1], ARGV[3]) then
      last = middle
    else
      first = middle + 1
    end
  end
end
return redis.call('ZREVRANGE', KEYS[1], first, first + ARGV[1] - 1, 'WITHSCORES')
