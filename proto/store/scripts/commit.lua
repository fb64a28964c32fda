-- A worker ends a task. Checks come first, then the append, then the mark.
--
-- ARGV: the run's id, seq, source, example, ending, version, reason, rewards, stops, figures, size,
-- group, then pairs of a counter and what to add to it. An empty `group` asks whether a delivery would go
-- through. In format 2, that of a delivery is its record's key and field, with a space between.
--
-- Returns "ended", "gone" (it had ended, or its run is no more), "wait" (try later)
-- or "ready".

local run_id, seq, source, example, ending, version, reason, rewards, stops, figures, size, group =
  unpack(ARGV, 1, 12)
local FIRST_COUNTER = 13
local KEPT_FAILURES, KEPT_FILTERED = 16, 32

local run = read_run(run_id)
local task = run and open_task(seq)
-- If Redis lost writes, this number may since have gone to another example.
if not task or task.source ~= source + 0 or task.example ~= example + 0 then
  return 'gone'
end
task.version, task.figures = version + 0, figures

local function ended()
  for i = FIRST_COUNTER, #ARGV, 2 do
    redis.call('HINCRBYFLOAT', TOTALS, ARGV[i], ARGV[i + 1])
  end
  return 'ended'
end

local function end_undelivered(how, why)
  give_up(run, seq, task, how, why, rewards)
  return ended()
end

-- Whether taking a place now would leave too few for the re-served groups that are due first.
local function places_are_kept()
  local own = task.held == 1 and redis.call('ZSCORE', HELD, seq)
  local held = redis.call('ZRANGEBYSCORE', HELD, run.full_step + 1,
    own and '(' .. own or run.max_steps, 'WITHSCORES')
  for i = 2, #held, 2 do
    local deadline = held[i] + 0
    local places = (deadline - run.start_step) * run.groups_per_step - run.delivered
    if deadline <= run.max_steps and i / 2 >= places then
      return true
    end
  end
  return false
end

local function append(stream, id, ...)
  redis.call('XADD', stream, id, 'seq', seq, 'generation', run.generation, 'env', task.env,
    'example', task.example, 'version', task.version, 'rewards', rewards, 'stops', stops, ...)
end

local function deliver(stream, id, ...)
  if run.is_spread then
    local key, field = string.match(group, '^(%S+) (%S+)$')
    append(stream, id, 'record_key', key, 'record_field', field, ...)
  else
    append(stream, id, 'group', group, ...)
  end
end

local function note_score()
  if run.has_pools and task.kind == 'train' then
    write_score(source, example, rewards)
  end
end

if ending ~= 'delivered' then
  local is_filtered = OUTCOME_OF[ending] == 'filtered'
  if is_filtered then
    note_score()
  end
  if group ~= '' then
    local stream = is_filtered and FILTERED or FAILURES
    append(stream, '*', 'group', group, 'kind', task.kind, 'reason', reason,
      'step', int(task.kind == 'train' and run.full_step + 1 or task.step))
    redis.call('XTRIM', stream, 'MAXLEN', is_filtered and KEPT_FILTERED or KEPT_FAILURES)
  end
  return end_undelivered(ending, reason)
elseif task.kind ~= 'train' then
  if group == '' then
    return 'ready'
  end
  deliver(EVALS, '*', 'kind', task.kind, 'step', task.step, 'size', size)
  redis.call('HINCRBY', RUN, 'eval_bytes', size)
  end_task(run, seq, task, { outcome = 'delivered', rewards = rewards })
  return ended()
end

local step, index = run.full_step + 1, run.delivered % run.groups_per_step
local age = run.paced and step - 1 - task.version or 0
if step > run.max_steps then
  return end_undelivered('surplus', 'the last step is full')
elseif age > 0 and run.async_level == 0 then
  return end_undelivered('surplus', 'its step is full')
elseif age > run.bound then
  return end_undelivered('expired', 'too stale for step ' .. int(step))
end

if run.bytes + size > run.max_bytes then
  -- Inside the pacing window the trainer owes no announcement, so nothing would free the space.
  if run.paced and step > run.version + 1 + run.async_level then
    return 'wait'
  end
  close_run(run, 'failed', 'step ' .. int(step) .. ' does not fit in max_stream_bytes (' ..
    int(run.max_bytes) .. '); raise it under [redis] and run the same command again')
  return 'gone'
elseif places_are_kept() then
  return 'wait'
elseif group == '' then
  return 'ready'
end

note_score()
deliver(GROUPS, int(step) .. '-' .. index)
end_task(run, seq, task,
  { outcome = 'delivered', step = int(step), index = index, rewards = rewards })
redis.call('HSET', RUN, 'delivered', int(run.delivered + 1), 'stream_bytes', int(run.bytes + size))
redis.call('HINCRBY', SIZES, int(step), size)
if index + 1 == run.groups_per_step then
  tell('step')
end
return ended()
