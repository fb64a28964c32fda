-- Gives a stopped run other settings, from the first step that is not full.
--
-- ARGV: the run's id, generation, next seq and number of amendments, as the caller saw them; the
-- changes in words; JSON of the cursor, the first round of each kind whose rounds change, and the
-- sources whose scores are void; then fields of the run's hash.
--
-- Returns the last full step, or -1 if a broker holds the run or it is no longer as seen.

local run = read_run(ARGV[1])
local seen = redis.call('HMGET', RUN, 'next_seq', 'amendments', 'restart_step')
if not run or run.generation ~= ARGV[2] or seen[1] ~= ARGV[3] or (seen[2] or '0') ~= ARGV[4] or
  redis.call('EXISTS', PREFIX .. 'lock') == 1 then
  return -1
end
local plan = cjson.decode(ARGV[6])
catch_up_with_trainer(run)

local function last_finished_round(kind)
  local last = tonumber(redis.call('HGET', RUN, 'evals_trimmed')) or -1
  -- Unlike a rewind, this is not done in slices, so a large `evals` makes it one long command.
  walk_back({}, EVALS, function(entry)
    if entry.kind == kind and entry.expected then
      last = math.max(last, entry.step + 0)
    end
  end)
  return last
end

-- A round is never part old and part new. While the weights are the first, so is their round.
local function last_kept_round(kind)
  local trained = run.paced and math.max(run.version, seen[3]) or run.full_step
  local kept = trained == run.start_step and trained - 1 or trained
  local interval, size = round_plan(kind)
  if size > 0 then
    kept = math.min(kept, math.floor(plan.cursor[kind] / size) * interval - 1)
  end
  local finished = last_finished_round(kind)
  for seq, text in pairs(fields_of(redis.call('HGETALL', AGAIN))) do
    local task = parse_task(text)
    if task.kind == kind and task.step > finished then
      kept = math.min(kept, task.step - 1)
    elseif task.kind == kind then
      -- Its weights are gone, and starting again would cost the later rounds too.
      redis.call('HDEL', AGAIN, seq)
      task.version = task.step
      count_in_round(run, task, 'failed')
    end
  end
  return kept
end

local function discard_series(kept)
  local limits = {}
  local function is_late(step, source)
    limits[source] = limits[source] or kept[(describe_source(source))] or math.huge
    return step + 0 > limits[source]
  end
  for _, field in ipairs(redis.call('HKEYS', SERIES)) do
    if is_late(string.match(field, '^(%d+):(%d+)$')) then
      redis.call('HDEL', SERIES, field)
    end
  end
  walk_back({}, FIGURES, function(entry, id)
    if is_late(string.match(entry.task, '^%d+ (%d+) (%d+)')) then
      redis.call('XDEL', FIGURES, id)
    end
  end)
end

local job = begin_discarding(run, run.full_step)
cancel_tasks(run, 'the run was amended')
take_back_examples(job, run)
discard_groups(job, run)
local kept = { train = run.full_step }
for kind in pairs(plan.first_rounds) do
  kept[kind] = last_kept_round(kind)
end
if next(plan.first_rounds) then
  forget_rounds(kept)
  discard_evals(job, kept, 0)
end
discard_series(kept)
for _, source in ipairs(plan.unscored) do
  redis.call('DEL', SCORES .. source)
end
-- To a reader that knows no amendments, this is what happened to the training steps.
write_ledger({ kind = 'rewind', cause = 'amend', generation = run.generation,
  step = int(run.full_step), reason = ARGV[5], again = cjson.encode(kept) })

for _, field in ipairs(redis.call('HKEYS', RUN)) do
  if string.match(field, '^max_retries:') then
    redis.call('HDEL', RUN, field)
  end
end
redis.call('HSET', RUN, 'amendments', int(ARGV[4] + 1), unpack(ARGV, 7))
for kind, step in pairs(kept) do
  redis.call('HSET', RUN, 'kept:' .. kind, int(step), 'kept_by:' .. kind, int(ARGV[4] + 1))
end
for kind, first in pairs(plan.first_rounds) do
  local interval, size = round_plan(kind)
  plan.cursor[kind] = math.max(first, math.floor(kept[kind] / interval) + 1) * size
end
for field, value in pairs(plan.cursor) do
  redis.call('HSET', CURSOR, field, int(value))
end
-- A broker that only stood still must not go on under the old settings.
redis.call('DEL', PREFIX .. 'owner')
return run.full_step
