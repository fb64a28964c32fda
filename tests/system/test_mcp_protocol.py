"""What an MCP server's errors and restarts come to, and servers that take no handshake."""

import json
import sys

import pytest

from custom_envs import (
    ScriptedMcp,
    calling,
    evaluate,
    is_listening,
    text_result,
    tool_results,
    write_env,
)
from harness import ROOT, free_port, made_python
from mock_model import Status

CRASH = "Error executing tool echo"
CUT_STREAM = Status(200, ": ping\r\n\r\n", {"Content-Type": "text/event-stream"})
CLOSED = {"error": {"code": -32000, "message": "Connection closed"}}
TERMINATED = Status(500, {"error": {"message": "Session terminated before the request completed"}})
VERSION_KEY = "io.modelcontextprotocol/protocolVersion"

MODERN_PROCESS = f"""
import json, sys
for request in map(json.loads, sys.stdin):
    if request.get("params", dict()).get("_meta", dict()).get("{VERSION_KEY}") != "2026-07-28":
        outcome = dict(error=dict(code=-32602, message="no _meta"))
    elif request["method"] == "tools/list":
        outcome = dict(result=dict(tools=[dict(name="echo", inputSchema=dict())]))
    else:
        outcome = dict(result=dict(content=[dict(type="text", text="done")]))
    print(json.dumps(dict(id=request["id"], **outcome)), flush=True)
"""

OLDER_PROCESS = """
import json, sys
for request in map(json.loads, sys.stdin):
    message = "Unsupported version" if request["method"] == "initialize" else "Not initialized"
    print(json.dumps(dict(id=request["id"], error=dict(code=-32602, message=message))), flush=True)
"""


def play(rollq, start_model, server, *flags, calls=1, status=0, **keys):
    model = start_model(calling(*[("echo", {})] * calls), routes={"/mcp": server})
    env = write_env(rollq.cwd, tools=[{"url": f"http://127.0.0.1:{model.port}/mcp", **keys}])
    (rollout,) = evaluate(rollq, env, model, *flags, status=status)
    return rollout, model


@pytest.mark.parametrize(
    "text, keys, is_scored",
    [
        (CRASH, {}, False),
        (f"{CRASH}: Error executing tool inner", {}, False),
        (f"{CRASH}: no such item", {}, True),
        (CRASH, {"fail_on": "nothing"}, True),
        (f"{CRASH}: no such item", {"fail_on": "error"}, False),
    ],
)
def test_a_tools_crash_is_no_reward(rollq, start_model, text, keys, is_scored):
    server = ScriptedMcp(lambda name, arguments: text_result(text, isError=True))
    rollout, _ = play(rollq, start_model, server, status=int(not is_scored), **keys)
    assert rollout["reward"] == (1 if is_scored else None)
    assert text in str(rollout["completion" if is_scored else "error"])


def test_errors_are_counted_on_request_and_not_guessed_from_a_transcript(rollq, start_model):
    outcomes = [text_result("no", isError=True), text_result(CRASH)]
    outcomes += [{"error": {"code": -32602, "message": "x is required"}}]
    server = ScriptedMcp(lambda name, arguments: outcomes.pop())
    rollout, _ = play(rollq, start_model, server, calls=3, count_errors=True)
    assert (rollout["metrics"]["tool_errors"], rollout["metrics"]["total_tool_calls"]) == (2, 3)
    again = json.loads(rollq("score", "env.toml", "-", input=json.dumps(rollout)).stdout)
    assert again["reward"] == 1 and "tool_errors" not in again["metrics"]


def test_a_call_that_asks_for_more_input_is_a_failure(rollq, start_model):
    server = ScriptedMcp(lambda name, arguments: {"result": {"resultType": "input_required"}})
    rollout, _ = play(rollq, start_model, server, status=1)
    assert "left a call unfinished" in str(rollout["error"])


@pytest.mark.parametrize("session", ["shared", "rollout"])
@pytest.mark.parametrize("cut", [CUT_STREAM, CLOSED, TERMINATED], ids=["stream", "closed", "500"])
def test_a_restart_during_a_call_fails_no_rollout(rollq, start_model, cut, session):
    def restart_once(name, arguments):
        if len(server.calls) > 1:
            return text_result("done")
        server.sessions.clear()
        return cut

    server = ScriptedMcp(restart_once)
    retries = int(cut is TERMINATED and session == "shared")
    rollout, model = play(rollq, start_model, server, "--max-retries", retries, session=session)
    assert tool_results(rollout["completion"]) == ["done"]
    ids = [r.body["id"] for r in model.all_requests if r.body.get("method") == "tools/call"]
    assert ids[-1] != ids[0]
    assert len(model.requests) == (2 if session == "shared" else 3)


