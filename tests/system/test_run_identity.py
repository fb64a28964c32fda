"""A run's name can be used again, or on another Redis. Nothing crosses between such runs."""

import signal
from pathlib import Path

import pytest
import redis

from harness import free_port, tcp_address, wait_until
from rollq import Feed, Rewound
from trouble import WRONG, HeldModel, answer_right, assert_each_delivered_once, one_step


def delete(run, keep=()):
    run.redis.delete(*set(run.redis.keys(run.key("*"))) - {run.key(k).encode() for k in keep})


def create(run):
    broker = run.start_broker()
    broker.wait_for_log("serving")
    broker.stop()


def test_groups_of_a_deleted_run_stay_out_of_the_next(rollq, redis_server, held, start_model):
    old_model = start_model(lambda body, headers: held.hold() or WRONG)
    run = one_step(rollq, redis_server.url, old_model.url)
    broker, old_worker = run.start_broker("--no-trainer"), run.start_worker("--grace", 600)
    held.wait_for(8)
    broker.kill()
    delete(run)

    # The same seed gives the new run's tasks the same numbers and examples.
    fresh = HeldModel(start_model)
    run.base_url, run.address = fresh.url, tcp_address(free_port())
    broker = run.start_broker("--no-trainer")
    run.start_worker()
    fresh.wait_for(8)
    old_worker.signal()
    old_worker.wait_for_log("draining 4 tasks")
    held.open()
    old_worker.wait()
    late = run.ledger(), run.groups(), run.redis.hgetall(run.key("totals"))
    fresh.open()
    assert late == ([], [], {})
    broker.wait()
    assert_each_delivered_once(run, range(4))


@pytest.mark.parametrize(
    "has_namesake, words", [(True, 'another run named "test"'), (False, 'no run "test"')]
)
def test_a_worker_on_another_redis_is_refused(rollq, start_redis, start_model, has_namesake, words):
    ours, other, model = start_redis(), start_redis(), start_model(answer_right)
    if has_namesake:
        create(one_step(rollq, other.url, model.url))
    run = one_step(rollq, ours.url, model.url)
    broker, stray = run.start_broker("--no-trainer"), run.start_worker("--redis", other.url)
    stray.wait(2)
    assert words in stray.log and other.url in stray.log
    assert (model.requests, run.field("next_seq")) == ([], "1")
    run.start_worker()
    broker.wait()
    assert_each_delivered_once(run, range(4))


@pytest.mark.parametrize("role", ["serving", "standing by"])
def test_a_broker_of_a_deleted_run_leaves_the_next_alone(rollq, redis_server, held, role):
    run = one_step(rollq, redis_server.url, held.url, max_steps=5, broker={"lease_seconds": 600})
    old = first = run.start_broker()
    first.wait_for_log("serving")
    if role == "standing by":
        old = run.start_broker()
        old.wait_for_log(role)
        first.kill()
    old.signal(signal.SIGSTOP)
    wait_until(lambda: ") T " in Path(f"/proc/{old.pid}/stat").read_text(), "the broker to stop")
    delete(run, keep=["owner", "lock"])
    run.configure(max_steps=1)
    run.address = tcp_address(free_port())
    create(run)
    before = run.redis.hgetall(run.key("run")), run.redis.get(run.key("owner"))
    old.signal(signal.SIGCONT)
    old.wait(1)
    assert "is gone from Redis" in old.log
    assert (run.redis.hgetall(run.key("run")), run.redis.get(run.key("owner"))) == before


def test_a_trainer_of_a_deleted_run_leaves_the_next_alone(rollq, redis_server, held):
    run = one_step(rollq, redis_server.url, held.url)
    create(run)
    with Feed(redis_server.url, run.name) as feed:
        old_id = feed.info().id
        delete(run)
        create(run)
        for write in feed.announce, feed.rewind:
            with pytest.raises(Rewound, match="created anew"):
                write(0)

    def call(script, *arguments):
        source = run.redis.hget(run.key("scripts"), script)
        return run.redis.eval(source, 1, run.key("run"), *arguments)

    for arguments in ("announce", 0, 0, "old"), ("rewind", 0):
        with pytest.raises(redis.ResponseError, match="NORUN the run was deleted"):
            call(*arguments, old_id)
    assert (run.field("generation"), run.redis.exists(run.key("policy"))) == ("0", 0)
    call("announce", 0, 0, "new")
    call("announce", 0, 0, "", run.field("id"))
    assert run.redis.hget(run.key("policy"), "model") == b"new"


def test_a_new_run_is_not_made_on_the_remains_of_another(rollq, redis_server, start_model):
    run = one_step(rollq, redis_server.url, start_model(answer_right).url)
    run.complete()
    delete(run, keep=["ledger"])
    assert f"{run.key('ledger')} is left from an earlier run" in run.complete(status=1).stderr
    delete(run)
    run.complete()
    assert_each_delivered_once(run, range(4))
