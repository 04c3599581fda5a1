-- Arguments: the lease, or nothing; then the arrivals.

local lease = tonumber(ARGV[3])
local arrivals = arrivals_from(4)
return { insert(mailbox, arrivals, held_by_id(mailbox, arrivals), lease and now + lease) }
