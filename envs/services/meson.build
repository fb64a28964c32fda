envs_sources += files(
  'http_reward.c',
  'jsonrpc.c',
  'mcp_command.c',
  'mcp_http.c',
  'mcp_modern.c',
  'mcp_stdio.c',
  'mcp_tools.c',
  'scorer.c',
  'service.c',
)
