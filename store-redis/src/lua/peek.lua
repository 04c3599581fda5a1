-- Arguments: ids. Returns the record of each, or nothing.

local ids = {}
for i = 3, #ARGV do ids[i - 2] = ARGV[i] end
local seqs = fetch(mailbox.ids, ids)
for i = 1, #seqs do seqs[i] = seqs[i] or '' end
return fetch(mailbox.records, seqs)
