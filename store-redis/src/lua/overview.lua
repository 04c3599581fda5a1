-- Argument: the most items in a list. Returns the time; minutes and their counts; the errors of dead messages and
-- their negated counts; the dead messages that hold keys; and how many are blocked behind each.

local function first(key, ...)
  return ARGV[3] == '0' and {} or call('ZRANGE', key, 0, ARGV[3] - 1, ...)
end

local blockers, followers = fetch(mailbox.records, first(mailbox.stuck)), {}
for i, raw in ipairs(blockers) do
  local r = decode(raw)
  local _, last = text_range(r.key)
  followers[i] = call('ZLEXCOUNT', mailbox.blocked, '(' .. text_entry(r.key, r.seq), last)
end
return { now, call('HGETALL', mailbox.throughput), first(mailbox.errors, 'WITHSCORES'), blockers, followers }
