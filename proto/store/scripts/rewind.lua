-- Discards the steps after a given one and queues their examples again. Returns the new generation.
--
-- ARGV: the step, and optionally the run's id and a mode. With no mode it does everything at once.
-- With "begin" it stops after about 20 ms. If more is left, it returns the generation negated, and
-- calls with "go on" take that generation in place of the step. 0 asks for "begin" again: an earlier
-- rewind had to be finished first, or Redis has lost this one.
--
-- The first call does all that keeps the discarded work from being used. Until the last, the run is
-- locked, and a broker that wants it helps.

local SLICE = 20000
local LOCK = PREFIX .. 'lock'

local run, mode = read_run(ARGV[2]), ARGV[3]
if not run then
  return no_run('check its name and the Redis URL')
end
allowance = mode and SLICE or math.huge

local function lower(key, field, most)
  local value = redis.call('HGET', key, field)
  if value then
    redis.call('HSET', key, field, int(math.min(value, most)))
  end
end

local function begin(target)
  local job = begin_discarding(run, target)
  job.stage = 1
  -- Later rounds measured weights that no longer exist. They fall due again.
  for _, kind in ipairs(ROUND_KINDS) do
    local interval, size = round_plan(kind)
    lower(CURSOR, kind, (math.floor(target / interval) + 1) * size)
  end
  for _, field in ipairs({ 'trimmed', 'evals_trimmed', 'confirmed_step', 'kept:train', 'kept:eval',
    'kept:val' }) do
    lower(RUN, field, target)
  end
  redis.call('DEL', POLICY)
  redis.call('HSET', RUN, 'generation', run.generation + 1, 'state', 'running', 'reason', '',
    'restart_step', int(target), 'version', run.paced and -1 or int(target))
  redis.call('HDEL', RUN, 'told_version')
  tell('rewind')
  return job
end

-- Returns whether it is finished. If not, `run.generation` is the one before.
local function go_on(job)
  run = read_run()
  local generation, kept = run.generation, { eval = job.target, val = job.target }
  run.generation = int(generation - 1) -- That of the tasks which are cancelled.
  local stages = {
    function() return cancel_tasks(run, 'the run was rewound') end,
    function() return forget_rounds(kept) or true end,
    function() return take_back_examples(job, run) end,
    function() return discard_groups(job, run) end,
    function() return discard_evals(job, kept, tonumber(job.reached_ms) or 0) end,
  }
  while stages[job.stage] do
    if not (spend(0) and stages[job.stage]()) then
      redis.call('HSET', RUN, 'rewinding', cjson.encode(job))
      redis.call('SET', LOCK, 'rewinding')
      return false
    end
    job.stage = job.stage + 1
  end
  write_ledger({ kind = 'rewind', generation = generation, step = int(job.target) })
  if redis.call('HDEL', RUN, 'rewinding') == 1 then
    redis.call('DEL', LOCK)
  end
  run = read_run()
  return true
end

local unfinished = redis.call('HGET', RUN, 'rewinding')
if unfinished and not go_on(cjson.decode(unfinished)) then
  return mode == 'go on' and -1 - run.generation or 0
elseif mode == 'go on' then
  return run.generation + 0 >= ARGV[1] + 0 and run.generation + 0 or 0
end

local target = string.match(ARGV[1], '^%d+$') and ARGV[1] + 0
local ledger_step = tonumber(redis.call('HGET', RUN, 'ledger_step')) or run.start_step
if not target or target < run.start_step or target > run.full_step then
  return redis.error_reply('BADSTEP the step to rewind to must be from ' .. int(ledger_step) ..
    ' to the last full step, ' .. int(run.full_step))
elseif target < ledger_step then
  return redis.error_reply('BADSTEP the ledger goes back only to step ' .. int(ledger_step) ..
    '; start a new run with start_step = ' .. int(target) ..
    ', and raise max_ledger_entries under [redis] to keep more')
end
return go_on(begin(target)) and run.generation + 0 or -1 - run.generation
