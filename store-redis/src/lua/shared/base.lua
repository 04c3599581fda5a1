-- What every script starts with. ARGV[1] is the key prefix and ARGV[2] a mailbox; a script's own arguments follow.

local call = redis.call
local prefix = ARGV[1] .. ':'

local clock = call('TIME')
-- Microseconds since 1970, which a double holds exactly until the year 2255.
local now = clock[1] * 1000000 + clock[2]

-- A table that makes each missing value from its key, once.
local function memo(make)
  return setmetatable({}, { __index = function(made, key)
    local value = make(key)
    made[key] = value
    return value
  end })
end

-- Whole numbers as text. Lua's own conversion rounds to 14 digits.
local digits = memo(function(number) return string.format('%.0f', number) end)

-- `unpack` fails near 8,000 values. The number is even, so that no pair is split.
local CHUNK = 4000

-- HMGET, for any number of fields. A missing one gives false.
local function fetch(key, fields)
  local values = {}
  for first = 1, #fields, CHUNK do
    local found = call('HMGET', key, unpack(fields, first, math.min(first + CHUNK - 1, #fields)))
    if #fields <= CHUNK then return found end
    for i = 1, #found do values[first + i - 1] = found[i] end
  end
  return values
end

-- The lowest score in a sorted set, or false.
local function lowest(key)
  return tonumber(call('ZRANGE', key, 0, 0, 'WITHSCORES')[2]) or false
end

-- The keys of each mailbox. Its name comes last, so that no name can reach another mailbox's keys.
local boxes = memo(function(name)
  local box = memo(function(part) return prefix .. part .. ':' .. name end)
  box.name = name
  -- In the order of State::ALL.
  box.states = { box.pending, box.confirmed, box.returned, box.retried, box.dead }
  return box
end)
local mailbox = boxes[ARGV[2]]
