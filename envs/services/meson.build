envs_sources += files(
  'jsonrpc.c',
  'mcp.c',
  'mcp_tools.c',
  'scorer.c',
  'service.c',
)