def test_a_call_that_is_always_cut_short_fails(rollq, start_model):
    server = ScriptedMcp(lambda name, arguments: CUT_STREAM)
    rollout, _ = play(rollq, start_model, server, status=1)
    assert "without a response" in str(rollout["error"]) and len(server.calls) == 3


def test_an_outage_of_a_server_without_a_handshake_is_waited_out(rollq, start_model):
    outage = [Status(503)] * 4

    def server(body, headers):
        if body["method"] != "tools/list" and model_has_called(body) and outage:
            return outage.pop()
        if body["method"] == "initialize":
            return Status(400, {"id": body["id"], "error": {"code": -32022}})
        listing = {"result": {"tools": [{"name": "echo", "inputSchema": {}}]}}
        outcome = listing if body["method"] == "tools/list" else text_result("done")
        return Status(200, {"id": body["id"], **outcome})

    def model_has_called(body):
        methods.append(body["method"])
        return "tools/call" in methods

    methods = []
    rollout, _ = play(rollq, start_model, server)
    assert tool_results(rollout["completion"]) == ["done"] and not outage


def test_a_refused_handshake_is_reported_as_such(rollq, start_model):
    model = start_model(None, routes={"/mcp": lambda body, _: Status(400, f"no {body['method']}")})
    env = write_env(rollq.cwd, tools=[{"url": f"http://127.0.0.1:{model.port}/mcp"}])
    assert "HTTP 400: no initialize" in rollq("env", "check", env, status=1).stderr


def test_bad_arguments_with_status_400_go_to_the_model(rollq, start_model):
    def server(body, headers):
        if body["method"] == "tools/list":
            tools = [{"name": "echo", "inputSchema": {}}]
            return Status(200, {"id": body["id"], "result": {"tools": tools}})
        code = -32022 if body["method"] == "initialize" else -32602
        return Status(400, {"id": body["id"], "error": {"code": code, "message": "x is required"}})

    rollout, model = play(rollq, start_model, server)
    assert "x is required" in tool_results(rollout["completion"])[0]
    assert [r.body.get("method") for r in model.all_requests].count("tools/call") == 1


@pytest.mark.parametrize("status", [200, 400, None], ids=["200", "400", "process"])
def test_an_older_servers_reason_to_refuse_the_handshake_is_reported(rollq, start_model, status):
    def server(body, headers):
        message = "Unsupported version" if body["method"] == "initialize" else "Not initialized"
        return Status(status, {"id": body["id"], "error": {"code": -32602, "message": message}})

    if status:
        table = {"url": f"http://127.0.0.1:{start_model(None, routes={'/mcp': server}).port}/mcp"}
    else:
        (rollq.cwd / "tools.py").write_text(OLDER_PROCESS)
        table = {"command": [sys.executable, "tools.py"]}
    log = rollq("env", "check", write_env(rollq.cwd, tools=[table]), status=1).stderr
    assert "Unsupported version" in log and "Not initialized" in log


@pytest.mark.parametrize("session", ["shared", "rollout"])
def test_a_process_without_a_handshake(rollq, start_model, session):
    (rollq.cwd / "tools.py").write_text(MODERN_PROCESS)
    tools = [{"command": [sys.executable, "tools.py"], "session": session}]
    model = start_model(calling(("echo", {}), ("echo", {})))
    (rollout,) = evaluate(rollq, write_env(rollq.cwd, tools=tools), model)
    assert tool_results(rollout["completion"]) == ["done"] * 2


def test_the_sdks_server_without_a_handshake(rollq, start_model):
    port, script = free_port(), ROOT / "tests/support/modern_mcp_server.py"
    server = rollq.start_program(made_python("verifiers-0.4"), script, port)
    server.wait_for(lambda: is_listening(port), "open port")
    table = {"url": f"http://127.0.0.1:{port}/mcp"}
    names = ["plain", "世界", " padded", "a\r\nX-Other: 1", "", "=?base64?YQ==?="]
    model = start_model(calling(*(("greet", {"name": name, "times": 2}) for name in names)))
    (rollout,) = evaluate(rollq, write_env(rollq.cwd, tools=[table]), model)
    assert tool_results(rollout["completion"]) == [f"<{name}>" * 2 for name in names]

    env = write_env(rollq.cwd, tools=[table | {"session": "rollout"}])
    assert "remove `session`" in rollq("env", "check", env, status=1).stderr
