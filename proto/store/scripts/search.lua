-- Looks through a few of a stream's groups, newest first. Their records are large, so it is few.
--
-- ARGV: the stream, the ID to look before, and the env, step, lowest reward, highest reward and stop
-- reason that are wanted. Each but the first may be ''. Returns where to go on, or '', and for each
-- group that fits its ID and fields without the record.

local MAX_LOOKS, MAX_BYTES = 32, 4 * 1024 * 1024

local stream, before, env, step, lowest, highest, stop = unpack(ARGV)
local is_by_step = stream == 'groups' and step ~= ''
lowest, highest = tonumber(lowest), tonumber(highest)

local function has_reward(rewards)
  for _, reward in ipairs(cjson.decode(rewards)) do
    if reward >= (lowest or reward) and reward <= (highest or reward) then
      return true
    end
  end
  return not lowest and not highest
end

local function fits(group)
  return group.seq and (env == '' or group.env == env) and
    (step == '' or group.step == step) and has_reward(group.rewards) and
    (stop == '' or string.find(group.stops or '', stop, 1, true))
end

local newest = before ~= '' and '(' .. before or is_by_step and step or '+'
local found, looks, bytes = {}, 0, 0
while looks < MAX_LOOKS and bytes < MAX_BYTES do
  local entry = redis.call('XREVRANGE', PREFIX .. stream, newest, is_by_step and step or '-',
    'COUNT', 1)[1]
  if not entry then
    return { '', found }
  end
  local group = fields_of(entry[2])
  newest, looks, bytes = '(' .. entry[1], looks + 1, bytes + #(group.group or '')
  group.step = group.step or stream == 'groups' and string.match(entry[1], '^%d+') or ''
  if fits(group) then
    found[#found + 1] = { 'id', entry[1], 'seq', group.seq, 'env', group.env, 'step', group.step,
      'example', group.example, 'rewards', group.rewards, 'reason', group.reason or '',
      'kind', group.kind or 'train' }
  end
end
return { string.sub(newest, 2), found }
