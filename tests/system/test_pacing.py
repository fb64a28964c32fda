"""Keeping step with a trainer: admission, staleness, trimming, filtering and evaluations."""

import itertools
import threading
from collections import Counter, defaultdict

import pytest

from harness import wait_until
from mock_model import error, tool_call
from pipeline import BIO_SAMPLE, SAMPLE, Gate, Run, numbered_env, question_number
from trouble import RIGHT, WRONG


def age(entry):
    return int(entry["id"].partition("-")[0]) - 1 - entry["version"]


@pytest.mark.parametrize("level", [0, 2])
def test_work_runs_only_as_far_ahead_as_the_level_allows(rollq, redis_server, start_sim, level):
    run = Run(rollq, redis_server.url, start_sim().url, max_steps=6, max_async_level=level)
    process = run.start()
    process.wait_for_log(f"HSET {run.key('policy')} version 1")
    assert len(run.groups()) == 4 * (level + 1) == len(run.ledger())

    ages = [age(group) for group in run.train(last=5) + run.take(6)]
    assert ages[:12] == [min(step, level) for step in range(3) for _ in range(4)]
    assert level or not any(ages)
    assert run.field("state") == "running"
    run.announce(6)
    process.wait()
    assert [g["id"] for g in run.groups()] == [f"{s}-{i}" for s in (5, 6) for i in range(4)]
    assert run.field("trimmed") == "4"
    run.command("audit")


def test_salt_and_model_follow_the_version_but_a_rollout_keeps_its_salt(
    rollq, redis_server, start_model
):
    gate = Gate()

    def handler(body, headers):
        if body["messages"][-1]["role"] == "tool":
            return r"\boxed{yes}"
        if next(arrivals) == 1:
            gate.hold()
        return tool_call("search_abstracts", {"query": body["cache_salt"]})

    arrivals = itertools.count()
    model = start_model(handler)
    run = Run(rollq, redis_server.url, model.url, env=[BIO_SAMPLE])
    run.configure(batch_size=1, rollouts_per_example=1)
    process = run.start("-w", 1)
    run.take(1)
    run.announce(1, "adapter-1")
    (second,) = run.take(2)
    gate.open()
    (third,) = run.take(3)
    run.announce(3)
    process.wait()

    assert (second["version"], second["group"]["model"]) == (1, "adapter-1")
    assert (third["version"], third["group"]["rollouts"][0]["versions"]) == (0, [0, 1])
    later_turns = [r.body for r in model.requests if r.body["messages"][-1]["role"] == "tool"]
    for body in later_turns:
        assert body["cache_salt"] in body["messages"][-2]["tool_calls"][0]["function"]["arguments"]
    first, new, late = later_turns
    assert first["cache_salt"] == late["cache_salt"] != new["cache_salt"]
    assert [body["model"] for body in later_turns] == ["m", "adapter-1", "adapter-1"]


def test_slow_prompts_keep_their_share_within_the_bound(rollq, redis_server, start_model):
    """A slow prompt answers only when five steps have gone by, or when the run stands still."""
    progress, steps = threading.Condition(), [0]

    def handler(body, headers):
        if (question_number(body["messages"]) or 1) % 10 == 0:
            with progress:
                due = steps[0] + 5
                while steps[0] < due and progress.wait(0.3):
                    pass
        return RIGHT

    env = numbered_env(rollq.cwd, 40)
    run = Run(rollq, redis_server.url, start_model(handler).url, env=[env], max_steps=24)
    run.configure(batch_size=5, rollouts_per_example=1, max_off_policy_steps=2)
    process = run.start()
    groups, kept = [], []
    for step in range(1, 25):
        groups += run.train(step, step)
        kept.append(run.redis.xlen(run.key("groups")))
        with progress:
            steps[0] = step
            progress.notify_all()
    process.wait()

    assert max(map(age, groups)) == 2
    assert run.outcomes()["expired"] > 0 and not run.outcomes()["failed"]
    assert Counter(g["example"] for g in groups) == dict.fromkeys(range(40), 3)
    assert max(kept) <= 5 * 6
    run.command("audit")


