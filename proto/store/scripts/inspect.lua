-- Reads everything but the streams' entries at one instant. It begins as a broker's claim does,
-- but leaves out the ID of the newest ledger entry.

return {
  redis.call('HGETALL', RUN), redis.call('HGETALL', CURSOR), redis.call('HGETALL', TASKS),
  redis.call('HGETALL', AGAIN), '', redis.call('XLEN', LEDGER), read_scores(),
  redis.call('HGETALL', TOTALS), redis.call('EXISTS', PREFIX .. 'lock'), redis.call('XLEN', EVALS),
}
