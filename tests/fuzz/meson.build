# With clang's libFuzzer these are fuzzers. Otherwise they replay and mutate files, which keeps them
# building and lets the everyday tests run their seeds.
if get_option('libfuzzer')
  fuzz_main = declare_dependency(link_args: '-fsanitize=fuzzer')
else
  fuzz_main = declare_dependency(link_with: static_library('replay', 'replay.c', dependencies: base))
endif
fuzz_samples = declare_dependency(
  link_with: static_library('fuzz_samples', 'fixture.c', dependencies: envs),
  dependencies: envs,
)
fuzz_checks = declare_dependency(
  link_with: static_library('fuzz_checks', 'checks.c', dependencies: worker),
  dependencies: worker,
)

# Each name is fuzz_NAME.c, with no more than it needs, so that one target builds quickly.
fuzz_targets = {
  'accounts': [proto],
  'cluster': [base],
  'host': [fuzz_checks],
  'metrics': [proto, declare_dependency(sources: files('../../broker/balance/load.c'))],
  'parsers': [fuzz_samples],
  'pattern': [envs],
  'record': [proto],
  'reply': [fuzz_checks, fuzz_samples],
  'tools': [fuzz_samples],
  'wire': [proto],
}

foreach name, folders : fuzz_targets
  executable('fuzz_' + name, 'fuzz_@0@.c'.format(name), dependencies: [fuzz_main, folders])
endforeach
