# Each of these folders defines a `struct env_type`, such as ARC_TYPE, and adds to envs_sources.
env_kinds = ['arc', 'bio_search', 'contract_nli', 'scifact', 'holmes', 'custom', 'hosted']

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
subdir('services')

env_types = []
foreach kind : env_kinds
  subdir(kind)
  env_types += 'X(@0@_TYPE)'.format(kind.to_upper())
endforeach
configure_file(output: 'env_kinds.h', configuration: {'EACH_ENV_TYPE(X)': ' '.join(env_types)})

envs = declare_dependency(
  dependencies: [base, data],
  link_with: static_library('envs', envs_sources, dependencies: [base, data, dependency('libpcre2-8')]),
)
