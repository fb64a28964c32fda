"""The easy and hard pools."""

import json
from collections import Counter

import pytest

from graded_model import graded
from harness import wait_until
from pipeline import Run, numbered_env
from watching import Site

POOLS = {"easy_threshold": 1, "hard_threshold": 0}
# Of 24 questions, 6 are always answered rightly and 6 never.
EASY, HARD, USEFUL = set(range(6)), set(range(6, 12)), set(range(12, 24))


def chance(number):
    return 1 if number in EASY else 0 if number in HARD else 0.5


@pytest.fixture
def run(rollq, redis_server, start_model):
    """Its six steps are one epoch. One group runs at a time, so that none takes another's luck."""
    model = start_model(graded(chance))
    settings = {"env": [numbered_env(rollq.cwd, 24)], "max_inflight_rollouts": 2}
    return Run(rollq, redis_server.url, model.url, max_steps=6, buffer=POOLS, **settings)


def go_on(run, steps, *flags, **buffer):
    run.configure(max_steps=steps, buffer=POOLS | buffer)
    return run.complete(*flags).stderr


def examples(run, first):
    return Counter(group["example"] for group in run.entries("groups", first))


def pools(run):
    return json.loads(run.command("status", "--json").stdout)["envs"][0].get("pools")


def test_a_running_broker_stops_drawing_what_teaches_nothing(run):
    site = Site()
    run.configure(max_steps=15, max_async_level=0)
    process = run.start(*site.flags)
    groups = run.train(last=14)
    assert (
        site.metric("pool_examples", pool="easy") == site.metric("pool_examples", pool="hard") == 6
    )
    groups += run.train(15)
    process.wait()
    assert Counter(group["example"] for group in groups[24:]) == dict.fromkeys(USEFUL, 3)
    assert "6 easy, 6 hard and 12 in use" in run.command("status").stdout
    assert "draws of an easy or hard example were skipped" in run.command("audit").stdout


def test_pools_survive_a_restart(run):
    run.complete()
    assert pools(run) == {"easy": 6, "hard": 6, "in_use": 12}
    go_on(run, 9)
    go_on(run, 12)
    assert examples(run, 7) == dict.fromkeys(USEFUL, 2)
    run.command("audit")


def test_filtered_groups_fill_the_pools_too(run):
    go_on(run, 6, online_difficulty_filtering=True)
    assert pools(run) == {"easy": 6, "hard": 6, "in_use": 12}
    before = run.outcomes()["filtered"]
    go_on(run, 12, online_difficulty_filtering=True)
    assert run.outcomes()["filtered"] == before
    run.command("audit")


def test_one_threshold_makes_one_pool(run):
    run.configure(buffer={"hard_threshold": 0})
    run.complete()
    assert pools(run) == {"easy": 0, "hard": 6, "in_use": 18}


def test_a_rewind_forgets_what_the_discarded_weights_scored(run):
    run.complete()
    run.command("rewind", 3)
    kept = set(examples(run, 1))
    assert pools(run)["easy"] == len(kept & EASY) and pools(run)["hard"] == len(kept & HARD)
    assert 0 < len(kept - USEFUL) < 12
    run.complete()
    assert examples(run, 1) == dict.fromkeys(range(24), 1)
    run.command("audit")


def test_fractions_return_when_a_broker_starts(run):
    run.complete()
    run.configure(max_steps=7, buffer=POOLS | {"easy_fraction": 0.5, "hard_fraction": 1})
    run.start_broker("--no-trainer").wait_for_log("9 examples of ai2-arc return")
    wait_until(lambda: pools(run) == {"easy": 3, "hard": 0, "in_use": 21}, "the pools to shrink")


def test_a_model_that_gets_everything_wrong_does_not_run_out_of_examples(rollq, run, start_model):
    run.base_url = start_model(graded(lambda number: 0)).url
    run.configure(max_async_level=0, max_steps=20)
    process = run.start()
    groups = run.train()
    process.wait()
    assert "as too few others are left" in process.log
    for step in range(20):
        assert len({group["example"] for group in groups[4 * step : 4 * step + 4]}) == 4
    run.command("audit")


def test_examples_that_are_never_delivered_are_not_all_that_is_left(run, start_model):
    run.base_url = start_model(graded(lambda number: 1 if number in EASY else 0.5, seed=1)).url
    run.configure(max_steps=40, buffer={"hard_threshold": 0, "online_difficulty_filtering": True})
    assert "return from the easy and hard pools" in run.complete().stderr
    run.command("audit")


def test_pools_leave_the_ratios_exact(rollq, run):
    easier = numbered_env(rollq.cwd, 24) | {"name": "a"}
    run.configure(env=[easier, numbered_env(rollq.cwd, 400) | {"name": "b"}], max_steps=12)
    run.complete()
    go_on(run, 24)
    assert Counter(group["env"] for group in run.entries("groups", 13)) == {"a": 24, "b": 24}
    run.command("audit")


def test_an_amendment_resorts_the_scores_unless_it_voids_them(run):
    run.complete()
    go_on(run, 6, "--amend", easy_threshold=0.5)
    assert pools(run) == {"easy": 18, "hard": 6, "in_use": 0}
    run.configure(sampling={"max_tokens": 99})
    go_on(run, 6, "--amend")
    assert pools(run) == {"easy": 0, "hard": 0, "in_use": 24}


def test_audit_still_finds_a_draw_that_went_missing(run):
    run.complete()
    go_on(run, 9)
    run.redis.hincrby(run.key("cursor"), "0", 1)
    assert "gap: " in run.command("audit", status=1).stdout


def test_thresholds_that_overlap_are_refused(run):
    run.configure(buffer={"easy_threshold": 0.2, "hard_threshold": 0.8})
    assert "must be below `easy_threshold`" in run.complete(status=2).stderr
