cli_sources = files(
  'env.c',
  'env_check.c',
  'env_tools.c',
  'flags.c',
  'main.c',
  'score.c',
  'sim.c',
)
