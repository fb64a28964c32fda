"""Runs on a Redis Cluster, whose records are spread over its nodes."""

import contextlib
import json
import signal
import urllib.request
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
import redis

from harness import TIMEOUT, free_port, wait_until
from pipeline import SAMPLE, Run, numbered_env
from redis_cluster import RedisCluster, command
from rollq import Feed, StepLost
from trouble import answer_right, assert_each_delivered_once, one_step, reasons
from weights_model import WeightsModel, weights_folder

PATIENT = {"lease_seconds": 8}


@pytest.fixture(scope="module")
def lasting_cluster(tmp_path_factory):
    cluster = RedisCluster(tmp_path_factory.mktemp("cluster"))
    try:
        cluster.start()
        yield cluster
    finally:
        cluster.kill()


@pytest.fixture
def cluster(lasting_cluster):
    """For tests that leave its nodes and slots as they are."""
    for node in lasting_cluster.nodes:
        node.client.flushall()
    return lasting_cluster


def places(run):
    entries = run.entries("groups") + run.entries("evals")
    return {(e["record_key"], e["record_field"]) for e in entries if "record_key" in e}


def stored(cluster, run):
    return set().union(*cluster.records(run.name).values())


def others(cluster, run):
    return [node for node in cluster.primaries() if node is not cluster.owner(run.key("run"))]


def test_every_command_and_the_client_work_from_any_one_node(rollq, cluster, start_sim):
    run = Run(rollq, cluster.url, start_sim().url, max_steps=4, batch_size=200)
    run.configure(eval={"interval": 2, "num_examples": 3, "env": [SAMPLE]}, redis={"keep_steps": 3})
    run.redis_url = f"redis://127.0.0.1:{others(cluster, run)[0].port}"
    port = free_port()
    broker = run.start_broker("--stay", "--http", f"127.0.0.1:{port}")
    run.start_worker()
    with Feed(run.redis_url, run.name) as feed:
        batches = []
        for batch in feed.steps(timeout=TIMEOUT):
            batches.append(batch)
            feed.announce(batch.step)
        feed.wait_until_complete(TIMEOUT)
        assert [(r.step, len(r.groups)) for r in feed.evals()] == [(0, 3), (2, 3), (4, 3)]

    def page(path):
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/api/{path}", timeout=TIMEOUT) as r:
            return json.load(r)

    for stream in ("groups", "evals"):
        found = page(stream)["groups"][0]
        assert page(found["path"])["example"] == found["example"]

    assert run.field("format") == "2"
    exported = [json.loads(line) for line in run.command("export").stdout.splitlines()]
    assert [(g["seq"], g["prompt"]) for g in exported] == [
        (group.seq, group.prompt) for batch in batches[1:] for group in batch.groups
    ]
    assert run.command("export", "--evals").stdout.count('"rollouts"') == 9
    assert "complete, step 4 of 4" in run.command("status").stdout
    assert "300 checked in the stream" in run.command("audit").stdout
    wait_until(lambda: stored(cluster, run) == places(run), "the trimmed records to go")
    shares = {node: len(records) / 309 for node, records in cluster.records(run.name).items()}
    assert shares.pop(cluster.owner(run.key("run"))) == pytest.approx(1 / 9, abs=0.05)
    assert list(shares.values()) == pytest.approx([4 / 9] * 2, abs=0.05)
    broker.stop()


def test_a_rewind_and_an_amendment_leave_no_record_behind(rollq, cluster, start_sim):
    run = Run(rollq, cluster.url, start_sim().url, env=[numbered_env(rollq.cwd, 20)], max_steps=5)
    run.configure(eval={"interval": 2, "num_examples": 3})
    run.complete()
    run.command("rewind", 3)
    assert stored(cluster, run) == places(run) and len(places(run)) == 12 + 6
    with Feed(cluster.url, run.name) as feed:
        feed.rewind(1)
    run.configure(sampling={"temperature": 0.5})
    run.complete("--amend")
    assert stored(cluster, run) == places(run)
    assert Counter(group["example"] for group in run.groups()) == dict.fromkeys(range(20), 1)
    run.command("audit")


def test_a_fenced_worker_leaves_no_record_behind(rollq, cluster, held):
    run = one_step(rollq, cluster.url, held.url, broker=PATIENT)
    broker, worker = run.start_broker(), run.start_worker()
    held.wait_for(8)
    broker.kill()
    run.command("rewind", 0)
    for node in cluster.nodes:
        node.client.config_resetstat()

    def calls(name):
        counts = (node.client.info("commandstats") for node in cluster.nodes)
        return sum(count.get(f"cmdstat_{name}", {}).get("calls", 0) for count in counts)

    held.open()
    worker.wait_for(lambda: calls("hdel") == 4, "its commits to be refused")
    assert calls("hset") == 4 and not stored(cluster, run)


