"""Trainers that restart from a checkpoint."""

import json
import os
from collections import Counter

import pytest

from harness import wait_until
from pipeline import Gate, Run, numbered_env, question_number
from rollq import Feed


@pytest.fixture(params=["default", "redis-7"])
def any_redis(request, start_redis):
    """Servers differ in what they allow on a stream whose newest entries were deleted."""
    if request.param == "default":
        return start_redis()
    if "ROLLQ_TEST_REDIS_7" not in os.environ:
        pytest.skip("ROLLQ_TEST_REDIS_7 is not set")
    return start_redis(program=os.environ["ROLLQ_TEST_REDIS_7"])


def examples(groups):
    return Counter(group["example"] for group in groups)


def test_after_a_crash_and_a_rewind_each_prompt_is_trained_on_once(rollq, any_redis, start_model):
    gate = Gate()

    def handler(body, headers):
        if len(model.requests) > 55 and question_number(body["messages"]) % 7 == 0:
            gate.hold()
        return r"\boxed{A}"

    model = start_model(handler)
    run = Run(rollq, any_redis.url, model.url, env=[numbered_env(rollq.cwd, 100)], max_steps=10)
    run.configure(batch_size=10, rollouts_per_example=1, broker={"lease_seconds": 2})
    processes = [run.start_broker(), run.start_worker()]
    history = run.train(last=4)
    lost = run.train(5, 6)
    wait_until(lambda: gate.waiting, "a slow prompt in flight")
    for process in processes:
        process.kill()
    gate.open()
    salts_before = {request.body["cache_salt"] for request in model.requests}

    assert "version 4" in run.command("rewind", 4).stdout
    assert not run.entries("groups", 5) and not run.redis.exists(run.key("policy"))
    processes = [run.start_broker(), run.start_worker()]
    processes[0].wait_for_log("version 4")
    assert not run.open_tasks()
    model.all_requests.clear()
    run.announce(4)
    again = run.train(5)
    for process in processes:
        process.wait()

    assert examples(history + again) == dict.fromkeys(range(100), 1)
    first_served = sorted(again, key=lambda group: group["seq"])[:30]
    assert not examples(lost) - examples(first_served)
    assert {group["generation"] for group in again} == {1}
    assert not salts_before & {request.body["cache_salt"] for request in model.requests}
    assert "discarded by 1 rewind" in run.command("audit").stdout


def test_rewinds_of_a_live_run_keep_earlier_steps_and_redo_evaluations(rollq, any_redis, start_sim):
    run = Run(rollq, any_redis.url, start_sim("--jitter", 20).url, max_steps=10)
    run.configure(env=[numbered_env(rollq.cwd, 40)], eval={"interval": 2, "num_examples": 3})
    process = run.start()
    history = run.train(last=7)
    run.command("rewind", 6)
    assert run.groups(6) == history[20:24]
    run.announce(6)
    run.train(7, 8)
    run.command("rewind", 3)
    run.announce(3)
    history = history[:12] + run.train(4)
    process.wait()

    assert examples(history) == dict.fromkeys(range(40), 1)
    closings = [entry["step"] for entry in run.entries("evals") if "expected" in entry]
    assert sorted(closings) == [0, 2, 4, 6, 8, 10]
    markers = [(e["step"], e["generation"]) for e in run.ledger() if e["kind"] == "rewind"]
    assert markers == [(6, 1), (3, 2)]
    run.command("audit")


def test_start_step_goes_on_where_an_earlier_run_stood(rollq, redis_server, start_sim):
    sim, env = start_sim(), numbered_env(rollq.cwd, 20)
    earlier = Run(rollq, redis_server.url, sim.url, "earlier", env=[env])
    earlier.complete()
    run = Run(rollq, redis_server.url, sim.url, env=[env], start_step=3, max_steps=5)
    process = run.start()
    process.wait_for_log("version 3")
    assert not run.ledger() and not run.open_tasks()
    assert json.loads(run.command("status", "--json").stdout)["version"] is None
    run.announce(3)
    later = run.train(4)
    process.wait()
    assert later[0]["id"] == "4-0"
    assert examples(earlier.groups() + later) == dict.fromkeys(range(20), 1)
    run.command("audit")

    for step in (2, 6, "x"):
        assert "from 3 to the last full step, 5" in run.command("rewind", step, status=2).stderr


def test_a_feed_goes_on_from_the_rewind_and_can_mend_a_malformed_version(
    rollq, redis_server, start_sim
):
    run = Run(rollq, redis_server.url, start_sim().url, max_steps=5)
    run.complete()
    run.announce(1.0)
    with Feed(redis_server.url, run.name) as feed:
        feed.rewind(2)
        run.complete()
        assert [batch.step for batch in feed] == [3, 4, 5]
