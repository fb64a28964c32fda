"""The `http` reward, and the Python decorator that serves one."""

import asyncio
import contextlib
import http.client
import json
import signal
import sys
import threading

import numpy as np
import pytest

from custom_envs import is_listening, write_env
from env_commands import jsonl, lines_of, score_rows
from harness import free_port
from mock_model import RESET, SILENCE, Status
from pipeline import Run
from rollq import scorer
from trouble import one_step

ROW = {"completion": "So \\boxed{ B }", "answer": "A", "info": {"level": 3}}
KEY = "key-0123456789"


@contextlib.contextmanager
def serving(function, **options):
    with scorer(function).server(port=0, **options) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


def http_reward(port, **keys):
    return {"type": "http", "url": f"http://127.0.0.1:{port}/score", **keys}


def score_with(rollq, port, status=0, **keys):
    env = write_env(rollq.cwd, reward=[http_reward(port, **keys)])
    return score_rows(rollq, env, [ROW], status=status)[0]


def replying(start_model, reply):
    return start_model(None, routes={"/score": lambda body, headers: reply if body else {}})


def test_the_function_gets_the_transcript_the_answer_and_the_row(rollq):
    seen = []

    def reward(**fields):
        seen.append(fields)
        return np.float32(0.25)

    with serving(reward) as port:
        line = score_with(rollq, port, weight=2)
    assert (line["reward"], line["metrics"]) == (0.5, {"http": 0.25})
    completion = [{"role": "assistant", "content": ROW["completion"]}]
    assert seen == [ROW | {"prompt": [], "completion": completion, "parsed": "B"}]


def test_named_scores_are_weighed_and_kept(rollq):
    async def reward(parsed, info):
        return {"right": parsed == "B", "level": info["level"], "score": 7}

    with serving(reward) as port:
        assert score_with(rollq, port)["reward"] == 7
        line = score_with(rollq, port, name="mine", weights={"right": 1, "level": -0.25})
    assert (line["reward"], line["metrics"]) == (0.25, {"right": 1, "level": 3, "mine": 0.25})


def test_a_text_beside_the_numbers_is_kept_as_a_note(rollq):
    rollq.env["MY_KEY"] = KEY
    with serving(lambda: {"score": 1, "why": f"saw {KEY}"}) as port:
        line = score_with(rollq, port, api_key_var="MY_KEY")
    assert (line["metrics"], line["notes"]) == ({"http": 1}, {"why": "saw " + "*" * len(KEY)})


def test_more_fields_are_sent_when_the_table_asks(rollq):
    with serving(lambda stop, is_truncated="unsent": {"score": is_truncated, "how": stop}) as port:
        assert "add `fields = ['stop']`" in score_with(rollq, port, status=1)["error"]
        line = score_with(rollq, port, fields=["stop", "is_truncated"])
    assert (line["reward"], line["notes"]) == (0, {"how": "answered"})
    with serving(lambda group, answer: [member["parsed"] > answer for member in group]) as port:
        assert score_with(rollq, port, fields=["group"])["reward"] == 1
        env = write_env(rollq.cwd, reward=[http_reward(port, fields=["tokens"])])
        assert "the choices are: input_tokens" in rollq("env", "check", env, status=2).stderr


SIGNALLING = """
import signal, sys, rollq

{}def reward():
    try:
        signal.signal(signal.SIGALRM, signal.SIG_IGN)
    except ValueError:
        return 0
    return 1

signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits SIG_IGN.
rollq.scorer(reward).serve(port=int(sys.argv[1]))
"""


@pytest.mark.parametrize("kind", ["", "async "], ids=["plain", "async"])
def test_a_served_function_may_use_signals(rollq, kind):
    port = free_port()
    server = rollq.start_program(sys.executable, "-c", SIGNALLING.format(kind), port)
    server.wait_for(lambda: is_listening(port), "open port")
    lines = score_rows(rollq, write_env(rollq.cwd, reward=[http_reward(port)]), [ROW] * 2)
    assert [line["reward"] for line in lines] == [1, 1]
    server.signal(signal.SIGINT)
    server.wait()


def test_async_calls_share_one_loop_and_so_a_semaphore(rollq):
    semaphore, loops = asyncio.Semaphore(1), set()

    async def reward():
        loops.add(asyncio.get_running_loop())
        async with semaphore:
            await asyncio.sleep(0)
        return 1

    with serving(reward) as port:
        lines = score_rows(rollq, write_env(rollq.cwd, reward=[http_reward(port)]), [ROW] * 4)
    assert ([line["reward"] for line in lines], len(loops)) == ([1] * 4, 1)


@pytest.mark.parametrize(
    "function, message",
    [
        (lambda: 1 / 0, "ZeroDivisionError"),
        (lambda: float("nan"), "returned nan"),
        (lambda: None, "returned None"),
        (lambda: "1", "returned '1'"),
        (lambda: {"score": 1, "other": float("inf")}, "returned inf"),
    ],
)
def test_a_broken_function_is_a_failure(rollq, function, message):
    with serving(function) as port:
        line = score_with(rollq, port, status=1)
    assert line["reward"] is None and message in line["error"]


