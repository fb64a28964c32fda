sim = declare_dependency(
  dependencies: base,
  link_with: static_library(
    'sim',
    'batch.c',
    'chat_request.c',
    'completion.c',
    'guess_answer.c',
    'guess_call.c',
    'load_report.c',
    'prefix_cache.c',
    'sim.c',
    'tokenizer.c',
    'tokens.c',
    'words.c',
    dependencies: base,
  ),
)
