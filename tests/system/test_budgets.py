"""A long run's ledger, evaluations and series stay within their budgets, and it still audits."""

import json
from collections import Counter

import pytest

from harness import TIMEOUT, wait_until
from pipeline import Run, numbered_env, question_number
from rollq import BadStep, Feed
from trouble import RIGHT, WRONG, answer_right

SMALL_LEDGER = {"max_ledger_entries": 100, "keep_steps": 1}


def long_run(rollq, url, model_url, steps, **settings):
    """Ten groups to a step, and one pass over the examples in five."""
    sizes = {"max_steps": steps, "batch_size": 10, "rollouts_per_example": 1}
    defaults = {"env": [numbered_env(rollq.cwd, 50)], "redis": SMALL_LEDGER}
    return Run(rollq, url, model_url, **sizes | defaults | settings)


def train(run, *flags):
    process = run.start("-w", 1, *flags)
    with Feed(run.redis_url, run.name) as feed:
        feed.announce(feed.info(TIMEOUT).trained_step)
        wait_until(lambda: feed.info().state == "running", "the run to be resumed")
        wait_until(lambda: feed.info().max_steps == run.settings["max_steps"], "its new length")
        groups = []
        for batch in feed.steps(timeout=TIMEOUT):
            groups += batch.groups
            feed.announce(batch.step)
    process.wait()
    return groups


def counts(audit):
    lines = (line.split() for line in audit.stdout.splitlines() if line.startswith("  "))
    return Counter({name: int(count) for name, count in (w for w in lines if len(w) == 2)})


def test_the_audit_accounts_for_tasks_that_were_cut_from_the_ledger(rollq, redis_server, start_sim):
    run = long_run(rollq, redis_server.url, start_sim("--jitter", 5).url, 30)
    run.configure(eval={"interval": 10, "num_examples": 5}, oversampling_factor=1.5)
    train(run)
    cut, audit = int(run.field("ledger_cut")), run.command("audit")
    assert 88 <= len(run.ledger()) <= 120  # A cut ends with a step.
    assert counts(audit).total() == cut + len(run.ledger()) == int(run.field("next_seq")) - 1
    assert counts(audit)["delivered"] == 300 + 4 * 5
    assert f"the {cut} entries up to step {run.field('ledger_step')} " in audit.stdout

    run.configure(max_steps=45)
    train(run)
    assert int(run.field("ledger_cut")) > cut and not run.field("lost_writes")
    assert counts(run.command("audit"))["delivered"] == 450 + 5 * 5


@pytest.mark.parametrize("harm", ["gap", "duplicate"])
def test_a_fault_is_still_reported_once_its_entry_is_cut(rollq, redis_server, start_model, harm):
    run = long_run(rollq, redis_server.url, start_model(answer_right).url, 3)
    train(run)
    entry_id, fields = run.redis.xrange(run.key("ledger"))[4]
    if harm == "gap":
        run.redis.xdel(run.key("ledger"), entry_id)
    else:
        run.redis.xadd(run.key("ledger"), fields)
    run.configure(max_steps=30)
    train(run)
    assert int(run.field("ledger_step")) > 4
    report = run.command("audit", status=1).stdout
    assert ("1-5, where 1-4 was next" if harm == "gap" else "already has an outcome") in report


@pytest.mark.parametrize("harm", ["is missing", "is not the group", "lost the accounts"])
def test_what_outlives_its_ledger_entry_is_still_audited(rollq, redis_server, start_sim, harm):
    run = long_run(rollq, redis_server.url, start_sim().url, 20)
    run.configure(eval={"interval": 20, "num_examples": 3, "blocking": True})
    train(run)
    entry_id, fields = run.redis.xrange(run.key("evals"))[0]
    if harm == "is missing":
        run.redis.xdel(run.key("evals"), entry_id)
    elif harm == "is not the group":
        entries = run.redis.xrange(run.key("evals"))[1:]
        run.redis.delete(run.key("evals"))
        for entry in [(entry_id, fields | {b"rewards": b"[7]"}), *entries]:
            run.redis.xadd(run.key("evals"), entry[1], entry[0])
    else:
        run.redis.delete(run.key("accounts"))
    audit = run.command("audit", status=1)
    assert int(run.field("ledger_step")) > 3 and harm in audit.stdout + audit.stderr


