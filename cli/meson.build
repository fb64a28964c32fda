cli_sources = files(
  'flags.c',
  'main.c',
  'sim.c',
)
