"""Guess a number. Each episode has an object of its own, so `self` holds its state."""

import random
import re


class Game:
    system_prompt = r"Put each guess in \boxed{}."
    num_examples = 1000  # Example N is seed N.
    num_eval_examples = 100  # With seeds that training never gets.

    def __init__(self, highest: int) -> None:
        self.highest = highest

    def reset(self, seed: int) -> tuple[str, dict[str, float]]:
        """Returns the first message, and info."""
        self.secret = random.Random(seed).randint(1, self.highest)
        self.guesses_left = self.highest.bit_length()
        return f"Guess my number from 1 to {self.highest}, in {self.guesses_left} tries.", {}

    def step(self, reply: str) -> tuple[str, float, bool, bool, dict[str, float]]:
        """Returns the next message, a reward, terminated, truncated, and info with any metrics."""
        self.guesses_left -= 1
        found = re.findall(r"\\boxed\{(\d{1,9})\}", reply)
        if not found:
            hint = r"Answer like this: \boxed{7}"
        elif int(found[-1]) == self.secret:
            return "Right.", 1.0, True, False, {"won": 1}
        else:
            hint = "Higher." if int(found[-1]) < self.secret else "Lower."
        return hint, 0.0, self.guesses_left == 0, False, {"won": 0}


def load_environment(highest: int = 20) -> Game:
    """Its arguments come from `args` in the run file, or from -a."""
    return Game(highest)
