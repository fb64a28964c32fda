"""Prints what a trainer would receive, and what to try next."""

import os
import shlex
import textwrap
from pathlib import Path
from typing import Any

import rollq

from .endpoints import ROOT
from .stages import MARGIN

WIDTH = 100
MAX_MESSAGE_CHARS = 420
NEXT_STEPS = """
What to try next:

  # See the environments, and whether a reward can be gamed.
  {rollq} env list
  {rollq} env check ai2-arc -a '{{"data": "sample"}}'

  # Start an environment of your own, in the folder capitals, as docs/tutorial.md does.
  {rollq} env init capitals

  # With an inference server of your own at this address:
  {rollq} eval capitals/env.toml -b http://localhost:8000/v1
  {run} demo -b http://localhost:8000/v1"""


def show_text(label: str, text: str) -> None:
    line = " ".join("".join(c if c.isprintable() else " " for c in text).split())
    if len(line) > MAX_MESSAGE_CHARS:
        line = f"{line[: MAX_MESSAGE_CHARS // 2]} [...] {line[-MAX_MESSAGE_CHARS // 2 :]}"
    print(textwrap.fill(line, WIDTH, initial_indent=f"  {label:<11}", subsequent_indent=" " * 13))


def show_message(message: dict[str, Any]) -> None:
    if message.get("content"):
        show_text(message["role"], message["content"])
    for call in message.get("tool_calls") or ():
        show_text(message["role"], "calls {name} {arguments}".format(**call["function"]))


def count_tool_calls(rollout: rollq.Rollout) -> int:
    return sum(len(message.get("tool_calls") or ()) for message in rollout.completion)


def show_transcript(batches: list[rollq.Batch]) -> None:
    pairs = [(g, rollout) for batch in batches for g in batch.groups for rollout in g.rollouts]
    group, best = max(pairs, key=lambda pair: (pair[1].reward, count_tool_calls(pair[1]) > 0))
    print(f"\nOne of the best rollouts, read back from the stream (example {group.example}):\n")
    for message in group.prompt + best.completion:
        show_message(message)
    print(f"\n  Gold answer {group.answer}, reward {best.reward:g}, advantage {best.advantage:+g}.")
    if best.segments:
        total = sum(len(segment.mask) for segment in best.segments)
        sampled = sum(int(segment.mask.sum()) for segment in best.segments)
        print(f"  {total} token ids, of which {sampled} were sampled and carry logprobs.")


def show_rewards(batches: list[rollq.Batch]) -> None:
    print(f"\n  {'Stream ID':<11}{'Question type':<16}Rewards")
    for batch in batches:
        for index, group in enumerate(batch.groups):
            rewards = " ".join(f"{rollout.reward:g}" for rollout in group.rollouts)
            print(f"  {f'{batch.step}-{index}':<11}{group.info['type']:<16}{rewards}")


def show_result(batches: list[rollq.Batch]) -> None:
    rollouts = [rollout for batch in batches for rollout in batch.rollouts]
    mean = sum(rollout.reward for rollout in rollouts) / len(rollouts)
    calls = sum(map(count_tool_calls, rollouts))
    result = f"mean reward {mean:.2f} over {len(rollouts)} rollouts, with {calls} tool calls"
    print(f"{'result':<{MARGIN}}{result}")


def as_command(program: Path) -> str:
    """Relative only if it is under the current folder."""
    relative = os.path.relpath(program)
    return shlex.quote(os.path.abspath(program) if relative.startswith("..") else f"./{relative}")


def show_next_steps(program: Path) -> None:
    print(NEXT_STEPS.format(rollq=as_command(program), run=as_command(ROOT / "run")))
