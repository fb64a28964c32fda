"""GEM's and TextArena's games give the same prompts and rewards as in their own loops.

Some are broken in their own packages. TextArena's Countdown, Cryptarithm, Slitherlink and
ThreeCardMonte give a message as the reward of an invalid move, and Klondike has a syntax error.
GEM's Sokoban and Crosswords lack their data files, and FifteenPuzzle-v0-random raises a TypeError.
Games that download words or data, or call another model, are not tried."""

import json
from collections import Counter
from pathlib import Path

import pytest
from plain_games import choose

from mock_model import is_probe
from pipeline import Gate
from trouble import one_step, reasons

GAMES = Path(__file__).with_name("plain_games.py")
GROUPS, SIZE, TURNS = 16, 2, 30

NUMBERS = range(1, 11)
CELLS = [f"{row} {column}" for row in range(5) for column in range(5)]
WAYS = ["up", "down", "left", "right"]


def boxed(moves):
    return [f"\\boxed{{{move}}}" for move in moves]


def bracketed(moves):
    return [f"[{move}]" for move in moves]


# 2048, Minesweeper, Blackjack and Bandit draw from the global generator in `step` too.
CASES = [
    ("game:GuessTheNumber-v0-easy", None, boxed(NUMBERS)),
    ("game:GuessTheNumber-v0-easy", "concat_with_action", boxed(NUMBERS)),
    ("game:Minesweeper-v0-easy", "concat", boxed(f"reveal {cell}" for cell in CELLS)),
    ("game:Game2048-v0-easy", None, boxed(WAYS)),
    ("rg:syllogism", None, boxed(["Yes", "No"])),
    ("GuessTheNumber-v0", None, bracketed(range(1, 21))),
    ("2048-v0-ultra-easy-train", None, bracketed(WAYS)),
    ("Blackjack-v0", None, bracketed(["Hit", "Stand"])),
    ("Bandit-v0", None, bracketed(["red", "blue", "green", "yellow", "purple"])),
]


def conversation(messages):
    return tuple((message["role"], message["content"]) for message in messages)


@pytest.mark.parametrize("game, wrapper, moves", CASES, ids=[f"{g}-{w}" for g, w, _ in CASES])
def test_interleaved_episodes_match_the_plain_loop(
    rollq, redis_server, start_model, use_python, game, wrapper, moves
):
    args = {"game": game} | ({"wrapper": wrapper} if wrapper else {})
    gate = Gate()

    def answer(body, headers):
        if not is_probe(body):
            gate.hold()
        return choose(moves, body["messages"])

    python, model = use_python("games"), start_model(answer)
    env = {"id": GAMES, "args": args, "max_turns": TURNS}
    run = one_step(rollq, redis_server.url, model.url, GROUPS, SIZE, env=[env])
    process = run.start("--no-trainer", "-w", 1, env={"ROLLQ_HOST_PROCESSES": 1})
    process.wait_for(lambda: len(gate.waiting) == GROUPS * SIZE, "every first turn")
    gate.open()
    process.wait()

    seeds = [entry["example"] for entry in run.groups()]
    plain = rollq.start_program(
        python, GAMES, json.dumps([args, seeds, moves, TURNS]), env={"PYTHONHASHSEED": 0}
    )
    plain.wait()
    prompts, rewards = zip(*json.loads(plain.out.splitlines()[-1]), strict=True)
    expected = Counter(conversation(prompt) for episode in prompts * SIZE for prompt in episode)
    assert Counter(conversation(request.body["messages"]) for request in model.requests) == expected
    for entry, reward in zip(run.groups(), rewards, strict=True):
        assert entry["rewards"] == pytest.approx([reward] * SIZE)
    assert len(seeds) == GROUPS and reasons(run) == []
    assert len(set(rewards)) > 1
    run.command("audit")


@pytest.mark.parametrize("game", ["TicTacToe-v0", "QuantumTicTacToe-v0"])
def test_a_game_for_two_is_refused(rollq, use_python, game):
    use_python("games")
    result = rollq("env", "check", GAMES, "-a", json.dumps({"game": game}), status=2)
    assert "the model plays alone" in result.stderr


def test_a_textarena_game_without_wrappers_is_one_conversation(rollq, start_model, use_python):
    use_python("games")
    model = start_model(lambda body, headers: f"[{len(body['messages']) // 2 + 1}]")
    args = json.dumps({"game": "GuessTheNumber-v0-raw"})
    rollq("eval", GAMES, "-a", args, "-b", model.url, "-n", 1, "-r", 1)
    _, *turns = (message["content"] for message in model.requests[2].body["messages"])
    assert turns == ["[1]", "The target number is higher.", "[2]", "The target number is higher."]
