"""What a release stored, and the programs that it left in use, meet today's program."""

import json
import re
import signal
import sys
from collections import Counter

import pytest

from env_commands import lines_of
from evaluating import count_saved, saved_folder, saved_metadata, saved_rows
from every_env import CUSTOM, ENV_IDS, FIRST_EVAL_QUESTION, MAX_TOKENS, EveryEnv, question_of
from harness import ROOT, wait_until
from mock_model import error
from pipeline import NEUTRAL, Gate, Run, question_number, write_run_file
from rollq import Feed

ATTEMPTS = 4
STEPS = 7
SAMPLING = {"max_tokens": MAX_TOKENS}


@pytest.fixture
def envs(released, start_model):
    return EveryEnv(released, start_model)


@pytest.fixture
def gate():
    gate = Gate()
    yield gate
    gate.open()


def known_to(old, new):
    """`new` without the fields that were added after `old`. A metric is a result, not a field."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {
            key: value if key == "metrics" else known_to(old[key], value)
            for key, value in new.items()
            if key in old
        }
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [known_to(*pair) for pair in zip(old, new, strict=True)]
    return new


def assert_same(old, new):
    assert known_to(old, new) == old


def without_neutral(sampling):
    return {key: value for key, value in sampling.items() if (key, value) not in NEUTRAL.items()}


def canonical(value):
    return json.dumps(value, sort_keys=True, default=bytes.hex)


def sampling_sent(envs):
    """Each different way in which the model has been asked about an environment."""
    apart = ("messages", "tools", "cache_salt")
    return {
        (envs.env_of(r.body), canonical({k: v for k, v in r.body.items() if k not in apart}))
        for r in envs.model.requests
    }


def sampling_recorded(groups):
    return {(entry["env"], canonical(entry["group"]["sampling"])) for entry in groups}


def mixed_run(rollq, redis_server, envs, **settings):
    """Each step has about one group of each environment."""
    tables = [envs.table(id) for id in ENV_IDS]
    tables[0]["sampling"] = {"temperature": 0.7, "extra_body": {"top_k": 20}}
    defaults = {
        "env": tables,
        "batch_size": 4 * len(tables),
        "rollouts_per_example": 4,
        "sampling": SAMPLING,
        "eval": {"interval": 2, "num_examples": 1},
        "redis": {"keep_steps": STEPS},
        "broker": {"lease_seconds": 2},
    }
    return Run(rollq, redis_server.url, envs.model.url, **defaults | settings)


class StoppedRun:
    """A run that a release was killed in the middle of, with some of everything that it stores.
    From then on `run` uses today's program."""

    def __init__(self, released, rollq, redis_server, envs, gate):
        self._envs, self._gate = envs, gate
        self._roles, self._stopping = {}, False
        envs.intercept = self._intercept
        buffer = {"online_difficulty_filtering": True}
        run = self.run = mixed_run(released, redis_server, envs, max_steps=STEPS, buffer=buffer)
        broker, small = run.start_broker(), run.start_worker("-c", 8)
        large = run.start_worker("--grace", 0)
        run.train(last=3)
        run.command("rewind", 2)
        run.announce(2)
        run.train(3, 3)
        run.take(5)
        wait_until(lambda: not run.open_tasks(), "the run to wait for the trainer")

        self._stopping = True
        run.announce(4)
        wait_until(lambda: self.refusals() == 2, "an example to use two attempts")
        large.stop()
        wait_until(lambda: run.open_tasks() and run.redis.exists(run.key("again")), "a queue")
        broker.kill()
        small.kill()
        assert {"delivered", "filtered", "failed", "cancelled"} <= set(run.outcomes())
        assert self.rounds() == [0, 2]

        self.sampling_sent, self.groups = sampling_sent(envs), run.groups()
        self._stopping = False
        gate.open()
        envs.start_over()
        run.rollq = rollq

    def _role(self, body):
        """Of the TOML environment's questions, the first is too easy and the second is refused.
        The first to be asked as the run stops is refused too, and has attempts left."""
        number = question_number([{"content": question_of(body["messages"])}])
        if self._envs.env_of(body) != CUSTOM or number >= FIRST_EVAL_QUESTION:
            return None
        has_stopped = self._stopping or "unfinished" in self._roles
        for role in ("easy", "refused", *["unfinished"] * has_stopped):
            if self._roles.setdefault(role, number) == number:
                return role

    def _intercept(self, body):
        role = self._role(body)
        if self._stopping and (role != "unfinished" or self.refusals() == 2):
            self._gate.hold()
        elif role == "easy":
            return rf"\boxed{{{self._roles[role] ** 2}}}"
        elif role:
            return error(400, f"the {role} question")

    def refusals(self):
        return sum("the unfinished question" in entry["reason"] for entry in self.run.ledger())

    def rounds(self):
        return sorted(entry["step"] for entry in self.run.entries("evals") if "expected" in entry)

    def finish(self, version):
        run = self.run
        processes = [run.start_broker(), run.start_worker()]
        with Feed(run.redis_url, run.name) as feed:
            feed.announce(version)
            for batch in feed.steps(timeout=60):
                feed.announce(batch.step)
        for process in processes:
            process.wait()
        run.command("audit")
        assert run.field("state") == "complete" and len(run.groups()) == STEPS * len(ENV_IDS)
        assert self.rounds() == [0, 2, 4, 6]
        assert sampling_sent(self._envs) == self.sampling_sent
        assert sampling_recorded(run.groups()) == sampling_recorded(self.groups)


