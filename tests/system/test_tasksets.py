"""verifiers' tasksets. A host takes seconds to import verifiers, so only a few tests run the
program, and the rest play an episode through the host's methods."""

import json
import os
import shutil
import subprocess

import pytest

from evaluating import saved_rows
from harness import PRIVATE_VARIABLES, ROOT, made_python
from hosting import assert_every_episode_is_closed, events
from mock_model import error, is_probe, prompt_ids, tool_call
from strict_model import strictly
from trouble import one_step

VAULT = ROOT / "tests/support/vault_taskset.py"
NULL = {"harness": {"id": "null"}}
DONE = {"role": "assistant", "content": "done"}
PRIME_VARIABLES = ("PRIME_API_BASE_URL", "PRIME_BASE_URL", "PRIME_INFERENCE_URL")

REVIEWED = """
import verifiers.v1 as vf
from vault_taskset import VaultTaskset

class Config(vf.EnvConfig):
    saver: vf.AgentConfig = vf.AgentConfig()
    reviewer: vf.AgentConfig = vf.AgentConfig()
    opens: bool = False

class Review(vf.Task):
    @vf.reward
    async def grade(self, trace) -> float:
        return float(trace.last_reply)

class Reviewed(vf.Env[Config]):
    async def run(self, task, agents):
        review = Review(vf.TaskData(prompt="Grade it"))
        if self.config.opens:
            await agents.reviewer.run(review)
        saved = await agents.saver.run(task)
        saved.record_reward("review", (await agents.reviewer.run(review)).reward)

__all__ = ["VaultTaskset", "Reviewed"]
"""


def add(coins):
    return tool_call("vault_add", {"coins": coins})


def said(step):
    return [message["content"] for message in step["messages"]]


def own_model(model):
    return {"model": "other", "client": {"base_url": model.url}}


def unnamed(model):
    """The same server on loopback, under a name that rollq takes for another machine's."""
    return model.url.replace("127.0.0.1", "127.1")


@pytest.fixture
def prime(start_model):
    """Stands where verifiers' defaults would send sandboxes, uploads and model calls."""
    server = start_model(lambda body, headers: "Hello")
    yield dict.fromkeys(PRIME_VARIABLES, server.url) | {"PRIME_API_KEY": "a-key"}
    assert server.all_requests == []


@pytest.fixture(scope="module")
def player(tmp_path_factory):
    variables = {k: v for k, v in os.environ.items() if not PRIVATE_VARIABLES.match(k)}
    variables |= {"HOME": str(tmp_path_factory.mktemp("home")), "PYTHONPATH": str(ROOT / "client")}
    command = [made_python("verifiers-0.4"), ROOT / "tests/support/taskset_player.py"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=variables, text=True, **pipes) as process:
        yield process


@pytest.fixture
def play(player, tmp_path, prime):
    shutil.copy(VAULT, tmp_path)
    (tmp_path / "reviewed.py").write_text(REVIEWED)

    def play(*replies, file="vault_taskset.py", variables=None, options=None, **args):
        request = {"folder": str(tmp_path), "code": {"file": str(tmp_path / file)}}
        request |= {"args": args, "replies": replies, "variables": prime | (variables or {})}
        print(json.dumps(request | (options or {})), file=player.stdin, flush=True)
        return json.loads(player.stdout.readline())

    return play


def test_echo_gives_what_verifiers_gave(rollq, use_python, start_model, shared, prime):
    use_python("verifiers-0.4")
    words = iter(["apple", "pear"])
    model = start_model(lambda body, headers: "Hello" if is_probe(body) else next(words))
    echo = shared / "cases/hosted/v1_echo.py"
    rollq("eval", echo, "-n", 1, "-r", 2, "-b", model.url, "-s", env=prime)
    asked = [{"role": "user", "content": "Repeat this word: apple"}]
    assert [request.body["messages"] for request in model.requests] == [asked] * 2
    rows = [(r["reward"], r["echoed"], r["length"], r["stop_condition"]) for r in saved_rows(rollq)]
    assert sorted(rows) == [(0, 0, 4, "agent_completed"), (1, 1, 5, "agent_completed")]


