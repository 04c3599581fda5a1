-- Arguments: the mark's name, and a time as digits of a fixed width. Returns the mark.
-- Marks are compared as text, since a double is not exact for the latest times that one may hold.

local key, name, to = prefix .. 'marks', ARGV[3], ARGV[4]
local mark = call('HGET', key, name) or string.rep('0', #to)
if to <= mark then return mark end
call('HSET', key, name, to)
return to
