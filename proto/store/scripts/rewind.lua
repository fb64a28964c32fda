-- Discards the steps after a given one and queues their examples again. Returns the new generation.
--
-- ARGV: the step, and optionally the run's id.

local PAGE = 64

local run = read_run(ARGV[2])
if not run then
  return no_run('check its name and the Redis URL')
end
local target = string.match(ARGV[1], '^%d+$') and ARGV[1] + 0
if not target or target < run.start_step or target > run.full_step then
  return redis.error_reply('BADSTEP the step to rewind to must be from ' .. int(run.start_step) ..
    ' to the last full step, ' .. int(run.full_step))
end

-- Calls `visit` on a stream's entries, newest first, until it returns true.
local function walk_back(stream, visit)
  local before = '+'
  while true do
    local page = redis.call('XREVRANGE', stream, before, '-', 'COUNT', PAGE)
    for _, entry in ipairs(page) do
      if visit(fields_of(entry[2]), entry[1]) then
        return
      end
      before = '(' .. entry[1]
    end
    if #page < PAGE then
      return
    end
  end
end

local function queue_discarded_examples()
  local surviving = math.huge -- Steps above this were discarded by an earlier rewind.
  walk_back(LEDGER, function(entry)
    if entry.kind == 'rewind' then
      surviving = math.min(surviving, entry.step + 0)
    elseif entry.kind == 'train' and entry.outcome == 'delivered' and
      entry.step + 0 <= surviving then
      if entry.step + 0 <= target then
        return true
      end
      redis.call('HSET', AGAIN, entry.seq,
        format_task({ source = entry.source, example = entry.example }))
    end
    return surviving <= target
  end)
end

-- A stream never reuses an ID, and servers differ on XSETID, so the kept steps move to a new one.
local function discard_groups()
  local kept, after = PREFIX .. 'rewinding', '-'
  repeat
    local page = redis.call('XRANGE', GROUPS, after, int(target), 'COUNT', PAGE)
    for _, entry in ipairs(page) do
      redis.call('XADD', kept, entry[1], unpack(entry[2]))
      after = '(' .. entry[1]
    end
  until #page < PAGE
  redis.call('UNLINK', GROUPS)
  if after ~= '-' then
    redis.call('RENAME', kept, GROUPS)
  end

  local bytes = 0
  for step, size in pairs(fields_of(redis.call('HGETALL', SIZES))) do
    if step + 0 > target then
      redis.call('HDEL', SIZES, step)
    else
      bytes = bytes + size
    end
  end
  return bytes
end

-- Later rounds measured weights that no longer exist. They fall due again.
local function discard_evaluations()
  for seq, text in pairs(fields_of(redis.call('HGETALL', AGAIN))) do
    if parse_task(text).step > target then
      redis.call('HDEL', AGAIN, seq)
    end
  end
  for _, name in ipairs(redis.call('HKEYS', ROUNDS)) do
    if string.match(name, '%d+$') + 0 > target then
      redis.call('HDEL', ROUNDS, name)
    end
  end
  walk_back(EVALS, function(entry, id)
    if entry.step + 0 > target then
      redis.call('XDEL', EVALS, id)
    end
  end)
  for _, kind in ipairs({ 'eval', 'val' }) do
    local plan = redis.call('HMGET', RUN, kind .. '_interval', kind .. '_size')
    local position = redis.call('HGET', CURSOR, kind)
    if position then
      local next_round = math.floor(target / plan[1]) + 1
      redis.call('HSET', CURSOR, kind, int(math.min(position, next_round * plan[2])))
    end
  end
end

for _, seq in ipairs(redis.call('HKEYS', TASKS)) do
  give_up(run, seq, open_task(seq), 'cancelled', 'the run was rewound')
end
queue_discarded_examples()
discard_evaluations()
local bytes = discard_groups()

local generation = run.generation + 1
local trimmed = math.min(redis.call('HGET', RUN, 'trimmed'), target)
write_ledger({ kind = 'rewind', generation = generation, step = int(target) })
redis.call('DEL', POLICY)
redis.call('HSET', RUN, 'generation', generation, 'state', 'running', 'reason', '',
  'delivered', int((target - run.start_step) * run.groups_per_step), 'stream_bytes', int(bytes),
  'trimmed', int(trimmed), 'restart_step', int(target), 'version', run.paced and -1 or int(target))
return generation
