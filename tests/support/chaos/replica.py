"""An inference server that takes time for each token and has room for SLOTS requests at once.

Usage: python -m chaos.replica PORT SICKNESS_FILE SEED SECONDS_PER_TOKEN

It prints the example and its own sickness for each request, probes apart."""

import os
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from mock_model import RESET, SILENCE, Status, Truncated, completion, error, prompt_ids, tool_call

from .scenario import CONTEXT, RIGHT, SHORT_CONTEXT, TOOL, WRONG, example_of, needs_tool
from .serving import serve, sickness_in

SLOTS = 20
SLOWDOWN = 20
PREFILL_TOKENS = 8  # Reading a prompt takes as long as writing so many.
RAMBLE_TOKENS = (20, 170)
ENDLESS_SHARE = 0.01

REFUSALS = {
    "model_404": error(404, "The model `m` does not exist."),
    "status_400": error(400, "default chat template is no longer allowed"),
    "status_500": error(500, "engine dead"),
}
BAD_REPLIES = [
    lambda body: error(500, "engine dead"),
    lambda body: error(429, "slow down"),
    lambda body: RESET,
    lambda body: SILENCE,
    lambda body: Truncated(RIGHT),
    lambda body: Status(200, "<html>Bad gateway</html>"),
    lambda body: completion(body, "Let me thi", "abort"),
]


def context_with(sickness):
    return SHORT_CONTEXT if sickness.endswith("short_context") else CONTEXT


class Replica:
    def __init__(self, sickness_file, seed, token_s):
        self._file, self._random, self._token_s = sickness_file, random.Random(seed), float(token_s)
        self._slots = ThreadPoolExecutor(SLOTS)

    def list_models(self, body, headers):
        sickness = sickness_in(self._file)
        model = {"id": "base" if sickness == "model_404" else "m"}
        if sickness != "unlisted_short_context":
            model["max_model_len"] = context_with(sickness)
        return {"object": "list", "data": [model]}

    def chat(self, body, headers):
        sickness, example = sickness_in(self._file), example_of(body["messages"])
        if example is not None:
            os.write(1, f"{example} {sickness}\n".encode())
        name, _, share = sickness.partition(" ")
        if name == "storm" and self._random.random() < float(share):
            return self._random.choice(BAD_REPLIES)(body)
        if sickness in REFUSALS:
            return REFUSALS[sickness]
        context, given = context_with(sickness), len(prompt_ids(body["messages"]))
        if given >= context:
            return error(
                400,
                f"This model's maximum context length is {context} tokens. "
                f"However, your request has {given} input tokens.",
            )
        if sickness == "no_token_ids":
            body = body | {"return_token_ids": False, "logprobs": False}
        reply = self._write(body, example, min(context - given, body.get("max_tokens", context)))
        self._slots.submit(self._spend_time, reply["usage"]["completion_tokens"]).result()
        return reply

    def _write(self, body, example, room):
        if example is not None and needs_tool(example) and len(body["messages"]) == 1:
            message = tool_call(TOOL, {"example": example})
        elif self._random.random() < ENDLESS_SHARE:
            message = "z" * CONTEXT
        else:
            ramble = "z" * self._random.randint(*RAMBLE_TOKENS)
            message = f"{ramble} {self._random.choice((RIGHT, WRONG))}"
        reply = completion(body, message)
        if reply["usage"]["completion_tokens"] <= room:
            return reply
        return completion(body, "z" * (room - 1), "length")

    def _spend_time(self, tokens):
        seconds = (PREFILL_TOKENS + tokens) * self._token_s
        slow_end = time.monotonic() + SLOWDOWN * seconds
        time.sleep(seconds)
        while sickness_in(self._file) == "slow" and (left := slow_end - time.monotonic()) > 0:
            time.sleep(min(left, 0.1))


if __name__ == "__main__":
    replica = Replica(*sys.argv[2:])
    serve(sys.argv[1], replica.chat, {"/v1/models": replica.list_models})