def test_a_run_whose_records_no_node_takes_ends_with_the_cause(rollq, cluster, start_model):
    run = one_step(rollq, cluster.url, start_model(answer_right).url)
    run.configure(broker={"lease_seconds": 2, "outage_seconds": 1})
    home, nowhere = cluster.owner(run.key("run")), free_port()
    run.redis_url = home.url
    for node in cluster.nodes:
        node.client.config_set("cluster-announce-port", nowhere)
    try:
        wait_until(
            lambda: str(command(home, "CLUSTER", "SLOTS")).count(str(nowhere)) == 3, "gossip"
        )
        log = run.complete("-w", 1, status=1).stderr
    finally:
        for node in cluster.nodes:
            node.client.config_set("cluster-announce-port", 0)
        wait_until(
            lambda: all(
                str(nowhere) not in str(command(n, "CLUSTER", "SLOTS")) for n in cluster.nodes
            ),
            "gossip",
        )
    assert f"node 127.0.0.1:{nowhere}: nothing accepts connections" in log.splitlines()[-1]
    assert "its unused records stay" in log


def test_only_records_that_can_never_be_published_are_swept(rollq, cluster, held):
    run = one_step(rollq, cluster.url, held.url, max_steps=2, broker=PATIENT)
    run.configure(max_async_level=0)
    first = run.start_broker()
    run.start_worker()
    held.open()
    key = run.take(1)[0]["record_key"]
    first.stop()
    run.redis.hset(run.key("tasks"), 3, "0 0 0 0 0 0 0")
    run_id = run.field("id")
    spared = {f"{run_id}:3:open", f"{run_id}:99:unknown"}
    for field in (*spared, f"{run_id}:1:repeated", "0123:99:of-a-deleted-run"):
        run.redis.hset(key, field, "record")
    run.start_broker()
    wanted = places(run) | {(key, field) for field in spared}
    wait_until(lambda: stored(cluster, run) == wanted, "a sweep")


def test_a_lost_record_stops_the_trainer_with_a_remedy_that_works(rollq, cluster, start_model):
    run = one_step(rollq, cluster.url, start_model(answer_right).url, max_steps=2)
    process = run.start("-w", 1)
    step = run.take(2)
    lost = step[1]
    run.redis.hdel(lost["record_key"], lost["record_field"])
    assert "lost the record of entry 2-1" in run.command("audit", status=1).stdout
    export = run.command("export", status=1)
    assert export.stdout.count("\n") == 7 and "1 group was left out" in export.stderr
    with Feed(cluster.url, run.name) as feed:
        feed.announce(feed.take(1).step)
        with pytest.raises(StepLost, match=r"rewind\(1\)"):
            feed.take(2)
        feed.rewind(1)
        feed.announce(1)
        again = feed.take(2, timeout=TIMEOUT).groups
        assert sorted(g.example for g in again) == sorted(entry["example"] for entry in step)
        feed.announce(2)
    process.wait()
    run.command("audit")


def test_a_full_node_is_passed_over(rollq, cluster, start_model):
    run = one_step(rollq, cluster.url, start_model(answer_right).url, groups=40, size=1)
    full = others(cluster, run)[0]
    full.client.config_set("maxmemory", 1)
    try:
        log = run.complete("-w", 1).stderr
    finally:
        full.client.config_set("maxmemory", 0)
    assert not cluster.records(run.name)[full] and log.count("Redis refuses results") == 1
    assert_each_delivered_once(run, range(40))


@pytest.mark.parametrize("wrong", ["a database", "no cluster"])
def test_a_url_that_does_not_fit_the_server_is_explained(rollq, cluster, redis_server, wrong):
    plain = f"{redis_server.url},127.0.0.1:{redis_server.port}"
    url, words = (
        (f"{cluster.url}/1", "no database") if wrong == "a database" else (plain, "one host")
    )
    assert words in rollq("status", "test", "--redis", url, status=1).stderr
    with pytest.raises(ValueError, match=words), Feed(url, "test") as feed:
        feed.info(TIMEOUT)


def test_nothing_is_written_while_the_runs_slot_moves(rollq, start_cluster, any_server, held):
    cluster = start_cluster(program=any_server)
    run = one_step(rollq, cluster.url, held.url, max_steps=2, broker=PATIENT)
    process = run.start("-w", 1)
    held.wait_for(16)
    announce = run.redis.hget(run.key("scripts"), "announce")
    source, target = cluster.owner(run.key("run")), others(cluster, run)[0]
    with Feed(cluster.url, run.name) as feed, ThreadPoolExecutor() as pool:
        feed.info()
        for moved, _ in enumerate(cluster.move_slot(run.key("run"), target)):
            if not moved:
                held.open()
                process.wait_for_log("moving keys")
                status = rollq.start("status", run.name, "--redis", cluster.url)
                taken = pool.submit(feed.take, 1, timeout=TIMEOUT)
            for node in (source, target):
                pipeline = node.client.pipeline(transaction=False)
                pipeline.execute_command("ASKING").eval(announce, 1, run.key("run"), 0, 0)
                with pytest.raises(redis.ResponseError, match="being moved|127.0.0.1"):
                    pipeline.execute()
        feed.announce(taken.result().step)
        feed.announce(feed.take(2, timeout=TIMEOUT).step)
    status.wait()
    process.wait()
    assert cluster.owner(run.key("run")) is target
    assert_each_delivered_once(run, [*range(4)] * 2)
    assert (reasons(run), len(held.waiting)) == ([], 16)


