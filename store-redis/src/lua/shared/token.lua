-- For tokens at the start of each of `arguments`: each one's record, or false if it is stale; and the places of the
-- stale ones, from 0.
local function current(box, arguments)
  local seqs, stale = {}, {}
  for i, argument in ipairs(arguments) do seqs[i] = string.sub(argument, 1, SEQ) end
  local records = load(box, seqs)
  for i, r in ipairs(records) do
    if not r or r.phase > BLOCKED or r.version ~= struct.unpack('<d', arguments[i], SEQ + 1) then
      records[i], stale[#stale + 1] = false, i - 1
    end
  end
  return records, stale
end
