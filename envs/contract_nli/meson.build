envs_sources += files('contract_nli.c', 'pairs.c')
envs_sources += custom_target(
  input: 'sample.jsonl',
  output: 'sample.h',
  command: [embed, '@OUTPUT@', '@INPUT@'],
)
