-- Keeps a run within its budgets. ARGV: operation, the run's id, ...
--
-- Any number of callers may do this at once. Each operation returns nil if the run is gone.

local MAX_ENTRIES, MAX_BYTES, MAX_ROWS = 512, 4 * 1024 * 1024, 2048 -- For one call.

local run = read_run(ARGV[2])
local operations = {}

-- The oldest rounds go first, and none that is open, or newer than the trimmed steps. Returns
-- whether there may be more to do.
local function trim_evals(budget)
  local v = redis.call('HMGET', RUN, 'eval_bytes', 'evals_trimmed', 'trimmed', 'keep_steps')
  local bytes, gone = tonumber(v[1]) or 0, tonumber(v[2]) or -1
  local newest = run.paced and v[3] + 0 or run.full_step - v[4]
  local is_under_way, read = redis.call('HGET', RUN, 'trimming_evals'), 0
  if bytes <= budget and not is_under_way then
    return false
  end
  for _ = 1, MAX_ENTRIES do
    local head = redis.call('XRANGE', EVALS, '-', '+', 'COUNT', 1)[1]
    local entry = head and fields_of(head[2])
    if not entry or entry.step + 0 > (bytes > budget and newest or gone) or newest <= run.start_step or
      redis.call('HGET', ROUNDS, entry.kind .. ':' .. entry.step) then
      redis.call('HDEL', RUN, 'trimming_evals')
      return false
    end
    delete_eval(head[1], entry)
    bytes, gone = bytes - (entry.size or 0), math.max(gone, entry.step)
    redis.call('HSET', RUN, 'evals_trimmed', int(gone), 'trimming_evals', 1)
    read = read + #(entry.group or '')
    if read > MAX_BYTES then
      break
    end
  end
  return true
end

-- Likewise.
local function trim_series(kept_steps)
  local start = tonumber(redis.call('HGET', RUN, 'series_start'))
  local last, sources = series_extent(run) - kept_steps, 0
  if not start or last <= start then
    return false
  end
  while redis.call('HGET', RUN, 'source:' .. sources) do
    sources = sources + 1
  end
  local stop = math.min(last, start + math.ceil(MAX_ROWS / sources))
  for step = start, stop do
    for source = 0, sources - 1 do
      redis.call('HDEL', SERIES, int(step) .. ':' .. source)
    end
  end
  redis.call('HSET', RUN, 'series_start', int(stop))
  return stop < last
end

-- ARGV: the budgets of evals and of series. Returns whether to call again, the run's hash, and the
-- ledger's length.
function operations.trim()
  local has_more = not redis.call('HGET', RUN, 'rewinding') and
    (trim_evals(ARGV[3] + 0) or trim_series(ARGV[4] + 0))
  return { has_more and 1 or 0, redis.call('HGETALL', RUN), ledger_length() }
end

-- ARGV: the generation and the length of the cut so far, as the caller saw them; the new length, and
-- the ID and step of its last entry; then the fields of `accounts`. Returns whether it cut.
function operations.cut_ledger()
  if run.generation ~= ARGV[3] or (redis.call('HGET', RUN, 'ledger_cut') or '0') ~= ARGV[4] or
    not redis.call('XRANGE', LEDGER, ARGV[6], ARGV[6])[1] then
    return 0
  end
  local time, number = string.match(ARGV[6], '^(%d+)-(%d+)$')
  redis.call('HSET', PREFIX .. 'accounts', unpack(ARGV, 8))
  redis.call('XTRIM', LEDGER, 'MINID', time .. '-' .. int(number + 1))
  redis.call('HSET', RUN, 'ledger_cut', ARGV[5], 'ledger_step', ARGV[7])
  return 1
end

-- Returns the first seq that may yet be admitted, or 0 if the run has ended, and the open seqs.
function operations.open_tasks()
  return {
    run.state == 'running' and redis.call('HGET', RUN, 'next_seq') or 0, redis.call('HKEYS', TASKS),
  }
end

-- ARGV: the announce script and the rewind script. An older rewind would not know of a cut ledger.
function operations.renew_scripts()
  store_scripts(ARGV[3], ARGV[4])
  return 1
end

-- A write, so that its confirmation covers all that was read before it.
function operations.count_sweep()
  return redis.call('HINCRBY', RUN, 'sweeps', 1)
end

return run and operations[ARGV[1]]()
