-- Adds messages to a mailbox.

-- Reads the three arguments of an arrival, from ARGV[at] on, into a record that has no number yet.
local function arrival(at)
  local dead, delay, key, content, rest = struct.unpack('<BdI4c0I4c0', ARGV[at])
  local r = {
    seq = false, phase = ABSENT, version = 0, due = dead == 1 and NEVER or now + delay, lease = UNLEASED, created = now,
    since = now + delay, moments = 0, key = key, content = content, progress = string.sub(ARGV[at], rest), at = at,
  }
  r.id = id_and_topic(r)
  return r
end

local function arrivals_from(first)
  local arrivals = {}
  for i = 1, (#ARGV - first + 1) / 3 do arrivals[i] = arrival(first + 3 * (i - 1)) end
  return arrivals
end

-- The stored record for each id among `arrivals` that `box` holds.
local function held_by_id(box, arrivals)
  local ids, held_ids, seqs, held = {}, {}, {}, {}
  for i, r in ipairs(arrivals) do ids[i] = r.id end
  for i, seq in ipairs(fetch(box.ids, ids)) do
    if seq then held_ids[#seqs + 1], seqs[#seqs + 1] = ids[i], seq end
  end
  for i, raw in ipairs(fetch(box.records, seqs)) do held[held_ids[i]] = raw end
  return held
end

-- The keys among `arrivals` that a message holds.
local function taken_keys(box, arrivals)
  local keys, taken = {}, {}
  for _, r in ipairs(arrivals) do
    if r.key ~= '' and taken[r.key] == nil then keys[#keys + 1], taken[r.key] = r.key, false end
  end
  for i, head in ipairs(fetch(box.heads, keys)) do taken[keys[i]] = head end
  return taken
end

-- Stores the arrivals that are not in `held`, leased until `lease` if it is given.
-- Returns the stored record of each arrival, and the places, from 0, of those that were not new.
local function insert(box, arrivals, held, lease)
  local counters = call('HMGET', box.counters, 'last', 'ahead')
  -- Numbers keep up with the clock. So a server that has lost its latest writes does not give an old token's number to
  -- a new message, and a span of time is a span of numbers, give or take how far they have ever been `ahead`.
  local last = math.max(tonumber(counters[1]) or 0, now)
  local taken = taken_keys(box, arrivals)
  local stored, repeats = {}, {}
  for i, r in ipairs(arrivals) do
    if held[r.id] then
      repeats[#repeats + 1] = i - 1
    else
      last = last + 1
      local seq, phase, envelope = seq_text(last), OPEN, ARGV[r.at + 1]
      r.seq = seq
      if holds_key(r) and taken[r.key] then
        phase = BLOCKED
      elseif holds_key(r) then
        taken[r.key] = seq
        add_pair(HSET[box.heads], r.key, seq)
      end
      if r.due == NEVER then
        add_moment(box, r)
      elseif lease and phase == OPEN then
        r.version, r.lease = 1, lease
      end
      add_pair(HSET[box.ids], r.id, seq)
      add_pair(HSET[box.bodies], seq, ARGV[r.at + 2])
      if envelope ~= '' then add_pair(HSET[box.envelopes], seq, envelope) end
      held[r.id] = update(box, r, set_phase, phase)
    end
    stored[i] = held[r.id]
  end
  if #repeats < #arrivals then
    if not counters[1] then call('SADD', prefix .. 'mailboxes', box.name) end
    call('HSET', box.counters, 'last', digits[last], 'ahead', digits[math.max(tonumber(counters[2]) or 0, last - now)])
    flush()
  end
  return stored, repeats
end
