"""Draws what `./run grpo` left, and prints the figures that tell skill from form.

python plot.py reward.png outputs/grpo/seed-0 outputs/grpo/seed-1
"""

import argparse
import json
import random
from collections import defaultdict
from pathlib import Path
from statistics import fmean
from typing import Any

from matplotlib.figure import Figure
from pet import Pet, things_of

DIFFERENCE = "sampling/sampling_logp_difference"
Record = dict[str, Any]


def read_steps(folder: Path) -> list[Record]:
    states = [json.loads(path.read_bytes()) for path in folder.glob("*/trainer_state.json")]
    history = max(states, key=lambda state: state["global_step"])["log_history"]
    return [entry for entry in history if "reward" in entry]


def read_rounds(folder: Path) -> dict[int, list[Record]]:
    rounds = defaultdict(list)
    for line in (folder / "evals.jsonl").read_text().splitlines():
        group = json.loads(line)
        if "rollouts" in group:
            rounds[group["step"]].append(group)
    return dict(sorted(rounds.items()))


def count(outcomes: list[Record]) -> tuple[int, int]:
    """The games that were won, and those in which every reply named a thing."""
    return (
        sum(int(outcome["correct"] and outcome["parsed"]) for outcome in outcomes),
        sum(int(outcome["parsed"]) for outcome in outcomes),
    )


def accuracy(outcomes: list[Record]) -> float:
    won, parsed = count(outcomes)
    return won / parsed if parsed else 0.0


def outcomes_of(groups: list[Record]) -> list[Record]:
    return [rollout["metrics"] for group in groups for rollout in group["rollouts"]]


def play(group: Record, replies: tuple[str, ...]) -> Record:
    game, seed = Pet(), group["info"]["seed"]
    random.seed(seed)
    prompt, _ = game.reset(seed)
    assert prompt == group["prompt"][-1]["content"], "the run played another game"
    for reply in replies:
        *_, is_over, _, outcome = game.step(reply)
        if is_over:
            break
    return outcome


def best_constant(groups: list[Record]) -> list[Record]:
    """The one reply that wins most games, chosen with hindsight."""
    animals = things_of("animal", is_held_out=True)
    tries = ([play(group, (animal, animal)) for group in groups] for animal in animals)
    return max(tries, key=accuracy)


def describe(name: str, outcomes: list[Record]) -> str:
    won, parsed = count(outcomes)
    return (
        f"  {name}: {parsed} of {len(outcomes)} held-out games parse, "
        f"and {won} of those are right ({accuracy(outcomes):.0%})"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Plot the output of ./run grpo.")
    parser.add_argument("picture", type=Path)
    parser.add_argument("folders", type=Path, nargs="+")
    args = parser.parse_args()
    figure = Figure(figsize=(8, 4.2), layout="constrained")
    axes = figure.subplots()
    for index, folder in enumerate(args.folders):
        steps, rounds, color = read_steps(folder), read_rounds(folder), f"C{index}"
        constant = best_constant(next(iter(rounds.values())))
        print(folder, describe("The best constant reply", constant), sep="\n")
        for step, groups in rounds.items():
            print(describe(f"Step {step}", outcomes_of(groups)))
        print(
            f"  The trainer's logprobs differ from the sampler's by "
            f"{fmean(step[f'{DIFFERENCE}/mean'] for step in steps):.2g} on average, and "
            f"{max(step[f'{DIFFERENCE}/max'] for step in steps):.2g} at most"
        )
        training = [
            step["rollq/metrics/correct"] / (step["rollq/metrics/parsed"] or 1) for step in steps
        ]
        held_out = [accuracy(outcomes_of(groups)) for groups in rounds.values()]
        numbers = [step["step"] for step in steps]
        axes.plot(numbers, training, color=color, alpha=0.4, label=f"{folder.name}, training")
        axes.plot(list(rounds), held_out, "D--", color=color, label=f"{folder.name}, held out")
    axes.axhline(accuracy(constant), color="grey", linestyle=":", label="Best constant reply")
    axes.set(xlabel="Step", ylabel="Right, of the games that parse", ylim=(-0.03, 1.03))
    figure.legend(loc="outside lower center", ncols=5, frameon=False, fontsize="small")
    figure.savefig(args.picture, dpi=110)


if __name__ == "__main__":
    main()
