"""Plays episodes through the host's own methods: a request on each line, and its outcome.

verifiers takes seconds to import, so that is done once and each request gets a forked copy."""

import asyncio
import gc
import json
import os
import signal
import sys

import mcp.server.mcpserver  # noqa: F401
import verifiers.v1  # noqa: F401

from rollq.host import errors, loading
from rollq.host.interface import Unavailable
from rollq.host.kinds.taskset import environment  # noqa: F401

PATIENCE_SECONDS = 60


async def play(host, outcome, replies=(), stop="max_turns", example=0, step_seconds=None):
    outcome["examples"] = examples = await host.examples("train", True)
    outcome["start"] = await host.start(1, examples[example])
    outcome["steps"] = steps = []
    try:
        for reply in replies:
            steps.append(await asyncio.wait_for(host.step(1, reply), step_seconds))
    except TimeoutError:
        stop = "timeout"
    try:
        (outcome["score"],) = await host.score([1], [stop])
    except Exception as error:  # rollq tries again.
        outcome["was_outage"] = isinstance(error, Unavailable)
        (outcome["score"],) = await host.score([1], [stop])


async def play_and_close(host, outcome, request):
    try:
        # Closing an episode cancels the task that last called it.
        await asyncio.create_task(play(host, outcome, **request))
    finally:
        await host.shut_down()


def answer(request):
    os.chdir(request.pop("folder"))
    os.environ.update(request.pop("variables", {}))
    greeting = {"protocol": loading.PROTOCOL, "kind": "environment"}
    outcome = {}
    try:
        host, outcome = loading.load(greeting | {k: request.pop(k) for k in ("code", "args")})
        asyncio.run(play_and_close(host, outcome, request))
    except BaseException as error:
        outcome["error"] = errors.describe(error)["message"]
    return outcome


if __name__ == "__main__":
    outcomes, sys.stdout = sys.stdout, sys.stderr
    gc.freeze()  # Or else a collection in each copy would touch every page.
    for line in sys.stdin:
        if not os.fork():
            signal.alarm(PATIENCE_SECONDS)
            print(json.dumps(answer(json.loads(line))), file=outcomes, flush=True)
            os._exit(0)
        if os.wait()[1]:
            sys.exit("a player died")
