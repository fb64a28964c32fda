"""Plain objects with `reset` and `step`. tests/parity/test_games.py has GEM's and TextArena's."""

import asyncio
import json
import random

import numpy
import pytest

from harness import ROOT
from mock_model import is_probe, tool_call
from pipeline import Run
from rollq.host.episodes import Episodes, _news
from rollq.host.interface import Refused
from rollq.host.kinds import gym


def bisect(body, headers):
    """Plays the starter's game, and always wins it."""
    if is_probe(body):
        return "Hello"
    low, high = 1, 20
    for message in body["messages"]:
        middle = (low + high) // 2
        low = middle + 1 if message["content"] == "Higher." else low
        high = middle - 1 if message["content"] == "Lower." else high
    return f"\\boxed{{{(low + high) // 2}}}"


def test_the_starter_checks_trains_evaluates_and_scores_again(rollq, redis_server, start_model):
    model = start_model(bisect)
    written = rollq("env", "init", "game", "--python").stdout
    assert written.split() == ["game/game.py", "game/run.toml"]
    report = rollq("env", "check", "game/game.py").stdout
    assert "Examples: 1000 train, 100 eval." in report and "user: Guess my number" in report

    rollq("run", "game/run.toml", "--redis", redis_server.url, "-b", model.url, "--no-trainer")
    run = Run(rollq, redis_server.url, model.url, name="game")
    assert len(run.groups()) == 16
    for entry in run.groups():
        secret = random.Random(entry["example"]).randint(1, 20)
        for rollout in entry["group"]["rollouts"]:
            ending = [message["content"] for message in rollout["completion"][-2:]]
            assert ending == [f"\\boxed{{{secret}}}", "Right."]
            assert (rollout["reward"], len(rollout["segments"])) == (1, 1)
    run.command("audit")

    rollq("eval", "game/game.py", "-b", model.url, "-n", 3, "-r", 1, "-s")
    (results,) = rollq.cwd.glob("outputs/evals/*/*/results.jsonl")
    saved = [json.loads(line) for line in results.read_text().splitlines()]
    assert sorted(row["info"]["seed"] for row in saved) == [10**9, 10**9 + 1, 10**9 + 2]
    scored = map(json.loads, rollq("score", "game/game.py", results).stdout.splitlines())
    assert [(s["reward"], s["metrics"]) for s in scored] == [(1, row["metrics"]) for row in saved]

    mistake = rollq("env", "check", "game/game.py", "-a", '{"higest": 9}', status=2).stderr
    assert "load_environment(highest)" in mistake and "Traceback" not in mistake


SHUFFLED = """
import random

WORDS = list({f"word{n}" for n in range(50)})
random.shuffle(WORDS)

class Game:
    def reset(self, seed):
        return " ".join(random.sample(WORDS, 5)), {}

    def step(self, reply):
        return "", 0, True, False, {}

load_environment = Game
"""


def test_an_example_is_the_same_in_every_process(rollq):
    (rollq.cwd / "words.py").write_text(SHUFFLED)
    first, second = (
        rollq("env", "show", "words.py", "-n", 2, env={"PYTHONHASHSEED": None}).stdout
        for _ in range(2)
    )
    assert first == second
    assert len({json.loads(line)["prompt"][0]["content"] for line in first.splitlines()}) == 2


# The rest need no program.


DECK = """
class Deck:
    def __init__(self, cards):
        self.cards = cards

    def reset(self, seed):
        return self.cards.pop(), {}

    def step(self, reply):
        return "", 0, True, False, {}

load_environment = Deck
"""