def test_weights_are_loaded_after_the_run_has_moved(rollq, start_cluster):
    cluster, model = start_cluster(), WeightsModel("vllm")
    model.start()
    run = Run(rollq, cluster.url, model.url, max_async_level=0, broker=PATIENT)
    run.start("-w", 1)
    with Feed(cluster.url, run.name) as feed, contextlib.ExitStack() as cleanup:
        cleanup.callback(model.stop)
        for step in (1, 2):
            feed.take(step, timeout=TIMEOUT)
            folder = weights_folder(rollq.cwd, step, False)
            feed.load_weights(step, folder, timeout=TIMEOUT)
            list(cluster.move_slot(run.key("run"), others(cluster, run)[0]))
        replies = {r.completion[0]["content"] for r in feed.take(3, timeout=TIMEOUT).rollouts}
    assert replies == {str(folder)}


def test_records_are_read_where_a_resharding_has_put_them(rollq, start_cluster, start_model):
    cluster = start_cluster()
    run = one_step(rollq, cluster.url, start_model(answer_right).url, 40, 1, max_steps=2)
    run.configure(max_async_level=0)
    export = rollq.start("export", run.name, "--follow", "--redis", cluster.url)
    process = run.start("-w", 1)
    with Feed(cluster.url, run.name) as feed:
        first = feed.take(1, timeout=TIMEOUT)
        export.wait_for(lambda: export.out.count("\n") == 40, "the first step")
        source, target = others(cluster, run)
        for key in sorted({key for key, _ in cluster.records(run.name)[source]}):
            steps = cluster.move_slot(key, target)
            next(steps), next(steps)
            assert feed.take(1).groups[-1].seq == first.groups[-1].seq
            list(steps)
        assert not cluster.records(run.name)[source]
        feed.announce(1)
        feed.announce(feed.take(2, timeout=TIMEOUT).step)
    process.wait()
    export.wait()
    assert export.out.count("\n") == 80 and stored(cluster, run) == places(run)
    assert_each_delivered_once(run, [*range(40)] * 2)


@pytest.mark.parametrize("whose", ["the run's", "a record's"])
def test_a_failover_loses_nothing_that_was_confirmed(rollq, start_cluster, start_model, whose):
    cluster = start_cluster(replicas=True)
    run = one_step(rollq, cluster.url, start_model(answer_right).url, 20, 1, max_steps=3)
    run.configure(max_async_level=0, redis={"wait_replicas": 1, "keep_steps": 3}, broker=PATIENT)
    victim = cluster.owner(run.key("run")) if whose == "the run's" else others(cluster, run)[0]
    # So the others must have been learnt from it.
    run.redis_url = f"redis://127.0.0.1:{victim.port}"
    process, heir = run.start("-w", 1), cluster.replica_of(victim)
    with Feed(run.redis_url, run.name) as feed, ThreadPoolExecutor() as pool:
        first = feed.take(1, timeout=TIMEOUT)
        victim.kill()
        announced = pool.submit(feed.announce, 1)
        wait_until(lambda: command(heir, "ROLE")[0] == b"master", "the failover")
        announced.result()
        assert [g.seq for g in feed.take(1).groups] == [g.seq for g in first.groups]
        if whose == "a record's":
            feed.take(2, timeout=TIMEOUT)  # Without the node that has no replica now.
        victim.start()
        for step in (2, 3):
            feed.announce(feed.take(step, timeout=TIMEOUT).step)
    process.wait()
    run.redis_url = cluster.url
    assert_each_delivered_once(run, [*range(20)] * 3)
    assert "wait_replicas = 1" not in process.log


def test_a_frozen_node_is_passed_over(rollq, start_cluster, start_model):
    cluster = start_cluster("--cluster-node-timeout", 120_000, replicas=True)
    run = one_step(rollq, cluster.url, start_model(answer_right).url, groups=40, size=1)
    frozen, guide = others(cluster, run)
    run.redis_url = guide.url
    for node in (guide, cluster.owner(run.key("run"))):
        cluster.wait_until_a_replica_is_listed(node)
    frozen.process.signal(signal.SIGSTOP)
    process = run.start("-w", 1)
    process.wait_for(lambda: run.field("delivered") == "40", "the step")
    run.redis_url = f"{frozen.url},{run.redis_url.removeprefix('redis://')}"
    assert "step 1 of 1" in run.command("status").stdout
    frozen.process.signal(signal.SIGCONT)
    assert not cluster.records(run.name)[frozen]
    assert "set `wait_replicas = 1`" in process.log
