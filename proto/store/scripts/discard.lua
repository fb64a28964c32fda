-- Follows common.lua in the two scripts that take back part of a run: rewind.lua and amend.lua.
--
-- The long parts stop when `allowance` is spent, and then return false. Their `job` holds their
-- place, so that a later call can go on.

local ROUND_KINDS = { 'eval', 'val' }
local CANCELLING = PREFIX .. 'cancelling'
local PAGE = 16
local MAX_CLOCK_STEP_MS = 600000

-- In about a microsecond each.
local allowance = math.huge
local COST = { task = 60, entry = 25, deletion = 5, byte_read = 1 / 200, byte_freed = 1 / 10000 }

local function spend(cost)
  allowance = allowance - cost
  return allowance > 0
end

-- Calls `visit` on a stream's entries, newest first, until it returns true.
local function walk_back(job, stream, visit)
  local count = stream == EVALS and 1 or PAGE -- One group may be large.
  repeat
    local page = redis.call('XREVRANGE', stream, job.before or '+', '-', 'COUNT', count)
    local is_done = #page < count
    for _, entry in ipairs(page) do
      local fields = fields_of(entry[2])
      spend(COST.entry + #(fields.group or '') * COST.byte_read)
      job.before = '(' .. entry[1]
      if visit(fields, entry[1]) then
        is_done = true
        break
      end
    end
    if is_done then
      job.before = nil
      return true
    end
  until not spend(0)
  return false
end

-- From here on no commit goes through, and the run counts no step after `target`.
local function begin_discarding(run, target)
  if redis.call('EXISTS', TASKS) == 1 then
    redis.call('RENAME', TASKS, CANCELLING)
  end
  local kept = (target - run.start_step) * run.groups_per_step
  local marked = math.max(run.full_step + 1, tonumber(redis.call('HGET', RUN, 'marked_step')) or 0)
  redis.call('HSET', RUN, 'delivered', int(kept), 'marked_step', int(marked))
  return {
    target = target, kept = kept, groups = run.delivered, surviving = run.full_step + 1,
    is_emptied = target <= math.max(run.start_step, redis.call('HGET', RUN, 'trimmed') + 0),
    group_cost = COST.deletion + COST.byte_freed * run.bytes /
      math.max(redis.call('XLEN', GROUPS), 1),
  }
end

local function cancel_tasks(run, reason)
  for _, seq in ipairs(redis.call('HKEYS', CANCELLING)) do
    give_up(run, seq, parse_task(redis.call('HGET', CANCELLING, seq)), 'cancelled', reason)
    redis.call('HDEL', CANCELLING, seq)
    if not spend(COST.task) then
      return false
    end
  end
  return true
end

-- The steps above `job.surviving` were discarded before.
local function take_back_examples(job, run)
  return walk_back(job, LEDGER, function(entry, id)
    job.reached_ms = string.match(id, '^%d+')
    local is_delivered = entry.outcome == 'delivered'
    if entry.kind == 'rewind' then
      job.surviving = math.min(job.surviving, entry.step + 0)
    elseif entry.kind == 'train' and is_delivered and entry.step + 0 <= job.surviving then
      if entry.step + 0 <= job.target then
        return true
      end
      redis.call('HSET', AGAIN, entry.seq,
        format_task({ source = entry.source, example = entry.example }))
    end
    if run.has_pools and entry.kind == 'train' and (is_delivered or entry.outcome == 'filtered') then
      write_score(entry.source, entry.example, nil)
    end
    return job.surviving <= job.target
  end)
end

local function step_of_group(run, number)
  return run.start_step + 1 + math.floor((number - 1) / run.groups_per_step)
end

local function id_of_group(run, number)
  return int(step_of_group(run, number)) .. '-' .. int((number - 1) % run.groups_per_step)
end

-- For a user that may not call XSETID. It takes as long as the kept steps are large.
local function move_kept_groups(target)
  local kept = PREFIX .. 'rewinding'
  repeat
    local page = redis.call('XRANGE', GROUPS, '-', int(target), 'COUNT', PAGE)
    for _, entry in ipairs(page) do
      redis.call('XADD', kept, entry[1], unpack(entry[2]))
      redis.call('XDEL', GROUPS, entry[1])
    end
  until #page < PAGE
  redis.call('UNLINK', GROUPS)
  if redis.call('EXISTS', kept) == 1 then
    redis.call('RENAME', kept, GROUPS)
  end
end

-- A stream takes no ID below its last. That cannot be set below the highest that was deleted, which
-- therefore is lowered first.
local function reopen_groups(job, run)
  if redis.pcall('XSETID', GROUPS, int(job.target + 2 ^ 40), 'MAXDELETEDID', '0-1').err then
    move_kept_groups(job.target)
  else
    redis.call('XSETID', GROUPS, id_of_group(run, job.kept))
  end
end

local function discard_groups(job, run)
  if job.groups == job.kept then
    return true
  elseif job.is_emptied then
    redis.call('UNLINK', GROUPS, SIZES)
    redis.call('HSET', RUN, 'stream_bytes', 0)
    return true
  end
  repeat
    local step = int(step_of_group(run, job.groups))
    local size = redis.call('HGET', SIZES, step)
    if size then
      redis.call('HDEL', SIZES, step)
      redis.call('HINCRBY', RUN, 'stream_bytes', int(-size))
    end
    redis.call('XDEL', GROUPS, id_of_group(run, job.groups))
    job.groups = job.groups - 1
    if job.groups == job.kept then
      reopen_groups(job, run)
      return true
    end
  until not spend(job.group_cost)
  return false
end

-- `kept` holds, by kind, the last step whose round stays.
local function is_void(kept, kind, step)
  return kind ~= 'train' and kept[kind] and step + 0 > kept[kind]
end

local function forget_rounds(kept)
  local kinds = {}
  for seq, text in pairs(fields_of(redis.call('HGETALL', AGAIN))) do
    local source, step = string.match(text, '^(%d+) %d+ (%d+)')
    kinds[source] = kinds[source] or describe_source(source)
    if is_void(kept, kinds[source], step) then
      redis.call('HDEL', AGAIN, seq)
    end
  end
  for _, name in ipairs(redis.call('HKEYS', ROUNDS)) do
    if is_void(kept, string.match(name, '^(%a+):(%d+)$')) then
      redis.call('HDEL', ROUNDS, name)
    end
  end
end

-- No void round began before `since_ms`, give or take a change of the clock.
local function discard_evals(job, kept, since_ms)
  return walk_back(job, EVALS, function(entry, id)
    if is_void(kept, entry.kind, entry.step) then
      delete_eval(id, entry)
    end
    return string.match(id, '^%d+') + MAX_CLOCK_STEP_MS < since_ms
  end)
end

local function round_plan(kind)
  local plan = redis.call('HMGET', RUN, kind .. '_interval', kind .. '_size')
  return plan[1] + 0, plan[2] + 0
end
