-- Returns the microseconds until a claim would find something, or nothing if no time alone will make it so.

local soonest = math.min(lowest(mailbox.ready) or math.huge, lowest(mailbox.leased) or math.huge)
return soonest < math.huge and math.max(soonest - now, 0)
