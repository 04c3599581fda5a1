-- Arguments: the lease, then tokens. Returns the places of the stale ones.

local lease, tokens = now + ARGV[3], {}
for i = 4, #ARGV do tokens[i - 3] = ARGV[i] end
local records, stale = current(mailbox, tokens)
for _, r in ipairs(records) do
  if r and r.lease ~= UNLEASED then update(mailbox, r, set_lease, lease) end
end
flush()
return stale
