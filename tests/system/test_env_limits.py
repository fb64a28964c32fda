"""The limits that an [[env]] puts on each rollout."""

import pytest

from harness import wait_until
from hosting import assert_every_episode_is_closed, count_up, events, tally_run
from mock_model import SILENCE, error, is_probe, tool_call
from pipeline import BIO_SAMPLE, SAMPLE, Run
from trouble import RIGHT, reasons

SEARCH = tool_call("search", {"query": "protein"})


def one_rollout(rollq, redis_server, model, env, **settings):
    defaults = {"max_steps": 1, "batch_size": 1, "rollouts_per_example": 1}
    return Run(rollq, redis_server.url, model.url, env=[env], **defaults | settings)


def rollout_of(run):
    return run.groups()[0]["group"]["rollouts"][0]


def test_token_limits_count_each_token_once_and_let_the_turn_end(rollq, redis_server, start_model):
    model = start_model(lambda body, headers: SEARCH)

    def play(name, **limits):
        run = one_rollout(rollq, redis_server, model, BIO_SAMPLE | limits, name=name)
        run.complete()
        rollout = rollout_of(run)
        (segment,) = rollout["segments"]
        turns = sum(message["role"] == "assistant" for message in rollout["completion"])
        return turns, rollout["stop"], rollout["truncated"], sum(segment["mask"]), segment["mask"]

    *_, output, mask = play("free", max_turns=2)
    counts = {"input": len(mask) - output, "output": output, "total": len(mask)}
    for kind, count in counts.items():
        key = f"max_{kind}_tokens"
        assert play(f"{kind}-at", **{key: count})[:3] == (2, "max_tokens", True)
        assert play(f"{kind}-over", **{key: count + 1})[:3] == (3, "max_tokens", True)


def test_an_answer_that_crosses_a_token_limit_is_whole(rollq, redis_server, start_model):
    model = start_model(lambda body, headers: RIGHT)
    run = one_rollout(rollq, redis_server, model, SAMPLE | {"max_total_tokens": 1})
    run.complete()
    assert (rollout_of(run)["stop"], rollout_of(run)["truncated"]) == ("answered", False)


@pytest.mark.parametrize("timeout", [1, {"rollout": 1}])
def test_a_rollout_that_runs_out_of_time_is_scored_as_it_stands(
    rollq, redis_server, start_model, timeout
):
    def answer(body, headers):
        return SILENCE if body["messages"][-1]["role"] == "tool" else SEARCH

    env = BIO_SAMPLE | {"timeout": timeout, "truncation_reward": -1}
    run = one_rollout(rollq, redis_server, start_model(answer), env)
    run.complete()
    rollout = rollout_of(run)
    assert (rollout["stop"], rollout["truncated"], rollout["reward"]) == ("timeout", True, -1)
    assert [message["role"] for message in rollout["completion"]] == ["assistant", "tool"]
    run.command("audit")


def test_an_outage_uses_none_of_a_rollouts_time(rollq, redis_server, start_model):
    refusals = [error(429, "busy", {"Retry-After": "2"})]

    def answer(body, headers):
        if body["messages"][-1]["role"] != "tool":
            return SEARCH
        return refusals.pop() if refusals else RIGHT

    run = one_rollout(rollq, redis_server, start_model(answer), BIO_SAMPLE | {"timeout": 1.5})
    run.complete()
    assert not refusals and rollout_of(run)["stop"] == "answered"


def test_no_reply_in_time_is_an_error(rollq, redis_server, start_model):
    answers = [RIGHT, SILENCE]
    model = start_model(lambda body, headers: RIGHT if is_probe(body) else answers.pop())
    run = one_rollout(rollq, redis_server, model, SAMPLE | {"timeout": 1})
    run.complete()
    assert reasons(run) == [
        "the first reply took over 1 s; see `timeout.rollout` in [[env]] (attempt 1 of 4)"
    ]


@pytest.mark.parametrize(
    "stage, key", [("start", "setup"), ("step", "rollout"), ("score", "scoring")]
)
def test_each_stage_of_a_hosted_episode_has_its_time(rollq, redis_server, start_model, stage, key):
    url, faults = start_model(count_up).url, {"n0": f"{stage} hang"}
    run = tally_run(
        rollq, redis_server.url, url, 1, 1, {"timeout": {key: 1}}, faults=faults, times=1
    )
    run.complete()
    assert len(events(rollq, "fault")) == 1
    if key == "rollout":
        assert (reasons(run), rollout_of(run)["stop"]) == ([], "timeout")
    else:
        assert reasons(run) == [
            f"{key} took over 1 s; see `timeout.{key}` in [[env]] (attempt 1 of 4)"
        ]
    assert_every_episode_is_closed(rollq)


@pytest.mark.parametrize("stage, key", [("start", "setup"), ("step", "rollout")])
def test_a_blocked_host_uses_none_of_its_rollouts_time(
    rollq, redis_server, start_model, stage, key
):
    url, faults = start_model(count_up).url, {"n1": f"{stage} nap"}
    env = {"timeout": {key: 1}, "truncation_reward": -1}
    run = tally_run(rollq, redis_server.url, url, 4, 2, env, faults=faults, times=1)
    run.complete("-w", 1)
    assert len(events(rollq, "fault")) == 1 and reasons(run) == []
    assert [entry["rewards"] for entry in run.groups()] == [[1, 1]] * 4


@pytest.mark.parametrize("max_retries", [0, 5])
def test_max_retries_sets_the_attempts_at_an_example(rollq, redis_server, start_model, max_retries):
    attempts, faults = max_retries + 1, {"n0": "step raise"}
    url, env = start_model(count_up).url, {"max_retries": max_retries}
    run = tally_run(rollq, redis_server.url, url, 1, 1, env, faults=faults, times=attempts)
    run.complete()
    outcomes = [entry["outcome"] for entry in run.ledger()]
    assert outcomes == ["cancelled"] * max_retries + ["failed", "delivered"]
    assert reasons(run)[-1].endswith(f"(attempt {attempts} of {attempts})")
    run.command("audit")


def test_a_lost_worker_uses_none_of_max_retries(rollq, redis_server, held):
    env, broker = SAMPLE | {"max_retries": 0}, {"lease_seconds": 1}
    run = one_rollout(rollq, redis_server, held, env, broker=broker)
    run.start_broker("--no-trainer")
    worker = run.start_worker()
    held.wait_for(1)
    worker.kill()
    (entry,) = wait_until(run.ledger, "the lease's end")
    assert entry["outcome"] == "cancelled" and entry["reason"].endswith("(attempt 1 of 4)")


def test_a_released_run_resumes_without_the_limits_that_it_ignored(
    rollq, released, redis_server, start_model
):
    model = start_model(lambda body, headers: SEARCH)
    limits = {"max_total_tokens": 1, "max_retries": 0, "timeout": {"rollout": 60, "finalize": 1}}
    env = BIO_SAMPLE | {"max_turns": 2} | limits
    one_rollout(released, redis_server, model, env).complete()
    run = one_rollout(rollq, redis_server, model, env, max_steps=2)
    assert "env.max_total_tokens has no effect on this run" in run.complete().stderr
    assert [g["group"]["rollouts"][0]["stop"] for g in run.groups()] == ["max_turns"] * 2
