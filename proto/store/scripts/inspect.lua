-- Reads everything but the streams' entries at one instant, in the order of `enum run_part`.

return {
  redis.call('HGETALL', RUN), redis.call('HGETALL', TOTALS), redis.call('HGETALL', CURSOR),
  redis.call('HGETALL', TASKS), redis.call('HGETALL', AGAIN),
  redis.call('EXISTS', PREFIX .. 'lock'), redis.call('XLEN', LEDGER), redis.call('XLEN', EVALS),
}
