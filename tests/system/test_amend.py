"""--amend: a stopped run goes on under other settings."""

import json
import os
import signal
from collections import Counter
from pathlib import Path

import pytest

from harness import wait_until
from pipeline import NEUTRAL, Gate, Run, numbered_env, question_number
from rollq import Feed
from trouble import RIGHT
from watching import Site

REMEDY = "pass --amend to apply the change, undo it, or start a new run with --name"


@pytest.fixture
def model(start_model):
    return start_model(lambda body, headers: RIGHT)


@pytest.fixture
def run(rollq, redis_server, model):
    settings = {"sampling": {"max_tokens": 10}, "broker": {"lease_seconds": 2}}
    return Run(rollq, redis_server.url, model.url, env=[named(rollq, "a")], **settings)


def named(rollq, name, count=40, **keys):
    return numbered_env(rollq.cwd, count) | {"name": name} | keys


def go_on(run, steps, **changes):
    run.configure(max_steps=steps, **changes)
    return run.complete("--amend")


def limits(groups):
    return {group["group"]["sampling"]["max_tokens"] for group in groups}


def mix(run, first, last):
    return Counter(group["env"] for group in run.entries("groups", first, last))


def rounds(run):
    closings = (entry for entry in run.entries("evals") if "expected" in entry)
    return sorted((entry["kind"], entry["step"], entry["done"]) for entry in closings)


def status(run):
    return json.loads(run.command("status", "--json").stdout)


def stop_within_step_2(run, model):
    """Leaves step 2 with half of its groups, and the others open."""
    gate, answered = Gate(), set()

    def handler(body, headers):
        number = question_number(body["messages"])
        if number is not None and number not in answered:
            answered.add(number) if len(answered) < 6 else gate.hold()
        return RIGHT

    model.handler = handler
    run.configure(max_async_level=0, rollouts_per_example=1, batch_size=4)
    processes = [run.start_broker(), run.start_worker()]
    first = run.train(last=1)
    wait_until(lambda: len(run.groups(2)) == 2, "half a step")
    for process in processes:
        process.kill()
    gate.open()
    model.handler = lambda body, headers: RIGHT
    return first


def test_a_step_is_never_part_old_and_part_new(run, model):
    run.configure(max_steps=10)
    first = stop_within_step_2(run, model)
    feed = Feed(run.redis_url, run.name)
    assert feed.info().last_full_step == 1
    run.configure(sampling={"max_tokens": 50})
    refused = run.start()
    refused.wait(status=2)
    assert "max_tokens was 10 and is now 50, in the environment a" in refused.log
    assert REMEDY in refused.log and len(run.groups(2)) == 2

    process = run.start("--amend")
    later = []
    for batch in feed.steps():
        later += run.groups(batch.step)
        feed.announce(batch.step)
    process.wait()
    assert "amended from step 2: max_tokens was 10 and is now 50" in process.log
    assert limits(first) == {10} and limits(later) == {50}
    assert Counter(group["example"] for group in first + later) == dict.fromkeys(range(40), 1)
    audit = run.command("audit").stdout
    assert "2 discarded by 1 amendment" in audit
    assert "Amended after step 1:\n  max_tokens was 10 and is now 50" in audit
    assert status(run)["amended_after_step"] == 1
    assert "amended  after step 1" in run.command("status").stdout
    rows = map(json.loads, run.command("track", "--json", "--once").stdout.splitlines()[1:])
    assert [row["step"] for row in rows] == list(range(1, 11))


def test_a_rewind_across_an_amendment_keeps_the_new_settings(run, model):
    run.configure(max_steps=10)
    stop_within_step_2(run, model)
    run.configure(sampling={"max_tokens": 50})
    process = run.start("--amend")
    run.train(2, 3)
    run.command("rewind", 0)
    run.announce(0)
    groups = run.train()
    process.wait()
    assert limits(groups) == {50}
    assert Counter(group["example"] for group in groups) == dict.fromkeys(range(40), 1)
    assert "by 1 rewind and 1 amendment" in run.command("audit").stdout


