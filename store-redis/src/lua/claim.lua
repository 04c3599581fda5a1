-- Arguments: the most messages, the bytes of bodies, and the lease.
-- Returns the time, the messages, and the places, from 0, of those that were abandoned.

local bytes, lease = tonumber(ARGV[4]), now + ARGV[5]

local function due(line, limit)
  return load(mailbox, call('ZRANGE', line, '-inf', digits[now], 'BYSCORE', 'LIMIT', 0, limit))
end

-- A message whose lease has run out goes back to its old place in the line. Its token stays good until it is claimed.
local lapsed = due(mailbox.leased, 10000)
for _, r in ipairs(lapsed) do update(mailbox, r, set_lease, LAPSED) end
if #lapsed > 0 then flush() end

local function take(r) r.version, r.lease = r.version + 1, lease end

local records, seqs, abandoned = {}, {}, {}
for i, r in ipairs(due(mailbox.ready, ARGV[3])) do
  if r.lease == LAPSED then abandoned[#abandoned + 1] = i - 1 end
  records[i], seqs[i] = update(mailbox, r, take), r.seq
  bytes = bytes - body_size(r)
  if bytes <= 0 then break end
end
flush()
return { now, { records, fetch(mailbox.envelopes, seqs), fetch(mailbox.bodies, seqs) }, abandoned }