@pytest.fixture
def stopped(released, rollq, redis_server, envs, gate):
    return StoppedRun(released, rollq, redis_server, envs, gate)


def assert_both_show_the_same(released, rollq, name, *flags):
    for command in (["export"], ["export", "--evals"], ["status", "--json"]):
        old, new = (lines_of(each(*command, name, *flags).stdout) for each in (released, rollq))
        assert_same(old, new)
    rollq("audit", name, *flags)


def test_a_stored_run_opens_and_resumes_as_it_was_made(stopped, released, rollq):
    run = stopped.run
    # Or else the killed broker's lease could end between one program's status and the other's.
    wait_until(lambda: not run.redis.exists(run.key("lock")), "the lease to end")
    assert_both_show_the_same(released, rollq, run.name, "--redis", run.redis_url)
    stopped.finish(version=4)
    assert run.groups()[: len(stopped.groups)] == stopped.groups
    assert stopped.refusals() == ATTEMPTS


def test_a_finished_run_opens_and_is_rewound_and_extended(released, rollq, redis_server, envs):
    run = mixed_run(released, redis_server, envs, max_steps=2)
    run.complete("--workers", 1)
    groups, sent, kept = run.groups(), sampling_sent(envs), len(ENV_IDS)
    assert_both_show_the_same(released, rollq, run.name, "--redis", run.redis_url)
    envs.start_over()
    run.rollq = rollq
    run.complete("--workers", 1)
    assert run.groups() == groups and not envs.model.requests

    run.command("rewind", 1)
    run.configure(max_steps=3)
    run.complete("--workers", 1)
    run.command("audit")
    assert run.groups(1) == groups[:kept] and len(run.groups()) == 3 * kept
    assert sampling_sent(envs) == sent


def test_a_stored_run_can_be_rewound(stopped):
    run, kept = stopped.run, 3 * len(ENV_IDS)
    run.command("rewind", 3)
    assert run.groups() == stopped.groups[:kept] and not run.open_tasks()
    run.command("audit")
    stopped.finish(version=3)
    assert {entry["generation"] for entry in run.groups()[kept:]} == {2}


def test_a_run_in_a_private_redis_opens_and_resumes(released, rollq, envs, gate):
    tables = [envs.table("ai2-arc")]
    file = write_run_file(
        rollq.cwd / "own.toml", env=tables, sampling=SAMPLING, broker={"lease_seconds": 2}
    )
    command = ["run", file, "-b", envs.model.url, "--no-trainer", "--workers", 1]
    released(*command)
    first_steps = lines_of(released("export", "own").stdout)
    write_run_file(file, env=tables, sampling=SAMPLING, broker={"lease_seconds": 2}, max_steps=5)
    envs.intercept = gate.hold
    process = released.start(*command)
    process.wait_for(lambda: gate.waiting, "a request")
    process.signal(signal.SIGINT)
    process.wait(130)
    sent = sampling_sent(envs)
    gate.open()
    envs.start_over()

    assert_both_show_the_same(released, rollq, "own")
    rollq("rewind", "own", 2)
    rollq(*command)
    rollq("audit", "own")
    groups = lines_of(rollq("export", "own").stdout)
    assert_same(first_steps[:8], groups[:8])
    assert len(groups) == 20 and sampling_sent(envs) == sent


@pytest.mark.parametrize("env", ["WhoDunItHolmes", "bio-search-l2", CUSTOM])
def test_a_saved_evaluation_is_scored_and_resumed(released, rollq, envs, gate, env):
    args = ["-a", json.dumps(envs.args[env])]
    flags = ["-b", envs.model.url, "-m", "m", "-n", 4, "-r", 2, "-c", 1, "-t", MAX_TOKENS, "-s"]

    def refuse_one_and_stop_after_five(body):
        if len(envs.model.requests) == 1:
            return error(400, "not this one")
        if count_saved(released) == 5:
            gate.hold()

    envs.intercept = refuse_one_and_stop_after_five
    process = released.start("eval", env, *args, *flags)
    process.wait_for(lambda: gate.waiting, "the sixth rollout")
    process.kill()
    envs.intercept = lambda body: None
    gate.open()
    folder, saved, sent = saved_folder(released), saved_rows(released), sampling_sent(envs)
    scored = [row for row in saved if row["reward"] is not None]
    assert len(scored) == 4

    scores = lines_of(rollq("score", env, folder / "results.jsonl", *args, status=None).stdout)
    assert [row["reward"] for row in scores] == [row["reward"] for row in saved]

    envs.start_over()
    rollq("eval", env, *args, *flags, "-R")
    rows = saved_rows(rollq)
    assert saved_folder(rollq) == folder and rows[:4] == scored
    assert list(Counter(row["example_id"] for row in rows).values()) == [2] * 4
    mean = sum(row["reward"] for row in rows) / len(rows)
    assert saved_metadata(rollq)["avg_reward"] == pytest.approx(mean)
    assert sampling_sent(envs) == sent


