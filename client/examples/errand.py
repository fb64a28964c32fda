"""A game of two turns: ask the right person about a lost thing, and go where they say it is.

    The cup is with Ann. The key is with Tom. The hat is with Mia. Who has the key?   -> Tom
    The map is in the hall. The key is in the attic. The pen is in the shed.
    Where is the key?                                                                 -> attic

Anyone else knows only of other things. Evaluation has names, things and places of its own.
"""

import random
import re

FIRST_EVALUATION_SEED = 1_000_000_000
CHOICES = 3
NAMES = """Ann Tom Mia Ben Sam Eve Max Joe Amy Dan Kim Leo Ian Sue Bob Liz Ted Meg Roy Pam
Jack Kate Paul Emma Mark Lucy John Rose Adam Jane Carl Beth""".split()
THINGS = """cup key hat map pen box bag book coat ring ball lamp rope drum fork sock kite bell
doll coin comb flag soap brush watch knife phone plate scarf spoon candle hammer""".split()
PLACES = """garden kitchen attic garage shed hall barn cellar office car park tent boat yard
bedroom library shop van school church field forest station museum""".split()

Info = dict[str, int]


def question(fact: str, things: list[str], options: list[str], asked: str) -> str:
    facts = " ".join(map(fact.format, things, options))
    return f"{facts} {asked} Options: {', '.join(options)}\nAnswer with one word."


def choice_in(reply: str, options: list[str]) -> str | None:
    """The first that it names. Lenient, so that the untrained model is not marked on its form."""
    by_word = {option.lower(): option for option in options}
    return next((by_word[w] for w in re.findall(r"\w+", reply.lower()) if w in by_word), None)


class Errand:
    num_examples = 100_000
    num_eval_examples = 1000

    def reset(self, seed: int) -> tuple[str, Info]:
        def draw(words: list[str], count: int) -> list[str]:
            held_out = words[::4]
            kept = [word for word in words if word not in held_out]
            return random.sample(held_out if seed >= FIRST_EVALUATION_SEED else kept, count)

        self.people, self.places = draw(NAMES, CHOICES), draw(PLACES, CHOICES)
        things = draw(THINGS, 2 * CHOICES)
        held, self.hidden = things[:CHOICES], things[CHOICES:]
        self.owner, self.place = random.randrange(CHOICES), random.randrange(CHOICES)
        self.lost = held[self.owner]
        self.choices: list[str | None] = []
        return question("The {} is with {}.", held, self.people, f"Who has the {self.lost}?"), {}

    def step(self, reply: str) -> tuple[str, float, bool, bool, Info]:
        is_last = len(self.choices) == 1
        self.choices.append(choice_in(reply, self.places if is_last else self.people))
        solution = [self.people[self.owner], self.places[self.place]]
        is_on_track = self.choices == solution[: len(self.choices)]
        # A little for naming any choice, or the untrained model would have nothing to start from.
        reward = 0.1 * (self.choices[-1] is not None) + 0.4 * is_on_track
        if is_last:
            info = {"parsed": int(None not in self.choices), "correct": int(is_on_track)}
            return "", reward, True, False, info
        if is_on_track:
            self.hidden[self.place] = self.lost
        asked = f"Where is the {self.lost}?"
        hint = question("The {} is in the {}.", self.hidden, self.places, asked)
        return hint, reward, False, False, {"parsed": 0, "correct": 0}


def load_environment() -> Errand:
    return Errand()
