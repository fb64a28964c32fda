# With clang's libFuzzer these are fuzzers. Otherwise they replay files, which keeps them building
# and lets the everyday tests run their seeds.
foreach name : ['parsers', 'record', 'reply', 'tools', 'wire']
  executable(
    'fuzz_' + name,
    'fuzz_@0@.c'.format(name),
    'fixture.c',
    get_option('libfuzzer') ? [] : 'replay.c',
    link_args: get_option('libfuzzer') ? '-fsanitize=fuzzer' : [],
    dependencies: worker,
  )
endforeach
