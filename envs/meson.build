envs_sources = files(
  'boxed.c',
  'env.c',
  'parser.c',
  'registry.c',
  'replies.c',
  'rubric.c',
  'xml.c',
)

subdir('data')

# Each folder adds to envs_sources.

envs = declare_dependency(
  dependencies: [base, data],
  link_with: static_library('envs', envs_sources, dependencies: [base, data]),
)
