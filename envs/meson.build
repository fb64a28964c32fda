envs_sources = files(
  'env.c',
  'env_type.c',
  'frozen.c',
  'registry.c',
  'saved/rollout.c',
  'saved/trace.c',
  'scoring/boxed.c',
  'scoring/parser.c',
  'scoring/pattern.c',
  'scoring/replies.c',
  'scoring/rubric.c',
  'scoring/xml.c',
  'tool_chat.c',
)

subdir('data')

# Each folder adds to envs_sources.
subdir('arc')
subdir('bio_search')
subdir('contract_nli')
subdir('custom')
subdir('holmes')
subdir('hosted')
subdir('scifact')
subdir('services')

envs = declare_dependency(
  dependencies: [base, data],
  link_with: static_library('envs', envs_sources, dependencies: [base, data, dependency('libpcre2-8')]),
)
