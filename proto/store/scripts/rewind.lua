-- Discards the steps after a given one and queues their examples again. Returns the new generation.
--
-- ARGV: the step, and optionally the run's id.

local run = read_run(ARGV[2])
if not run then
  return no_run('check its name and the Redis URL')
end
local target = string.match(ARGV[1], '^%d+$') and ARGV[1] + 0
if not target or target < run.start_step or target > run.full_step then
  return redis.error_reply('BADSTEP the step to rewind to must be from ' .. int(run.start_step) ..
    ' to the last full step, ' .. int(run.full_step))
end

local function lower(key, field, most)
  local value = redis.call('HGET', key, field)
  if value then
    redis.call('HSET', key, field, int(math.min(value, most)))
  end
end

cancel_open_tasks(run, 'the run was rewound')
discard_steps(run, target)

-- Later rounds measured weights that no longer exist. They fall due again.
discard_rounds({ eval = target, val = target })
for _, kind in ipairs(ROUND_KINDS) do
  local interval, size = round_plan(kind)
  lower(CURSOR, kind, (math.floor(target / interval) + 1) * size)
end
for _, field in ipairs({ 'trimmed', 'kept:train', 'kept:eval', 'kept:val' }) do
  lower(RUN, field, target)
end

local generation = run.generation + 1
write_ledger({ kind = 'rewind', generation = generation, step = int(target) })
redis.call('DEL', POLICY)
redis.call('HSET', RUN, 'generation', generation, 'state', 'running', 'reason', '',
  'restart_step', int(target), 'version', run.paced and -1 or int(target))
redis.call('HDEL', RUN, 'told_version')
tell('rewind')
return generation
