"""Tools in a user's environment: MCP servers, and those of Bio-Search."""

import json
import re
import shutil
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
from harness import ROOT, free_port, wait_until
from mock_model import SILENCE, Status, is_probe, tool_call
from pipeline import Gate, Run

KEY = "key-0123456789"


def mcp_env(rollq, model, **keys):
    return write_env(rollq.cwd, tools=[{"url": f"http://127.0.0.1:{model.port}/mcp", **keys}])


@pytest.mark.parametrize("options", [{}, {"events": True}, {"stateless": True}], ids=str)
def test_tools_are_listed_offered_and_called(rollq, start_model, options):
    server = ScriptedMcp(
        lambda name, arguments: text_result(f"{name}\n{arguments}"), "cab", **options
    )
    model = start_model(calling(("c", {"x": "é"}), ("a", "")), routes={"/mcp": server})
    (rollout,) = evaluate(rollq, mcp_env(rollq, model), model)
    assert tool_results(rollout["completion"]) == ["c\n{'x': 'é'}", "a\n{}"]
    assert (rollout["reward"], rollout["metrics"]["total_tool_calls"]) == (1, 2)
    assert model.requests[0].body["tools"] == [
        {"type": "function", "function": {"name": name, "parameters": {"type": "object"}}}
        for name in "abc"
    ]
    assert server.opened == 1


def test_a_reply_may_hold_an_integer_beyond_64_bits(rollq, start_model):
    outcomes = {
        "big": text_result(str(2**70), structuredContent={"result": 2**70}),
        "picky": {"error": {"code": -32602, "message": "too big", "data": 2**70}},
    }
    server = ScriptedMcp(lambda name, arguments: outcomes[name], list(outcomes))
    model = start_model(calling(("big", {}), ("picky", {})), routes={"/mcp": server})
    (rollout,) = evaluate(rollq, mcp_env(rollq, model), model)
    assert tool_results(rollout["completion"]) == [str(2**70), "too big"]


def test_the_models_mistakes_and_a_tools_own_errors_go_back_to_it(rollq, start_model):
    outcomes = {
        "raises": text_result("no such item", isError=True),
        "picky": {"error": {"code": -32602, "message": "x is required"}},
        "mixed": {"result": {"content": [{"type": "image"}, {"resource": {"text": "file"}}]}},
        "typed": {"result": {"content": [], "structuredContent": {"n": 1}}},
    }
    server = ScriptedMcp(lambda name, arguments: outcomes[name], [*outcomes, "hidden"])
    calls = [(name, {}) for name in outcomes] + [("hidden", {}), ("typed", "{"), ("typed", "[]")]
    model = start_model(calling(*calls), routes={"/mcp": server})
    (rollout,) = evaluate(rollq, mcp_env(rollq, model, only=list(outcomes)), model)
    *served, unknown, broken, listed = tool_results(rollout["completion"])
    assert served == ["no such item", "x is required", "[image left out]\nfile", '{"n":1}']
    assert "The tools are: raises, picky, mixed, typed." in unknown
    assert "valid JSON object" in broken and broken == listed
    assert len(server.calls) == 4 and rollout["reward"] == 1


@pytest.mark.parametrize(
    "outcome, message",
    [
        (Status(503), "503"),
        (SILENCE, "Timeout"),
        (text_result("x" * 2000), "more than `max_reply_bytes`"),
        ({"error": {"code": -32603, "message": "database is down"}}, "database is down"),
        (Status(200, "<html>"), "no JSON-RPC response"),
        (Status(404), "check `url`"),
    ],
)
def test_a_servers_fault_is_a_failure(rollq, start_model, outcome, message):
    server = ScriptedMcp(lambda name, arguments: outcome)
    model = start_model(calling(("echo", {})), routes={"/mcp": server})
    timeout = 1 if outcome is SILENCE else 60
    env = mcp_env(rollq, model, timeout_seconds=timeout, max_reply_bytes=1000)
    (rollout,) = evaluate(rollq, env, model, status=1)
    assert rollout.get("reward") is None and message in str(rollout["error"])


def test_a_forgotten_session_is_opened_again(rollq, start_model):
    def forget(name, arguments):
        server.sessions.clear()
        return text_result("done")

    server = ScriptedMcp(forget)
    model = start_model(calling(*[("echo", {})] * 4), routes={"/mcp": server})
    (rollout,) = evaluate(rollq, mcp_env(rollq, model), model)
    assert tool_results(rollout["completion"]) == ["done"] * 4
    assert (server.opened, len(server.calls)) == (4, 4)


def test_slow_calls_are_limited_and_hold_nothing_else_up(rollq, start_model):
    gate = Gate()
    server = ScriptedMcp(lambda name, arguments: gate.hold() or text_result("done"))
    model = start_model(calling(("echo", {})), routes={"/mcp": server})
    env = mcp_env(rollq, model, max_concurrent=2)
    process = rollq.start("eval", env, "-b", model.url, "-m", "mock", "-n", 1, "-r", 6)
    process.wait_for(lambda: len(gate.waiting) >= 2 and len(model.requests) == 6, "held calls")
    assert len(gate.waiting) == 2
    gate.open()
    process.wait()
    assert len(server.calls) == 6


