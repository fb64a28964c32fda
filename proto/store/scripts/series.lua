-- Reads rows of the series. ARGV: their fields. Returns the generation, the last whole step, whether
-- nothing more is to come, and the rows.

local run = read_run()
if not run then
  return no_run('check its name and the Redis URL')
end
local whole_step, kept = series_extent(run)
local rows = {}
for i, field in ipairs(ARGV) do
  local is_void = kept and string.match(field, '^%d+') + 0 > kept
  rows[i] = not is_void and redis.call('HGET', SERIES, field) or ''
end
local is_final = run.state ~= 'running' and redis.call('XLEN', FIGURES) == 0
return { run.generation, is_final and run.full_step or whole_step, is_final and 1 or 0, rows }
