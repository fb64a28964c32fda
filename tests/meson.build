subdir('bench')
subdir('fuzz')
subdir('programs')

cmocka = dependency('cmocka')
fleet = declare_dependency(sources: files('unit/fleet.c'), dependencies: worker)

# Each name is tests/unit/test_NAME.c, with the folders that it links.
unit_tests = {
  'advantage': [worker],
  'balancer': [broker, sim],
  'dialects': [worker],
  'document': [base],
  'episode': [fleet],
  'fields': [base],
  'file': [base],
  'findings': [proto],
  'flags': [envs, declare_dependency(sources: files('../cli/common/flags.c', '../cli/common/offers.c'))],
  'json': [base],
  'ledger': [proto],
  'load': [broker],
  'log': [base],
  'naming': [fleet],
  'parser': [envs],
  'redis_slots': [proto],
  'redis_url': [base],
  'registry': [envs],
  'reply': [worker],
  'request': [worker],
  'rollout': [worker],
  'rollout_timeout': [fleet],
  'rubric': [envs],
  'schedule': [broker],
  'scheduler': [
    broker,
    declare_dependency(
      sources: files(
        '../cli/supervise/private_redis.c',
        'unit/world.c',
        'unit/world_redis.c',
      ),
      compile_args: build_redis,
    ),
  ],
  'segments': [worker],
  'series': [broker],
  'settings': [
    proto,
    declare_dependency(compile_args: '-DMANUAL="@0@/docs/run-file.md"'.format(meson.project_source_root())),
  ],
  'socket_set': [base],
  'text': [base],
  'time_left': [broker],
  'upstreams': [fleet],
  'upstreams_random': [fleet],
  'wire': [proto],
  'zsock': [base, declare_dependency(link_args: '-Wl,--wrap=zmq_setsockopt,--wrap=zmq_bind')],
}

foreach name, folders : unit_tests
  program = executable('test_' + name, 'unit/test_@0@.c'.format(name), dependencies: [cmocka, folders])
  test(name, program, timeout: 300)
endforeach