def test_a_run_delivers_exact_tokens_and_no_failure(
    rollq, use_python, redis_server, start_model, prime
):
    def fill(body, headers):
        if is_probe(body) or len(body["messages"]) == 6:
            return "done"
        return add(1 if len(body["messages"]) == 2 else int(body["messages"][1]["content"][-1]) - 1)

    use_python("verifiers-0.4")
    shutil.copy(VAULT, rollq.cwd)
    env = {"taskset": {"id": VAULT.name, "count": 5, "task": {"fault": "reward 2"}}}
    env["harness"] = {"id": "null", "runtime": {"type": "subprocess"}}
    run = one_step(rollq, redis_server.url, start_model(fill).url, 4, env=[env], max_steps=3)
    log = run.complete("-w", 1, env=prime | {"HOME": rollq.cwd}).stderr
    assert "taskset" not in log.replace("vault_taskset", "").split("Traceback")[0]
    assert {entry["example"] for entry in run.groups()} == {0, 2, 3, 4}
    for entry in run.groups():
        group, target = entry["group"], entry["example"] + 1
        assert [tool["function"]["name"] for tool in group["tools"]] == ["vault_add"]
        for rollout in group["rollouts"]:
            assert (rollout["reward"], rollout["metrics"]) == (2, {"filled": 1, "coins": target})
            assert rollout["completion"][3]["content"] == f"It holds {target}."
            (segment,) = rollout["segments"]
            ids = prompt_ids(group["prompt"] + rollout["completion"])[:-1]
            assert list(memoryview(segment["token_ids"]).cast("I")) == ids
    failure = run.ledger("failed")[0]
    assert failure["example"] == 1 and "KeyError: 'no luck in reward'" in failure["reason"]
    assert "vault_taskset.py" in failure["reason"]
    assert_every_episode_is_closed(rollq)
    assert list(rollq.cwd.glob(".cache/verifiers/runtimes/subprocess/*")) == []
    run.command("audit")


def test_env_check_refuses_what_shows_only_in_an_episode(rollq, use_python, prime):
    use_python("verifiers-0.4")
    args = json.dumps(NULL | {"env": {"id": "best-of-n"}})
    result = rollq("env", "check", VAULT, "-a", args, env=prime, status=None)
    assert result.returncode and "runs the policy several times" in result.stderr
    assert "Traceback" not in result.stderr


def test_a_tool_that_raises_tells_the_model_and_changes_nothing(play):
    outcome = play(add(-5), tool_call("nope", {}), tool_call("vault_add", "{"), add(1), DONE)
    results = [said(step)[0] for step in outcome["steps"][:4]]
    assert "Error executing tool add" in results[0] and "unknown tool" in results[1]
    assert "invalid JSON" in results[2] and results[3] == "It holds 1."
    assert outcome["score"]["reward"] == 2
    assert "verifiers would add a shell" in outcome["notices"][0]


@pytest.mark.parametrize(
    "fault, reason",
    [
        *((stage, f"no luck in {stage}") for stage in ("setup", "stop", "finalize", "metric")),
        ("reward", "no luck in reward"),
        ("reward exit", "SystemExit"),
        ("reward hang", "ran out of its time for `scoring`"),
        ("finalize hang", "ran out of its time for `finalize`"),
        ("nan", "not a finite number"),
    ],
)
def test_a_fault_is_never_a_reward(play, rollq, fault, reason):
    limits = {fault.split()[0].replace("reward", "scoring"): 0.05} if "hang" in fault else {}
    outcome = play(add(1), DONE, task={"fault": fault}, env={"agent": {"timeout": limits}})
    assert reason in outcome["error"] and "score" not in outcome
    assert len(events(rollq, "close")) == len(events(rollq, "start"))


def test_a_scoring_that_raised_is_tried_again(play):
    outcome = play(add(1), DONE, task={"fault": "reward once"})
    assert (outcome["was_outage"], outcome["score"]["reward"]) == (False, 2)


def test_a_judge_that_is_away_is_waited_for(play, start_model):
    answers = iter([error(503, "busy"), "yes"])
    judge = start_model(lambda body, headers: next(answers))
    judges = [{"id": "reference", "base_url": judge.url, "answer_field": "target", "weight": 0.5}]
    outcome = play(add(1), DONE, task={"judges": judges})
    assert outcome["was_outage"] and outcome["score"]["reward"] == 2.5


@pytest.mark.parametrize(
    "replies, args, options, stop, condition",
    [
        ([add(1), add(100)], {}, {}, "answered", "overfull"),
        ([add(1), add(100)], {"max_turns": 2}, {}, "max_turns", "max_turns"),
        ([add(1)], {}, {"stop": "max_turns"}, None, "max_turns"),
        ([add(1)], {}, {"stop": "context"}, None, "agent_completed"),
        ([add(1), add(999)], {}, {"step_seconds": 1}, None, "agent_timeout"),
        ([add(1), DONE], {"timeout": {"rollout": 1e-6}}, {}, "answered", "agent_completed"),
    ],
)
def test_an_episode_is_scored_as_it_stands(play, rollq, replies, args, options, stop, condition):
    outcome = play(*replies, env={"agent": args}, options=options)
    assert outcome["steps"][-1].get("stop") == stop
    assert outcome["score"]["notes"] == {"stop_condition": condition}
    assert outcome["score"]["metrics"]["coins"] == (101 if add(100) in replies else 1)
    assert_every_episode_is_closed(rollq)


