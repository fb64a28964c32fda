envs_sources += files(
  'bio_search.c',
  'bm25.c',
  'corpus.c',
  'examples.c',
  'questions.c',
  'tool_source.c',
  'tools.c',
  'topic.c',
)
envs_sources += custom_target(
  input: 'sample.jsonl',
  output: 'sample.h',
  command: [embed, '@OUTPUT@', '@INPUT@'],
)
