"""oversampling_factor = "auto", and the notice that names it."""

import pytest

from harness import wait_until
from pipeline import Gate, Run, numbered_env, question_number
from trouble import RIGHT
from watching import Site


def ahead(rollq, redis_server, url, **settings):
    defaults = {"oversampling_factor": "auto", "max_steps": 20, "max_off_policy_steps": 3}
    return Run(
        rollq, redis_server.url, url, env=[numbered_env(rollq.cwd, 100)], **defaults | settings
    )


@pytest.mark.parametrize(
    ("settings", "steps"),
    [({}, 4), ({"max_async_level": 0}, 1), ({"max_inflight_rollouts": 24}, 3)],
)
def test_it_admits_what_the_bound_can_hold(rollq, redis_server, held, settings, steps):
    run, site = ahead(rollq, redis_server, held.url, **settings), Site()
    run.start(*site.flags)
    held.wait_for(8 * steps)
    site.wait_for_metric("bottleneck", 1, at="cap" if steps == 3 else "stragglers")
    assert run.open_tasks() == 4 * steps


def test_it_goes_no_further_ahead_of_a_trainer_that_is_behind(rollq, redis_server, start_sim):
    run = ahead(rollq, redis_server, start_sim().url, max_off_policy_steps=8)
    process = run.start("-w", 1, "-c", 2)
    process.wait_for_log("waiting for the trainer")
    assert 3 * 4 <= len(run.groups()) < 5 * 4
    run.train()
    process.wait()
    assert run.outcomes() == {"delivered": 80}


@pytest.mark.parametrize("ends", [True, False])
def test_slow_groups_hold_it_back_but_no_more_than_by_default(
    rollq, redis_server, start_model, ends
):
    gate, seen = Gate(), []

    def hold_three_once(body, headers):
        seen.append(number := question_number(body["messages"]))
        if number in list(dict.fromkeys(seen))[:3] and seen.count(number) <= 2:
            gate.hold()
        return RIGHT

    run, site = ahead(rollq, redis_server, start_model(hold_three_once).url), Site()
    process = run.start(*site.flags)
    run.train(last=2)
    site.wait_for_metric("policy_version", 2)
    site.wait_for_metric("bottleneck", 1, at="stragglers")
    wait_until(lambda: run.field("delivered") == "13", "all but the slow ones")
    assert run.open_tasks() == 3
    if ends:
        gate.open()
        run.take(4)
    run.train(first=3)
    process.wait()
    gate.open()
    slow_expired = sum(
        entry["example"] in list(dict.fromkeys(seen))[:3] and entry["version"] == 0
        for entry in run.ledger("expired")
    )
    assert slow_expired <= 1 if ends else slow_expired == 3
    assert {g["example"] for g in run.ledger("delivered")} >= set(seen[:1])
    run.command("audit")


def test_a_run_may_take_it_up_on_resuming_and_no_other_word_will_do(rollq, redis_server, start_sim):
    run = Run(rollq, redis_server.url, start_sim().url, max_steps=1)
    run.complete()
    run.configure(max_steps=2, oversampling_factor="Auto")
    run.complete()
    assert len(run.groups()) == 8
    run.configure(oversampling_factor="2")
    assert 'must be a number or "auto"' in run.complete(status=2).stderr


def test_a_run_that_leaves_its_servers_idle_names_the_key(rollq, redis_server, start_sim):
    sim = start_sim("--token-ms", 5, "--tokens", 20, "--sigma", 1)
    run = Run(rollq, redis_server.url, sim.url, max_steps=10_000)
    process = run.start()
    step = 0

    def train_until_told():
        nonlocal step
        if run.is_full(step + 1):
            run.announce(step := step + 1)
        return 'set oversampling_factor = "auto"' in process.log

    process.wait_for(train_until_told, "notice")
    assert "% of the most that they have taken" in process.log
