"""Steps that a trainer sees only once replicas or disks have them."""

import signal

import pytest

from harness import TIMEOUT, wait_until
from rollq import Feed, Timeout
from servers import DURABLE, start_pair
from trouble import answer_right, assert_each_delivered_once, one_step


def test_a_step_is_hidden_until_a_replica_has_it(rollq, start_redis, held):
    primary, replica = start_pair(start_redis)
    run = one_step(rollq, primary.url, held.url, redis={"wait_replicas": 1})
    run.configure(broker={"lease_seconds": 30})
    process = run.start("-w", 1)
    held.wait_for(8)
    replica.process.signal(signal.SIGSTOP)
    held.open()
    wait_until(lambda: run.field("delivered") == "4", "the commits")
    with Feed(primary.url, run.name) as feed:
        with pytest.raises(Timeout, match="wait_replicas"):
            feed.take(1, timeout=0.1)
        process.wait_for_log("0 of 1 replicas have them")
        assert feed.info().ready_step == 0
        replica.process.signal(signal.SIGCONT)
        feed.take(1, timeout=TIMEOUT)
        assert replica.client.xlen(run.key("groups")) == 4
        feed.announce(1)
    process.wait()
    assert_each_delivered_once(run, range(4))
    assert len(held.waiting) == 8


def test_confirmation_on_disk_follows_a_rewind_and_can_be_turned_off(
    rollq, start_redis, start_model
):
    server = start_redis(*DURABLE)
    run = one_step(rollq, server.url, start_model(answer_right).url, redis={"wait_aof": True})
    process = run.start("-w", 1)
    with Feed(server.url, run.name) as feed:
        feed.take(1, timeout=TIMEOUT)
        assert run.field("confirmed_step") == "1"
        process.kill()
        feed.rewind(0)
        assert run.field("confirmed_step") == "0"
        run.configure(redis={})
        process = run.start("-w", 1)
        feed.announce(0)
        feed.take(1, timeout=TIMEOUT)
        assert not run.field("confirmed_step")


@pytest.mark.parametrize(
    ("setting", "status", "words"),
    [({"wait_aof": True}, 2, "`appendonly yes`"), ({"wait_replicas": 1}, 1, "0 of 1 replicas")],
)
def test_a_server_that_cannot_confirm_is_refused_at_the_start(
    rollq, redis_server, start_model, setting, status, words
):
    run = one_step(rollq, redis_server.url, start_model(answer_right).url, redis=setting)
    assert words in run.complete(status=status).stderr
    assert not redis_server.client.keys()
