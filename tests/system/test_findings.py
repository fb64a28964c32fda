"""Each finding appears on a run that has its disease, and none on a run that learns."""

import json
import random
import re

import pytest

from custom_envs import write_env
from evaluating import evaluate, write_questions
from mock_model import completion, is_probe, tool_call
from pipeline import BIO_SAMPLE, Gate, Run
from watching import Site

ROWS = [{"q": f"Question {n}?", "a": "ABCD"[n % 4]} for n in range(400)]
FORMAT = [{"type": "exact"}, {"type": "format", "weight": 0.5}]


def gold(body):
    return "ABCD"[int(re.search(r"\d+", body["messages"][-1]["content"])[0]) % 4]


def answer(body, accuracy=0.5, words=1):
    wrong = random.choice([letter for letter in "ABCD" if letter != gold(body)])
    letter = gold(body) if random.random() < accuracy else wrong
    return f"{random.random():.6f}{' so' * words} \\boxed{{{letter}}}"


class Model:
    """`speak(body, progress)` is told how far the run has come, from 0 to 1."""

    def __init__(self, start_model, speak):
        self.speak, self.count = speak, 0
        self.url = start_model(self.handle).url

    def handle(self, body, headers):
        self.count += 1
        return "Hi" if is_probe(body) else self.speak(body, self.count / 768)


def diagnose(rollq, redis_server, start_model, speak, rewards=None, **settings):
    env = {"id": write_env(rollq.cwd, ROWS, **({"reward": rewards} if rewards else {}))}
    defaults = {"env": [env], "max_steps": 12, "batch_size": 64, "rollouts_per_example": 4}
    run = Run(rollq, redis_server.url, Model(start_model, speak).url, **defaults | settings)
    result = run.complete("-w", 1, "-c", 16)
    findings = json.loads(run.command("status", "--json").stdout)["findings"]
    for finding in findings:
        remedy = finding["text"].partition("; ")[2]
        assert result.stderr.count(remedy) == 1 and finding["text"] in result.stdout
    return [finding["finding"] for finding in findings], result.stderr


DISEASES = {
    "truncated": lambda body, _: completion(body, answer(body), "length"),
    "unparsed": lambda body, _: f"It is {gold(body)}, {random.random()}",
    "too_easy": lambda body, _: answer(body, 1),
    "too_hard": lambda body, _: answer(body, 0),
    "no_spread": lambda body, _: answer(body, gold(body) in "AB"),
    "one_answer": lambda body, _: f"{random.random()} \\boxed{{A}}",
    "one_reply": lambda body, _: "\\boxed{A}",
}


@pytest.mark.parametrize("name", DISEASES)
def test_a_disease_is_named(rollq, redis_server, start_model, name):
    names, _ = diagnose(rollq, redis_server, start_model, DISEASES[name], max_steps=5)
    assert names[-1:] == [name] and (len(names) == 1 or name.startswith("one_"))


def test_a_run_that_learns_raises_none(rollq, redis_server, start_model):
    def learn(body, progress):
        return answer(body, 0.3 + 0.5 * progress, int(5 + 5 * progress))

    names, log = diagnose(
        rollq, redis_server, start_model, learn, FORMAT, sampling={"max_tokens": 100}
    )
    assert names == [] and "(train):" not in log


def test_reward_that_rises_without_correctness_is_named(rollq, redis_server, start_model):
    def game(body, progress):
        text = answer(body, 0.5 - 0.25 * progress)
        return f"{text} please" if progress > 0.5 else text

    def score(body, headers):
        return {"score": int("please" in str(body.get("completion")))}

    scorer = start_model(None, routes={"/score": score}).url.replace("/v1", "/score")
    rewards = [{"type": "exact"}, {"type": "http", "url": scorer}]
    names, _ = diagnose(rollq, redis_server, start_model, game, rewards)
    assert names == ["reward_without_correctness"]


