-- Everything a broker does to a run. ARGV: operation, the broker's token, its generation, ...
--
-- Each operation but `claim` returns nil unless this broker still owns this generation of the
-- run. A broker that hears nil forgets what it knows and claims again.

local MAX_ARGUMENTS = 1000
local OWNER, LOCK = PREFIX .. 'owner', PREFIX .. 'lock'
local operation, token = ARGV[1], ARGV[2]
local run = read_run()
local operations = {}

local function snapshot()
  local newest = redis.call('XREVRANGE', LEDGER, '+', '-', 'COUNT', 1)[1]
  return {
    redis.call('HGETALL', RUN), redis.call('HGETALL', CURSOR), redis.call('HGETALL', TASKS),
    redis.call('HGETALL', AGAIN), newest and newest[1] or '0-0', ledger_length(), read_scores(),
  }
end

local function drop_rewound_series()
  local whole_step, kept = series_extent(run)
  local start = tonumber(redis.call('HGET', RUN, 'series_start')) or run.full_step
  for _, field in ipairs(kept and redis.call('HKEYS', SERIES) or {}) do
    if string.match(field, '^%d+') + 0 > kept then
      redis.call('HDEL', SERIES, field)
    end
  end
  redis.call('HSET', RUN, 'series_step', int(whole_step), 'series_generation', run.generation,
    'series_start', int(math.min(start, run.full_step)))
end

-- ARGV: lock_ms, whether to reopen a run that has ended, the run's id and number of amendments,
-- whether steps need confirming, then fields of the run to update. Returns the snapshot, "taken",
-- "rewinding", "amended" or "missing".
local function claim()
  if not read_run(ARGV[6]) then
    return 'missing'
  elseif (redis.call('HGET', RUN, 'amendments') or '0') ~= ARGV[7] then
    return 'amended'
  elseif redis.call('HGET', RUN, 'rewinding') then
    return 'rewinding'
  elseif (redis.call('GET', LOCK) or token) ~= token then
    return 'taken'
  end
  redis.call('SET', LOCK, token, 'PX', ARGV[4])
  redis.call('SET', OWNER, token)
  redis.call('HDEL', RUN, 'set_aside')
  redis.call('HSET', RUN, unpack(ARGV, 9))
  run = read_run()
  if ARGV[8] == '0' then
    redis.call('HDEL', RUN, 'confirmed_step')
  elseif not redis.call('HGET', RUN, 'confirmed_step') then
    redis.call('HSET', RUN, 'confirmed_step', int(run.full_step))
  end
  drop_rewound_series()
  if ARGV[5] == '1' and (run.state == 'failed' or run.full_step < run.max_steps) then
    redis.call('HSET', RUN, 'state', 'running', 'reason', '')
  end
  tell('broker')
  return snapshot()
end

