envs_sources += files('classifier.c', 'culprits.c', 'holmes.c', 'prose.c', 'style.c')
envs_sources += custom_target(
  input: 'sample.jsonl',
  output: 'sample.h',
  command: [embed, '@OUTPUT@', '@INPUT@'],
)
