envs_sources += files('scifact.c', 'thinking.c')
envs_sources += custom_target(
  input: ['sample_claims.jsonl', 'sample_corpus.jsonl'],
  output: 'sample.h',
  command: [embed, '@OUTPUT@', '@INPUT@'],
)
