"""The servers set the pace: limits for each replica, credit for each rollout, and what is shown."""

import threading
import time
from collections import Counter

import pytest
from test_sim import send
from test_sim_capacity import load, wait_for

from custom_envs import write_env
from evaluating import eval_command, write_questions
from harness import wait_until
from mock_model import Status, error, is_probe
from pipeline import Gate, Run, numbered_env, question_number
from trouble import RIGHT, assert_each_delivered_once, one_step
from watching import Site

ENDLESS = ("--tokens", 500_000, "--token-ms", 20)


def serve(rollq, redis_server, urls, **settings):
    defaults = {"max_steps": 1000, "batch_size": 64, "rollouts_per_example": 4}
    run = Run(rollq, redis_server.url, urls, **defaults | settings)
    site = Site()
    broker = run.start_broker("--no-trainer", *site.flags)
    site.wait_until_ready()
    return run, site, broker


def wait_for_limit(site, url, lowest, highest):
    wait_until(
        lambda: lowest <= site.metric("replica_limit", url=url) <= highest,
        lambda: f"a limit of {lowest} to {highest}, not {site.metric('replica_limit', url=url)}",
    )


@pytest.fixture
def gate():
    gate = Gate()
    yield gate
    gate.open()


@pytest.mark.parametrize("dialect", ["vllm", "sglang"])
def test_one_worker_fills_unequal_replicas(rollq, redis_server, start_sim, dialect):
    sims = {
        n: start_sim(*ENDLESS, "--slots", n, "--kv-cache", 10**9, "--dialect", dialect)
        for n in (8, 300)
    }
    run, site, _ = serve(rollq, redis_server, [sim.url for sim in sims.values()])
    run.start_worker()
    for slots, sim in sims.items():
        wait_until(lambda: next(iter(load(sim).values())) == slots, f"{slots} running")  # noqa: B023
        wait_for_limit(site, sim.url, slots + 1, 1.1 * slots + 3)
    site.wait_for_metric("bottleneck", 1, at="servers")
    assert site.metric("replica_rollouts", url=sims[8].url) == 32
    assert site.metric("demand_rollouts") == site.metric("replica_rollouts") < 600


def test_a_new_broker_learns_where_the_rollouts_are(rollq, redis_server, start_sim):
    sim = start_sim(*ENDLESS, "--slots", 8)
    run, site, broker = serve(rollq, redis_server, sim.url)
    run.start_worker()
    wait_for_limit(site, sim.url, 9, 12)
    broker.stop()
    run.start_broker("--no-trainer", *site.flags)
    site.wait_until_ready()
    wait_for_limit(site, sim.url, 9, 12)
    assert site.metric("replica_rollouts") == 32 == 4 * run.open_tasks()


@pytest.mark.parametrize("at", ["workers", "cap"])
def test_the_limits_that_users_set_stay_caps(rollq, redis_server, start_sim, at):
    sim = start_sim(*ENDLESS, "--slots", 1000)
    run, site, _ = serve(
        rollq, redis_server, sim.url, max_inflight_rollouts=40 + (at != "cap") * 999
    )
    run.start_worker(*(["-c", 40] if at == "workers" else []))
    wait_for(sim, num_requests_running=40)
    wait_for_limit(site, sim.url, 60, 60)
    site.wait_for_metric("bottleneck", 1, at=at)
    assert site.metric("replica_rollouts") == 40
    assert site.metric("demand_rollouts") == (60 if at == "workers" else 40)


def test_a_workers_capacity_follows_its_open_files(rollq, redis_server, held):
    run, site, _ = serve(rollq, redis_server, held.url)
    limited = ["prlimit", "--nofile=664:664", rollq.binary]
    worker = rollq.start_program(*limited, "worker", "--broker", run.address)
    site.wait_for_status(lambda status: status["pool"]["capacity"] == 400, "room for 400")
    held.wait_for(256)
    site.wait_for_metric("bottleneck", 1, at="servers")
    assert len(held.waiting) == 256 and "warning" not in worker.log