def test_without_a_change_it_only_resumes(run):
    run.complete()
    assert "amended" not in go_on(run, 4).stderr
    assert status(run)["amended_after_step"] is None


def test_new_ratios_hold_at_once_and_do_not_make_up_for_the_past(rollq, run):
    run.configure(env=[named(rollq, "a", ratio=3), named(rollq, "b")], max_steps=10)
    run.complete()
    log = go_on(run, 14, env=[named(rollq, "a"), named(rollq, "b", ratio=3)]).stderr
    assert "ratio was 3" in log
    assert mix(run, 1, 10) == {"a": 30, "b": 10} and mix(run, 11, 14) == {"a": 4, "b": 12}
    run.command("audit")


def test_environments_come_go_and_return(rollq, run):
    a, b = named(rollq, "a", 28), named(rollq, "b", 9)
    run.configure(env=[a])
    run.complete()
    assert "the environment b has been added" in go_on(run, 5, env=[b, a]).stderr
    assert "the environment a has been removed" in go_on(run, 7, env=[b]).stderr
    assert "(train, before an amendment)" in run.command("status").stdout
    go_on(run, 10, env=[a])
    assert [mix(run, *steps) for steps in [(4, 5), (6, 7), (8, 10)]] == [
        {"a": 4, "b": 4},
        {"b": 8},
        {"a": 12},
    ]
    examples = [group["example"] for group in run.groups() if group["env"] == "a"]
    assert sorted(examples) == list(range(28))
    run.command("audit")


def test_the_order_of_environments_is_no_change(rollq, run):
    a, b = named(rollq, "a", 28), named(rollq, "b", 9)
    run.configure(env=[a, b])
    run.complete()
    run.configure(env=[b, a], max_steps=4)
    run.complete()
    assert mix(run, 4, 4) == {"a": 2, "b": 2}
    run.command("audit")


def test_other_data_under_one_name_makes_one_curve(rollq, run):
    run.configure(env=[named(rollq, "a", 100)])
    run.complete()
    run.configure(env=[named(rollq, "a", 4)], max_steps=5)
    site = Site()
    run.complete("--amend")
    assert sorted(g["example"] for g in run.entries("groups", 4)) == [0, 0, 1, 1, 2, 2, 3, 3]
    rows = map(json.loads, run.command("track", "--json", "--once").stdout.splitlines()[1:])
    assert sorted(row["step"] for row in rows if "train/a/reward" in row["values"]) == [
        1,
        2,
        3,
        4,
        5,
    ]
    run.configure(max_steps=6)
    run.start_broker("--no-trainer", *site.flags)
    site.wait_until_ready()
    (curve,) = site.wait_for_status(lambda status: status["curves"], "a curve")["curves"]
    assert len(curve["points"]) == 5
    assert site.get("/metrics").text.count('rollq_reward_count{env="a"') == 1
    run.command("audit")


def test_a_rewind_does_not_serve_the_examples_of_a_removed_environment(rollq, run):
    run.complete()
    go_on(run, 4, env=[named(rollq, "b", 30)])
    run.command("rewind", 1)
    run.complete()
    assert mix(run, 1, 1) == {"a": 4} and mix(run, 2, 4) == {"b": 12}
    run.command("audit")


def test_new_rewards_score_the_later_steps(rollq, run):
    path = rollq.cwd / "own.toml"
    (rollq.cwd / "own.jsonl").write_text(json.dumps({"question": "Which?", "answer": "A"}) + "\n")
    text = '[data]\ntrain = "own.jsonl"\n[prompt]\nuser = "{{question}}"\nanswer = "{{answer}}"\n'
    text += '[parser]\ntype = "boxed"\n[[reward]]\ntype = "exact"\n'
    path.write_text(text)
    run.configure(env=[{"id": path}])
    run.complete()
    path.write_text(text + "weight = 0.5\n")
    assert "the data, the code or the arguments have changed" in go_on(run, 4).stderr
    assert [group["rewards"][0] for group in run.groups()] == [1] * 12 + [0.5] * 4
    run.command("audit")


