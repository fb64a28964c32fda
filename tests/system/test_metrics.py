"""/metrics, /healthz and /readyz on brokers and workers."""

import itertools
import shutil
import signal
import subprocess

import pytest

from harness import wait_until
from mock_model import completion, error
from pipeline import SAMPLE, Gate, Run, numbered_env
from trouble import raw_worker, zmtp_frame
from watching import Site

ODD_NAME = 'say "hé" \\ {twice}'


def start_pair(run, *flags):
    broker, worker = Site(), Site()
    run.start_broker("--stay", *broker.flags, *flags)
    run.start_worker("--stay", *worker.flags)
    broker.wait_until_ready()
    worker.wait_until_ready()
    return broker, worker


def test_metrics_agree_with_the_streams(rollq, redis_server, start_sim):
    run = Run(rollq, redis_server.url, start_sim().url, env=[SAMPLE | {"name": ODD_NAME}])
    broker, worker = start_pair(run)
    groups = run.train()
    rollouts = [rollout for entry in groups for rollout in entry["group"]["rollouts"]]
    broker.wait_for_metric("policy_version", 3)

    assert broker.metric("groups_total", env=ODD_NAME, kind="train", outcome="delivered") == 12
    assert broker.metric("reward_count", env=ODD_NAME) == 24
    assert broker.metric("reward_sum") == pytest.approx(sum(r["reward"] for r in rollouts))
    ages = [int(entry["id"].split("-")[0]) - 1 - entry["version"] for entry in groups]
    assert broker.metric("staleness_steps_sum") == sum(ages)
    assert broker.metric("staleness_steps_bucket", le="0") == ages.count(0)
    assert broker.metric("step") == 3
    assert worker.metric("inference_latency_seconds_count") == 24
    for direction in ("input", "output"):
        tokens = sum(rollout["usage"][f"{direction}_tokens"] for rollout in rollouts)
        assert worker.metric("tokens_total", direction=direction) == tokens

    assert broker.readiness() == worker.readiness() == (200, "ready")
    assert broker.metric("demand_rollouts") == 0


@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not installed")
def test_promtool_accepts_the_metrics(rollq, redis_server, start_sim):
    run = Run(rollq, redis_server.url, start_sim().url, env=[SAMPLE | {"name": ODD_NAME}])
    sites = start_pair(run)
    run.train()
    for site in sites:
        text = site.get("/metrics").text
        assert all(line.startswith(("rollq_", "# ")) for line in text.splitlines())
        checked = subprocess.run(
            ["promtool", "check", "metrics"], input=text, capture_output=True, text=True
        )
        assert (checked.returncode, checked.stdout + checked.stderr) == (0, "")


def test_demand_follows_the_work_and_not_the_stream(rollq, redis_server, start_sim):
    run, site = Run(rollq, redis_server.url, start_sim().url, max_steps=9), Site()
    run.start_broker(*site.flags)
    site.wait_until_ready()
    site.wait_for_metric("demand_rollouts", 16)
    assert (site.metric("workers"), site.metric("waiting", **{"for": "workers"})) == (0, 1)

    run.start_worker()
    run.take(2)
    site.wait_for_metric("demand_rollouts", 0)
    site.wait_for_metric("waiting", 1, **{"for": "trainer"})
    assert site.metric("workers") == 1


def test_retries_and_unusable_tokens_are_counted(rollq, redis_server, start_model, tmp_path):
    turns = itertools.count()

    def answer(body, headers):
        turn, reply = next(turns), completion(body, "\\boxed{A}")
        if turn == 1:
            reply["choices"][0]["logprobs"]["content"].pop()
        return error(503, "busy") if turn == 2 else reply

    run = Run(rollq, redis_server.url, start_model(answer).url, env=[numbered_env(tmp_path, 20)])
    _, worker = start_pair(run)
    run.train()
    assert (worker.metric("retries_total"), worker.metric("bad_token_replies_total")) == (2, 1)


def test_a_standby_is_healthy_but_not_ready_until_it_takes_over(rollq, redis_server, start_sim):
    run, first, second = Run(rollq, redis_server.url, start_sim().url), Site(), Site()
    active = run.start_broker(*first.flags)
    first.wait_until_ready()
    run.address = "tcp://127.0.0.1:*"
    run.start_broker(*second.flags)
    second.wait_for_readiness(503, "standing by")
    assert second.get("/healthz").status == 200
    assert (second.metric("broker_active"), second.metric("demand_rollouts")) == (0, 0)
    active.stop()
    second.wait_until_ready()


def test_a_broker_stays_ready_while_redis_is_away(rollq, redis_server, start_sim):
    run, site = Run(rollq, redis_server.url, start_sim().url), Site()
    run.start_broker(*site.flags)
    site.wait_until_ready()
    redis_server.kill()
    site.wait_for_metric("waiting", 1, **{"for": "redis"})
    assert site.readiness() == (200, "ready")


def test_a_worker_is_ready_from_meeting_its_broker_until_it_drains(
    rollq, redis_server, start_model
):
    gate, site = Gate(), Site()
    run = Run(rollq, redis_server.url, start_model(lambda *_: gate.hold() or "A").url)
    worker = run.start_worker(*site.flags)
    site.wait_for_readiness(503, "waiting for a broker")
    run.start_broker()
    site.wait_until_ready()
    wait_until(lambda: gate.waiting, "a request")
    worker.signal(signal.SIGTERM)
    site.wait_for_readiness(503, "draining")
    assert site.get("/healthz").status == 200
    gate.open()
    worker.wait()


def test_malformed_messages_are_counted(rollq, redis_server, start_sim):
    run, site = Run(rollq, redis_server.url, start_sim().url), Site()
    run.start_broker(*site.flags)
    site.wait_until_ready()
    with raw_worker(run) as peer:
        peer.sendall(zmtp_frame(b"junk") * 2)
        site.wait_for_metric("malformed_messages_total", 2)


@pytest.mark.parametrize("start", [Run.start, Run.start_broker, Run.start_worker])
def test_a_port_in_use_is_one_message_before_any_work(rollq, redis_server, start_sim, start):
    sim = start_sim()
    run = Run(rollq, redis_server.url, sim.url)
    process = start(run, "--http", f"127.0.0.1:{sim.port}")
    process.wait(1)
    (line,) = process.log.splitlines()
    assert f"--http: cannot listen on 127.0.0.1:{sim.port}: Address already in use" in line
    assert run.redis.dbsize() == 0


def test_run_passes_the_address_to_its_broker(rollq, redis_server, start_sim):
    run, site = Run(rollq, redis_server.url, start_sim().url), Site()
    process = run.start(*site.flags)
    site.wait_until_ready()
    site.wait_for_metric("workers", 2)
    run.train()
    process.wait()


def test_loopback_refuses_other_hosts_and_all_writes(rollq):
    site = Site()
    rollq.start("worker", "--broker", "ipc://absent", *site.flags)
    site.wait_for_readiness(503, "waiting for a broker")
    for host in ("localhost", "LOCALHOST:9", "127.0.0.1:80", "[::1]:8"):
        assert site.get("/metrics", Host=host).status == 200
    for host in ("example.test", "localhost.example.test", "127.0.0.1.example.test:80", ""):
        assert site.get("/metrics", Host=host).status == 403
    assert site.get("/metrics", "POST").status == 405
    assert site.get("/other").status == 404
