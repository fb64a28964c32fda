"""A scorer at /score and an MCP server at /mcp. A restart forgets the sessions.

Usage: python -m chaos.service PORT SICKNESS_FILE"""

import sys

from custom_envs import ScriptedMcp, text_result
from mock_model import error

from .scenario import TOOL, score, tool_result
from .serving import serve, sickness_in


def scorer(body, headers):
    return {"score": score(body["completion"][-1]["content"] or "")} if body else {}


def look_up(name, arguments):
    return text_result(tool_result(arguments["example"]))


def unless_sick(route, file):
    return lambda *request: error(503, "not now") if sickness_in(file) else route(*request)


if __name__ == "__main__":
    port, file = sys.argv[1:]
    routes = {"/score": scorer, "/mcp": ScriptedMcp(look_up, [TOOL])}
    serve(port, None, {path: unless_sick(route, file) for path, route in routes.items()})