def test_rewinds_reach_back_as_far_as_the_ledger(rollq, redis_server, start_model):
    run = long_run(rollq, redis_server.url, start_model(answer_right).url, 30)
    run.configure(env=[numbered_env(rollq.cwd, 600)])
    history = train(run)
    for steps in (30, 31, 60):
        oldest = int(run.field("ledger_step"))
        with Feed(redis_server.url, run.name) as feed:
            with pytest.raises(
                BadStep, match=f"only to step {oldest}; .* start_step = {oldest - 1}"
            ):
                feed.rewind(oldest - 1)
            feed.rewind(oldest)
        run.command("audit")
        run.configure(max_steps=steps)
        history = history[: 10 * oldest] + train(run)
        run.command("audit")
    assert Counter(group.example for group in history) == dict.fromkeys(range(600), 1)
    assert len(run.ledger()) <= 100 and "by 3 rewinds" in run.command("audit").stdout


def test_pools_filters_and_amendments_are_carried_through_a_cut(rollq, redis_server, start_model):
    turns = Counter()

    def answer(body, headers):
        number = question_number(body["messages"]) or 0
        turns[number] += 1
        return RIGHT if number % 5 == 1 or turns[number] % 2 else WRONG

    buffer = {"online_difficulty_filtering": True, "easy_threshold": 1}
    run = long_run(rollq, redis_server.url, start_model(answer).url, 6, buffer=buffer)
    run.configure(batch_size=20, rollouts_per_example=2, max_async_level=0)
    train(run)
    run.configure(max_steps=30, sampling={"temperature": 0.5})
    train(run, "--amend")
    assert not [e for e in run.ledger() if e["outcome"] != "delivered"]
    audit = run.command("audit")
    assert counts(audit)["filtered"] >= 10
    assert "easy or hard example were skipped" in audit.stdout
    assert "Amended after step 6" in audit.stdout


def test_the_oldest_evaluations_are_trimmed_in_whole_rounds(rollq, redis_server, start_sim, caplog):
    run = long_run(rollq, redis_server.url, start_sim().url, 2)
    run.configure(eval={"interval": 1, "num_examples": 4, "blocking": True}, max_async_level=0)
    train(run)
    budget = int(run.field("eval_bytes")) * 2
    run.configure(max_steps=20, redis={"max_eval_bytes": budget})
    train(run)
    sizes = [len(f.get(b"group", b"")) for _, f in run.redis.xrange(run.key("evals"))]
    assert budget * 0.7 < sum(sizes) == int(run.field("eval_bytes")) <= budget
    first = int(run.field("evals_trimmed")) + 1
    with Feed(redis_server.url, run.name) as feed:
        assert [(r.step, len(r.groups)) for r in feed.evals()] == [(s, 4) for s in range(first, 21)]
    assert f"evaluations up to step {first - 1} have been trimmed" in caplog.text
    assert f"rounds up to step {first - 1} were trimmed" in run.command("audit").stdout
    assert "max_eval_bytes" in run.command("export", "--evals").stderr

    run.redis.xdel(run.key("evals"), run.redis.xrange(run.key("evals"))[0][0])
    with Feed(redis_server.url, run.name) as feed:
        assert feed.evals()[0].step == first + 1
    assert f"round of step {first} is left out" in caplog.text
    assert "missing from its stream" in run.command("audit", status=1).stdout


def test_series_are_kept_for_the_last_steps(rollq, redis_server, start_sim):
    run = Run(rollq, redis_server.url, start_sim().url, max_steps=130, batch_size=2)
    run.configure(redis={"keep_series_steps": 100}, val={"interval": 10, "num_examples": 1})
    run.complete()
    steps = Counter(int(field.split(b":")[0]) for field in run.redis.hkeys(run.key("series")))
    assert steps == {step: 1 + (step % 10 == 0) for step in range(31, 131)}
    assert json.loads(run.command("status", "--json").stdout)["step"] == 130


def test_a_released_run_is_cut_only_when_asked(rollq, released, redis_server, start_model):
    run = long_run(released, redis_server.url, start_model(answer_right).url, 20, redis={})
    run.configure(eval={"interval": 1, "num_examples": 2})
    train(run)
    run.rollq = rollq
    # A quarter of this is a new run's budget for evaluations.
    run.configure(max_steps=40, sampling={"temperature": 0.5})
    run.configure(max_async_level=0, redis={"max_stream_bytes": 100_000, "keep_steps": 0})
    train(run, "--amend")
    assert int(run.field("eval_bytes")) > 25_000 and not run.field("bounded")
    assert not run.field("evals_trimmed")
    before = counts(run.command("audit"))

    run.configure(redis=SMALL_LEDGER | {"max_eval_bytes": 10_000})
    run.start_broker().wait()
    assert len(run.ledger()) <= 120 and int(run.field("eval_bytes")) <= 10_000
    assert counts(run.command("audit")) == before
