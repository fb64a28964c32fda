"""A stateful environment for the tests of hosts. The model adds up to a target, then says "done".

`events` gets a line for each start and close. `faults` maps an example to "STAGE ACTION", and each
fault happens `times` times in all."""

import asyncio
import os
import signal
import subprocess
import time
from pathlib import Path

from rollq.host.interface import Ask, End, Environment, Episode, Score


class Tally(Episode):
    def __init__(self, env, example):
        self.env, self.number = env, example["info"]["number"]
        self.messages, self.total = list(example["prompt"]), 0

    async def start(self):
        self.env.note("start", self)
        await self.env.misbehave("start", self.number)
        return Ask(self.messages)

    async def step(self, reply):
        await self.env.misbehave("step", self.number)
        if reply.message["content"] == "done":
            return End()
        self.total += int(reply.message["content"])
        answer = {"role": "user", "content": f"Total {self.total} of {self.number}"}
        self.messages = [*self.messages, reply.message, answer]
        return Ask(self.messages)

    async def interrupt(self, stop):
        pass

    async def close(self):
        self.env.note("close", self)


class Tallies(Environment):
    def __init__(self, count, events, faults, times, child):
        self.count, self.events, self.faults, self.times = count, events, faults, times
        self.child = child and subprocess.Popen(["sleep", "600"])
        self.note("load", self.child and self.child.pid)

    def note(self, event, subject):
        with open(self.events, "a") as file:
            print(event, os.getpid(), subject if event == "load" else id(subject), file=file)

    async def misbehave(self, stage, number):
        when, _, action = self.faults.get(f"n{number}", "").partition(" ")
        if when != stage or Path(self.events).read_text().count("fault") >= self.times:
            return
        self.note("fault", self)
        if action == "crash":
            os.kill(os.getpid(), signal.SIGSEGV)
        elif action == "block":
            time.sleep(600)
        elif action == "nap":
            return time.sleep(2)
        elif action == "hang":
            await asyncio.Event().wait()
        raise KeyError(f"no luck with {os.environ.get('SOME_API_KEY')}")

    def examples(self, split):
        for number in range(self.count):
            prompt = [{"role": "user", "content": f"Total 0 of {number}"}]
            yield {"prompt": prompt, "answer": str(number), "info": {"number": number}}

    def episode(self, example):
        return Tally(self, example)

    async def score(self, episodes):
        await self.misbehave("score", episodes[0].number)
        return [Score(float(e.total == e.number), {"total": e.total}) for e in episodes]


def load_environment(count=4, events="events", faults=None, times=1000, child=False):
    print("What an environment prints must not disturb the protocol.")
    return Tallies(count, events, faults or {}, times, child)
