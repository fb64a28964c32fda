"""Environments of verifiers' classic API, beside verifiers' own runner and when they go wrong."""

import json
import shutil
import sys

import pytest

from env_commands import jsonl, lines_of
from evaluating import saved_rows
from harness import ROOT
from mock_model import error, prompt_ids, tool_call
from trouble import one_step, reasons
from verifiers_parity import Cut, compare, essence, offline, scripted

FILE = "verifiers_envs.py"
BOTH_CALLS = tool_call("divide", {"a": 1, "b": 0}, "first")
BOTH_CALLS["tool_calls"] += tool_call("divide", {"a": 14, "b": 2}, "second")["tool_calls"]

# By the last message of the request.
REPLIES = {
    "single": ["7", Cut("The answer is"), ""],
    "guess": ["7", "1", "2"],
    "not 1": ["7"],
    "not 2": ["3"],
    "not 3": ["4"],
    "0 gone, forget": ["7", "1", "2"],
    "1 gone, not 1": ["7"],
    "1 gone, not 2": [{"content": "3", "reasoning_content": "Perhaps more."}],
    "2 gone, not 3": ["4"],
    "judged": ["7", "seven", "8"],
    "7 for 7": ["1"],
    "seven for 7": ["0.5"],
    "8 for 7": ["0"],
    "divide": [BOTH_CALLS, tool_call("divide", "{broken"), tool_call("nothing", {})],
    "7.0": ["7"],
    "'nothing'": ["I give up."],
    "stack": [tool_call("push", {"item": "a"}), tool_call("push", {"item": "b"}), "No."],
    "stack: a": [tool_call("push", {"item": "c"})],
    "stack: a c": ["Done."],
    "stack: b": ["Done."],
}


def replies(messages):
    said = messages[-1]["content"]
    return ["7"] if said.startswith("draw ") else REPLIES[said]


@pytest.fixture(autouse=True)
def python(rollq, use_python):
    shutil.copy(ROOT / "tests/support" / FILE, rollq.cwd)
    rollq.env |= offline() | {"ROLLQ_HOST_PROCESSES": 1, "PYTHONPATH": rollq.cwd}
    return use_python("verifiers-0.3")


def test_every_kind_gives_what_vf_eval_gives(rollq, start_model):
    args = {"kind": "every_kind", "judge_url": "{url}"}
    rows = compare(rollq, start_model, "verifiers_envs", replies, args, examples=6, rollouts=3)
    rewards = [[row["reward"] for row in rows if row["example_id"] == n] for n in range(6)]
    assert rewards == [
        [-0.25, 0.25, 1.25],
        [0, 1, 1.5],
        [0, 1, 1],
        [0, 0.5, 1],
        [0, 0, 1],
        [0, 1, 2],
    ]

    # The first example's rewards read a column, the token counts and whether the reply was cut.
    (path,) = (rollq.cwd / "results-0").rglob("results.jsonl")
    saved = [row for row in lines_of(path.read_text()) if row["example_id"] == 0]
    args["judge_url"] = start_model(None).url
    scored = rollq("score", FILE, "-", "-a", json.dumps(args), input=jsonl(saved))
    assert [line["metrics"] for line in lines_of(scored.stdout)] == [r["metrics"] for r in saved]
    assert "each line is a group of one" in scored.stderr


def test_a_run_has_exact_tokens_and_waits_for_its_judge(rollq, redis_server, start_model):
    model = start_model(scripted(replies))
    judge = start_model(lambda body, headers: error(503, "still loading"))
    env = {"id": FILE, "args": {"kind": "every_kind", "judge_url": judge.url, "others": ["dated"]}}
    run = one_step(rollq, redis_server.url, model.url, 7, 3, env=[env], broker=None)
    process = run.start("--no-trainer", "-w", 1)
    process.wait_for_log("gave HTTP 503")
    process.wait_for(lambda: len(judge.all_requests) > len(judge.requests) + 2, "three probes")
    judge.handler = scripted(replies)
    process.wait()

    groups = {entry["example"]: entry["group"] for entry in run.groups()}
    assert sorted(groups) == list(range(7)) and not reasons(run)
    assert sorted(rollout["reward"] for rollout in groups[3]["rollouts"]) == [0, 0.5, 1]
    assert [r.body["messages"][-1]["content"] for r in model.requests].count("judged") == 3
    # The worker has drawn this row again, in a process of its own.
    assert groups[6]["rollouts"][0]["reward"] == 1999
    assert "sampling_args (stop) are not applied" in process.log
    assert "timeout_seconds is not applied" in process.log

    def segments(example):
        longest = max(groups[example]["rollouts"], key=lambda r: r["metrics"]["num_turns"])
        return longest, [list(memoryview(s["token_ids"]).cast("I")) for s in longest["segments"]]

    stacking, found = segments(5)
    assert found == [prompt_ids(groups[5]["prompt"] + stacking["completion"])[:-1]]
    turns = [("0 gone, forget", "2"), ("1 gone, not 2", "3"), ("2 gone, not 3", "4")]
    assert segments(2)[1] == [
        prompt_ids([{"role": "user", "content": said}, {"role": "assistant", "content": reply}])[
            :-1
        ]
        for said, reply in turns
    ]
    run.command("audit")


