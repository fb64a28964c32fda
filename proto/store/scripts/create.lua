-- Creates the run unless it exists, and returns its format and settings as they stand.
--
-- ARGV: the announce script, the rewind script, then the fields of the run's hash.

if redis.call('EXISTS', RUN) == 0 then
  redis.call('HSET', PREFIX .. 'scripts', 'announce', ARGV[1], 'rewind', ARGV[2])
  redis.call('HSET', RUN, unpack(ARGV, 3))
end
return redis.call('HMGET', RUN, 'format', 'settings')
