broker = declare_dependency(
  dependencies: proto,
  link_with: static_library(
    'broker',
    'broker.c',
    'crew.c',
    'member.c',
    'monitor/monitor.c',
    'monitor/tally.c',
    'pacing.c',
    'progress.c',
    'schedule.c',
    'scheduler.c',
    'snapshot.c',
    'yield.c',
    dependencies: proto,
  ),
)