FAILURES = {
    "reward raises": "ZeroDivisionError: no reward today",
    "reward is None": "the reward function reward returned None, not a number",
    "reward is NaN": "not a finite number",
    "reward asks policy": 'calls state["client"] after the rollout',
    "unnamed judge": "ROLLQ_ALLOW_HOSTS=127.1",
    "sandbox at setup": "SandboxError: no sandbox is free",
    "sandbox in tool": "SandboxError: the sandbox has gone",
    "exception": "KeyError: 'no such door'",
    "socket timeout": "TimeoutError: the door is stuck",
    "side call": "leaves out of its trajectory",
}
SCORED = {
    "reward raises once": "done",
    "bad arguments": "try other arguments",
    "child process": "ended by -15",
}


def use_tool(body, headers):
    first, last = body["messages"][0], body["messages"][-1]
    if first is last and first["content"] in FAILURES | SCORED:
        return tool_call("work", {"fault": first["content"]})
    return r"\boxed{\frac{1}{2}}"


def test_what_verifiers_would_score_as_zero_is_a_failure(rollq, start_model):
    model, judge = start_model(use_tool), start_model(use_tool)
    args = json.dumps({"kind": "troubles", "faults": [*SCORED, *FAILURES]})
    # To the host this is a name like any other, and it leads to the mock.
    env = {"UNNAMED_URL": judge.url.replace("127.0.0.1", "127.1")}
    flags = ["-b", model.url, "-n", -1, "-r", 1, "-s"]
    rollq("eval", FILE, "-a", args, *flags, env=env, status=None)
    rows = {row["prompt"][0]["content"]: row for row in saved_rows(rollq)}

    for fault, reason in FAILURES.items():
        assert (
            rows[fault]["reward"] is None and reason in rows[fault]["error"]["error_chain_repr"]
        ), fault
    for fault, said in SCORED.items():
        assert rows[fault]["metrics"].items() >= {"reward": 1, "times_scored": 1}.items(), fault
        assert rows[fault]["completion"][1]["content"] == said
    assert rows["half"]["reward"] == 1
    assert not judge.all_requests
    assert "verifiers_envs.py" in rows["reward raises"]["error"]["error_chain_repr"]
    assert_each_start_was_cleaned_up(rollq)


def assert_each_start_was_cleaned_up(rollq):
    events = [line.split(" ", 1) for line in (rollq.cwd / "events").read_text().splitlines()]
    starts = sorted(fault for event, fault in events if event == "start")
    assert starts and starts == sorted(fault for event, fault in events if event == "cleanup")


INTERRUPT_EACH = """
import asyncio, json, sys
from rollq.host.loading import load

args = {"kind": "faulty", "faults": ["endless", "none"]}
code = {"package": "verifiers_envs"}
host, _ = load({"protocol": 1, "kind": "environment", "code": code, "args": args})

async def play(stop, example, **facts):
    await host.start(stop, example)
    step = asyncio.create_task(host.step(stop, json.loads(sys.argv[1]), **facts))
    await asyncio.wait([step], timeout=0 if stop == "timeout" else None)
    (score,) = await host.score([stop], [stop])
    await host.close(stop)
    print(stop, score["notes"]["stop_condition"], score["reward"], score["metrics"]["num_turns"])

async def main():
    endless, ordinary = await host.examples("train", True)
    await play("timeout", endless)
    await play("max_turns", endless, is_last=True)
    await play("max_tokens", ordinary)
    await play("context", ordinary)
    await asyncio.create_task(host.start("left open", ordinary))
    await host.shut_down()

asyncio.run(main())
"""


def test_a_rollout_at_a_limit_is_cleaned_up_and_scored(rollq, python):
    reply = json.dumps(tool_call("work", {"fault": "none"}))
    process = rollq.start_program(python, "-c", INTERRUPT_EACH, reply)
    process.wait()
    assert process.out.splitlines() == [
        "timeout timeout_reached 1.0 1.0",
        "max_turns max_turns_reached 1.0 1.0",
        "max_tokens max_total_completion_tokens_reached 1.0 1.0",
        "context prompt_too_long 1.0 1.0",
    ]
    assert_each_start_was_cleaned_up(rollq)


