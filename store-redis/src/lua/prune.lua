-- Arguments: `bodies` or `messages`, the age, and the most to clean. Returns how many were cleaned.

local cutoff, limit, cleaned = now - ARGV[4], tonumber(ARGV[5]), 0

-- Each list of closed messages is in the order of closing, so the old ones are at its front.
local function sweep(list, clean)
  if cleaned == limit then return end
  local count = 0
  for _, r in ipairs(load(mailbox, call('LRANGE', list, 0, limit - cleaned - 1))) do
    if r.due >= cutoff then break end
    update(mailbox, r, clean)
    count = count + 1
  end
  if count > 0 then call('LTRIM', list, count, -1) end
  cleaned = cleaned + count
end

if ARGV[3] == 'bodies' then
  sweep(mailbox.finished, function(r)
    r.phase = BODILESS
    add(HDEL[mailbox.bodies], r.seq)
    add(RPUSH[mailbox.bodiless], r.seq)
  end)
else
  for _, list in ipairs({ mailbox.bodiless, mailbox.finished, mailbox.discarded }) do
    sweep(list, function(r)
      r.phase = ABSENT
      drop_content(mailbox, r)
    end)
  end
end
flush()
return cleaned