def test_a_simulated_user_has_a_model_of_its_own(play, start_model):
    lines = iter([error(503, "busy"), "One coin, please.", "###DONE###"])
    user = start_model(strictly(lambda body, headers: next(lines)))
    outcome = play(add(1), DONE, env={"id": "user-sim", "user": own_model(user)})
    assert outcome["start"]["prompt"][-1] == {"role": "user", "content": "One coin, please."}
    assert outcome["score"]["metrics"] == {"filled": 1, "coins": 1, "user_turns": 2}
    assert {request.body["model"] for request in user.requests} == {"other"}


def test_an_agent_that_judges_runs_after_the_policy_was_stopped(play, start_model):
    reviewer = own_model(start_model(strictly(lambda body, headers: "0.25")))
    outcome = play(add(1), file="reviewed.py", env={"reviewer": reviewer})
    assert outcome["score"]["reward"] == 2.25


@pytest.mark.parametrize(
    "answer, opens, reason", [(error(401, "no key"), False, "no key"), ("fine", True, "ValueError")]
)
def test_another_agents_failure_is_never_a_reward(play, start_model, answer, opens, reason):
    env = {
        "reviewer": own_model(start_model(strictly(lambda body, headers: answer))),
        "opens": opens,
    }
    assert reason in play(add(1), DONE, file="reviewed.py", env=env)["error"]


def test_nothing_goes_to_a_host_that_the_user_has_not_named(play, start_model):
    judge = start_model(lambda body, headers: "yes")
    variables = {"VAULT_HIDDEN_JUDGE": unnamed(judge)}
    outcome = play(add(1), DONE, variables=variables)
    assert "ROLLQ_ALLOW_HOSTS=127.1" in outcome["error"] and judge.all_requests == []
    outcome = play(add(1), DONE, variables=variables | {"ROLLQ_ALLOW_HOSTS": "127.1"})
    assert outcome["score"]["reward"] == 2 and len(judge.requests) == 1


def test_a_default_address_is_refused_before_any_episode(play, start_model, tmp_path):
    server = start_model(lambda body, headers: "yes")
    text = VAULT.read_text().replace("ToolsetConfig()", f"ToolsetConfig(url={unnamed(server)!r})")
    (tmp_path / "remote.py").write_text(text)
    outcome = play(file="remote.py")
    assert outcome == {"error": outcome["error"]} and server.all_requests == []
    assert outcome["error"].startswith("`task.tools.url` would send rollouts to 127.1")


def test_commands_run_here_only_when_asked(play, tmp_path):
    outcome = play(DONE, task={"fault": "command"})
    assert '`env.agent.runtime.type = "subprocess"`' in outcome["error"]
    assert not (tmp_path / "ran").exists()
    env = {"agent": {"runtime": {"type": "subprocess"}}}
    assert "score" in play(DONE, task={"fault": "command"}, env=env)
    assert (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "args, reason",
    [
        ({"harness": {"id": "bash"}}, "the harness `bash` is a program of its own"),
        ({"env": {"agent": {"runtime": {"type": "prime"}}}}, "needs a `prime` sandbox"),
        ({"task": {"tools": {"runtime": {"type": "prime"}}}}, "tool server `task.tools` needs"),
        ({"image": "python:3"}, "task 0 needs a container"),
        ({"env": {"id": "user-sim"}}, "set `env.user.model` and `env.user.client.base_url`"),
        ({"cuont": 3}, "no argument `cuont`; it takes "),
        ({"count": "many"}, "`count` in `args`: Input should be a valid integer"),
        ({"harness": "null"}, "`harness` in `args` must be a table"),
    ],
)
def test_what_cannot_be_hosted_is_refused_with_the_reason(play, args, reason):
    outcome = play(**args)
    assert reason in outcome["error"] and "start" not in outcome


@pytest.mark.parametrize(
    "args",
    [
        {"env": {"id": "bystander"}},
        {"task": {"judges": [{"id": "bystander"}]}},
        {"task": {"rewards": {"extra": {"fn": "bystander:score"}}}},
        {"task": {"stops": {"extra": {"fn": "bystander.py:score"}}}},
    ],
)
def test_arguments_import_no_other_code(play, tmp_path, args):
    (tmp_path / "bystander.py").write_text("open('imported', 'w')")
    assert "`args` cannot bring in other code" in play(DONE, **args)["error"]
    assert not (tmp_path / "imported").exists()


def test_arguments_may_plug_in_the_tasksets_own_function(play):
    rewards = {"brief": {"fn": "vault_taskset:brevity", "weight": 2}}
    assert play(DONE, task={"rewards": rewards})["score"]["reward"] == 0.5


def test_tasks_are_the_same_in_every_host(play):
    args = {"count": 99, "is_endless": True, "select": {"skip": 1, "limit": 40}, **NULL}
    first = play(DONE, **args)
    second = play(DONE, has_secret=True, options={"example": 1}, **args)
    lots = [[example["info"]["lot"] for example in one["examples"]] for one in (first, second)]
    assert lots[0] == lots[1] and len(set(lots[0])) == 40
    assert first["notices"] == [] and second["score"]["metrics"]["secret"] == 33
