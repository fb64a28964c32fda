-- Follows common.lua in the two scripts that take back part of a run: rewind.lua and amend.lua.

local PAGE = 64
local ROUND_KINDS = { 'eval', 'val' }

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

local function cancel_open_tasks(run, reason)
  for _, seq in ipairs(redis.call('HKEYS', TASKS)) do
    give_up(run, seq, open_task(seq), 'cancelled', reason)
  end
end

local function take_back_examples(run, target)
  local surviving = math.huge -- Steps above this were discarded before.
  walk_back(LEDGER, function(entry)
    local is_delivered = entry.outcome == 'delivered'
    if entry.kind == 'rewind' then
      surviving = math.min(surviving, entry.step + 0)
    elseif entry.kind == 'train' and is_delivered and entry.step + 0 <= surviving then
      if entry.step + 0 <= target then
        return true
      end
      redis.call('HSET', AGAIN, entry.seq,
        format_task({ source = entry.source, example = entry.example }))
    end
    if run.has_pools and entry.kind == 'train' and (is_delivered or entry.outcome == 'filtered') then
      write_score(entry.source, entry.example, nil)
    end
    return surviving <= target
  end)
end

-- A stream never reuses an ID, and servers differ on XSETID, so the kept steps move to a new one.
local function discard_groups(target)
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
end

-- Discards the steps after `target`, and queues their examples again.
local function discard_steps(run, target)
  take_back_examples(run, target)
  local delivered, bytes = (target - run.start_step) * run.groups_per_step, 0
  if delivered < run.delivered then
    discard_groups(target)
  end
  for step, size in pairs(fields_of(redis.call('HGETALL', SIZES))) do
    if step + 0 > target then
      redis.call('HDEL', SIZES, step)
    else
      bytes = bytes + size
    end
  end
  redis.call('HSET', RUN, 'delivered', int(delivered), 'stream_bytes', int(bytes))
end

-- `kept` holds, by kind, the last step whose round stays.
local function discard_rounds(kept)
  local function is_void(kind, step)
    return kind ~= 'train' and kept[kind] and step + 0 > kept[kind]
  end
  for seq, text in pairs(fields_of(redis.call('HGETALL', AGAIN))) do
    local task = parse_task(text)
    if is_void(task.kind, task.step) then
      redis.call('HDEL', AGAIN, seq)
    end
  end
  for _, name in ipairs(redis.call('HKEYS', ROUNDS)) do
    if is_void(string.match(name, '^(%a+):(%d+)$')) then
      redis.call('HDEL', ROUNDS, name)
    end
  end
  walk_back(EVALS, function(entry, id)
    if is_void(entry.kind, entry.step) then
      redis.call('XDEL', EVALS, id)
    end
  end)
end

local function round_plan(kind)
  local plan = redis.call('HMGET', RUN, kind .. '_interval', kind .. '_size')
  return plan[1] + 0, plan[2] + 0
end
