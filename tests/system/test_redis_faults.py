"""A Redis that restarts, fails over, fills up or forgets."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import TIMEOUT, Process, free_port, wait_until
from pipeline import Run, question_number
from proxy import RedisProxy, SlowProxy
from rollq import Feed
from servers import DURABLE, redis_program, start_pair, wait_for_replica
from trouble import RIGHT, answer_right, assert_each_delivered_once, one_step, reasons

PATIENT = {"lease_seconds": 8}


def test_finished_groups_are_held_through_a_restart(rollq, start_redis, held):
    server = start_redis(*DURABLE)
    run = one_step(rollq, server.url, held.url, broker=PATIENT)
    broker, worker = run.start_broker("--no-trainer"), run.start_worker()
    held.wait_for(8)
    server.kill()
    worker.wait_for_log("holding results")
    held.open()
    broker.wait_for_log("waiting for Redis")
    server.start()
    broker.wait()
    worker.wait()
    assert_each_delivered_once(run, range(4))
    assert (reasons(run), len(held.waiting)) == ([], 8)
    assert "persistence" not in broker.log and "acknowledged" not in broker.log


def test_the_broker_gives_up_on_a_redis_that_stays_away(rollq, redis_server, held):
    run = one_step(rollq, redis_server.url, held.url, broker={"outage_seconds": 0.3})
    broker = run.start_broker()
    broker.wait_for_log("serving")
    redis_server.kill()
    broker.wait(1)
    assert "giving up after 0.3 s" in broker.log


@pytest.fixture
def start_sentinel(tmp_path):
    processes = []

    def start(primary):
        port, file = free_port(), tmp_path / "sentinel.conf"
        file.write_text(
            f"bind 127.0.0.1\nport {port}\ndir {tmp_path}\n"
            f"sentinel monitor main 127.0.0.1 {primary.port} 1\n"
            "sentinel down-after-milliseconds main 1500\nsentinel failover-timeout main 3000\n"
        )
        process = Process([redis_program(), file, "--sentinel"], tmp_path / "sentinel")
        processes.append(process)
        process.wait_for(lambda: "+slave" in process.out, "word of the replica")
        return port

    yield start
    for process in processes:
        process.kill()


def test_the_run_follows_a_sentinel_failover(rollq, start_redis, start_sentinel, held):
    primary, replica = start_pair(start_redis)
    run = one_step(rollq, replica.url, held.url, broker=PATIENT)
    run.redis_url = (
        f"redis+sentinel://127.0.0.1:{free_port()},127.0.0.1:{start_sentinel(primary)}/main"
    )
    broker, worker = run.start_broker(), run.start_worker()
    with Feed(run.redis_url, run.name) as feed:
        assert feed.info(TIMEOUT).last_full_step == 0
        held.wait_for(8)
        wait_for_replica(primary, replica)
        primary.kill()
        held.open()
        assert len(feed.take(1, timeout=TIMEOUT).groups) == 4
        feed.announce(1)
    broker.wait()
    worker.wait()
    assert_each_delivered_once(run, range(4))
    assert (reasons(run), len(held.waiting)) == ([], 8)


def count_commands(server, *names):
    stats = server.client.info("commandstats")
    return sum(stats.get(f"cmdstat_{name}", {}).get("calls", 0) for name in names)


def test_tasks_committed_to_a_deposed_primary_are_served_again(rollq, start_redis, held):
    primary, replica = start_pair(start_redis)
    of_broker, of_worker = RedisProxy(primary.port), RedisProxy(primary.port)
    run = one_step(rollq, replica.url, held.url, broker=PATIENT)
    run.redis_url = of_broker.url
    broker = run.start_broker()  # It polls until its trainer first announces.
    run.start_worker("--redis", of_worker.url)
    held.wait_for(8)
    wait_for_replica(primary, replica)
    replica.client.replicaof("NO", "ONE")

    # The broker moves first, and hears from the worker that it holds every task.
    of_broker.target = replica.port
    of_broker.cut()
    wait_until(lambda: count_commands(replica, "xrange") > 20, "the broker to settle there")
    held.open()
    wait_until(lambda: primary.client.xlen(run.key("groups")) == 4, "commits to the old primary")
    of_worker.target = replica.port
    primary.kill()
    run.train()
    broker.wait()
    assert_each_delivered_once(run, range(4))
    of_broker.close()
    of_worker.close()


def test_a_full_redis_stops_work_and_loses_none(rollq, redis_server, held):
    run = one_step(rollq, redis_server.url, held.url, groups=32, broker=PATIENT)
    broker, worker = run.start_broker("--no-trainer"), run.start_worker("-c", 8)
    held.wait_for(8)
    redis_server.client.config_set("maxmemory", 1)
    held.open()
    broker.wait_for_log("waiting for Redis")
    assert "maxmemory" in broker.log
    # Credit returns with each reply, so a few more may begin before the first refusal.
    assert not run.ledger() and len(held.waiting) <= 32
    redis_server.client.config_set("maxmemory", 0)
    broker.wait()
    assert_each_delivered_once(run, range(32))
    assert (reasons(run), len(held.waiting)) == ([], 64)
    assert worker.log.count("Redis refuses results") == 1


def test_a_redis_that_stays_too_full_for_a_group_fails_the_run(rollq, start_redis, start_model):
    server = start_redis("--maxmemory", "64mb")
    model = start_model(lambda body, headers: "x" * (4 << 20))
    settings = {"broker": {"lease_seconds": 2, "outage_seconds": 1}, "inference": {"tokens": False}}
    run = one_step(rollq, server.url, model.url, groups=1, size=1, **settings)
    broker = run.start_broker("--no-trainer")
    broker.wait_for_log("serving")
    server.client.config_set("maxmemory", server.client.info()["used_memory"] + (2 << 20))
    worker = run.start_worker()
    broker.wait(1)
    assert "maxmemory" in run.field("reason")
    assert worker.log.count("Redis refuses results") == 1


def test_settings_that_weaken_the_guarantee_are_warned_of(rollq, start_redis, start_model):
    server = start_redis("--maxmemory-policy", "allkeys-lru")
    log = one_step(rollq, server.url, start_model(answer_right).url).complete().stderr
    assert "persistence is off" in log and "eviction is on (allkeys-lru)" in log


def forget_since_save(server):
    server.kill()
    server.start()


@pytest.mark.parametrize("what", ["outcomes", "an announcement"])
def test_lost_writes_are_reported_and_the_run_goes_on(rollq, redis_server, held, what):
    run = one_step(rollq, redis_server.url, held.url)
    broker = run.start_broker("--stay")
    run.start_worker("--stay")
    held.wait_for(8)
    redis_server.client.save()
    held.open()
    run.take(1)
    if what == "an announcement":
        redis_server.client.save()
    run.announce(1)
    broker.wait_for_log("the run is complete")
    forget_since_save(redis_server)
    broker.wait_for_log(f"had acknowledged (at least {5 if what == 'outcomes' else 1})")
    run.train()
    wait_until(lambda: run.field("state") == "complete", "the end of the run")
    broker.stop()
    assert sorted(group["example"] for group in run.groups()) == [0, 1, 2, 3]
    audit = run.command("audit", status=1)
    assert "acknowledged" in audit.stdout + audit.stderr


def test_a_run_that_is_gone_from_redis_is_reported(rollq, redis_server, held):
    run = one_step(rollq, redis_server.url, held.url)
    broker = run.start_broker()
    broker.wait_for_log("serving")
    forget_since_save(redis_server)
    broker.wait(1)
    assert "is gone from Redis" in broker.log


@pytest.mark.parametrize("first_to_notice", ["take", "announce", "another rank"])
def test_a_trainer_goes_on_from_its_own_step_after_seven_are_lost(
    rollq, redis_server, start_model, caplog, first_to_notice
):
    run = Run(rollq, redis_server.url, start_model(answer_right).url, max_steps=10)
    run.configure(max_async_level=0)
    process = run.start("-w", 1)
    with Feed(redis_server.url, run.name) as feed, Feed(redis_server.url, run.name) as other:
        for step in range(1, 9):
            feed.take(step, timeout=TIMEOUT)
            if step == 1:
                redis_server.client.save()
            if step < 8 or first_to_notice != "announce":
                feed.announce(step)
        other.info()
        forget_since_save(redis_server)
        if first_to_notice == "announce":
            feed.announce(8)
        taker = other if first_to_notice == "another rank" else feed
        assert {group.version for group in taker.take(9, timeout=TIMEOUT).groups} == {8}
        feed.announce(9)
        feed.announce(feed.take(10, timeout=TIMEOUT).step)
    process.wait()
    assert "Redis has lost steps 2 to" in caplog.text


def test_an_export_follows_the_run_through_a_restart(rollq, start_redis, start_model):
    server = start_redis(*DURABLE)
    run = Run(rollq, server.url, start_model(answer_right).url, max_async_level=0)
    run.configure(redis={"keep_steps": 9})
    export = rollq.start("export", run.name, "--follow", "--redis", server.url)
    run.start("-w", 1)
    export.wait_for(lambda: export.out.count("\n") == 4, "the first step")
    server.kill()
    export.wait_for_log("cannot use Redis")
    server.start()
    run.train()
    export.wait()
    ids = [json.loads(line)["id"] for line in export.out.splitlines()]
    assert ids == [f"{step}-{index}" for step in (1, 2, 3) for index in range(4)]


def test_a_group_that_redis_hangs_up_on_fails_alone(rollq, start_redis, start_model):
    server = start_redis("--proto-max-bulk-len", "1mb")

    def answer(body, headers):
        return "x" * (2 << 20 if question_number(body["messages"]) == 0 else 1) + RIGHT

    run = one_step(rollq, server.url, start_model(answer).url, size=1, inference={"tokens": False})
    run.settings["env"][0]["max_retries"] = 0
    run.configure(broker=PATIENT)
    run.complete("-w", 1)
    failed = run.ledger("failed")
    assert {entry["example"] for entry in failed} == {0}
    assert all("raise proto-max-bulk-len" in entry["reason"] for entry in failed)
    run.command("audit")


def test_a_commit_may_take_longer_than_the_limit_on_silence(rollq, redis_server, start_model):
    model = start_model(lambda body, headers: "x" * 900_000 + RIGHT)
    run = one_step(rollq, redis_server.url, model.url, 1, 1, inference={"tokens": False})
    run.configure(broker=PATIENT)
    link = SlowProxy(redis_server.port, bytes_per_s=50_000)
    broker = run.start_broker("--no-trainer")
    worker = run.start_worker("--redis", f"redis://127.0.0.1:{link.port}")
    broker.wait()
    link.close()
    assert "does not answer" not in worker.log
    assert_each_delivered_once(run, [0])


@pytest.mark.parametrize(
    ("key", "message"), [("policy", "policy must be a hash; DEL it"), ("figures", "WRONGTYPE")]
)
def test_a_key_of_the_wrong_type_ends_the_broker(rollq, redis_server, held, key, message):
    run = one_step(rollq, redis_server.url, held.url, broker={"outage_seconds": 1})
    broker = run.start_broker()
    broker.wait_for_log("serving")
    run.redis.set(run.key(key), "1")
    run.redis.delete(run.key("owner"))
    broker.wait(1)
    assert message in broker.log and broker.log.count("Redis says") <= 2


def test_a_waiting_broker_and_trainer_block_on_redis(rollq, redis_server, held):
    run = one_step(rollq, redis_server.url, held.url, broker=PATIENT)
    process = run.start("-w", 1)
    with Feed(redis_server.url, run.name) as feed, ThreadPoolExecutor() as pool:
        feed.announce(0)
        held.wait_for(8)
        taken = pool.submit(feed.take, 1, timeout=TIMEOUT)
        wait_until(lambda: redis_server.client.info()["blocked_clients"] == 2, "both to block")
        before = count_commands(redis_server, "evalsha", "hgetall")
        blocks = count_commands(redis_server, "xread") + 3
        wait_until(lambda: count_commands(redis_server, "xread") >= blocks, "three more waits")
        assert count_commands(redis_server, "evalsha", "hgetall") - before < 20
        held.open()
        feed.announce(taken.result().step)
    process.wait()
