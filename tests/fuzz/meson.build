# With clang's libFuzzer these are fuzzers. Otherwise they replay files, which keeps them building
# and lets the everyday tests run their seeds.
fuzz_support = static_library(
  'fuzz_support',
  'fixture.c',
  get_option('libfuzzer') ? [] : 'replay.c',
  dependencies: envs,
)

foreach name : ['parsers', 'record', 'reply', 'tools', 'wire']
  executable(
    'fuzz_' + name,
    'fuzz_@0@.c'.format(name),
    link_with: fuzz_support,
    link_args: get_option('libfuzzer') ? '-fsanitize=fuzzer' : [],
    dependencies: worker,
  )
endforeach
