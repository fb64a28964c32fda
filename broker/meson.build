monitor_page_h = custom_target(
  input: [
    'monitor/page/api.js',
    'monitor/page/chart.js',
    'monitor/page/dom.js',
    'monitor/page/icon.svg',
    'monitor/page/index.html',
    'monitor/page/main.js',
    'monitor/page/overview.js',
    'monitor/page/page.css',
    'monitor/page/tables.js',
    'monitor/page/transcript.css',
    'monitor/page/transcript.js',
    'monitor/page/trends.js',
  ],
  output: 'monitor_page.h',
  command: [embed, '@OUTPUT@', '@INPUT@'],
)

monitor_lua_h = custom_target(
  input: 'monitor/find_group.lua',
  output: 'monitor_lua.h',
  command: [embed, '@OUTPUT@', '@INPUT@'],
)

broker = declare_dependency(
  dependencies: proto,
  link_with: static_library(
    'broker',
    'broker.c',
    'claim.c',
    'member.c',
    'monitor/counters.c',
    'monitor/follower.c',
    'monitor/history.c',
    'monitor/monitor.c',
    'monitor/series.c',
    'monitor/site.c',
    'monitor/status.c',
    'monitor/transcripts.c',
    'pacing.c',
    'progress.c',
    'schedule.c',
    'scheduler.c',
    'serve.c',
    'snapshot.c',
    'set_aside.c',
    'stall_watch.c',
    'worker_pool.c',
    monitor_lua_h,
    monitor_page_h,
    dependencies: proto,
  ),
)
