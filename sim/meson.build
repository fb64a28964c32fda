sim = declare_dependency(
  dependencies: base,
  link_with: static_library(
    'sim',
    'chat_request.c',
    'completion.c',
    'guess_answer.c',
    'guess_call.c',
    'sim.c',
    'tokens.c',
    'words.c',
    dependencies: base,
  ),
)
