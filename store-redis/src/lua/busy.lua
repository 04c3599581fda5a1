-- Returns how many waiting messages are not blocked.

return tonumber(call('HGET', mailbox.counters, 'active')) or 0