def test_check_names_the_tools_or_what_is_wrong_with_them(rollq, start_model):
    model = start_model(None, routes={"/mcp": ScriptedMcp(None, "ba")})
    url = f"http://127.0.0.1:{model.port}/mcp"

    def check(tools, status):
        result = rollq("env", "check", write_env(rollq.cwd, tools=tools), status=status)
        return result.stdout + result.stderr

    assert "Tools: a, b." in check([{"url": url}], 0)
    assert 'env.toml:5: `tools[0].only` names "c"' in check([{"url": url, "only": ["c"]}], 2)
    assert 'a second tool named "a"' in check([{"url": url}] * 2, 2)
    assert "check `url`" in check([{"url": url + "/wrong"}], 1)
    assert "did not answer" in check([{"url": f"http://127.0.0.1:{free_port()}/mcp"}], 1)


def test_a_worker_needs_only_its_key(rollq, redis_server, start_model):
    server = ScriptedMcp(lambda name, arguments: text_result(f"sent {KEY}"))
    calls = [("search_abstracts", {"query": "patients"}), ("echo", {})]
    model = start_model(calling(*calls), routes={"/mcp": server})
    folder = rollq.cwd / "private-folder"
    folder.mkdir()
    shutil.copy(ROOT / "envs/bio_search/sample.jsonl", folder / "papers.jsonl")
    tools = [
        {"type": "bio_search", "data": "papers.jsonl"},
        {"url": f"http://127.0.0.1:{model.port}/mcp", "api_key_var": "MY_KEY"},
    ]
    env = folder / write_env(folder, tools=tools)
    run = Run(rollq, redis_server.url, model.url, env=[{"id": env}], max_steps=1)
    broker = run.start_broker("--no-trainer", env={"MY_KEY": KEY})
    broker.wait_for(lambda: run.field("state"), "run")
    shutil.rmtree(folder)
    server.names = ["renamed"]

    keyless = run.start_worker()
    assert keyless.wait(None) != 0 and "set MY_KEY" in keyless.log
    run.start_worker(env={"MY_KEY": KEY}).wait()
    broker.wait()

    group = run.groups()[0]["group"]
    assert [tool["function"]["name"] for tool in group["tools"]][2:] == ["get_mesh_terms", "echo"]
    hits, echo = tool_results(group["rollouts"][0]["completion"])
    assert json.loads(hits)[0]["pmid"] and echo == "sent " + "*" * len(KEY)
    keys = {r.headers["Authorization"] for r in model.all_requests if r.path == "/mcp"}
    assert keys == {f"Bearer {KEY}"}
    (frozen,) = [run.redis.get(key) for key in run.redis.keys(run.key("env*"))]
    assert not re.search(rf"{KEY}|private-folder|\.jsonl".encode(), frozen)


def shopper(workers_seen):
    """Asks for a thing that is not sold, then for the price. It gets staplers wrong."""

    def handler(body, headers):
        if is_probe(body):
            return "Hi"
        workers_seen(headers["Authorization"])
        count, item = re.search(r"(\d+) x (\w+)", body["messages"][1]["content"]).groups()
        results = tool_results(body["messages"])
        if len(results) < 2:
            return tool_call("get_price", {"item": item if results else "moon"})
        return f"\\boxed{{{int(count) * int(results[1]) + (item == 'stapler')}}}"

    return handler


def test_the_example_runs_on_two_workers_in_an_empty_folder(rollq, redis_server, start_model):
    example = shutil.copytree(ROOT / "configs/envs/orders", rollq.cwd / "orders")
    definition = (example / "env.toml").read_text()
    for script, usual in (("tools.py", 8101), ("scorer.py", 8100)):
        port = free_port()
        definition = definition.replace(f":{usual}", f":{port}")
        path = {"PYTHONPATH": ROOT / "client"}
        server = rollq.start_program(sys.executable, example / script, port, env=path)
        server.wait_for(lambda port=port: is_listening(port), "open port")
    (example / "env.toml").write_text(definition)
    rollq("run", example / "run.toml", "--check")

    # Each worker has a key of its own, and no reply is given until both have asked.
    seen = set()

    def workers_seen(key):
        seen.add(key)
        wait_until(lambda: len(seen) == 2, "both workers")

    model = start_model(shopper(workers_seen))
    run = Run(rollq, redis_server.url, model.url, env=[{"id": "orders/env.toml"}], max_steps=2)
    broker = run.start_broker("--no-trainer")
    empty = rollq.cwd / "empty"
    empty.mkdir()
    workers = [run.start_worker("-c", 2, cwd=empty, env={"OPENAI_API_KEY": k}) for k in "ab"]
    for process in (broker, *workers):
        process.wait()

    groups = [entry["group"] for entry in run.groups()]
    assert len(groups) == 8 and not list(empty.iterdir())
    for group in groups:
        assert [tool["function"]["name"] for tool in group["tools"]] == ["get_price", "list_items"]
        correct = group["info"]["item"] != "stapler"
        for rollout in group["rollouts"]:
            assert "the shop has no 'moon'" in tool_results(rollout["completion"])[0]
            assert rollout["reward"] == pytest.approx(correct + 0.2)
            assert (rollout["metrics"]["correct"], rollout["metrics"]["looked_up"]) == (correct, 1)
    run.command("audit")
