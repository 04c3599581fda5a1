-- Arguments: arrivals with distinct ids. If none is held, stores them all and returns no message.
-- Otherwise stores nothing, and returns the held messages for the caller to compare.

local arrivals = arrivals_from(3)
local held = held_by_id(mailbox, arrivals)
local records, seqs = {}, {}
for _, new in ipairs(arrivals) do
  if held[new.id] then
    local old = decode(held[new.id])
    records[#seqs + 1], seqs[#seqs + 1] = held[new.id], old.seq
    -- This one is a conflict. Stopping here keeps the reply about as small as the request.
    if old.phase <= FINISHED and body_size(old) ~= body_size(new) then break end
  end
end
if #seqs == 0 then insert(mailbox, arrivals, held) end
return { records, fetch(mailbox.envelopes, seqs), fetch(mailbox.bodies, seqs) }
