"""A scorer at /score and an MCP server at /mcp. A restart forgets the sessions.

Usage: python -m chaos.service PORT SICKNESS_FILE"""

import sys
import time

from custom_envs import ScriptedMcp, text_result
from mock_model import error

from .scenario import TOOL, score, tool_result
from .serving import serve, sickness_in

SLOW_S = 0.5


def scorer(body, headers):
    return {"score": score(body["completion"][-1]["content"] or "")} if body else {}


def look_up(name, arguments):
    return text_result(tool_result(arguments["example"]))


def unless_sick(route, file):
    def answer(*request):
        sickness = sickness_in(file)
        if sickness.startswith("status_"):
            return error(int(sickness.removeprefix("status_")), "not now")
        if sickness == "slow":
            time.sleep(SLOW_S)
        return route(*request)

    return answer


if __name__ == "__main__":
    port, file = sys.argv[1:]
    routes = {"/score": scorer, "/mcp": ScriptedMcp(look_up, [TOOL])}
    serve(port, None, {path: unless_sick(route, file) for path, route in routes.items()})
