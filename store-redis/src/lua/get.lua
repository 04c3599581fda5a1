-- Argument: an id. Returns its message or none, the history, and the id of the message that blocks it.

local seq = call('HGET', mailbox.ids, ARGV[3])
if not seq then return { { {}, {}, {} }, {}, false } end
local records = fetch(mailbox.records, { seq })
local r, moments = decode(records[1]), {}
for number = 1, r.moments do moments[number] = moment_field(r, number) end
local blocker = r.phase == BLOCKED and id_and_topic(load(mailbox, fetch(mailbox.heads, { r.key }))[1])
local message = { records, fetch(mailbox.envelopes, { seq }), fetch(mailbox.bodies, { seq }) }
return { message, fetch(mailbox.history, moments), blocker }
