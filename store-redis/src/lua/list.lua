-- One page of the messages that may pass a filter; the caller decides which do. Returns the time and their records.
-- Arguments: the page's size; whether the newest come first; then, each perhaps empty, the number to go on after, the
-- state's place, the topic, the key, whether there must be an error, the least age and the greatest age.

local size, newest_first = tonumber(ARGV[3]), ARGV[4] == '1'
local after, state, topic, key = tonumber(ARGV[5]), tonumber(ARGV[6]), ARGV[7], ARGV[8]
local must_have_failed, least_age, greatest_age = ARGV[9] == '1', tonumber(ARGV[10]), tonumber(ARGV[11])

-- The numbers to look between, both left out.
local low, high = 0, 2 ^ 53
if greatest_age then low = math.max(now - greatest_age, 0) end
if least_age then high = math.max(now - least_age + (call('HGET', mailbox.counters, 'ahead') or 0) + 1, 0) end
if after and newest_first then high = math.min(high, after) elseif after then low = math.max(low, after) end

local function range(set, text)
  local start = text and text_entry(text, '') or ''
  return { set, '(' .. start .. seq_text(low), '(' .. start .. seq_text(high) }
end

-- Reads the narrowest index that applies, or every state's if none does.
local ranges, fewest = {}, math.huge
for i, set in ipairs(mailbox.states) do ranges[i] = range(set) end
local function consider(candidate)
  local count = call('ZLEXCOUNT', unpack(candidate))
  if count < fewest then ranges, fewest = { candidate }, count end
end
if state then consider(range(mailbox.states[state])) end
if topic ~= '' then consider(range(mailbox.topics, string.sub(topic, 2))) end
if key ~= '' then consider(range(mailbox.keys, key)) end
if must_have_failed then consider(range(mailbox.failed)) end

local seqs = {}
for _, r in ipairs(ranges) do
  local entries = newest_first and call('ZRANGE', r[1], r[3], r[2], 'BYLEX', 'REV', 'LIMIT', 0, size)
    or call('ZRANGE', r[1], r[2], r[3], 'BYLEX', 'LIMIT', 0, size)
  for _, entry in ipairs(entries) do seqs[#seqs + 1] = tonumber(string.sub(entry, -SEQ), 16) end
end
table.sort(seqs, newest_first and function(a, b) return a > b end or nil)
local page = {}
for i = 1, math.min(size, #seqs) do page[i] = seq_text(seqs[i]) end
return { now, fetch(mailbox.records, page) }