def test_a_hopeless_group_is_cancelled_early_and_then_has_a_place_kept(
    rollq, redis_server, start_model
):
    gates, slow = defaultdict(Gate), []

    def handler(body, headers):
        number = question_number(body["messages"])
        slow.append(number)
        if number == slow[0]:
            gates[slow.count(number)].hold()
        return RIGHT

    env = numbered_env(rollq.cwd, 50)
    run = Run(rollq, redis_server.url, start_model(handler).url, env=[env], max_steps=8)
    run.configure(batch_size=2, rollouts_per_example=1, max_off_policy_steps=1)
    process = run.start("-w", 1)
    wait_until(lambda: len(run.groups()) == 3, "every group but the slow one")
    run.announce(1)
    (expired,) = wait_until(lambda: run.ledger("expired"), "the expiry")
    assert (expired["example"], expired["version"]) == (slow[0], 0)

    wait_until(lambda: gates[2].waiting and run.groups(3), "the second try and its neighbour")
    run.announce(2)
    wait_until(lambda: len(slow) == 9 and run.open_tasks() == 3, "the next step's groups to finish")
    process.wait_for_log(f"keeping a place for the slow example {slow[0]} of ai2-arc")
    assert len(run.groups(3)) == 1
    gates[2].open()
    assert run.take(3)[1]["example"] == slow[0]
    run.train(3)
    process.wait()
    gates[1].open()
    own = [entry["outcome"] for entry in run.ledger() if entry["example"] == slow[0]]
    assert own == ["expired", "delivered"]


@pytest.mark.parametrize("level", [0, 1])
def test_oversampled_groups_fill_later_steps_except_at_level_0(
    rollq, redis_server, start_sim, level
):
    sim = start_sim("--jitter", 30)
    run = Run(rollq, redis_server.url, sim.url, env=[numbered_env(rollq.cwd, 99)], max_steps=6)
    run.configure(oversampling_factor=2, max_async_level=level)
    process = run.start()
    groups = run.train()
    process.wait()
    assert len({g["example"] for g in groups}) == 24
    assert any(map(age, groups)) == (level > 0)
    reasons = {entry["reason"] for entry in run.ledger("surplus")}
    assert ("its step is full" in reasons) == (level == 0)
    run.command("audit")


def test_max_inflight_rollouts_caps_what_runs_at_once(rollq, redis_server, start_model):
    gate = Gate()
    model = start_model(lambda body, headers: gate.hold() or RIGHT)
    run = Run(rollq, redis_server.url, model.url, max_inflight_rollouts=6)
    process = run.start("--no-trainer")
    wait_until(lambda: len(gate.waiting) == 6, "six requests")
    assert run.open_tasks() == 3
    gate.open()
    process.wait()


def test_groups_that_finish_together_all_arrive_with_no_further_inference(
    rollq, redis_server, start_model
):
    together = threading.Barrier(24, timeout=60)
    model = start_model(lambda body, headers: f"reply {together.wait()}")
    run = Run(
        rollq, redis_server.url, model.url, env=[numbered_env(rollq.cwd, 50)], max_async_level=2
    )
    process = run.start()
    assert len({g["example"] for g in run.train()}) == 12
    process.wait()
    assert len(model.requests) == 24


@pytest.mark.parametrize(
    ("reply", "words"),
    [(WRONG, "30 all wrong"), (RIGHT, "30 all right"), ("", "30 all unparsable")],
)
def test_a_filter_that_passes_nothing_stops_the_run_and_says_why(
    rollq, redis_server, start_model, reply, words
):
    model = start_model(lambda body, headers: reply)
    run = Run(rollq, redis_server.url, model.url, env=[numbered_env(rollq.cwd, 9)])
    run.configure(
        buffer={"online_difficulty_filtering": True}, broker={"max_filtered_in_a_row": 30}
    )
    assert words in run.complete(status=1).stderr
    assert run.field("state") == "failed" and words in run.field("reason")
    assert not run.groups() and not run.open_tasks()