def test_credit_returns_as_each_rollout_ends(rollq, redis_server, start_model, gate):
    seen, lock = Counter(), threading.Lock()

    def hold_one_of_each(body, headers):
        number = question_number(body["messages"])
        with lock:
            seen[number] += 1
            is_first = seen[number] == 1
        if is_first and number is not None:
            gate.hold(number)
        return RIGHT

    run = one_step(rollq, redis_server.url, start_model(hold_one_of_each).url, groups=12, size=4)
    site = Site()
    process = run.start("--no-trainer", "-w", 1, "-c", 8, *site.flags)
    site.wait_until_ready()
    wait_until(lambda: len(gate.waiting) >= 5, "five groups with one rollout left")
    site.wait_for_metric("replica_rollouts", 5)
    assert run.open_tasks() == 5
    gate.open()
    process.wait()
    assert_each_delivered_once(run, range(12))


def test_a_slow_scorer_holds_no_slot_until_it_is_far_behind(rollq, redis_server, start_model, gate):
    def score(body, headers):
        if is_serving:
            gate.hold()
        return {"score": 1}

    is_serving = False
    model = start_model(lambda body, headers: RIGHT, routes={"/score": score})
    scorer = {"type": "http", "url": model.url.replace("/v1", "/score")}
    env = write_env(rollq.cwd, reward=[scorer])
    run, site, _ = serve(rollq, redis_server, model.url, env=[{"id": env}])
    is_serving = True
    run.start_worker()
    site.wait_for_metric("bottleneck", 1, at="service")
    site.wait_for_metric("replica_rollouts", 0)
    assert 256 < site.metric("running_rollouts") <= 256 + 16 + 2 * 256
    gate.open()
    run.take(20)


def test_a_replica_that_throttles_gets_less(rollq, redis_server, start_model):
    slots = threading.Semaphore(20)

    def take_twenty(body, headers):
        if not is_probe(body) and not slots.acquire(blocking=False):
            return error(429, "slow down")
        if not is_probe(body):
            time.sleep(0.2)
            slots.release()
        return RIGHT

    model = start_model(take_twenty)
    run, site, _ = serve(rollq, redis_server, model.url, env=[numbered_env(rollq.cwd, 100)])
    run.start_worker("-c", 100)
    run.take(1)
    wait_for_limit(site, model.url, 8, 50)
    assert set(run.outcomes()) == {"delivered"}


def test_only_the_broker_reads_a_real_vllms_metrics(rollq, redis_server, start_model, shared, gate):
    text = (shared / "cases/vllm/metrics.txt").read_text()
    routes = {"/metrics": lambda body, headers: Status(200, text)}
    model = start_model(lambda body, headers: gate.hold() or RIGHT, routes=routes)
    rollq.env["OPENAI_API_KEY"] = "brokers"
    run, site, _ = serve(rollq, redis_server, model.url)
    for _ in range(3):
        run.start_worker(env={"OPENAI_API_KEY": "workers"})
    site.wait_for_metric("workers", 3)
    wait_until(lambda: sum(r.path == "/metrics" for r in model.all_requests) >= 3, "readings")
    keys = {r.headers["Authorization"] for r in model.all_requests if r.path == "/metrics"}
    assert keys == {"Bearer brokers"}
    (endpoint,) = site.json("/api/status")["pool"]["endpoints"]
    assert endpoint["server"] == {
        "running": 8,
        "waiting": 4,
        "kv_usage": pytest.approx(0.0442, 0.01),
    }


def test_a_replica_that_one_worker_cannot_use_floods_no_other(
    rollq, redis_server, start_sim, start_model
):
    sim, sick = start_sim(*ENDLESS, "--slots", 8), start_model(lambda b, h: error(404, "no model"))
    run, site, _ = serve(rollq, redis_server, [sim.url, sick.url])
    run.start_worker("-c", 64)
    site.wait_for_metric("upstream_set_aside", 1, url=sick.url)
    run.start_worker()
    site.wait_for_status(lambda status: status["pool"]["endpoints"][1]["down"] == 2, "both to know")
    site.wait_for_metric("bottleneck", 1, at="servers")
    assert site.metric("running_rollouts") <= 32 + 64 / 2 + (64 + 256) / 2


