-- Returns an evaluation group's entry in a list, or nil. ARGV: the time of its ledger entry, and its seq.
--
-- One script wrote the group and then the ledger entry, so the search goes backwards.

local MAX_LOOKS = 128

local before, seq = ARGV[1], ARGV[2]
for _ = 1, MAX_LOOKS do
  local entry = redis.call('XREVRANGE', EVALS, before, '-', 'COUNT', 1)[1]
  if not entry then
    return nil
  end
  if fields_of(entry[2]).seq == seq then
    return { entry }
  end
  before = '(' .. entry[1]
end
return nil
