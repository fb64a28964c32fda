"""One sick replica among well ones, and a service that is away for a while."""

import itertools
import json
import signal
import time
from collections import Counter

import pytest

from custom_envs import write_env
from evaluating import eval_command, example_of, saved_rows, write_questions
from harness import wait_until
from mock_model import RESET, Endless, Status, completion, error, is_probe
from pipeline import Run, numbered_env
from trouble import RIGHT, WRONG, answer_right, is_sanitized, memory_mib, one_step, reasons
from watching import Site

SET_ASIDE = "it gets no work until it answers again"


def after(seconds):
    def answer(body, headers):
        time.sleep(seconds)
        return RIGHT

    return answer


def without_token_ids(body, headers):
    return completion(body | {"return_token_ids": False}, WRONG)


SICKNESSES = {
    "dripping": lambda body, headers: Endless(1, pause=1),
    "slow": after(2),
    "404": lambda body, headers: error(404, "The model `m` does not exist."),
    "400": lambda body, headers: error(400, "unknown field"),
    "401": lambda body, headers: error(401, "wrong key"),
    "500": lambda body, headers: RIGHT if is_probe(body) else error(500, "engine dead"),
    "overflow": lambda body, headers: error(400, "This model's maximum context length is 8"),
    "cut": lambda body, headers: completion(body, "", "length"),
    "no ids": without_token_ids,
}


def paced_run(rollq, redis_server, urls, **settings):
    return one_step(
        rollq, redis_server.url, urls, groups=8, max_steps=6, max_async_level=0, **settings
    )


@pytest.mark.parametrize("name", SICKNESSES)
def test_a_sick_replica_is_named_and_changes_nothing(rollq, redis_server, start_model, name):
    sick, *well = [start_model(after(0.1)) for _ in range(4)]
    run = paced_run(rollq, redis_server, [sick.url, *(model.url for model in well)])
    process = run.start()
    run.take(1)
    sick.handler = SICKNESSES[name]
    run.train(1, 4)
    process.wait_for_log(SET_ASIDE)
    run.train(5)
    process.wait()
    (line, *_) = [line for line in process.log.split("\n") if SET_ASIDE in line]
    assert sick.url in line and not any(model.url + ":" in process.log for model in well)
    assert run.outcomes() == {"delivered": 48}
    assert {reward for group in run.groups() for reward in group["rewards"]} == {1}


def test_a_frozen_replica_is_named_everywhere_until_it_thaws(rollq, redis_server, start_sim):
    frozen, *well = [start_sim("--delay", 50) for _ in range(4)]
    run = paced_run(rollq, redis_server, [frozen.url, *(sim.url for sim in well)])
    site, worker_site = Site(), Site()
    broker = run.start_broker(*site.flags)
    run.start_worker(*worker_site.flags)
    run.take(1)
    frozen.process.signal(signal.SIGSTOP)
    run.train(1, 5)
    for each in (site, worker_site):
        each.wait_for_metric("upstream_set_aside", 1, url=frozen.url, kind="replica", cause="slow")
    (shown,) = site.json("/api/status")["pool"]["set_aside"]
    assert shown["url"] == frozen.url and "what a peer did" in shown["why"]

    def stored():
        return json.loads(run.command("status", "--json").stdout)["set_aside"]

    assert [entry["url"] for entry in wait_until(stored, "the status")] == [frozen.url]
    assert frozen.url in run.command("status").stdout
    frozen.process.signal(signal.SIGCONT)
    run.train(6)
    broker.wait()
    assert run.outcomes() == {"delivered": 48}


def test_the_progress_line_names_a_replica_until_it_is_back(rollq, redis_server, start_sim):
    down, well = start_sim(), start_sim()
    down.kill()
    run = one_step(rollq, redis_server.url, [down.url, well.url], max_steps=100000)
    site = Site()
    broker = run.start_broker(*site.flags)
    run.start_worker()
    broker.wait_for_log(f"set aside: {down.url} (unreachable)")
    down.start()
    steps = itertools.count(1)

    def is_back():
        run.train(step := next(steps), step)
        return site.metric("upstream_set_aside") is None

    wait_until(is_back, "the replica's return")


class Scorer:
    def __init__(self, start_model, folder):
        self.is_down = False
        self.server = start_model(None, routes={"/score": self._score})
        self.url = self.server.url.removesuffix("/v1") + "/score"
        rows = [{"q": f"Scored {n}?", "a": "A"} for n in range(50)]
        reward = [{"type": "http", "url": self.url}]
        self.env = {"id": write_env(folder, rows, name="scored", reward=reward)}

    def _score(self, body, headers):
        return Status(503, "restarting") if self.is_down else {"score": 1}