LOAD_EACH = """
import json, os, sys
from rollq.host.interface import Refused
from rollq.host.loading import load

for args, variables in json.loads(sys.argv[2]):
    os.environ.update(variables)
    request = {"protocol": 1, "kind": "environment", "code": {"package": sys.argv[1]}}
    try:
        load(request | {"args": args})
        print("loaded")
    except Refused as error:
        print(error)
"""


def test_a_service_that_the_user_has_not_named_is_refused(rollq, python):
    """They are only loaded, which sends nothing."""
    judged = {"kind": "in_group", "member": "judged"}
    cases = [
        (judged, {}, "its judge would send rollouts to api.openai.com"),
        ({"kind": "sandboxed"}, {}, "its sandbox would send rollouts to"),
        ({"kind": "agent"}, {}, "CliAgentEnv cannot be hosted: its agent runs in a remote"),
        ({"kind": "only_a_rubric"}, {}, "returned a Rubric, not a vf.Environment"),
        (judged | {"judge_url": "https://judge.invalid/v1"}, {}, "loaded"),
        (judged, {"ROLLQ_ALLOW_HOSTS": "other.invalid, api.openai.com"}, "loaded"),
    ]
    plan = json.dumps([case[:2] for case in cases])
    process = rollq.start_program(python, "-c", LOAD_EACH, "verifiers_envs", plan)
    process.wait()
    for line, (_, _, expected) in zip(process.out.splitlines(), cases, strict=True):
        assert expected in line


@pytest.mark.parametrize(
    "code, release",
    [
        ("import verifiers as vf\nclass Game(vf.MultiTurnEnv): ...", "verifiers-0.4"),
        ("from verifiers.types import State", "verifiers-0.4"),
        ("from verifiers import Rubric", "verifiers-0.4"),
        ("import verifiers", None),
    ],
)
def test_a_python_without_the_classic_api_is_told_what_to_install(rollq, use_python, code, release):
    python = use_python(release) if release else sys.executable
    (rollq.cwd / "game.py").write_text(code)
    env = {"ROLLQ_PYTHON": python, "PYTHONPATH": ROOT / "client"}
    result = rollq("env", "check", "game.py", env=env, status=2)
    assert f"{python} -m pip install verifiers==0.3.1" in result.stderr


# As vf-eval scored them: the script, the environment's words, the reward, metrics and the stop.
RECORDED = {
    "guess_number": [
        (["7"], ["correct"], 1.5, [1, 1, 1, 1], "solved"),
        (["5", "9", "7"], ["higher", "lower", "correct"], 1, [1, 3, 0, 3], "solved"),
        (
            ["1", "no idea", "2", "7"],
            ["higher", "say a number", "higher"],
            0,
            [0, 2, 0, 4],
            "max_turns_reached",
        ),
    ],
    "counter_tools": [
        (
            [tool_call("add", {"amount": 3}), tool_call("read", {}), "done"],
            ["ok", "5"],
            1,
            [1, 3, 2, 1, 1],
            "no_tools_called",
        ),
        (
            [tool_call("add", {"amount": -1}), tool_call("nope", {}), "gave up"],
            ["amount must be positive", "'nope'"],
            0,
            [0, 3, 2, 1, 0],
            "no_tools_called",
        ),
    ],
}


@pytest.mark.parametrize("name", RECORDED)
def test_recorded_cases_give_their_native_results(rollq, shared, start_model, name):
    scripts = [case[0] for case in RECORDED[name]]

    def next_lines(messages):
        said = [m for m in messages if m["role"] == "assistant"]
        first = said and (said[0] if said[0].get("tool_calls") else said[0]["content"])
        return [s[len(said)] for s in scripts if not said or essence(s[0]) == essence(first)]

    flags = ["-b", start_model(scripted(next_lines)).url, "-n", 1, "-r", len(scripts), "-s"]
    path = shared / "cases/hosted" / f"{name}.py"
    rollq("eval", path, *flags, env={"PYTHONDONTWRITEBYTECODE": 1})
    found = [
        (
            [m["content"] for m in row["completion"] if m["role"] != "assistant"],
            row["reward"],
            list(row["metrics"].values()),
            row["stop_condition"],
        )
        for row in sorted(saved_rows(rollq), key=lambda row: -row["reward"])
    ]
    assert found == [case[1:] for case in RECORDED[name]]