@pytest.mark.parametrize(
    "reply, message",
    [
        (Status(200, "NaN"), "neither a finite number"),
        (Status(200, "1e999"), "neither a finite number"),
        (Status(200, ""), "neither a finite number"),
        ({"score": None}, "not a number"),
        ({"score": "1"}, "not a number"),
        ({"other": 1}, "left out a score"),
        ({"score": 1, "http": 1}, "two metrics are named"),
        ({"score": 1, "a b": 1}, "whose name is not"),
        ({f"m{n}": 1 for n in range(70)}, "too many"),
        (Status(200, "1" + " " * 2000), "more than `max_reply_bytes`"),
        (Status(404), "check `url`"),
    ],
)
def test_a_reply_that_is_no_score_is_a_failure(rollq, start_model, reply, message):
    line = score_with(rollq, replying(start_model, reply).port, status=1, max_reply_bytes=1500)
    assert line["reward"] is None and message in line["error"]


def test_a_scorer_that_is_down_stops_a_command_before_it_starts(rollq):
    env = write_env(rollq.cwd, reward=[http_reward(free_port())])
    assert "did not answer" in rollq("env", "check", env, status=1).stderr


def test_check_expects_no_gold_answer_of_a_scorer(rollq):
    with serving(lambda completion: len(completion[0]["content"]) / 100) as port:
        env = write_env(rollq.cwd, prompt={"user": "{{q}}"}, reward=[http_reward(port)])
        assert "empty reply                      0.000" in rollq("env", "check", env).stdout


def test_a_key_is_sent_and_required(rollq, monkeypatch):
    monkeypatch.setenv("SERVED_KEY", KEY)
    with serving(lambda: 1, api_key_var="SERVED_KEY") as port:
        env = write_env(rollq.cwd, reward=[http_reward(port, api_key_var="MY_KEY")])
        command = ("score", env, "-")
        assert "set MY_KEY" in rollq(*command, status=2).stderr
        assert "denied access" in rollq(*command, env={"MY_KEY": "wrong"}, status=1).stderr
        result = rollq(*command, env={"MY_KEY": KEY + "\n"}, input=jsonl([ROW]))
    assert lines_of(result.stdout)[0]["reward"] == 1


@pytest.mark.parametrize("code", [400, 500])
def test_a_quoted_key_is_blanked_out(rollq, start_model, code):
    service = replying(start_model, Status(code, f"bad {KEY}"))
    rollq.env["MY_KEY"] = KEY
    line = score_with(rollq, service.port, 1, api_key_var="MY_KEY", api_key_header="X-Key")
    assert "bad ***" in line["error"] and service.all_requests[-1].headers["X-Key"] == KEY


def test_the_decorator_checks_parameters_and_bounds_its_input():
    assert scorer(lambda parsed, scale=2: parsed * scale)(4) == 8
    with pytest.raises(TypeError, match="cannot take `row`"):
        scorer(lambda row: 0)
    with serving(lambda: 1) as port:
        for size, body, status in [(1 << 40, b"", 413), ("-1", b"", 411), (2, b"[]", 400)]:
            with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
                connection.request("POST", "/", body, {"Content-Length": str(size)})
                assert connection.getresponse().status == status


def test_no_fault_of_a_scorer_becomes_a_reward_in_a_run(rollq, redis_server, start_model):
    faults = [Status(500), Status(200, "NaN"), SILENCE, RESET]

    def reward(body, headers):
        return faults.pop() if body and faults else 1

    model = start_model(lambda body, headers: "A", routes={"/score": reward})
    rewards = [http_reward(model.port, timeout_seconds=0.5, max_concurrent=1)]
    env = write_env(rollq.cwd, [{"q": f"{n}?", "a": "A"} for n in range(8)], reward=rewards)
    run = Run(rollq, redis_server.url, model.url, env=[{"id": env}], max_steps=1)
    run.complete("--workers", 1)
    assert not faults
    assert [group["rewards"] for group in run.groups()] == [[1, 1]] * 4


def test_a_fault_that_repeats_costs_one_generation(rollq, redis_server, start_model):
    def reward(info):
        return 1 / int(info["q"][0])

    model = start_model(lambda body, headers: "my reply")
    with serving(reward) as port:
        rows = [{"q": f"{n}?", "a": "A"} for n in range(4)]
        env = [{"id": write_env(rollq.cwd, rows, reward=[http_reward(port)])}]
        settings = {"env": env, "inference": {"max_retries": 0}}
        run = one_step(rollq, redis_server.url, model.url, **settings)
        run.complete("--workers", 1)
    asked = [request.body["messages"][0]["content"] for request in model.requests]
    assert 0 < asked.count("0?") <= 2 * sum(e["example"] == 0 for e in run.ledger())
    assert run.ledger("failed") and not run.ledger("error")
    kept = lines_of(run.command("export", "--failures").stdout)[0]
    assert "ZeroDivisionError" in kept["reason"] and "in reward" in kept["reason"]
    assert "my reply" in json.dumps(kept)


def test_a_refused_key_stops_the_run_and_fails_no_example(
    rollq, redis_server, start_sim, start_model
):
    service = replying(start_model, Status(401, "stale key"))
    env = write_env(rollq.cwd, reward=[http_reward(service.port)])
    run = Run(rollq, redis_server.url, start_sim().url, env=[{"id": env}])
    assert "stale key" in run.complete(status=1).stderr
    assert set(run.outcomes()) == {"cancelled"}