def test_aborted_replies_go_on_where_they_were(rollq, redis_server, start_sim):
    sims = [start_sim("--tokens", 400, "--token-ms", 5, "--slots", 32) for _ in range(2)]
    run = one_step(rollq, redis_server.url, [sim.url for sim in sims], groups=8, size=4)
    site = Site()
    process = run.start("--no-trainer", "-w", 1, *site.flags)
    for sim in sims:
        wait_for(sim, num_requests_running=16)
    for sim in sims:
        send(sim, "POST", "/pause?mode=keep")
    for sim in sims:
        send(sim, "POST", "/pause?mode=abort")
    site.wait_for_metric("waiting", 1, **{"for": "inference"})
    send(sims[0], "POST", "/resume")
    wait_until(lambda: load(sims[0])["vllm:num_requests_running"], "the first to go on")
    send(sims[1], "POST", "/resume")
    process.wait()
    rollouts = [r for entry in run.groups() for r in entry["group"]["rollouts"]]
    assert {(len(r["segments"]), sum(r["segments"][0]["mask"])) for r in rollouts} == {(1, 400)}
    # The rest are probes, of one token each.
    assert [load(sim)["vllm:generation_tokens_total"] // 100 for sim in sims] == [64, 64]


@pytest.mark.parametrize(("flags", "most"), [((), 100), (("-c", 40), 40)])
def test_eval_follows_the_metrics_unless_it_is_told(rollq, start_sim, flags, most):
    sim = start_sim(*ENDLESS, "--slots", 100, "--kv-cache", 10**9)
    write_questions(rollq.cwd, 400)
    process = rollq.start(*eval_command(rollq, sim, "-n", -1, "-r", 1, *flags))
    wait_for(sim, num_requests_running=most)
    sampled = load(sim)["vllm:generation_tokens_total"]
    wait_until(lambda: load(sim)["vllm:generation_tokens_total"] > sampled + 110 * most, "readings")
    figures = load(sim)
    assert figures["vllm:num_requests_running"] == most
    assert figures["vllm:num_requests_waiting"] <= (0 if flags else 50)
    process.stop(status=None)


def test_eval_ends_while_it_adapts(rollq, start_sim):
    sim = start_sim("--tokens", 100, "--sigma", 1, "--token-ms", 5, "--slots", 64)
    write_questions(rollq.cwd, 100)
    rollq(*eval_command(rollq, sim, "-n", -1, "-r", 3, "-s"))
    (path,) = rollq.cwd.glob("**/results.jsonl")
    assert path.read_text().count("\n") == 300


def test_eval_keeps_to_32_without_metrics(rollq, start_model, gate):
    model = start_model(lambda body, headers: gate.hold() or RIGHT)
    write_questions(rollq.cwd, 100)
    process = rollq.start(*eval_command(rollq, model, "-n", -1, "-r", 1))
    wait_until(lambda: sum(r.path == "/metrics" for r in model.all_requests) == 2, "readings")
    assert len(gate.waiting) == 32
    gate.open()
    process.wait()


def test_the_broker_learns_at_once_that_a_group_has_moved(rollq, redis_server, start_sim):
    lost, kept = (start_sim(*ENDLESS, "--slots", 8) for _ in range(2))
    run, site, _ = serve(rollq, redis_server, [lost.url, kept.url])
    run.start_worker()
    wait_for_limit(site, lost.url, 9, 12)
    lost.kill()
    site.wait_for_metric("replica_rollouts", 64, url=kept.url)
    assert site.metric("replica_rollouts") == 64


def test_metrics_that_stand_still_hold_nothing_back(rollq, redis_server, start_model):
    text = "vllm:num_requests_running 0\nvllm:num_requests_waiting 0\n"
    routes = {"/metrics": lambda body, headers: Status(200, text)}
    model = start_model(lambda body, headers: time.sleep(0.3) or RIGHT, routes=routes)
    run, site, _ = serve(rollq, redis_server, model.url)
    run.start_worker("-c", 100)
    wait_for_limit(site, model.url, 100, 1000)


def test_with_c_given_no_more_python_episodes_are_open(rollq, redis_server, start_model, gate):
    (rollq.cwd / "game.py").write_text(
        "class Game:\n"
        "    def reset(self, seed): return f'Question {seed}?', {}\n"
        "    def step(self, reply): return '', 1, True, False, {}\n"
        "load_environment = Game\n"
    )
    seen = []

    def hold_one_of_each(body, headers):
        seen.append(number := question_number(body["messages"]))
        if seen.count(number) == 4:
            gate.hold()
        return RIGHT

    model = start_model(hold_one_of_each)
    run, site, _ = serve(rollq, redis_server, model.url, env=[{"id": "game.py"}])
    run.start_worker("-c", 8, "--allow", "game.py")
    wait_until(lambda: len(gate.waiting) >= 2, "two groups with one rollout left")
    site.wait_for_status(lambda status: status["pool"]["endpoints"][0]["answers"] >= 6, "a report")
    assert run.open_tasks() == 2
