"""A game of two turns: choose a pet, and then find it again among others.

    Pick one. Options: hammer, otter, rice, coat            -> otter
    Which did you pick? Options: camel, fox, otter, eagle   -> otter

Only the reward says that it must be the animal. The second answer depends on the first reply.
Evaluation has words that training never sees.
"""

import random
import re

FIRST_EVALUATION_SEED = 1_000_000_000
THINGS = {
    "animal": """lion tiger zebra monkey bear wolf snake panda otter camel eagle giraffe elephant
    gorilla leopard penguin parrot fox deer kangaroo koala hippo rhino cheetah crocodile owl
    lizard turtle flamingo bison moose beaver jaguar llama ostrich peacock walrus lemur hyena
    badger""",
    "food": """apple bread cheese soup rice cake egg pizza banana butter carrot onion potato
    tomato pasta salad sausage bacon honey sugar flour milk yogurt lemon garlic cookie muffin
    cereal steak noodle pie sandwich cabbage peach melon pancake ham spinach jam biscuit""",
    "tool": """hammer drill wrench saw ladder tire nail pump screwdriver shovel rake chisel bolt
    screw axe crowbar mower hose engine battery toolbox clamp sander wheel motor piston gasket
    trailer bicycle scooter chainsaw vise mallet spanner welder generator muffler bumper
    wheelbarrow tractor""",
    "clothing": """shirt coat hat scarf sock dress skirt jacket sweater glove boot shoe belt tie
    vest blouse hoodie robe gown suit cardigan blazer raincoat parka sandal slipper sneaker mitten
    cap shawl uniform tuxedo poncho apron bonnet cloak tunic jersey beanie kimono""",
}

Info = dict[str, int]


def reward(is_right: bool) -> float:
    """A little for naming any option, so that the untrained model has something to start from."""
    return 0.5 if is_right else 0.1


def things_of(kind: str, is_held_out: bool) -> list[str]:
    things = THINGS[kind].split()
    return [thing for index, thing in enumerate(things) if (index % 4 == 0) == is_held_out]


def thing_in(reply: str) -> str | None:
    """The first that it names. Lenient, so that the untrained model is not marked on its form."""
    known = " ".join(THINGS.values()).split()
    return next((word for word in re.findall(r"\w+", reply.lower()) if word in known), None)


class Pet:
    num_examples = 100_000
    num_eval_examples = 1000

    def reset(self, seed: int) -> tuple[str, Info]:
        is_held_out = seed >= FIRST_EVALUATION_SEED
        crowds = [random.sample(things_of(kind, is_held_out), 4) for kind in THINGS]
        self.crowd_of = {crowd[0]: crowd for crowd in crowds}
        self.animal = crowds[0][0]
        self.picked: str | None = None
        return self.ask("Pick one.", list(self.crowd_of)), {}

    def ask(self, question: str, options: list[str]) -> str:
        self.options = random.sample(options, len(options))
        return f"{question} Options: {', '.join(self.options)}\nAnswer with one word."

    def step(self, reply: str) -> tuple[str, float, bool, bool, Info]:
        choice = thing_in(reply)
        if not choice or choice not in self.options:
            return "", 0, True, False, {"parsed": int(bool(choice)), "correct": 0}
        if not self.picked:
            self.picked = choice
            question = self.ask("Which did you pick?", self.crowd_of[choice])
            so_far = {"parsed": 0, "correct": 0}
            return question, reward(choice == self.animal), False, False, so_far
        outcome = {"parsed": 1, "correct": int(choice == self.picked == self.animal)}
        return "", reward(choice == self.picked), True, False, outcome


def load_environment() -> Pet:
    return Pet()
