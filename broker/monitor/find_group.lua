-- Returns a group's record, or nil. KEYS[1] is a stream.
--
-- ARGV: the ID of a training group; or, for an evaluation group, the time of its ledger entry and
-- its seq. One script wrote that group and then the ledger entry, so the search goes backwards.

local MAX_LOOKS = 128

local before, seq = ARGV[1], ARGV[2]
for _ = 1, seq and MAX_LOOKS or 1 do
  local entry = redis.call('XREVRANGE', KEYS[1], before, seq and '-' or before, 'COUNT', 1)[1]
  if not entry then
    return nil
  end
  local fields = {}
  for i = 1, #entry[2], 2 do
    fields[entry[2][i]] = entry[2][i + 1]
  end
  if not seq or fields.seq == seq then
    return fields.group
  end
  before = '(' .. entry[1]
end
return nil
