-- Returns the names of the mailboxes that are not empty, and for each: the microseconds that its oldest message has
-- waited or -1, its blocked keys, and the count of each state.

local names, figures = {}, {}
for _, name in ipairs(call('SMEMBERS', prefix .. 'mailboxes')) do
  local box = boxes[name]
  if call('EXISTS', box.ids) == 1 then
    local since = lowest(box.waiting)
    local row = { since and math.max(now - since, 0) or -1, call('ZCARD', box.stuck) }
    for _, state in ipairs(box.states) do row[#row + 1] = call('ZCARD', state) end
    names[#figures + 1], figures[#figures + 1] = name, row
  end
end
return { names, figures }
