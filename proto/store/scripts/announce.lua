-- A trainer says which weights are live. A plain HSET does the same; this also checks the
-- version, and works when Redis is full.
--
-- ARGV: the trainer's generation, version, and optionally the model's name (empty to keep it), the
-- run's id, and 1 if the replicas' weights are labelled with this version.

local run = read_run(ARGV[4])
if not run then
  return no_run('start its broker first')
elseif run.generation ~= ARGV[1] then
  return redis.error_reply('REWOUND the run was rewound, and is now at generation ' ..
    run.generation .. '; load the checkpoint that it was rewound to')
end

catch_up_with_trainer(run)
local problem = version_problem(run, ARGV[2])
if problem then
  return redis.error_reply('BADVERSION ' .. problem)
end

redis.call('HSET', POLICY, 'version', ARGV[2])
if ARGV[3] and ARGV[3] ~= '' then
  redis.call('HSET', POLICY, 'model', ARGV[3])
end
if ARGV[5] == '1' then
  redis.call('HSET', POLICY, 'labelled', ARGV[2])
else
  redis.call('HDEL', POLICY, 'labelled')
end
redis.call('HSET', RUN, 'told_version', ARGV[2])
tell('version')
return 1
