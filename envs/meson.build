envs_sources = files(
  'boxed.c',
  'env.c',
  'env_type.c',
  'frozen.c',
  'parser.c',
  'registry.c',
  'replies.c',
  'rubric.c',
  'saved.c',
  'xml.c',
)

subdir('data')

# Each folder adds to envs_sources.
subdir('arc')
subdir('bio_search')
subdir('contract_nli')
subdir('custom')
subdir('holmes')
subdir('scifact')

envs = declare_dependency(
  dependencies: [base, data],
  link_with: static_library('envs', envs_sources, dependencies: [base, data]),
)
