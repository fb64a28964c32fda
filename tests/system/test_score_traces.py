"""`rollq score` on the traces.jsonl of verifiers 0.4."""

import json

from custom_envs import write_env
from harness import made_python
from mock_model import Status

WRITE_EPISODES = r"""
from pathlib import Path
from verifiers.v1.episode import WireEpisode
from verifiers.v1.utils.trace_store import write_episode

task = {"type": "Task", "data": {"idx": 7, "prompt": "Question?", "answer": "A"}}

def node(parent, role, content, sampled=False, **more):
    message = {"role": role, "content": content, **more}
    return {"parent": parent, "message": message, "sampled": sampled}

def trace(*nodes, trainable=True, **more):
    agent = {"config": {}, "trainable": trainable}
    return {"task": task, "agent": agent, "nodes": nodes, "ok": True, **more}

def write(*traces, ok=True):
    write_episode(Path(), WireEpisode.model_validate({"task": task, "traces": traces, "ok": ok}))

question = node(None, "user", "Question?")
usage = {"prompt_tokens": 3, "cached_input_tokens": 4, "completion_tokens": 5}
write(trace(
    question,
    node(0, "assistant", r"\boxed{shown}"),
    node(1, "user", "Again?"),
    node(2, "assistant", r"\boxed{dropped}", True),
    node(2, "assistant", None, True, tool_calls=[{"id": "1", "name": "f", "arguments": "{}"}]),
    node(4, "tool", "result", tool_call_id="1"),
    node(5, "assistant", r"\boxed{A}", True),
    calls=[{"usage": usage}, {"usage": usage, "finish_reason": "length"}],
))
write(
    trace(question, node(0, "assistant", r"\boxed{A}", True), trainable=False),
    trace(question, node(0, "assistant", r"\boxed{B}", True)),
)
write(ok=False)
"""


def test_what_verifiers_saved_is_scored(rollq, start_model):
    rollq.start_program(made_python("verifiers-0.4"), "-c", WRITE_EPISODES).wait()
    asked = []
    scorer = start_model(
        None, routes={"/score": lambda body, _: asked.append(body) or Status(200, "0")}
    )
    url = f"http://127.0.0.1:{scorer.port}/score"
    fields = ["input_tokens", "output_tokens", "stop"]
    env = write_env(
        rollq.cwd, reward=[{"type": "exact"}, {"type": "http", "url": url, "fields": fields}]
    )
    lines = map(json.loads, rollq("score", env, "traces.jsonl").stdout.splitlines())
    scores = [(line["example"], line["trace"], line["reward"]) for line in lines]
    assert scores == [(7, 0, 1), (7, 1, 0), (7, 0, None)]
    first = next(filter(None, asked))
    assert [m["role"] for m in first["prompt"]] == ["user", "assistant", "user"]
    assert [m["content"] or "" for m in first["completion"]] == ["", "result", r"\boxed{A}"]
    assert first["completion"][0]["tool_calls"][0]["function"]["name"] == "f"
    assert [first[field] for field in fields] == [14, 10, "max_tokens"]

    saved = (rollq.cwd / "traces.jsonl").read_text()
    for old, new, complaint in [
        ('"answer"', '"target"', "`traces[0].task.data.answer` is missing"),
        ('"parent":4', '"parent":6', "`traces[0].nodes[5].parent` must be"),
    ]:
        assert complaint in rollq("score", env, "-", input=saved.replace(old, new), status=2).stderr