def test_evaluation_is_added_changed_and_removed(run):
    run.configure(max_steps=2, val={"interval": 3, "num_examples": 1})
    run.complete()
    assert "[eval] has been added" in go_on(run, 4, eval={"interval": 2, "num_examples": 3}).stderr
    go_on(run, 10, eval={"interval": 5, "num_examples": 2})
    go_on(run, 15, eval=None)
    evals = [("eval", 4, 3), ("eval", 5, 2), ("eval", 10, 2)]
    assert rounds(run) == evals + [("val", step, 1) for step in range(0, 16, 3)]
    rows = map(json.loads, run.command("track", "--json", "--once").stdout.splitlines()[1:])
    assert sorted(row["step"] for row in rows if "eval/a/reward" in row["values"]) == [4, 5, 10]
    run.command("audit")


def test_before_any_training_the_base_model_is_evaluated_again(run):
    run.configure(eval={"interval": 100, "num_examples": 2})
    process = run.start()
    wait_until(lambda: rounds(run), "the first round")
    process.stop(status=143)
    run.configure(sampling={"max_tokens": 50})
    process = run.start("--amend")
    process.wait_for_log("amended")
    run.train()
    process.wait()
    assert rounds(run) == [("eval", 0, 2)]
    assert limits(entry for entry in run.entries("evals") if "group" in entry) == {50}
    run.command("audit")


def test_a_base_round_that_is_done_twice_more_is_tracked_each_time(rollq, run):
    run.configure(eval={"interval": 100, "num_examples": 2})
    process = run.start()
    wait_until(lambda: rounds(run), "the first round")
    track = rollq.start("track", run.name, "--json", "--redis", run.redis_url)
    for times in (1, 2, 3):
        track.wait_for(lambda n=times: track.out.count('"eval/a/reward"') == n, "the round")
        process.stop(status=143)
        run.configure(sampling={"max_tokens": 50 + times})
        process = run.start("--amend")


def test_the_base_round_stays_once_the_trainer_has_moved_on_unseen(run):
    run.configure(eval={"interval": 100, "num_examples": 2})
    process = run.start()
    wait_until(lambda: rounds(run) and run.is_full(1), "the first round and step")
    process.stop(status=143)
    before = run.entries("evals")
    run.announce(1)
    run.configure(sampling={"max_tokens": 50})
    process = run.start("--amend")
    run.train(2)
    process.wait()
    assert run.entries("evals") == before


def test_a_straggling_round_does_not_cost_the_later_ones(run, model):
    gate = Gate()

    def handler(body, headers):
        if body.get("max_tokens") == 7 and run.field("version") == "1" and not gate.waiting:
            gate.hold()
        return RIGHT

    model.handler = handler
    table = {"interval": 1, "eval_base_model": False, "sampling": {"max_tokens": 7}}
    run.configure(eval=table | {"num_examples": 1})
    process = run.start()
    run.train(last=1)
    wait_until(lambda: gate.waiting, "the straggler")
    run.train(2, 2)
    wait_until(lambda: rounds(run), "the second round")
    process.stop(status=143)
    gate.open()
    run.configure(eval=table | {"num_examples": 3})
    process = run.start("--amend")
    run.train(3)
    process.wait()
    assert rounds(run) == [("eval", 1, 0), ("eval", 2, 1), ("eval", 3, 3)]
    run.command("audit")


def test_a_broker_that_is_started_again_does_not_amend_again(run):
    run.configure(max_steps=6)
    process = run.start("--amend")
    run.take(2)
    run.configure(sampling={"max_tokens": 50})
    children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text()
    os.kill(int(children.split()[0]), signal.SIGKILL)
    process.wait(status=2)
    assert REMEDY in process.log and not run.field("amendments")


