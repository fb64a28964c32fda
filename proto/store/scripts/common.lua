-- Precedes every script. KEYS[1] is the run's hash, and the other keys are its siblings.
--
-- A task is open while it is in `tasks`. Ending it removes it from there and writes its ledger
-- entry in the same script, which is why every task has exactly one outcome.

local RUN = KEYS[1]
local PREFIX = string.sub(RUN, 1, -#'run' - 1)
local GROUPS, EVALS, LEDGER = PREFIX .. 'groups', PREFIX .. 'evals', PREFIX .. 'ledger'
local TASKS, AGAIN, HELD = PREFIX .. 'tasks', PREFIX .. 'again', PREFIX .. 'held'
local POLICY, CURSOR, ROUNDS = PREFIX .. 'policy', PREFIX .. 'cursor', PREFIX .. 'rounds'
local SIZES, TOTALS, FAILURES = PREFIX .. 'sizes', PREFIX .. 'totals', PREFIX .. 'failures'
local FILTERED, FIGURES, SERIES = PREFIX .. 'filtered', PREFIX .. 'figures', PREFIX .. 'series'
local NEWS = PREFIX .. 'news'
local SCORES = PREFIX .. 'scores:' -- And a source.

-- While a cluster moves the run's slot, its keys are on two nodes, and a script would fail halfway.
-- A key that never exists makes it fail here.
local probe = redis.pcall('EXISTS', RUN, PREFIX .. 'absent')
if type(probe) == 'table' then
  local is_moving = string.find(probe.err, 'cluster') or string.find(probe.err, 'slot')
  return is_moving and redis.error_reply('TRYAGAIN the slot of the run is being moved') or probe
end

local MAX_ATTEMPTS = 4
local MAX_UNFOLDED = '100000' -- A broker of the first release folds none.

-- Lua would print large numbers with an exponent.
local function int(number)
  return string.format('%d', number)
end

-- Wakes those who block on the run. They then read its state, so one entry is enough.
local function tell(what)
  redis.call('XADD', NEWS, 'MAXLEN', 1, '*', 'what', what)
end

local function fields_of(list)
  local fields = {}
  for i = 1, #list, 2 do
    fields[list[i]] = list[i + 1]
  end
  return fields
end

-- A name can be used again once its run is deleted. Given an `id`, any other run counts as none.
local function read_run(id)
  local v = redis.call('HMGET', RUN, 'state', 'generation', 'groups_per_step', 'start_step',
    'max_steps', 'delivered', 'version', 'paced', 'max_async_level', 'max_off_policy_steps',
    'stream_bytes', 'max_stream_bytes', 'id', 'pools', 'format')
  if not v[1] or (id and id ~= v[13]) then
    return nil
  end
  local run = {
    state = v[1], generation = v[2], groups_per_step = v[3] + 0, start_step = v[4] + 0,
    max_steps = v[5] + 0, delivered = v[6] + 0, version = v[7] + 0, paced = v[8] == '1',
    async_level = v[9] + 0, bound = v[10] + 0, bytes = v[11] + 0, max_bytes = v[12] + 0,
    has_pools = v[14] == '1', is_spread = v[15] == '2',
  }
  run.full_step = run.start_step + math.floor(run.delivered / run.groups_per_step)
  return run
end

-- The fields of `struct task_info` in ledger.h, in the order that format 1 stores them.
local TASK_FIELDS = { 'source', 'example', 'step', 'version', 'attempts', 'crashes', 'held' }

-- Returns its kind and its name.
local function describe_source(source)
  return string.match(redis.call('HGET', RUN, 'source:' .. source), '^(%a+) (.*)$')
end

local function parse_task(text)
  local task, next_number = {}, string.gmatch(text, '%d+')
  for _, field in ipairs(TASK_FIELDS) do
    task[field] = next_number() + 0
  end
  task.kind, task.env = describe_source(task.source)
  return task
end

-- A field that is left out is 0.
local function format_task(task)
  local numbers = {}
  for i, field in ipairs(TASK_FIELDS) do
    numbers[i] = int(task[field] or 0)
  end
  return table.concat(numbers, ' ')
end

local function open_task(seq)
  local text = redis.call('HGET', TASKS, seq)
  return text and parse_task(text)
end

-- Every entry has the same fields, which lets Redis store their names once.
local function write_ledger(e)
  redis.call('XADD', LEDGER, '*', 'seq', e.seq or '', 'kind', e.kind, 'generation', e.generation,
    'env', e.env or '', 'example', e.example or '', 'version', e.version or '',
    'step', e.step or '', 'index', e.index or '', 'rewards', e.rewards or '[]',
    'reason', e.reason or '', 'outcome', e.outcome or '', 'source', e.source or '',
    'again', e.again or '', 'cause', e.cause or '')
end

-- With the entries that have been cut.
local function ledger_length()
  return redis.call('XLEN', LEDGER) + (redis.call('HGET', RUN, 'ledger_cut') or 0)
end

-- `entry` holds its fields. Earlier releases did not count their groups.
local function delete_eval(id, entry)
  redis.call('XDEL', EVALS, id)
  if entry.size then
    redis.call('HINCRBY', RUN, 'eval_bytes', '-' .. entry.size)
  end
end

local function count_in_round(run, task, outcome)
  local name = task.kind .. ':' .. task.step
  local round = cjson.decode(redis.call('HGET', ROUNDS, name) or '{"done":0,"failed":0}')
  if outcome == 'delivered' then
    round.done = round.done + 1
    round.low = math.min(round.low or math.huge, task.version)
    round.high = math.max(round.high or 0, task.version)
  else
    round.failed = round.failed + 1
  end
  local expected = redis.call('HGET', RUN, task.kind .. '_size') + 0
  if round.done + round.failed < expected then
    redis.call('HSET', ROUNDS, name, cjson.encode(round))
    return
  end
  redis.call('XADD', EVALS, '*', 'kind', task.kind, 'step', task.step,
    'generation', run.generation, 'expected', expected, 'done', round.done,
    'failed', round.failed, 'min_version', round.low or task.version,
    'max_version', round.high or task.version)
  redis.call('HDEL', ROUNDS, name)
end

-- See scores.h. Without `rewards`, the example has no score.
local function write_score(source, example, rewards)
  local bytes = '\0\0\0\0'
  if rewards then
    local list, sum = cjson.decode(rewards), 0
    for _, reward in ipairs(list) do
      sum = sum + reward
    end
    bytes = struct.pack('<f', sum / #list)
    bytes = bytes == '\0\0\0\0' and '\0\0\0\128' or bytes
  end
  redis.call('SETRANGE', SCORES .. source, int(4 * example), bytes)
end

local function read_scores()
  local list = {}
  while redis.call('HGET', RUN, 'pools') == '1' and redis.call('HGET', RUN, 'source:' .. #list) do
    list[#list + 1] = redis.call('GET', SCORES .. #list) or ''
  end
  return list
end

local IS_IN_SERIES = { delivered = true, filtered = true, expired = true, failed = true }

-- For the broker to fold; see series.h. `task.figures` are the worker's, if it sent any.
local function note_figures(run, task, outcome)
  local is_training = task.kind == 'train'
  local step = is_training and run.full_step + 1 or task.step
  if IS_IN_SERIES[outcome] and step <= run.max_steps then
    local age = is_training and run.paced and step - 1 - task.version or -1
    redis.call('XADD', FIGURES, 'MAXLEN', '~', MAX_UNFOLDED, '*',
      'task', string.format('%s %d %d %d %s', run.generation, step, task.source, age, outcome),
      'figures', task.figures or '')
  end
end

-- The last whole step of the series, and the step after which its rows are void, or false.
-- A rewind leaves those alone, as it may be run by the script that an earlier release stored.
local function series_extent(run)
  local v = redis.call('HMGET', RUN, 'series_step', 'series_generation', 'restart_step')
  local step, is_rewound = tonumber(v[1]) or run.start_step, (v[2] or '0') ~= run.generation
  return is_rewound and math.min(step, v[3] + 0) or step, is_rewound and v[3] + 0
end

-- `entry` holds the outcome and what goes with it. With `again`, the example is served once more.
local function end_task(run, seq, task, entry, again)
  entry.seq, entry.generation = seq, run.generation
  entry.kind, entry.env, entry.source = task.kind, task.env, task.source
  entry.example, entry.version = task.example, task.version
  if task.kind ~= 'train' then
    entry.step = task.step
  end
  local was_held = task.held == 1
  if again then
    -- An example that went wrong loses any place that was kept for it.
    task.held = (entry.outcome == 'expired' or (was_held and not entry.cause)) and 1 or 0
    entry.again = format_task(task)
    redis.call('HSET', AGAIN, seq, entry.again)
  end
  write_ledger(entry)
  note_figures(run, task, entry.outcome)
  redis.call('HDEL', TASKS, seq)
  if was_held then
    redis.call('ZREM', HELD, seq)
  end
  redis.call('HINCRBY', TOTALS, task.kind .. ':' .. entry.outcome, 1)
  if task.kind ~= 'train' and (entry.outcome == 'delivered' or entry.outcome == 'failed') then
    count_in_round(run, task, entry.outcome)
  end
end

-- The endings that say more than their outcome does, and are recorded as its `cause`.
local OUTCOME_OF = {
  error = 'cancelled', crash = 'cancelled', too_long = 'failed',
  all_right = 'filtered', all_wrong = 'filtered', all_unparsable = 'filtered',
  all_alike = 'filtered',
}

-- Ends a task that gave no group. `ending` is one of the names of `enum ending` in ledger.h.
local function give_up(run, seq, task, ending, reason, rewards)
  local outcome, cause = OUTCOME_OF[ending] or ending, OUTCOME_OF[ending] and ending
  if ending == 'error' or ending == 'crash' then
    task.attempts = task.attempts + 1
    task.crashes = task.crashes + (ending == 'crash' and 1 or 0)
    local used, allowed = task.attempts, MAX_ATTEMPTS
    -- An environment's own limit is on errors, so lost workers are then counted apart.
    local max_retries = redis.call('HGET', RUN, 'max_retries:' .. task.source)
    if max_retries and ending == 'error' then
      used, allowed = task.attempts - task.crashes, max_retries + 1
    elseif max_retries then
      used = task.crashes
    end
    outcome = used < allowed and outcome or 'failed'
    reason = reason .. ' (attempt ' .. used .. ' of ' .. allowed .. ')'
  end
  end_task(run, seq, task, { outcome = outcome, cause = cause, reason = reason, rewards = rewards },
    outcome ~= 'failed' and outcome ~= 'filtered')
end

local function close_run(run, state, reason)
  for _, seq in ipairs(redis.call('HKEYS', TASKS)) do
    give_up(run, seq, open_task(seq), state == 'complete' and 'surplus' or 'cancelled',
      'the run ended')
  end
  redis.call('HSET', RUN, 'state', state, 'reason', reason)
  run.state = state
  tell('end')
end

-- Clients run these two, so that they need not know the format.
local function store_scripts(announce, rewind)
  redis.call('HSET', PREFIX .. 'scripts', 'announce', announce, 'rewind', rewind, 'take_id', 1,
    'take_labels', 1)
end

local function no_run(remedy)
  if redis.call('EXISTS', RUN) == 1 then
    return redis.error_reply('NORUN the run was deleted, and another has taken its name')
  end
  return redis.error_reply('NORUN there is no such run; ' .. remedy)
end

local function how_to_rewind(step)
  return '`rollq rewind ' .. string.match(RUN, '{(.*)}') .. ' ' .. step .. '`'
end

-- Says what is wrong with announcing `text`, or returns nil.
local function version_problem(run, text)
  if not string.match(text, '^%d+$') or #text > 15 then
    return 'the policy version must be a whole number of steps; announce one with HSET ' ..
      POLICY .. ' version N'
  end
  local version = text + 0
  if not run.paced then
    return nil
  end
  local lowest = math.max(run.version, redis.call('HGET', RUN, 'restart_step') + 0)
  if version < lowest then
    return 'the policy version was lowered from ' .. int(lowest) .. ' to ' .. text ..
      '; to go back to a checkpoint, first run ' .. how_to_rewind(text)
  end
  if version > run.full_step then
    return 'policy version ' .. text .. ' is above the last full step, ' .. int(run.full_step) ..
      '; announce a step after training on it, or set start_step to begin from a checkpoint'
  end
  return nil
end

-- The broker may not have seen the last announcement yet.
local function catch_up_with_trainer(run)
  local current = redis.call('HGET', POLICY, 'version')
  if current and not version_problem(run, current) then
    run.version = current + 0
  end
end
