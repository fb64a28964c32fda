/* What MCP's transports share. Every revision with a handshake lists and calls tools alike. */
#pragma once

#define MCP_KIND "MCP server"
#define MCP_GREETING                                                                               \
    "{\"protocolVersion\":\"2025-06-18\",\"capabilities\":{},"                                     \
    "\"clientInfo\":{\"name\":\"rollq\",\"version\":\"1\"}}"
