"""A stateful game that any reply plays. Its reward shows that it kept its seed and its count."""


class Countdown:
    def reset(self, seed):
        self.seed, self.left = seed, 2
        return f"Game {seed}: yes or no?", {}

    def step(self, action):
        self.left -= 1
        return f"{self.left} left: yes or no?", self.seed / 2, self.left == 0, False, {}


def load_environment():
    return Countdown()