def test_length_that_drifts_towards_its_limit_is_named(rollq, redis_server, start_model):
    def grow(body, progress):
        return answer(body, words=int(25 * progress))

    names, _ = diagnose(rollq, redis_server, start_model, grow, sampling={"max_tokens": 100})
    assert names == ["length_drift"]


def test_tool_calls_that_fail_are_named(rollq, redis_server, start_model):
    def miscall(body, _):
        if body["messages"][-1]["role"] == "tool":
            return f"{random.random()} \\boxed{{{random.choice(['yes', 'no'])}}}"
        return tool_call("serch", {})

    names, _ = diagnose(rollq, redis_server, start_model, miscall, env=[BIO_SAMPLE], max_steps=2)
    assert "tool_errors" in names


def test_stale_and_expiring_groups_are_named_on_the_page_and_in_the_metrics(
    rollq, redis_server, start_model
):
    gate = Gate()

    def hold_the_first(body, progress):
        if progress * 768 <= 32:
            gate.hold()
        return answer(body)

    env = {"id": write_env(rollq.cwd, ROWS)}
    run = Run(rollq, redis_server.url, Model(start_model, hold_the_first).url, env=[env])
    run.configure(max_steps=6, batch_size=32, max_off_policy_steps=2, oversampling_factor=4)
    site = Site()
    run.start_broker("--stay", *site.flags)
    run.start_worker()
    run.take(3)
    site.wait_until_ready()
    site.wait_for_metric("finding", 1, finding="expiring", kind="train")
    gate.open()
    run.announce(3)
    run.train(first=4)
    status = site.wait_for_status(lambda s: s["run"]["state"] == "complete", "the end")
    assert "expiring" in [finding["finding"] for finding in status["findings"]]


def test_a_run_whose_every_group_is_filtered_says_why_at_its_first_step(
    rollq, redis_server, start_model
):
    model = Model(start_model, lambda body, _: completion(body, "Let me see", "length"))
    run = Run(rollq, redis_server.url, model.url, env=[{"id": write_env(rollq.cwd, ROWS)}])
    run.configure(buffer={"online_difficulty_filtering": True})
    assert "100% of" in (log := run.complete(status=1).stderr) and "rollouts are cut off" in log
    kept = [json.loads(line) for line in run.command("export", "--filtered").stdout.splitlines()]
    assert 1 <= len(kept) <= 32
    assert {(group["reason"], group["step"]) for group in kept} == {("all wrong", 1)}
    rollout = kept[0]["rollouts"][0]
    assert rollout["completion"][0]["content"] == "Let me see" and "segments" not in rollout


def test_eval_names_what_it_finds(rollq, start_model):
    write_questions(rollq.cwd, 20)
    cut = start_model(lambda body, headers: completion(body, "Well", "length"))
    assert (
        "Finding:   100% of 15 rollouts are cut off; raise max_tokens"
        in evaluate(rollq, cut).stdout
    )
    right = start_model(lambda body, headers: "\\boxed{A}")
    assert json.loads(evaluate(rollq, right, "--json").stdout)["findings"] == []
    (finding,) = json.loads(evaluate(rollq, right, "--json", "-n", 20).stdout)["findings"]
    assert finding["finding"] == "too_easy"


def test_eval_goes_by_correctness_and_tells_turns_from_form(rollq, start_model, start_sim):
    def names(*arguments):
        report = json.loads(rollq("eval", *arguments, "-n", 20, "--json").stdout)
        return [finding["finding"] for finding in report["findings"]]

    model = Model(start_model, lambda body, _: answer(body, 0))
    assert names(write_env(rollq.cwd, ROWS, reward=FORMAT), "-b", model.url) == ["too_hard"]
    looping = start_sim("--tool-turns", 100).url
    assert names("bio-search-l2", "-a", '{"data": "sample"}', "-b", looping) == ["out_of_turns"]