def test_a_released_rewind_works_across_an_amendment(released, run, model):
    run.configure(max_steps=10)
    stop_within_step_2(run, model)
    run.configure(sampling={"max_tokens": 50})
    process = run.start("--amend")
    run.train(2, 3)
    released("rewind", run.name, 0, "--redis", run.redis_url)
    run.announce(0)
    assert Counter(group["example"] for group in run.train()) == dict.fromkeys(range(40), 1)
    process.wait()
    run.command("audit")


@pytest.mark.parametrize(
    "change",
    [
        {"model": "other"},
        {"batch_size": 16},
        {"batch_size": 16, "rollouts_per_example": 4},
        {"seed": 1},
        {"max_off_policy_steps": 2},
        {"inference": {"tokens": False}},
    ],
    ids=str,
)
def test_what_gives_steps_their_meaning_cannot_be_amended(run, change):
    run.complete()
    before = run.redis.hgetall(run.key("run"))
    run.configure(sampling={"max_tokens": 50}, **change)
    for flags in [(), ("--amend",)]:
        message = run.complete(*flags, status=2).stderr
        assert "pass a new --name, or undo it" in message
        assert "--amend" not in message
    assert run.redis.hgetall(run.key("run")) == before


def test_a_run_that_is_served_is_not_amended(run):
    process = run.start()
    run.train(last=1)
    run.configure(sampling={"max_tokens": 50})
    second = run.start("--amend")
    second.wait(status=2)
    assert "cannot be amended while a broker serves it" in second.log
    assert limits(run.train(2)) == {10}
    process.wait()


def test_a_frozen_broker_and_an_export_do_not_go_on_under_the_old_settings(rollq, run):
    run.configure(max_steps=6)
    old, worker = run.start_broker(), run.start_worker()
    export = rollq.start("export", run.name, "--follow", "--redis", run.redis_url)
    run.take(2)
    wait_until(lambda: export.out, "the export to begin")
    old.signal(signal.SIGSTOP)
    run.configure(sampling={"max_tokens": 50})
    new = run.start("--amend")
    new.wait_for_log("amended from step 3")
    old.signal(signal.SIGCONT)
    old.wait(status=2)
    assert "has been amended since this broker started" in old.log
    export.wait(status=1)
    assert "amended after step 2" in export.log
    assert limits(run.train()[8:]) == {50}
    new.wait()
    worker.stop()
    run.command("audit")


def test_workers_that_stay_take_the_new_settings(rollq, run):
    run.configure(max_steps=6)
    broker, worker = run.start_broker(), run.start_worker()
    run.take(2)
    broker.kill()
    run.configure(sampling={"max_tokens": 50}, env=[named(rollq, "b", 7)])
    broker = run.start_broker("--amend")
    groups = run.train()[8:]
    assert limits(groups) == {50} and {group["env"] for group in groups} == {"b"}
    broker.wait()
    worker.wait()
    run.command("audit")


def test_a_released_run_gets_what_its_release_ignored(released, rollq, redis_server, model):
    settings = {"env": [named(released, "a")], "buffer": {"easy_threshold": 1}}
    Run(released, redis_server.url, model.url, **settings).complete()
    run = Run(rollq, redis_server.url, model.url, max_steps=4, **settings)
    assert run.complete().stderr.count("buffer.easy_threshold has no effect on this run") == 1
    assert run.groups(4)[0]["group"]["sampling"] == {} and "pools" not in status(run)["envs"][0]

    log = go_on(run, 5).stderr
    assert "easy_threshold was unset and is now 1" in log and "token_input was false" in log
    assert run.groups(5)[0]["group"]["sampling"] == NEUTRAL
    assert status(run)["envs"][0]["pools"]["easy"] == 4
    run.command("rewind", 2)
    run.complete()
    run.command("audit")
