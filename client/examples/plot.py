"""Draws the reward curve from grpo.py's output, and prints a table that tells format from skill.

python plot.py outputs/grpo/log.jsonl reward.png
"""

import argparse
import json
import re
from collections import Counter
from pathlib import Path
from statistics import fmean
from typing import Any

from matplotlib.figure import Figure

Report = dict[str, Any]


def parsed_choice(rollout: dict[str, Any]) -> str | None:
    """As the environment reads it: the last box or, with no box, the whole reply."""
    boxes = re.findall(r"\\boxed\{([^{}]*)\}", rollout["reply"])
    answer: str = (boxes[-1] if boxes else rollout["reply"]).strip()
    return answer if re.fullmatch("[A-E1-5]", answer) else None


def mean_reward(report: Report) -> float:
    return fmean(rollout["reward"] for rollout in report["rollouts"])


def share_parsed(report: Report) -> float:
    return fmean(parsed_choice(rollout) is not None for rollout in report["rollouts"])


def summarize(report: Report) -> str:
    rollouts = report["rollouts"]
    choices = Counter(choice for rollout in rollouts if (choice := parsed_choice(rollout)))
    right = sum(rollout["reward"] for rollout in rollouts)
    constant, wins = Counter(rollout["gold"] for rollout in rollouts).most_common(1)[0]
    return (
        f"Held out, step {report['step']}: reward {mean_reward(report):.3f}; "
        f"{choices.total()} of {len(rollouts)} replies give a choice, and {right:g} are right; "
        f"always {constant} would earn {wins / len(rollouts):.3f}; "
        f"choices {dict(choices.most_common())}"
    )


def draw(steps: list[Report], evals: list[Report], path: Path) -> None:
    figure = Figure(figsize=(8, 4), layout="constrained")
    axes = figure.subplots()
    numbers = [report["step"] for report in steps]
    axes.plot(numbers, list(map(share_parsed, steps)), color="C1", label="Replies that parse")
    axes.plot(numbers, list(map(mean_reward, steps)), ".-", color="C0", label="Training reward")
    held_out = [report["step"] for report in evals], list(map(mean_reward, evals))
    axes.plot(*held_out, "D", color="black", label="Held-out reward")
    axes.axhline(0.25, color="grey", linestyle=":", label="Chance, with four choices")
    axes.set(title="GRPO on ARC-Easy", xlabel="Step", ylabel="Mean", ylim=(-0.03, 1.03))
    axes.xaxis.get_major_locator().set_params(integer=True)
    figure.legend(loc="outside lower center", ncols=4, frameon=False, fontsize="small")
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description="Plot the output of grpo.py.")
    parser.add_argument("log", type=Path)
    parser.add_argument("picture", type=Path)
    args = parser.parse_args()
    reports = [json.loads(line) for line in args.log.read_text().splitlines()]
    steps = [report for report in reports if report["kind"] == "train"]
    evals = [report for report in reports if report["kind"] == "eval" and report["rollouts"]]
    draw(steps, evals, args.picture)
    for report in evals:
        print(summarize(report))
    tokens = [report["tokens"] for report in steps]
    print(
        f"Recomputed logprobs differ from the stream's by "
        f"{fmean([report['mean_logprob_gap'] for report in steps], tokens):.5f} on average and "
        f"{max(report['max_logprob_gap'] for report in steps):.4f} at most, "
        f"over {sum(tokens)} sampled tokens."
    )


if __name__ == "__main__":
    main()
