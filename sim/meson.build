sim = declare_dependency(
  dependencies: base,
  link_with: static_library(
    'sim',
    'completion.c',
    'guess_answer.c',
    'guess_call.c',
    'request.c',
    'sim.c',
    'tokens.c',
    'words.c',
    dependencies: base,
  ),
)
