"""Inference servers and scorers that misbehave. None of it may become a reward."""

import contextlib
import itertools
import math
from pathlib import Path

import pytest

from harness import wait_until
from mock_model import RESET, SILENCE, Status, Truncated, completion, error, is_probe
from pipeline import Gate, question_number
from trouble import (
    RIGHT,
    WRONG,
    answer_right,
    assert_each_delivered_once,
    holmes_with,
    one_step,
    reasons,
)

# What the server does, and what the log must then say.
MISBEHAVIOURS = {
    "reset": (lambda body: RESET, "retrying"),
    "silent": (lambda body: SILENCE, "Timeout"),
    "429": (lambda body: error(429, "slow down"), "HTTP 429: slow down"),
    "500": (lambda body: error(500, "engine dead"), "HTTP 500: engine dead"),
    "503": (lambda body: Status(503, "no upstream"), "HTTP 503: no upstream"),
    "truncated": (lambda body: Truncated(WRONG), "partial"),
    "not JSON": (lambda body: Status(200, "<html>Sign in</html>"), "retrying"),
    "aborted": (lambda body: completion(body, WRONG, "abort"), "abort"),
    "unfinished": (
        lambda body: {"choices": [{"message": {"content": WRONG}, "finish_reason": None}]},
        "abort",
    ),
}


@pytest.mark.parametrize("name", MISBEHAVIOURS)
def test_a_bad_reply_is_logged_and_asked_for_again(rollq, redis_server, start_model, name):
    misbehave, words = MISBEHAVIOURS[name]
    turns = itertools.count()
    model = start_model(lambda body, headers: misbehave(body) if next(turns) < 2 else RIGHT)
    timeout = {"timeout_seconds": 1} if name == "silent" else None
    run = one_step(rollq, redis_server.url, model.url, inference=timeout)
    assert words in run.complete().stderr
    assert_each_delivered_once(run, range(4))
    assert reasons(run) == []


def test_a_reply_slower_than_the_lease_is_waited_for(rollq, redis_server, start_sim):
    sim = start_sim("--delay", 3000)
    run = one_step(rollq, redis_server.url, sim.url)
    run.complete()
    assert run.outcomes() == {"delivered": 4}


def test_connections_closed_while_idle_cost_nothing(rollq, redis_server, start_model):
    model = start_model(answer_right)
    run = one_step(
        rollq,
        redis_server.url,
        model.url,
        max_steps=2,
        max_async_level=0,
        inference={"max_retries": 0},
    )
    process = run.start()
    run.take(1)
    model.stop()
    model.start()
    run.train()
    process.wait()
    assert run.outcomes() == {"delivered": 8}
    assert "retrying" not in process.log and len(model.requests) == 16


def watches_a_connection(pid, port):
    """Whether one of the process's epoll sets holds a socket connected to that port."""
    sockets = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
    inodes = [int(fields[9]) for fields in sockets if fields[2].endswith(f":{port:04X}")]
    for descriptor in Path(f"/proc/{pid}/fdinfo").iterdir():
        with contextlib.suppress(FileNotFoundError):
            if any(f" ino:{inode:x} " in descriptor.read_text() for inode in inodes):
                return True
    return False


def test_a_connection_closed_while_idle_stops_waking_the_worker(rollq, redis_server, start_model):
    # A reply that is there before libcurl has to wait would leave the connection unwatched.
    gate = Gate()

    def answer(body, headers):
        gate.hold()
        return answer_right(body, headers)

    def is_watched():
        return watches_a_connection(worker.pid, model.port)

    model = start_model(answer)
    run = one_step(rollq, redis_server.url, model.url, 1, 1, max_steps=2, max_async_level=0)
    run.start_broker()
    worker = run.start_worker()
    wait_until(lambda: gate.waiting and is_watched(), "the worker to wait for the reply")
    gate.open()
    run.take(1)

    assert is_watched()
    model.stop()
    wait_until(lambda: not is_watched(), "the worker to stop watching the connection")


@pytest.mark.parametrize("name", ["refused", "silent", "429", "not JSON"])
def test_a_sick_endpoint_is_ejected_probed_and_taken_back(rollq, redis_server, start_model, name):
    well = start_model(answer_right)
    sick = start_model(lambda body, headers: MISBEHAVIOURS[name][0](body))
    if name == "refused":
        sick.stop()
    run = one_step(
        rollq,
        redis_server.url,
        [well.url, sick.url],
        max_steps=3,
        max_async_level=0,
        inference={"timeout_seconds": 0.5} if name == "silent" else None,
    )
    broker, worker = run.start_broker(), run.start_worker()
    run.take(1)
    worker.wait_for_log("it gets no work until it answers again")
    asked = len(sick.requests)
    run.announce(1)
    run.take(2)
    assert len(sick.requests) == asked

    sick.handler = answer_right
    if name == "refused":
        sick.start()
    worker.wait_for_log(f"{sick.url} answers again")
    run.train(2)
    broker.wait()
    assert len(sick.requests) > asked
    assert run.outcomes() == {"delivered": 12}
    assert {reward for entry in run.ledger() for reward in entry["rewards"]} == {1}


def test_with_every_endpoint_down_the_run_waits_and_spends_nothing(
    rollq, redis_server, start_model
):
    model = start_model(lambda body, headers: error(503, "loading weights"))
    run = one_step(rollq, redis_server.url, model.url, groups=16, inference={"max_retries": 1})
    broker = run.start_broker("--no-trainer")
    run.start_worker("-c", 4)
    broker.wait_for_log("waiting for inference, for up to 600 s")
    assert "loading weights" in broker.log
    assert (run.ledger(), run.open_tasks()) == ([], 2)
    model.handler = answer_right
    broker.wait()
    assert_each_delivered_once(run, range(16))
    assert reasons(run) == []


