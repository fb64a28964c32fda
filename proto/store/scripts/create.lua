-- Creates the run unless it exists, gives it today's scripts, and returns its hash as it stands.
--
-- ARGV: the announce script, the rewind script, then the fields of the run's hash.

if redis.call('EXISTS', RUN) == 0 then
  -- Deleting a run key by key can leave some behind, as its workers write until the last moment.
  for _, key in ipairs({ GROUPS, EVALS, FAILURES, LEDGER, TASKS, AGAIN, HELD, CURSOR, ROUNDS, SIZES,
    TOTALS, FILTERED, FIGURES, SERIES, PREFIX .. 'accounts', PREFIX .. 'cancelling' }) do
    if redis.call('EXISTS', key) == 1 then
      return redis.error_reply('LEFTOVER ' .. key .. ' is left from an earlier run; delete every ' ..
        'key that begins with ' .. PREFIX .. ', or choose another name with --name')
    end
  end
  -- So that no broker of that run owns this one.
  redis.call('DEL', PREFIX .. 'owner', PREFIX .. 'lock')
  redis.call('HSET', RUN, unpack(ARGV, 3))
  for after = 1, #read_scores() do
    redis.call('DEL', SCORES .. after - 1)
  end
end
store_scripts(ARGV[1], ARGV[2])
return redis.call('HGETALL', RUN)