def test_episodes_share_no_arguments_and_other_code_resumes_no_evaluation(rollq, start_model):
    (rollq.cwd / "deck.py").write_text(DECK)
    model = start_model(lambda body, headers: "Pass")
    command = ["eval", "deck.py", "-a", '{"cards": ["ace", "two"]}', "-b", model.url, "-r", 3, "-s"]
    rollq(*command, "-n", 1)
    assert [request.body["messages"][0]["content"] for request in model.requests] == ["two"] * 3
    rollq(*command, "-n", 2, "-R")
    (rollq.cwd / "deck.py").write_text(DECK.replace("0, True", "1, True"))
    (folder,) = rollq.cwd.glob("outputs/evals/*/*")
    assert "code has changed" in rollq(*command, "-n", 3, "-R", folder, status=2).stderr


def test_a_history_without_the_reasoning_replaces_the_one_that_had_it():
    user, reply = {"role": "user", "content": "Go."}, {"role": "assistant", "content": "1"}
    seen = [user, reply | {"reasoning_content": "Hm."}]
    assert "history" not in _news(seen, [*seen, user])
    assert _news(seen, [user, reply, user])["history"] == [user, reply, user]


def said(text):
    return {"role": "assistant", "content": text}


def hosted(make):
    return Episodes(gym.adapt(make(), make))


async def play(episodes, replies, seed=0, name=0, **facts):
    """What the host answers to the start, to each step and to the scoring."""
    try:
        answers = [await episodes.start(name, {"info": {"seed": seed}})]
        for reply in replies:
            await asyncio.sleep(0)
            message = said(reply) if isinstance(reply, str) else reply
            answers.append(await episodes.step(name, message, **facts))
        return answers + await episodes.score([name], ["max_turns"])
    finally:
        await episodes.close(name)


def texts(answer):
    return [message["content"] for message in answer.get("prompt") or answer["messages"]]


def scripted(*steps, first=("Go.", {}), **attributes):
    """A class whose `step` returns each of `steps` in turn. `log` has its actions and closes."""

    class Game:
        log = []

        def reset(self, seed):
            self.steps = iter(steps)
            return first

        def step(self, action):
            self.log.append(action)
            return next(self.steps)

        def close(self):
            self.log.append("close")

    return type("Game", (Game,), attributes)


def draw():
    return f"{random.random()} {random.gauss(0, 1)} {numpy.random.normal()}"


class Dice:
    def reset(self, seed):
        random.seed(seed)
        numpy.random.seed(seed)
        return draw(), {}

    def step(self, reply):
        return draw(), 0, False, False, {}


class UnseededDice(Dice):
    def reset(self):
        return draw()


class SlowDice(Dice):
    async def step(self, reply):
        await asyncio.sleep(0)
        return super().step(reply)


@pytest.mark.parametrize("game", [Dice, UnseededDice, SlowDice])
def test_interleaved_episodes_draw_what_each_would_alone(game):
    seeds = [0, 1, 2, 0, 1]

    async def together():
        episodes = hosted(game)
        plays = (play(episodes, "abc", seed, name) for name, seed in enumerate(seeds))
        return await asyncio.gather(*plays)

    for seed, answers in zip(seeds, asyncio.run(together()), strict=True):
        alone = [Dice().reset(seed)[0], draw(), draw(), draw()]
        assert [texts(answer)[0] for answer in answers[:-1]] == alone


def test_the_game_in_the_manual_can_be_won():
    manual = (ROOT / "docs/python-environments.md").read_text()
    names = {}
    exec(manual.partition("```python")[2].partition("```")[0], names)

    async def take_three(episodes, seed):
        await episodes.start(seed, {"info": {"seed": seed}})
        while "stop" not in await episodes.step(seed, said("3")):
            pass
        return (await episodes.score([seed], ["answered"]))[0]["reward"]

    episodes = hosted(names["load_environment"])
    assert {asyncio.run(take_three(episodes, seed)) for seed in range(20)} == {0, 1}


