-- Reads rows of the series. ARGV: their fields. Returns the generation, the last whole step, the
-- step at which the series began, whether nothing more is to come, whether the run is complete, and
-- the rows.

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
local start = tonumber(redis.call('HGET', RUN, 'series_start')) or run.full_step
local has_ended, is_folded = run.state ~= 'running', redis.call('XLEN', FIGURES) == 0
local is_final = has_ended and (is_folded or redis.call('EXISTS', PREFIX .. 'lock') == 0)
return {
  run.generation, has_ended and is_folded and run.full_step or whole_step, start,
  is_final and 1 or 0, is_folded and run.state == 'complete' and 1 or 0, rows,
}