def test_filtered_groups_are_replaced_until_the_batches_are_full(rollq, redis_server, start_model):
    replies = defaultdict(lambda: itertools.cycle([RIGHT, WRONG]))
    lock = threading.Lock()

    def handler(body, headers):
        number = question_number(body["messages"])
        with lock:
            return next(replies[number]) if number % 10 == 0 else WRONG

    run = Run(rollq, redis_server.url, start_model(handler).url, env=[numbered_env(rollq.cwd, 200)])
    run.configure(buffer={"online_difficulty_filtering": True})
    process = run.start()
    assert [sorted(g["rewards"]) for g in run.train()] == [[0, 1]] * 12
    process.wait()
    assert {(e["reason"], *e["rewards"]) for e in run.ledger("filtered")} == {("all wrong", 0, 0)}
    run.command("audit")


def test_evaluations_run_beside_training_and_stay_out_of_its_stream(rollq, redis_server, start_sim):
    steps, numbered = 20, numbered_env(rollq.cwd, 16)
    run = Run(
        rollq, redis_server.url, start_sim("--jitter", 20, "--tokens", 8).url, max_steps=steps
    )
    run.configure(batch_size=128, rollouts_per_example=16, val={"interval": 5, "num_examples": 3})
    run.configure(
        eval={"interval": 1, "rollouts_per_example": 2, "env": [numbered | {"name": "held-out"}]}
    )
    process = run.start()
    assert {(g["env"], len(g["rewards"])) for g in run.train()} == {("ai2-arc", 16)}
    process.wait()

    rounds = defaultdict(list)
    for entry in run.entries("evals"):
        rounds[entry["kind"], entry["step"]].append(entry)
    assert set(rounds) == {("eval", s) for s in range(21)} | {("val", s) for s in range(0, 21, 5)}
    for (kind, step), (*groups, closing) in rounds.items():
        size = 16 if kind == "eval" else 3
        assert sorted(g["example"] for g in groups) == list(range(size))
        assert (closing["expected"], closing["done"], closing["failed"]) == (size, size, 0)
        versions = [g["version"] for g in groups]
        assert (closing["min_version"], closing["max_version"]) == (min(versions), max(versions))
        assert min(versions) >= step
        for entry in groups:
            assert "segments" not in entry["group"]["rollouts"][0]
            assert kind == "val" or question_number(entry["group"]["prompt"]) == entry["example"]
    run.command("audit")


def test_a_blocking_evaluation_holds_training_and_counts_its_failures(
    rollq, redis_server, start_model
):
    gate = Gate()

    def handler(body, headers):
        number = question_number(body["messages"])
        if number == 0:
            gate.hold()
        return error(400, "no") if number == 1 else RIGHT

    model = start_model(handler)
    evaluation = {"interval": 9, "blocking": True, "env": [numbered_env(rollq.cwd, 3)]}
    run = Run(rollq, redis_server.url, model.url, eval=evaluation, env=[SAMPLE])
    process = run.start()
    wait_until(
        lambda: run.ledger("failed") and run.ledger("delivered"), "the other two evaluations"
    )
    assert run.open_tasks() == 1 and not run.groups()
    gate.open()
    run.train()
    process.wait()
    closing = run.entries("evals")[-1]
    assert (closing["expected"], closing["done"], closing["failed"]) == (3, 2, 1)


@pytest.mark.parametrize(
    ("version", "words"),
    [(1, "rollq rewind test 1"), (9, "above the last full step"), ("two", "whole number")],
)
def test_a_wrong_announcement_stops_the_run_and_names_the_remedy(
    rollq, redis_server, start_sim, version, words
):
    run = Run(rollq, redis_server.url, start_sim().url, max_steps=5)
    process = run.start()
    run.train(last=2)
    run.take(4)
    run.announce(version)
    process.wait(1)
    assert words in process.log

    run.announce(2)
    process = run.start()
    run.train(3)
    process.wait()


def test_a_stream_budget_must_hold_the_window_and_fit_in_redis(rollq, start_redis, start_sim):
    server = start_redis("--maxmemory", "64mb")
    run = Run(
        rollq, server.url, start_sim().url, max_steps=30, redis={"max_stream_bytes": 60 << 20}
    )
    assert "maxmemory" in run.complete(status=2).stderr

    run.configure(redis={"max_stream_bytes": 30_000})
    run.start().wait(1)
    assert "raise it under [redis]" in run.field("reason")
    assert 0 < int(run.field("stream_bytes")) <= 30_000

    run.configure(redis={"max_stream_bytes": 150_000})
    process = run.start()
    run.train()
    process.wait()
    run.command("audit")