def test_rewards_add_up_and_the_last_numbers_in_info_are_metrics():
    first = {"depth": 1, "safe": numpy.True_, "note": "text", "nan": float("nan"), "big": 10**400}
    game = scripted(
        ({"at": numpy.arange(2)}, numpy.float32(0.5), False, False, first),
        ("Over.", -2, True, False, {"depth": 2}),
    )
    _, middle, end, score = asyncio.run(play(hosted(game), "ab"))
    assert middle == {"messages": [{"role": "user", "content": '{"at": [0, 1]}'}]}
    assert (texts(end), end["stop"], score["reward"]) == (["Over."], "answered", -1.5)
    assert score["metrics"] == {"steps": 2, "terminated": 1, "depth": 2, "safe": 1}
    assert game.log == ["a", "b", "close"]


@pytest.mark.parametrize(
    "truncated, facts, stop",
    [(1, {}, "max_turns"), (0, {"is_last": 1}, "max_turns"), (0, {"is_cut": 1}, "max_tokens")],
)
def test_the_last_reply_before_a_limit_is_played(truncated, facts, stop):
    game = scripted(("More.", 3, False, truncated, {}))
    _, end, score = asyncio.run(play(hosted(game), "a", **facts))
    assert (end["stop"], score["reward"], score["metrics"]["terminated"]) == (stop, 3, 0)


def test_a_prefix_and_a_suffix_frame_the_observation():
    game = scripted(("", 0, False, False, {"suffix": "Next?"}), first=("Go.", {"prefix": "> "}))
    start, step, _ = asyncio.run(play(hosted(game), "a"))
    assert texts(start) + texts(step) == ["> Go.", "Next?"]


def test_with_its_own_history_each_observation_is_the_whole_prompt():
    game = scripted(("Board.", 0, False, False, {}), own_history=True, system_prompt="Play.")
    _, step, _ = asyncio.run(play(hosted(game), "a"))
    assert [message["content"] for message in step["history"]] == ["Play.", "Board."]


def test_only_well_formed_tool_calls_reach_step():
    schema = {"properties": {"by": {"type": "integer", "enum": [1, 2]}}, "required": ["by"]}
    game = scripted(
        ("Moved.", 1, False, False, {}),
        ("Bye.", 0, True, False, {}),
        tools=[{"name": "move", "parameters": schema}],
    )
    calls = [{}, {"by": True}, {"by": 3}, {"by": 1, "to": 1}, '{"by": NaN}', {"by": 2}]
    replies = [*(tool_call("move", call) for call in calls), "I am there."]
    start, *steps, score = asyncio.run(play(hosted(game), replies))
    assert start["tools"] == [{"type": "function", "function": game.tools[0]}]
    assert [texts(step)[0] for step in steps] == [
        "Error: `by` is missing",
        "Error: `by` must be of type integer",
        "Error: `by` must be one of [1, 2]",
        "Error: there is no argument `to`",
        "Error: the arguments must be a JSON object",
        "Moved.",
        "Bye.",
    ]
    assert game.log == [{"name": "move", "arguments": {"by": 2}}, "I am there.", "close"]
    assert score["reward"] == 1


SINGLETON = Dice()


@pytest.mark.parametrize(
    "make, remedy",
    [
        (lambda: None, "an object with `reset` and `step`"),
        (lambda: Dice, "return Dice() instead"),
        (lambda: SINGLETON, "must make a new one for each episode"),
        (scripted(num_examples=0), "`num_examples` must be a whole number"),
        (scripted(tools=[print]), "`tools` must be a list of dicts"),
        (scripted(system_prompt=3), "`system_prompt` must be text"),
        (scripted(first=None), "`reset` must return (observation, info)"),
        (scripted(("Old.", 1, True, {})), "(observation, reward, terminated, truncated, info)"),
        (scripted(("", None, True, False, {})), "a reward must be a finite number, not None"),
        (scripted(("", float("nan"), True, False, {})), "a reward must be a finite number"),
        (scripted((None, 0, False, False, {})), "gave no observation"),
    ],
)
def test_an_object_that_breaks_the_rules_is_told_which(make, remedy):
    with pytest.raises(Refused) as refusal:
        asyncio.run(play(hosted(make), "a"))
    assert remedy in str(refusal.value)
