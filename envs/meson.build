envs_sources = files(
  'boxed.c',
  'env.c',
  'parser.c',
  'registry.c',
  'replies.c',
  'rubric.c',
  'xml.c',
)

# Each folder adds to envs_sources.

envs = declare_dependency(
  dependencies: base,
  link_with: static_library('envs', envs_sources, dependencies: base),
)
