"""rollq audit, status and export."""

import json

import msgpack
import pytest

from pipeline import Run, numbered_env


@pytest.fixture
def run(rollq, redis_server, start_sim):
    run = Run(rollq, redis_server.url, start_sim().url, env=[numbered_env(rollq.cwd, 30)])
    run.configure(eval={"num_examples": 2})
    return run


def rewrite(run, stream, edit):
    """Rebuilds a stream from `edit(entries)`, where each entry is [id, fields]."""
    entries = [list(entry) for entry in run.redis.xrange(run.key(stream))]
    edit(entries)
    run.redis.delete(run.key(stream))
    for entry_id, fields in entries:
        run.redis.xadd(run.key(stream), fields, id=entry_id)


def raise_a_reward(entries):
    group = msgpack.unpackb(entries[3][1][b"group"])
    group["rollouts"][0]["reward"] += 1
    entries[3][1][b"group"] = msgpack.packb(group)


def swap_an_example(entries):
    entry = next(fields for _, fields in entries if fields[b"kind"] == b"train")
    entry[b"example"] = (int(entry[b"example"]) + 1) % 30


TAMPERINGS = {
    "group deleted": ("groups", lambda e: e.pop(5), "group 2-1 is missing"),
    "last group deleted": ("groups", lambda e: e.pop(), "group 3-3 is missing"),
    "group added": ("groups", lambda e: e.append(["4-0", e[0][1]]), "entry 4-0 has no delivery"),
    "group squeezed in": ("groups", lambda e: e.insert(4, ["1-4", e[0][1]]), "entry 1-4 has no"),
    "group doubled": ("groups", lambda e: e[1][1].update(e[0][1]), "entry 1-1 is not the group"),
    "reward forged": ("groups", raise_a_reward, "entry 1-3 is not the group"),
    "group cut short": ("groups", lambda e: e[0][1].update({b"group": b"\x81"}), "not a whole"),
    "outcome deleted": ("ledger", lambda e: e.pop(6), "has no outcome"),
    "outcome doubled": ("ledger", lambda e: e.append(["*", e[0][1]]), "already has an outcome"),
    "example swapped": ("ledger", swap_an_example, "less often than the schedule"),
    "evaluation deleted": ("evals", lambda e: e.pop(0), "evaluation group"),
}


@pytest.mark.parametrize(("stream", "edit", "finding"), TAMPERINGS.values(), ids=TAMPERINGS)
def test_the_audit_finds_what_was_deleted_or_forged(run, stream, edit, finding):
    run.complete()
    clean = run.command("audit").stdout
    assert "14 tasks admitted" in clean and "delivered  14" in clean
    rewrite(run, stream, edit)
    assert finding in run.command("audit", status=1).stdout


def test_the_audit_finds_a_broken_bound(run):
    run.configure(max_off_policy_steps=1)
    process = run.start()
    run.train()
    process.wait()
    rewrite(run, "ledger", lambda entries: entries[-1][1].update({b"version": 0}))
    assert "broken bound: group 3-3 is 2 steps old" in run.command("audit", status=1).stdout


def test_status_reports_what_the_stream_holds(run):
    run.complete()
    status = json.loads(run.command("status", "--json").stdout)
    rollouts = [rollout for entry in run.groups() for rollout in entry["group"]["rollouts"]]
    assert (status["state"], status["step"], status["open_tasks"]) == ("complete", 3, 0)
    assert status["outcomes"]["train"]["delivered"] == 12
    assert status["envs"][0]["mean_reward"] == pytest.approx(
        sum(r["reward"] for r in rollouts) / 24
    )


def test_export_follows_a_run_that_is_trimmed_behind_it(run):
    follower = run.rollq.start(
        "export", "test", "--follow", "--no-tokens", "--redis", run.redis_url
    )
    follower.wait_for_log("to be created")
    process = run.start()
    groups = []
    for step in (1, 2, 3):
        groups += run.take(step)
        follower.wait_for(
            lambda lines=4 * step: follower.out.count("\n") >= lines, "the step's lines"
        )
        run.announce(step)
    process.wait()
    follower.wait()

    for line, entry in zip(map(json.loads, follower.out.splitlines()), groups, strict=True):
        for rollout in entry["group"]["rollouts"]:
            del rollout["segments"]
        assert line | entry["group"] | {"id": entry["id"], "version": entry["version"]} == line
    late, following = run.command("export").stderr, run.command("export", "--follow").stderr
    assert "4 groups before 2-0 were trimmed" in late and "--follow" in late
    assert "raise keep_steps" in following and "--follow" not in following
    assert json.loads(run.command("export", "--evals").stdout.splitlines()[-1])["done"] == 2


@pytest.mark.parametrize("command", ["status", "audit", "export"])
def test_an_unknown_run_or_a_newer_format_is_named(run, command):
    assert 'no run "test"' in run.command(command, status=2).stderr
    run.redis.hset(run.key("run"), "format", 3)
    assert "upgrade rollq" in run.command(command, status=2).stderr


def test_status_names_what_is_set_aside_only_while_its_broker_lives(run, start_sim):
    down = start_sim()
    down.kill()
    run.base_url = [down.url, run.base_url]
    broker, worker = run.start_broker(), run.start_worker()

    def set_aside():
        return json.loads(run.command("status", "--json").stdout)["set_aside"]

    broker.wait_for(lambda: run.field("set_aside"), "the report")
    assert [(u["kind"], u["url"], u["cause"]) for u in set_aside()] == [
        ("replica", down.url, "unreachable")
    ]
    assert f"{down.url} is set aside (unreachable): " in run.command("status").stdout

    broker.stop()
    worker.kill()
    assert run.field("set_aside") and set_aside() == []
    assert "set aside" not in run.command("status").stdout

    broker = run.start_broker()
    broker.wait_for(lambda: not run.field("set_aside"), "the end of the stale report")
    worker = run.start_worker()
    run.train(1, 1)  # The new worker finds the replica down only once it has work.
    broker.wait_for(lambda: run.field("set_aside"), "a new report")
    worker.stop()
    broker.wait_for(lambda: not run.redis.hexists(run.key("run"), "set_aside"), "its removal")