@pytest.mark.parametrize("name", ["refused", "silent", "429"])
def test_an_outage_that_lasts_fails_the_run_which_can_then_be_resumed(
    rollq, redis_server, start_model, name
):
    model = start_model(lambda body, headers: MISBEHAVIOURS[name][0](body))
    if name == "refused":
        model.stop()
    run = one_step(
        rollq,
        redis_server.url,
        model.url,
        broker={"lease_seconds": 2, "outage_seconds": 0.2},
        inference={"timeout_seconds": 0.1} if name == "silent" else None,
    )
    broker, worker = run.start_broker("--no-trainer"), run.start_worker()
    broker.wait(1)
    worker.wait(1)
    assert "outage_seconds" in broker.log and model.url in broker.log
    assert name != "429" or "slow down" in broker.log
    assert run.outcomes() == {"cancelled": 4}

    run.base_url = start_model(answer_right).url
    run.configure(inference=None)
    run.complete()
    assert_each_delivered_once(run, range(4))


@pytest.mark.parametrize("code, message", [(401, "key revoked"), (404, "model `m` is unknown")])
def test_a_refused_key_or_model_stops_the_run_with_the_servers_words(
    rollq, redis_server, start_model, code, message
):
    model = start_model(lambda body, headers: error(code, message))
    run = one_step(rollq, redis_server.url, model.url)
    broker, worker = run.start_broker(), run.start_worker()
    broker.wait(1)
    worker.wait(1)
    assert message in broker.log and message in run.field("reason")
    assert set(run.outcomes()) == {"cancelled"}
    assert len(model.requests) <= 16


def test_an_unloaded_adapter_is_no_error_once_a_new_one_is_named(rollq, redis_server, start_model):
    gate = Gate()

    def answer(body, headers):
        if body["model"] == "adapter-2":
            return RIGHT
        gate.hold()
        return error(404, "The model `m` does not exist.")

    run = one_step(rollq, redis_server.url, start_model(answer).url)
    broker = run.start_broker()
    run.start_worker()
    wait_until(lambda: len(gate.waiting) == 8, "the requests")
    run.announce(0, "adapter-2")
    gate.open()
    run.train()
    broker.wait()
    assert_each_delivered_once(run, range(4))
    assert reasons(run) == []
    assert {entry["group"]["model"] for entry in run.groups()} == {"adapter-2"}


def test_an_example_that_always_fails_is_recorded_and_replaced(rollq, redis_server, start_model):
    asked = []

    def answer(body, headers):
        if is_probe(body):
            return RIGHT
        asked.append(example := question_number(body["messages"]))
        return error(500, "it chokes") if example == asked[0] else RIGHT

    model = start_model(answer)
    run = one_step(
        rollq, redis_server.url, model.url, 50, batch_size=8, inference={"max_retries": 1}
    )
    run.complete()
    assert run.outcomes() == {"delivered": 4, "cancelled": 3, "failed": 1}
    (failed,) = run.ledger("failed")
    assert (failed["example"], failed["rewards"]) == (asked[0], [])
    assert "it chokes (attempt 4 of 4)" in failed["reason"]
    run.command("audit")


def test_one_failing_rollout_never_lifts_the_others_advantage(rollq, redis_server, start_model):
    turns = itertools.count()

    def answer(body, headers):
        return error(500, "oops") if not is_probe(body) and next(turns) in (3, 4) else RIGHT

    run = one_step(
        rollq, redis_server.url, start_model(answer).url, 1, 4, inference={"max_retries": 1}
    )
    run.complete()
    (group,) = run.groups()
    assert [(r["reward"], r["advantage"]) for r in group["group"]["rollouts"]] == [(1, 0)] * 4
    assert [entry["rewards"] for entry in run.ledger("cancelled")] == [[]]


def test_a_run_in_which_everything_fails_stops(rollq, redis_server, start_model):
    model = start_model(lambda body, headers: RIGHT if is_probe(body) else error(400, "bad field"))
    run = one_step(rollq, redis_server.url, model.url)
    assert "bad field" in run.complete(status=1).stderr
    assert run.groups() == []
    run.command("audit")


@pytest.mark.parametrize(
    "verdict", [error(500, "CUDA error"), RESET, None], ids=["500", "reset", "NaN"]
)
def test_a_broken_scorer_gives_no_reward(rollq, redis_server, start_model, verdict):
    asked = []

    def classify(text, scores):
        asked.append(text)
        if text == "Cursed.":
            return verdict or scores | {"scores": [math.nan, math.nan]}
        return scores

    turns = itertools.count()

    def answer(body, headers):
        words = "Cursed." if not is_probe(body) and next(turns) == 0 else "Elementary."
        return f"<ponder>{words}</ponder>\n<verdict>Nobody</verdict>"

    model, env = holmes_with(start_model, answer, classify)
    run = one_step(rollq, redis_server.url, model.url, 1, 4, env=env, inference={"max_retries": 1})
    run.complete()
    (group,) = run.groups()
    assert "Cursed." in asked
    assert [rollout["advantage"] for rollout in group["group"]["rollouts"]] == [0] * 4
    assert [entry["rewards"] for entry in run.ledger("failed")] == [[]]
    assert len(model.requests) == 2 * 4, "the group that failed was generated again"
