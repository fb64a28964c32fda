envs_sources += files('arc.c')
envs_sources += custom_target(
  input: 'sample.jsonl',
  output: 'sample.h',
  command: [embed, '@OUTPUT@', '@INPUT@'],
)
