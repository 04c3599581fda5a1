-- Arguments: the number of changes; the changes; then for each follow-up its change's place, its mailbox and an arrival.
-- Returns the places of the changes that were stale.

local KEEP, AFTER, AS_BEFORE, NEVER_DUE, FINISH, REMEMBER, FORGET = 0, 1, 2, 3, 4, 5, 6

local changes = {}
for i = 1, ARGV[3] do changes[i] = ARGV[3 + i] end
local records, stale = current(mailbox, changes)
local finished, freed_keys = 0, {}

local function close(r, phase, list)
  r.phase, r.due = phase, now
  add(RPUSH[list], r.seq)
end

local function apply(r, change)
  local next, delay, is_history, rest = struct.unpack('<BdB', change, SEQ + 9)
  local was_head = r.phase == OPEN and holds_key(r)
  r.progress = string.sub(change, rest)
  if next >= FINISH or not holds_key(r) then
    r.phase = OPEN
    if was_head then freed_keys[#freed_keys + 1] = r.key end
  end
  if next ~= KEEP then r.version, r.lease = r.version + 1, UNLEASED end
  if next >= REMEMBER then
    drop_content(mailbox, r)
  elseif is_history == 1 then
    add_moment(mailbox, r)
  end

  if next == FINISH then
    finished = finished + 1
    close(r, FINISHED, mailbox.finished)
  elseif next == AFTER then
    r.due = now + delay
  elseif next == NEVER_DUE then
    r.due = NEVER
  elseif next == REMEMBER then
    close(r, DISCARDED, mailbox.discarded)
  elseif next == FORGET then
    r.phase = ABSENT
  end
end

-- Hands each key to the earliest message that is blocked on it.
local function pass_on(keys)
  local any_blocked, seqs = call('EXISTS', mailbox.blocked) == 1, {}
  for _, key in ipairs(keys) do
    local seq = any_blocked and earliest(mailbox.blocked, key)
    if seq then seqs[#seqs + 1] = seq else add(HDEL[mailbox.heads], key) end
  end
  for _, r in ipairs(load(mailbox, seqs)) do
    add_pair(HSET[mailbox.heads], r.key, r.seq)
    update(mailbox, r, set_phase, OPEN)
  end
  flush()
end

local function count_finished(count)
  local minute = math.floor(now / 60000000)
  local is_new_minute = call('HINCRBY', mailbox.throughput, digits[minute], digits[count]) == count
  if not is_new_minute then return end
  for _, old in ipairs(call('HKEYS', mailbox.throughput)) do
    if tonumber(old) < minute - 60 then call('HDEL', mailbox.throughput, old) end
  end
end

for i, r in ipairs(records) do
  if r then update(mailbox, r, apply, changes[i]) end
end
flush()
if #freed_keys > 0 then pass_on(freed_keys) end
if finished > 0 then count_finished(finished) end

local follow_ups = memo(function() return {} end)
for at = 4 + #changes, #ARGV, 5 do
  if records[ARGV[at] + 1] then table.insert(follow_ups[ARGV[at + 1]], arrival(at + 2)) end
end
for name, arrivals in pairs(follow_ups) do insert(boxes[name], arrivals, held_by_id(boxes[name], arrivals)) end
return stale
