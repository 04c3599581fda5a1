-- Changes records, and keeps every index in step. Writes are gathered, so a batch costs one command for each key.

local function lists() return memo(function() return { n = 0 } end) end
local function totals() return memo(function() return 0 end) end
local ZREM, HDEL, ZADD, HSET, RPUSH = lists(), lists(), lists(), lists(), lists()
local active, errors = totals(), memo(totals)
-- For each mailbox, the keys whose dead holders have changed.
local restuck = memo(function() return {} end)

local function add(list, value)
  local n = list.n + 1
  list[n], list.n = value, n
end

local function add_pair(list, first, second)
  local n = list.n
  list[n + 1], list[n + 2], list.n = first, second, n + 2
end

local function send(command, gathered)
  for key, list in pairs(gathered) do
    for first = 1, list.n, CHUNK do call(command, key, unpack(list, first, math.min(first + CHUNK - 1, list.n))) end
    gathered[key] = nil
  end
end

local function toggle(key, member, is_in, score)
  if is_in then add_pair(ZADD[key], score or '0', member) else add(ZREM[key], member) end
end

-- `stuck` has the earliest dead holder of each key. This takes those of the changed keys out, or puts them in.
local function mark_stuck(is_in)
  for box, keys in pairs(restuck) do
    for key in pairs(keys) do
      local seq = earliest(box.holders, key)
      if seq then toggle(box.stuck, seq, is_in) end
    end
    if is_in then restuck[box] = nil end
  end
end

-- Writes what has been gathered. Removals go first, so a record may change only once between two flushes.
local function flush()
  for name, box in pairs(boxes) do
    if rawget(ZADD, box.ready) or rawget(ZADD, box.leased) then call('PUBLISH', prefix .. 'wake', name) end
    if active[box] ~= 0 then call('HINCRBY', box.counters, 'active', digits[active[box]]) end
    -- The counts are negative, so that the set's own order is the commonest first, then by text.
    for text, count in pairs(errors[box]) do
      if tonumber(call('ZINCRBY', box.errors, -count, text)) == 0 then call('ZREM', box.errors, text) end
    end
    active[box], errors[box] = nil, nil
  end
  mark_stuck(false)
  send('ZREM', ZREM)
  send('HDEL', HDEL)
  send('ZADD', ZADD)
  send('HSET', HSET)
  send('RPUSH', RPUSH)
  mark_stuck(true)
  send('ZADD', ZADD)
end

local IS_WAITING, DEAD = { true, false, true, true, false }, 5

-- Where a record shows: the set of its state, the line that it stands in and its time there, whether it is waiting,
-- waiting unblocked, has an error, and holds its key while dead, and the error that it died of.
local function marks(box, r)
  local phase = r.phase
  if phase > BODILESS then return end
  local state, _, failed = string.byte(r.progress, 1, 3)
  local line, time
  if phase == OPEN and r.lease > LAPSED then
    line, time = box.leased, r.lease
  elseif phase == OPEN and r.due ~= NEVER then
    line, time = box.ready, r.due
  end
  local waiting = phase <= BLOCKED and IS_WAITING[state] or nil
  local dead = phase <= BLOCKED and state == DEAD or nil
  return box.states[state], line, time, waiting, waiting and phase == OPEN or nil, failed == 1 or nil,
    dead and holds_key(r) or nil, dead and last_error(r)
end

-- Calls `change(r, argument)`, and gathers the writes that follow from it. Returns the record as it is stored.
local function update(box, r, change, argument)
  local seq = r.seq
  local old_state, old_line, old_time, was_waiting, was_active, had_failed, was_stuck, old_error = marks(box, r)
  local was_blocked = r.phase == BLOCKED
  change(r, argument)
  local state, line, time, is_waiting, is_active, has_failed, is_stuck, new_error = marks(box, r)

  if state ~= old_state then
    if old_state then add(ZREM[old_state], seq) end
    if state then add_pair(ZADD[state], '0', seq) end
    if not (state and old_state) then
      local _, topic = id_and_topic(r)
      toggle(box.topics, text_entry(topic, seq), state)
      if r.key ~= '' then toggle(box.keys, text_entry(r.key, seq), state) end
    end
  end
  if old_line and line ~= old_line then add(ZREM[old_line], seq) end
  if line and (line ~= old_line or time ~= old_time) then add_pair(ZADD[line], digits[time], seq) end
  if is_waiting ~= was_waiting then toggle(box.waiting, seq, is_waiting, digits[r.since]) end
  if is_active ~= was_active then active[box] = active[box] + (is_active and 1 or -1) end
  if has_failed ~= had_failed then toggle(box.failed, seq, has_failed) end
  if is_stuck ~= was_stuck then
    toggle(box.holders, text_entry(r.key, seq), is_stuck)
    restuck[box][r.key] = true
  end
  if (r.phase == BLOCKED) ~= was_blocked then toggle(box.blocked, text_entry(r.key, seq), not was_blocked) end
  if new_error ~= old_error then
    local counts = errors[box]
    if old_error then counts[old_error] = counts[old_error] - 1 end
    if new_error then counts[new_error] = counts[new_error] + 1 end
  end

  if r.phase == ABSENT then
    add(HDEL[box.records], seq)
    add(HDEL[box.ids], (id_and_topic(r)))
    return
  end
  local raw = encode(r)
  add_pair(HSET[box.records], seq, raw)
  return raw
end

local function set_phase(r, phase) r.phase = phase end
local function set_lease(r, lease) r.lease = lease end

local function add_moment(box, r)
  r.moments = r.moments + 1
  add_pair(HSET[box.history], moment_field(r, r.moments), struct.pack('<d', now) .. r.progress)
end

local function drop_content(box, r)
  add(HDEL[box.bodies], r.seq)
  add(HDEL[box.envelopes], r.seq)
  for number = 1, r.moments do add(HDEL[box.history], moment_field(r, number)) end
  r.moments = 0
end
