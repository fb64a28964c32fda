"""Trainers that restart from a checkpoint."""

import json
from collections import Counter

import pytest

from harness import wait_until
from pipeline import Gate, Run, numbered_env, question_number
from rollq import Feed
from servers import wait_for_replica


@pytest.fixture
def any_redis(any_server, start_redis):
    """Servers differ in what they allow on a stream whose newest entries were deleted."""
    return start_redis(program=any_server)


one_kind_of_server = pytest.mark.parametrize("any_server", ["default"], indirect=True)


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


@pytest.fixture
def large_run(rollq, any_redis, start_sim):
    """Has ended, with 3,000 groups to take back after step 1."""
    run = Run(rollq, any_redis.url, start_sim("--tokens", 1).url, max_steps=4, batch_size=1000)
    run.configure(env=[numbered_env(rollq.cwd, 4000)], rollouts_per_example=1)
    run.configure(inference={"tokens": False})
    run.complete("-w", 1)
    return run


def call_rewind(run, *arguments):
    script = run.redis.hget(run.key("scripts"), "rewind")
    return run.redis.eval(script, 1, run.key("run"), *arguments)


def assert_sound_after_refilling(run, rewinds):
    run.complete("-w", 1)
    assert examples(run.groups()) == dict.fromkeys(range(4000), 1)
    sizes = sum(len(fields[b"group"]) for _, fields in run.redis.xrange(run.key("groups")))
    assert int(run.field("stream_bytes")) == sizes
    assert f"3000 discarded by {rewinds} rewind" in run.command("audit").stdout


def test_a_long_rewind_goes_in_slices_and_copies_no_kept_group(large_run, any_redis):
    run = large_run
    any_redis.client.config_resetstat()
    with Feed(run.redis_url, run.name) as feed:
        assert feed.rewind(1) == 1
    calls = {name: row["calls"] for name, row in any_redis.client.info("commandstats").items()}
    assert calls["cmdstat_eval"] >= 4 and calls["cmdstat_xadd"] == 2
    assert not run.redis.exists(run.key("lock")) and not run.groups(2)
    assert_sound_after_refilling(run, 1)


@one_kind_of_server
@pytest.mark.parametrize("finisher", ["a standing broker", "a new broker", "another rewind"])
def test_a_rewind_whose_caller_is_gone_is_finished_by_the_next(large_run, finisher):
    run = large_run
    if finisher == "a standing broker":
        broker = run.start_broker("--no-trainer", "--stay")
        broker.wait_for_log("staying")
    assert (
        call_rewind(run, 2 if finisher == "another rewind" else 1, run.field("id"), "begin") == -1
    )
    if finisher == "a standing broker":
        broker.wait_for_log("rewound to step 1")
        broker.stop()
    else:
        assert "being rewound" in run.command("audit", status=1).stderr
    if finisher == "another rewind":
        assert "generation 2" in run.command("rewind", 1).stdout
    assert_sound_after_refilling(run, 2 if finisher == "another rewind" else 1)


@one_kind_of_server
def test_a_rewind_whose_beginning_is_lost_begins_again(large_run, any_redis):
    any_redis.client.save()
    with Feed(large_run.redis_url, large_run.name) as feed:
        call_script = feed._store.call_script

        def call_and_forget(*arguments):
            feed._store.call_script = call_script
            answer = call_script(*arguments)
            any_redis.kill()
            any_redis.start()
            return answer

        feed._store.call_script = call_and_forget
        assert feed.rewind(1) == 1
    assert_sound_after_refilling(large_run, 1)


def test_a_rewind_cancels_tasks_and_evaluations_in_slices(rollq, redis_server, start_model):
    def reply(body, headers):
        return "x" * (1 << 20 if body.get("temperature") == 0 else 1)

    run = Run(rollq, redis_server.url, start_model(reply).url, inference={"tokens": False})
    rounds = {"interval": 1, "num_examples": 10, "eval_base_model": False, "blocking": True}
    run.configure(env=[numbered_env(rollq.cwd, 10)], max_steps=1, sampling={"temperature": 1})
    run.configure(eval=rounds | {"sampling": {"temperature": 0}})
    run.complete()
    tasks = dict.fromkeys(range(100, 1100), "0 0 0 0 0 0 0")
    run.redis.hset(run.key("tasks"), mapping=tasks)
    stages, answer = [], call_rewind(run, 0, run.field("id"), "begin")
    while answer < 0:
        stages.append(json.loads(run.field("rewinding"))["stage"])
        assert "being rewound" in run.command("export", "--evals", status=1).stderr
        with Feed(run.redis_url, run.name) as feed:
            assert feed.evals() == []
        answer = call_rewind(run, 1, run.field("id"), "go on")
    assert stages.count(1) >= 2 and stages.count(5) >= 2
    assert sorted(entry["seq"] for entry in run.ledger("cancelled")) == list(tasks)
    assert not run.entries("evals") and run.field("eval_bytes") == "0"


def test_a_rewound_stream_survives_trimming_saving_and_replication(
    rollq, start_redis, any_server, start_sim
):
    """Small entries share a node of the stream, where deleted ones stay between those that live.
    Some servers refuse to load a node that has none left."""
    strict = ("--sanitize-dump-payload", "yes", "--repl-diskless-sync-delay", 0)
    strict += ("--stream-node-max-bytes", "1mb", "--stream-node-max-entries", 12)
    server = start_redis(*strict, program=any_server)
    replica = start_redis(*strict, "--replicaof", "127.0.0.1", server.port, program=any_server)
    wait_for_replica(server, replica)
    run = Run(rollq, server.url, start_sim().url, max_steps=6, redis={"keep_steps": 1})
    process = run.start("-w", 1)
    run.train(last=1)
    run.take(3)
    run.command("rewind", 1)
    run.announce(1)
    run.train(2, 2)
    run.take(4)
    process.stop(None)
    assert [group["id"] for group in run.groups()] == [
        f"{s}-{i}" for s in (2, 3, 4) for i in range(4)
    ]
    assert run.redis.xinfo_stream(run.key("groups"))["radix-tree-keys"] == 1
    wait_for_replica(server, replica)
    entries = run.redis.xrange(run.key("groups"))
    assert replica.client.xrange(run.key("groups")) == entries
    server.client.save()
    server.kill()
    server.start()
    assert run.redis.xrange(run.key("groups")) == entries
    process = run.start("-w", 1)
    run.train(3)
    process.wait()
    assert [group["id"] for group in run.groups()] == [f"6-{index}" for index in range(4)]
    run.command("audit")


def test_a_user_that_may_not_call_xsetid_can_rewind(rollq, redis_server, start_sim):
    run = Run(rollq, redis_server.url, start_sim().url, max_steps=12)
    run.complete()
    kept = run.entries("groups", 1, 10)
    redis_server.client.execute_command("ACL SETUSER default -xsetid")
    run.command("rewind", 10)
    assert run.groups() == kept
    run.complete()
    run.command("audit")
