"""The data behind the status page, and who may read it."""

import json
import signal
import statistics
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor, as_completed

import pytest

from mock_model import error
from pipeline import Run, numbered_env, question_number
from watching import Site

TOKEN = "open-sesame-7f3a"


def serve(run, *flags, host="127.0.0.1", **options):
    site = Site(host)
    broker = run.start_broker("--stay", *site.flags, *flags, **options)
    site.wait_until_ready()
    return site, broker


def expected_curve(entries, step_of):
    rewards = defaultdict(list)
    for entry in entries:
        rewards[step_of(entry)] += entry.get("rewards", [])
    return [[s, s, round(statistics.mean(r), 6), len(r)] for s, r in sorted(rewards.items())]


def wait_for_curves_of_the_streams(site, run):
    expected = [
        expected_curve(run.groups(), lambda entry: int(entry["id"].split("-")[0])),
        expected_curve(run.entries("evals"), lambda entry: entry["step"]),
    ]
    return site.wait_for_status(
        lambda status: [curve["points"] for curve in status["curves"]] == expected, expected
    )


def test_curves_survive_a_restart_and_follow_a_rewind(rollq, redis_server, start_sim):
    settings = {"max_steps": 4, "eval": {"interval": 2}, "redis": {"keep_steps": 9}}
    run = Run(rollq, redis_server.url, start_sim().url, **settings)
    site, broker = serve(run)
    worker = run.start_worker()
    run.train()
    worker.wait()
    status = wait_for_curves_of_the_streams(site, run)
    assert [len(curve["points"]) for curve in status["curves"]] == [4, 3]

    run.command("rewind", 2)
    status = wait_for_curves_of_the_streams(site, run)
    assert [len(curve["points"]) for curve in status["curves"]] == [2, 2]
    assert {group["step"] for group in status["training"]} == {1, 2}

    broker.stop()
    site, broker = serve(run)
    worker = run.start_worker()
    run.train(first=2)
    worker.wait()
    wait_for_curves_of_the_streams(site, run)
    broker.stop()


def test_a_long_ledger_is_read_whole_into_a_bounded_curve(rollq, redis_server, start_sim):
    run = Run(rollq, redis_server.url, start_sim().url, max_steps=600, batch_size=2)
    run.complete()
    site, _ = serve(run, "--no-trainer")
    (curve,) = site.wait_for_status(bool, "the history")["curves"]
    assert len(curve["points"]) == 301
    assert sum(count for *_, count in curve["points"]) == 1200


def test_filtered_groups_count_in_the_curve(rollq, redis_server, start_model, tmp_path):
    turns = defaultdict(lambda: iter("AB" * 99))

    def answer(body, headers):
        number = question_number(body["messages"])
        return f"\\boxed{{{'A' if number % 2 else next(turns[number])}}}"

    settings = {"env": [numbered_env(tmp_path, 8)], "buffer": {"online_difficulty_filtering": True}}
    run = Run(rollq, redis_server.url, start_model(answer).url, **settings)
    site, _ = serve(run, "--no-trainer")
    run.start_worker("-c", 2).wait()
    scored = run.ledger("filtered") + run.ledger("delivered")
    assert len(scored) > 12
    status = site.wait_for_status(lambda s: len(s["training"]) == 12, "every group")
    points = status["curves"][0]["points"]
    total = sum(sum(entry["rewards"]) for entry in scored)
    assert sum(mean * count for *_, mean, count in points) == pytest.approx(total, abs=1e-3)


def test_every_listed_group_opens_as_its_record_without_tokens(rollq, redis_server, start_sim):
    run = Run(rollq, redis_server.url, start_sim().url, eval={"interval": 1})
    run.complete()
    site, broker = serve(run, "--no-trainer")
    status = site.wait_for_status(bool, "the history")
    for name, stream in (("training", "groups"), ("evaluation", "evals")):
        records = [entry["group"] for entry in run.entries(stream) if "group" in entry]
        for rollout in (rollout for record in records for rollout in record["rollouts"]):
            rollout.pop("segments", None)
        assert [site.json(f"/api/{g['path']}") for g in status[name]] == records[::-1][:48]
    for path in ("groups/9-0", "groups/1", "groups/1--1", "groups/+-+", "evals/1-1", "other"):
        assert site.get(f"/api/{path}").status == 404
    broker.stop()


def test_a_stalled_redis_holds_only_a_few_transcript_requests(rollq, redis_server, start_sim):
    run = Run(rollq, redis_server.url, start_sim().url)
    run.complete()
    site, broker = serve(run, "--no-trainer")
    site.wait_for_status(bool, "the history")
    redis_server.process.signal(signal.SIGSTOP)
    with ThreadPoolExecutor(5) as pool:
        replies = as_completed([pool.submit(site.get, "/api/groups/1-0") for _ in range(5)])
        assert next(replies).result().status == 429
        assert site.get("/healthz").status == 200
        redis_server.process.signal(signal.SIGCONT)
        assert [reply.result().status for reply in replies] == [200] * 4
    broker.stop()


@pytest.fixture
def leaky_run(rollq, redis_server, start_model, tmp_path):
    """One example fails, with a reason that quotes it. The base URL has a query."""

    def answer(body, headers):
        return error(400, "private words") if question_number(body["messages"]) == 0 else "A"

    url = f"{start_model(answer).url}?tenant=private"
    return Run(rollq, redis_server.url, url, env=[numbered_env(tmp_path, 4)])


def test_beyond_loopback_without_a_token_no_text_is_served(leaky_run):
    site, broker = serve(leaky_run, host="0.0.0.0", env={"ROLLQ_HTTP_TOKEN": ""})
    leaky_run.start_worker()
    status = site.wait_for_status(lambda s: s["failures"] and s["training"], "a failure")
    assert "private" not in json.dumps(status) + site.get("/metrics").text
    refusal = site.get("/api/groups/1-0", Authorization="Bearer ")
    assert (refusal.status, "ROLLQ_HTTP_TOKEN" in refusal.text) == (403, True)
    assert site.get("/", Host="broker.example.test").status == 200
    assert "set ROLLQ_HTTP_TOKEN" in broker.log


@pytest.mark.parametrize("host", ["0.0.0.0", "127.0.0.1"])
def test_only_the_token_opens_text(leaky_run, host):
    site, broker = serve(leaky_run, host=host, env={"ROLLQ_HTTP_TOKEN": f"{TOKEN}\n"})
    leaky_run.start_worker()
    right = {"Authorization": f"Bearer {TOKEN}"}
    status = site.wait_for_status(lambda s: s["failures"] and s["training"], "a failure", **right)
    assert "private words" in status["failures"][0]["reason"]
    assert site.json("/api/groups/1-0", **right)["rollouts"]
    for wrong in ("", TOKEN, "Bearer ", f"Bearer {TOKEN[:-1]}", f"Bearer {TOKEN}x"):
        assert site.get("/api/groups/1-0", Authorization=wrong).status == 401
        assert "private" not in site.get("/api/status", Authorization=wrong).text
    assert site.get("/api/groups/1-0").status == 401
    broker.stop()
    assert TOKEN not in broker.log + broker.out


def test_on_loopback_another_host_gets_nothing(rollq, redis_server, start_sim):
    site, _ = serve(Run(rollq, redis_server.url, start_sim().url))
    for path in ("/", "/api/status", "/api/groups/1-0"):
        assert site.get(path, Host=f"example.test:{site.port}").status == 403
    assert "default-src 'none'" in site.get("/").headers["Content-Security-Policy"]
