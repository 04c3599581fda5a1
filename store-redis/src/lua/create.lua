-- Arguments: an identity and the format. Makes the store unless another process just has, and returns its header.

local key = prefix .. 'store'
if call('EXISTS', key) == 0 then call('HSET', key, 'identity', ARGV[3], 'format', ARGV[4], 'min-format', ARGV[4]) end
return call('HMGET', key, 'identity', 'min-format')
