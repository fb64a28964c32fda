"""The mistakes of a first hour get a message that leads to what was meant."""

import json
import re

import pytest

from pipeline import SAMPLE, Run, numbered_env, write_run_file

TAGGED = """
from rollq.host.interface import Ask, End, Environment, Episode, Score

class Turn(Episode):
    def __init__(self, example): self.prompt = example["prompt"]
    async def start(self): return Ask(self.prompt)
    async def step(self, reply):
        self.said = reply.message["content"]
        return End()
    async def interrupt(self, stop): pass
    async def close(self): pass

class Tagged(Environment):
    def __init__(self, ask, right): self.ask, self.right = ask, right
    def examples(self, split):
        return [{"prompt": [{"role": "user", "content": self.ask}], "answer": "7", "info": {}}] * 8
    def episode(self, example): return Turn(example)
    async def score(self, episodes): return [Score(float(e.said == self.right)) for e in episodes]

load_environment = Tagged
"""


@pytest.fixture
def folder(rollq):
    rollq("env", "init", "capitals")
    for name in "my_rev.py", "sums.toml", "games/my_game.py", "my-game/my_game.py":
        (rollq.cwd / name).parent.mkdir(exist_ok=True)
        (rollq.cwd / name).touch()
    return rollq.cwd


@pytest.mark.parametrize(
    ("env", "advice"),
    [
        ("capitals", "did you mean capitals/env.toml?"),
        ("capitals/", "did you mean capitals/env.toml?"),
        ("./capitals", "did you mean ./capitals/env.toml?"),
        ("my-rev", "did you mean my_rev.py?"),
        ("my-game", "did you mean my-game/my_game.py?"),
        ("sums", "did you mean sums.toml?"),
        ("capitals/train.jsonl", "is data: name it under [data]"),
        ("games", "games is a folder"),
        ("capitals/run.toml", "is a run file, not an environment"),
    ],
)
def test_what_is_on_disk_is_named_in_place_of_a_strangers_package(rollq, folder, env, advice):
    log = rollq("env", "check", env, status=2).stderr
    assert advice in log and " install" not in log


def test_the_advice_needs_no_python(rollq, folder):
    log = rollq("env", "check", "capitals", env={"ROLLQ_PYTHON": "absent"}, status=2).stderr
    assert "did you mean capitals/env.toml?" in log


def test_a_missing_package_may_be_in_another_python(rollq):
    log = rollq("env", "check", "not-here", status=2).stderr
    assert "Python (for not-here): " in log
    assert "pip install not-here (or name another Python in ROLLQ_PYTHON)" in log


def test_an_installed_package_wins_and_its_run_ignores_the_disk(rollq, redis_server, start_sim):
    rollq("env", "init", "guess", "--python")
    rollq.env["PYTHONPATH"] += f":{rollq.cwd / 'guess'}"
    run = Run(rollq, redis_server.url, start_sim().url, env=[{"id": "guess"}], max_steps=1)
    run.complete()
    (rollq.cwd / "guess.toml").touch()
    run.complete("--amend")
    assert not run.field("amendments")


@pytest.mark.parametrize(
    ("path", "advice"),
    [
        ("capitals", "did you mean capitals/run.toml?"),
        ("capitals/", "did you mean capitals/run.toml?"),
        ("capitals/run", "did you mean capitals/run.toml?"),
        ("capitals/env.toml", "is an environment's file, not a run file"),
    ],
)
def test_run_says_what_it_was_given_in_place_of_a_run_file(rollq, folder, path, advice):
    assert advice in rollq("run", path, "--check", status=2).stderr


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({"max_tokens": 9}, "write `max_tokens` under [sampling]\n"),
        ({"env": [SAMPLE | {"batch_size": 8}]}, "write `batch_size` at the top, above the first"),
        ({"sampling": {"max_retries": 1}}, "under [inference], or under [[env]]\n"),
        ({"num_generations": 4}, "`rollouts_per_example` at the top, above the first [table]\n"),
    ],
)
def test_a_key_of_another_table_is_told_its_place(rollq, settings, advice):
    file = write_run_file(rollq.cwd / "run.toml", **settings)
    assert advice in rollq("run", file, "--check", status=2).stderr


def test_a_refused_resume_lists_the_changes_in_the_users_words(rollq, redis_server, start_sim):
    run = Run(rollq, redis_server.url, start_sim().url, max_steps=1)
    assert "step 0/1 | starting\n" in run.complete().stderr
    process = run.start()
    process.wait(2)
    assert "it was made with --no-trainer; " in process.log and "a new --name" in process.log

    def refusal(**settings):
        run.configure(**settings)
        return run.complete(status=2).stderr

    log = refusal(sampling={"temperature": 0.5, "top_p": 0.9})
    assert "temperature was 1.0 and is now 0.5" in log and "top_p was 1.0 and is now 0.9" in log
    log = refusal(sampling={"extra_body": {f"key{i}": i for i in range(99)}})
    assert " more; pass --amend" in log and log.endswith("with --name\n")
    log = refusal(batch_size=16, seed=1)
    assert "resumed: batch_size was 8 and is now 16; seed was 0 and is now 1; such" in log


def test_the_summary_accounts_for_a_rewind(rollq, redis_server, start_sim):
    run = Run(rollq, redis_server.url, start_sim().url, env=[numbered_env(rollq.cwd, 40)])
    out = run.complete().stdout
    assert "rewound" not in out and "discarded" not in out
    run.command("rewind", 1)
    out = run.complete().stdout
    assert "rewound  1 time\n" in out
    assert "20 delivered; a rewind discarded 8 of the delivered" in out


def test_a_404_names_the_usual_ending_if_the_url_lacks_it(rollq, start_sim):
    url = start_sim().url.removesuffix("/v1")
    args = json.dumps(SAMPLE["args"])
    log = rollq("eval", "ai2-arc", "-a", args, "-b", url, "-n", 1, "-r", 2, status=1).stderr
    assert "waiting for the first of 2 rollouts" in log
    assert "the base URL, which usually ends in /v1" in log


def test_check_quotes_the_commonest_answers(rollq, folder):
    out = rollq("env", "check", "capitals/env.toml", "-n", 2).stdout
    assert "means over 2 of 8 examples; -n tries more" in out
    assert out.endswith('give the commonest: "Paris", "Tokyo".\n')


@pytest.mark.parametrize(
    ("ask", "right", "flags", "heading"),
    [
        ("Format:\n<answer>\n...\n</answer>", "<answer>7</answer>", [], "5 of 8 examples; -n"),
        ("Use <think>, then put it in <sum> tags.", "<sum>7</sum>", ["-n", -1], "8 examples\n"),
        ("Say it in a word.", "seven", ["-n", 7], "7 of 8 examples; -n"),
    ],
)
def test_check_tries_the_prompts_tags_or_admits_it_shows_nothing(rollq, ask, right, flags, heading):
    (rollq.cwd / "tagged.py").write_text(TAGGED)
    args = json.dumps({"ask": ask, "right": right})
    out = rollq("env", "check", "tagged.py", "-a", args, *flags).stdout
    assert f"means over {heading}" in out
    assert bool(re.search(r"gold answer, in its tags +1.000", out)) == ("<" in right)
    assert ("shows nothing about the reward" in out) == ("<" not in right)
