-- The record of one message. record.rs reads the same layout.

-- The phases, in an order that lets `<=` pick the open ones and the listed ones.
local OPEN, BLOCKED, FINISHED, BODILESS, DISCARDED, ABSENT = 0, 1, 2, 3, 4, 5
-- Besides these two, a lease is the time at which it ends.
local UNLEASED, LAPSED = 0, 1
-- A message that is never due. A closed message keeps its closing time in `due`.
local NEVER = 0

-- A message's number is 14 hex digits, so that numbers sort as text.
local SEQ = 14
local function seq_text(number) return string.format('%014x', number) end

local LAYOUT = '<c14BddddddI4c0I4c0'
local WHOLE = LAYOUT .. 'c0'

local function decode(raw)
  local seq, phase, version, due, lease, created, since, moments, key, content, rest = struct.unpack(LAYOUT, raw)
  return {
    seq = seq, phase = phase, version = version, due = due, lease = lease, created = created, since = since,
    moments = moments, key = key, content = content, progress = string.sub(raw, rest),
  }
end

local function encode(r)
  local key, content = r.key, r.content
  return struct.pack(WHOLE, r.seq, r.phase, r.version, r.due, r.lease, r.created, r.since, r.moments,
    #key, key, #content, content, r.progress)
end

-- The records with these numbers. A missing one gives false.
local function load(box, seqs)
  local records = fetch(box.records, seqs)
  for i = 1, #records do records[i] = records[i] and decode(records[i]) end
  return records
end

local function body_size(r) return (struct.unpack('<d', r.content)) end

local function id_and_topic(r)
  local id, topic = struct.unpack('<I4c0I4c0', r.content, 9)
  return id, topic
end

-- A progress starts with its state, whether it holds its key, and whether it has an error.
local function holds_key(r) return r.key ~= '' and string.byte(r.progress, 2) == 1 end

local function last_error(r) return (struct.unpack('<I4c0', r.progress, 4)) end

-- The fields of a message's history.
local function moment_field(r, number) return r.seq .. number end

-- An index by text holds `text NUL number`, all with one score, so that each text's messages lie together in order.
local function text_entry(text, seq) return text .. '\0' .. seq end
local function text_range(text) return '[' .. text .. '\0', '(' .. text .. '\1' end

-- The number of the earliest message under `text` in such an index, if there is one.
local function earliest(index, text)
  local from, to = text_range(text)
  local entry = call('ZRANGE', index, from, to, 'BYLEX', 'LIMIT', '0', '1')[1]
  return entry and string.sub(entry, -SEQ)
end