def test_generations_wait_for_a_scorer_and_the_mix_holds(rollq, redis_server, start_model):
    model, scorer = start_model(answer_right), Scorer(start_model, rollq.cwd)
    envs = [scorer.env, numbered_env(rollq.cwd, 50)]
    run = Run(rollq, redis_server.url, model.url, env=envs, max_steps=10, batch_size=32)
    broker = run.start_broker()
    run.start_worker()
    run.take(2)
    scorer.is_down = True
    run.train(1, 2)
    broker.wait_for_log("waiting for a service")
    assert scorer.url in broker.log and "restarting" in broker.log
    scorer.is_down = False
    groups = run.train(3)
    broker.wait()
    assert (len(model.requests), reasons(run)) == (320, [])
    assert Counter(group["env"] for group in groups) == {"scored": 64, "ai2-arc": 64}


@pytest.mark.parametrize("answer", [RESET, error(404, "no route")], ids=["reset", "404"])
def test_a_scorer_that_a_worker_has_never_reached_costs_no_attempt(
    rollq, redis_server, start_model, answer
):
    model, scorer = start_model(answer_right), Scorer(start_model, rollq.cwd)
    run = one_step(rollq, redis_server.url, model.url, env=[scorer.env])
    broker = run.start_broker("--no-trainer")
    broker.wait_for_log("waiting for")
    well = scorer.server.routes["/score"]
    scorer.server.routes["/score"] = lambda body, headers: answer
    run.start_worker().wait_for_log(SET_ASIDE)
    scorer.server.routes["/score"] = well
    broker.wait()
    assert run.outcomes() == {"delivered": 4}


def test_an_idle_worker_learns_of_an_outage_from_one_group(rollq, redis_server, start_model):
    model, scorer = start_model(answer_right), Scorer(start_model, rollq.cwd)
    limits = {"lease_seconds": 1, "outage_seconds": 6}
    run = one_step(rollq, redis_server.url, model.url, 8, env=[scorer.env], broker=limits)
    broker = run.start_broker("--no-trainer")
    broker.wait_for_log("rollq worker")
    scorer.is_down = True
    run.start_worker().wait_for_log(SET_ASIDE)
    run.start_worker().wait_for_log(SET_ASIDE)
    scorer.is_down = False
    broker.wait()
    assert run.outcomes() == {"delivered": 8, "cancelled": 1}


def test_a_worker_that_alone_lacks_a_scorer_hands_its_work_back(rollq, redis_server, start_model):
    model, scorer = start_model(answer_right), Scorer(start_model, rollq.cwd)
    scorer.server.routes["/score"] = lambda body, headers: (
        Status(503) if "cut-off" in headers["Authorization"] else {"score": 1}
    )
    write_env(rollq.cwd, reward=[{"type": "http", "url": scorer.url, "api_key_var": "KEY"}])
    limits = {"lease_seconds": 1, "outage_seconds": 2}
    run = one_step(rollq, redis_server.url, model.url, env=[scorer.env], broker=limits)
    rollq.env["KEY"] = "reachable"
    well = run.start_worker()
    well.signal(signal.SIGSTOP)
    broker = run.start_broker("--no-trainer")
    run.start_worker(env={"KEY": "cut-off"}).wait_for_log(SET_ASIDE)
    well.signal(signal.SIGCONT)
    broker.wait()
    assert run.outcomes() == {"delivered": 4, "cancelled": 4}


def test_replies_that_never_end_fail_alone_in_bounded_memory(rollq, start_model):
    write_questions(rollq.cwd, 40)
    model = start_model(
        lambda body, headers: RIGHT if example_of(body) in (None, *range(8)) else Endless(1 << 20)
    )
    process = rollq.start(*eval_command(rollq, model, "-n", 40, "-r", 1, "-s"))
    peak = 0
    while process.running:
        peak = memory_mib(process, default=peak)
        time.sleep(0.05)
    rewards = Counter(row.get("reward") for row in saved_rows(rollq))
    assert rewards == {1: 8, None: 32}
    assert is_sanitized(rollq) or 0 < peak < 1024


def recorded_vllm(shared, name, index):
    exchange = json.loads((shared / f"cases/vllm/{name}.json").read_text())[index]
    return Status(exchange["status"], exchange["reply"])


def test_a_prompt_that_exactly_fills_vllm_is_too_long(rollq, redis_server, start_model, shared):
    full = recorded_vllm(shared, "overflow-exactly-full", 0)
    model = start_model(lambda body, headers: full if "Question 0?" in str(body) else RIGHT)
    run = one_step(rollq, redis_server.url, model.url, 4, 1, max_steps=2)
    run.complete()
    assert set(run.outcomes()) == {"delivered", "failed"}
    assert all("too long" in reason for reason in reasons(run))


def test_max_tokens_above_vllms_context_stops_the_run(rollq, redis_server, start_model, shared):
    refusal = recorded_vllm(shared, "overflow-max-tokens", 1)
    model = start_model(lambda body, headers: RIGHT if is_probe(body) else refusal)
    run = one_step(rollq, redis_server.url, model.url, sampling={"max_tokens": 4096})
    log = run.complete(status=1).stderr
    assert "max_model_len=2048" in log and "set max_tokens below" in log
    assert len(model.requests) <= 16 and not run.ledger("failed")
