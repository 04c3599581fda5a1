-- Arguments: the lease's name, the holder, and the time to live. Returns 1 unless another holder has it.

local key, name, holder, ttl = prefix .. 'leaders', ARGV[3], ARGV[4], tonumber(ARGV[5])
local held = call('HGET', key, name)
if held then
  local ends, rest = struct.unpack('<d', held)
  if ends > now and string.sub(held, rest) ~= holder then return 0 end
end
if ttl == 0 then call('HDEL', key, name) else call('HSET', key, name, struct.pack('<d', now + ttl) .. holder) end
return 1
