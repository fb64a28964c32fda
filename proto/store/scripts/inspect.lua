-- Reads everything but the streams' entries at one instant. It begins as a broker's claim does,
-- but leaves out the ID of the newest ledger entry.

local last_eval = redis.call('XREVRANGE', EVALS, '+', '-', 'COUNT', 1)[1]
return {
  redis.call('HGETALL', RUN), redis.call('HGETALL', CURSOR), redis.call('HGETALL', TASKS),
  redis.call('HGETALL', AGAIN), '', ledger_length(), read_scores(), redis.call('HGETALL', TOTALS),
  redis.call('EXISTS', PREFIX .. 'lock'), last_eval and last_eval[1] or '0-0',
}
