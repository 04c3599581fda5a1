-- Returns the commands of the other scripts that this user may not run. One that was refused in the middle of a script
-- would leave its step half done.

local key, forbidden = mailbox.records, {}
local function check(command, ...)
  if not redis.acl_check_cmd(command, ...) then forbidden[#forbidden + 1] = command end
end
for _, command in ipairs({ 'EXISTS', 'HGETALL', 'HKEYS', 'SMEMBERS', 'ZCARD' }) do check(command, key) end
for _, command in ipairs({ 'HDEL', 'HGET', 'HMGET', 'RPUSH', 'SADD', 'ZREM' }) do check(command, key, '0') end
for _, command in ipairs({ 'HINCRBY', 'HSET', 'LRANGE', 'LTRIM', 'ZADD', 'ZINCRBY', 'ZLEXCOUNT', 'ZRANGE' }) do
  check(command, key, '0', '0')
end
check('PUBLISH', prefix .. 'wake', '')
check('SUBSCRIBE', prefix .. 'wake')
return forbidden