local function delete_step(step)
  local ids = {}
  for index = 1, run.groups_per_step do
    ids[#ids + 1] = int(step) .. '-' .. index - 1
    if #ids == MAX_ARGUMENTS or index == run.groups_per_step then
      redis.call('XDEL', GROUPS, unpack(ids))
      ids = {}
    end
  end
end

-- Discarded entries leave marks in the stream. XTRIM would stop at one, or keep a node that holds
-- nothing else, which Redis 8.8 then refuses to load.
local function trim(version)
  local v = redis.call('HMGET', RUN, 'keep_steps', 'trimmed', 'marked_step')
  local last, freed = version - v[1], 0
  if last <= math.max(v[2], run.start_step) then
    return
  end
  local is_marked = last < (tonumber(v[3]) or 0)
  if not is_marked then
    redis.call('XTRIM', GROUPS, 'MINID', int(last + 1))
  end
  for step = math.max(v[2], run.start_step) + 1, last do
    if is_marked then
      delete_step(step)
    end
    freed = freed + (redis.call('HGET', SIZES, int(step)) or 0)
    redis.call('HDEL', SIZES, int(step))
  end
  redis.call('HSET', RUN, 'trimmed', int(last), 'stream_bytes', int(run.bytes - freed))
end

-- `run.version` is the newest announcement that was accepted, or -1 while one is awaited.
local function accept_version(announced)
  if not announced or announced + 0 == run.version then
    return
  end
  run.version = announced + 0
  redis.call('HSET', RUN, 'version', announced)
  if run.paced then
    trim(run.version)
  end
end

-- ARGV: lock_ms or 0, the last ledger entry seen, how many more to return.
function operations.poll()
  if ARGV[4] ~= '0' then
    redis.call('SET', LOCK, token, 'PX', ARGV[4])
  end
  local policy = redis.pcall('HMGET', POLICY, 'version', 'model', 'labelled')
  local problem = policy[1] and version_problem(run, policy[1])
  if policy.err then
    problem = POLICY .. ' must be a hash; DEL it, and announce with HSET ' .. POLICY .. ' version N'
  end
  if not problem then
    accept_version(policy[1])
  elseif run.state == 'running' then
    close_run(run, 'failed', problem)
  end
  local news = redis.call('XREVRANGE', NEWS, '+', '-', 'COUNT', 1)[1]
  local reason, told, confirmed =
    unpack(redis.call('HMGET', RUN, 'reason', 'told_version', 'confirmed_step'))
  local is_told = policy[1] and policy[1] == told
  return {
    run.state, reason, run.version, policy[2] or '',
    redis.call('XRANGE', LEDGER, '(' .. ARGV[5], '+', 'COUNT', ARGV[6]),
    policy[3] and policy[3] == policy[1] and 1 or 0,
    news and news[1] or '0-0', run.paced and not is_told and 1 or 0,
    confirmed and confirmed + 0 < run.full_step and run.full_step or 0,
  }
end

-- ARGV: the last step whose writes are confirmed.
function operations.confirm()
  redis.call('HSET', RUN, 'confirmed_step', ARGV[4])
  tell('confirmed')
  return 1
end

-- ARGV: the next seq after these; how many cursor fields follow, each with its value; then for
-- each task its seq, its stored form, and the seq that it serves again or 0. Returns the first of those.
function operations.admit()
  if run.state ~= 'running' then
    return 0
  end
  local first_task = 6 + 2 * ARGV[5]
  redis.call('HSET', RUN, 'next_seq', ARGV[4])
  redis.call('HSET', CURSOR, unpack(ARGV, 6, first_task - 1))
  for i = first_task, #ARGV, 3 do
    local seq, text, earlier = ARGV[i], ARGV[i + 1], ARGV[i + 2]
    redis.call('HSET', TASKS, seq, text)
    if earlier ~= '0' then
      redis.call('HDEL', AGAIN, earlier)
      local task = parse_task(text)
      if task.held == 1 then
        redis.call('ZADD', HELD, int(task.version + 1 + run.bound), seq)
      end
    end
  end
  return ARGV[4]
end

-- ARGV: seq, ending, reason. A task that has ended meanwhile is left alone.
function operations.withdraw()
  local task = open_task(ARGV[4])
  if task then
    give_up(run, ARGV[4], task, ARGV[5], ARGV[6])
  end
  return 1
end

-- ARGV: state, reason.
function operations.close()
  if run.state == 'running' then
    close_run(run, ARGV[4], ARGV[5])
  end
  return 1
end

-- ARGV: how many acknowledged writes Redis has lost.
function operations.report_loss()
  return redis.call('HINCRBY', RUN, 'lost_writes', ARGV[4])
end

-- ARGV: a JSON list of the upstreams that workers have set aside.
function operations.set_aside()
  if ARGV[4] == '[]' then
    return redis.call('HDEL', RUN, 'set_aside')
  end
  return redis.call('HSET', RUN, 'set_aside', ARGV[4])
end

-- ARGV: the step that is now whole, or ''; the first entry of `figures` that is not yet folded;
-- then pairs of a row's field and what to add to it.
function operations.fold()
  for i = 6, #ARGV, 2 do
    local row = cjson.decode(redis.call('HGET', SERIES, ARGV[i]) or '{}')
    for name, more in pairs(cjson.decode(ARGV[i + 1])) do
      local sum = row[name] or { 0, 0 }
      row[name] = { sum[1] + more[1], sum[2] + more[2] }
    end
    redis.call('HSET', SERIES, ARGV[i], cjson.encode(row))
  end
  redis.call('XTRIM', FIGURES, 'MINID', ARGV[5])
  if redis.call('XLEN', FIGURES) == 0 then
    redis.call('DEL', FIGURES) -- With any marks of an amendment; see trim.
  end
  if ARGV[4] ~= '' then
    redis.call('HSET', RUN, 'series_step', ARGV[4])
  end
  return 1
end

-- ARGV: a source, and all its scores.
function operations.set_scores()
  redis.call('SET', SCORES .. ARGV[4], ARGV[5])
  return 1
end

function operations.release()
  return redis.call('DEL', LOCK)
end

if operation == 'claim' then
  return claim()
elseif run and run.generation == ARGV[3] and redis.call('GET', OWNER) == token then
  return operations[operation]()
end
return nil
