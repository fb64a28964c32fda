"""A game of two turns: choose a pet, and then find it again among others.

    Pick one. Options: hammer, otter, rice, coat            -> otter
    Which did you pick? Options: camel, fox, otter, eagle   -> otter

Only the reward says that it must be the animal, and any other pick ends the game.
That, and grpo.py's entropy bonus, keep the model from settling on copying one option.
Picking blindly and remembering perfectly would be right in a quarter of the games.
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
        self.animals, self.animal = crowds[0], crowds[0][0]
        self.has_picked = False
        return self.ask("Pick one.", [crowd[0] for crowd in crowds]), {}

    def ask(self, question: str, options: list[str]) -> str:
        self.options = random.sample(options, len(options))
        return f"{question} Options: {', '.join(self.options)}\nAnswer with one word."

    def step(self, reply: str) -> tuple[str, float, bool, bool, Info]:
        choice = thing_in(reply)
        # A little for any option, so that the untrained model has something to start from.
        if choice != self.animal:
            outcome = {"parsed": int(bool(choice)), "correct": 0}
            return "", 0.05 * (choice in self.options), True, False, outcome
        if self.has_picked:
            return "", 0.5, True, False, {"parsed": 1, "correct": 1}
        self.has_picked = True
        question = self.ask("Which did you pick?", self.animals)
        return question, 0.5, False, False, {"parsed": 0, "correct": 0}


def load_environment() -> Pet:
    return Pet()