def test_a_released_client_reads_announces_and_rewinds(released, rollq, redis_server, envs):
    run = mixed_run(rollq, redis_server, envs, max_steps=4)
    process, client = run.start("--workers", 1), released.binary.parent / "client"
    script = ROOT / "tests/programs/rewinding_trainer.py"
    trainer = rollq.start_program(
        sys.executable, script, run.redis_url, run.name, env={"PYTHONPATH": client}
    )
    trainer.wait()
    process.wait()
    run.command("audit")

    def summary(entries):
        rollouts = [rollout for entry in entries for rollout in entry["group"]["rollouts"]]
        return {
            "seqs": [entry["seq"] for entry in entries],
            "rewards": [rollout["reward"] for rollout in rollouts],
            "tokens": sum(len(part["mask"]) for each in rollouts for part in each["segments"]),
        }

    assert json.loads(trainer.out) == {
        "client": str(client / "rollq/__init__.py"),
        "generation": 1,
        "steps": {str(step): summary(run.groups(step)) for step in (1, 2, 3, 4)},
        "rounds": dict.fromkeys(["0", "2", "4"], len(ENV_IDS)),
    }
    assert all(entry["group"]["model"].startswith("adapter-") for entry in run.groups(4))


@pytest.mark.parametrize("older", ["worker", "broker"])
def test_a_worker_and_a_broker_of_two_releases_work_or_both_say_why_not(
    released, rollq, redis_server, envs, older
):
    of_broker, of_worker = (rollq, released) if older == "worker" else (released, rollq)
    run = mixed_run(of_broker, redis_server, envs, max_steps=2)
    broker = run.start_broker("--no-trainer")
    worker = of_worker.start("worker", "--broker", run.address)

    def names_the_cause(process):
        return re.search(r"(another|other|older|newer) (\w+ )?(version|release)", process.log)

    worker.wait_for(lambda: run.field("state") == "complete" or names_the_cause(worker), "outcome")
    if names_the_cause(worker):
        broker.wait_for(lambda: names_the_cause(broker), "the cause of the refusal")
        assert not envs.model.requests and not run.ledger()
        worker = run.start_worker()
    broker.wait()
    worker.wait()
    rollq("audit", run.name, "--redis", run.redis_url)
    assert set(run.outcomes()) == {"delivered"}
    sent = {env: json.loads(sampling) for env, sampling in sampling_sent(envs)}
    for entry in run.groups():
        record = entry["group"]
        assert (
            record["sampling"].items() <= sent[envs.env_of({"messages": record["prompt"]})].items()
        )


@pytest.mark.parametrize("env", ENV_IDS)
def test_an_environment_gives_the_same_records(released, rollq, redis_server, envs, env):
    def play(program, name):
        envs.start_over()
        tables = [envs.table(env, name="loose"), envs.table(env, name="strict")]
        strict = {} if env == CUSTOM else {"strict": True}
        tables[1] |= {"args": envs.args[env] | strict, "truncation_reward": -1}
        records = []
        for table in tables:  # One at a time, as the model cannot tell their questions apart.
            run = Run(program, redis_server.url, envs.model.url, f"{name}-{table['name']}")
            run.configure(env=[table], sampling=SAMPLING, max_steps=1)
            run.configure(batch_size=4 * 12, rollouts_per_example=12)
            run.complete("--workers", 1)
            records += sorted((entry["group"] for entry in run.groups()), key=lambda r: r["seq"])
        for record in records:
            record["sampling"] = without_neutral(record["sampling"])
            record["rollouts"].sort(key=lambda rollout: canonical(rollout["completion"]))
            for rollout in record["rollouts"]:  # A sum's last digit depends on its order.
                rollout["advantage"] = round(rollout["advantage"], 9)
        asked = [without_neutral(r.body) | {"cache_salt": None} for r in envs.model.requests]
        return records, sorted(map(canonical, asked))

    (old, old_asked), (new, new_asked) = play(released, "old"), play(rollq, "new")
    assert new == old
    assert new_asked == old_asked
    rollouts = [rollout for record in old for rollout in record["rollouts"]]
    assert len({rollout["reward"] for rollout in rollouts}) >= 3
    assert {"answered", "max_tokens"} <= {rollout["stop"] for rollout in rollouts}
