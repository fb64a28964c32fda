"""Usage: with_python.py JOB_FILE

The fastest rollouts that we can write in Python. They have no broker, retries or checks.
The garbage collector is off, and groups go to Redis by pipelined XADD.
"""

import asyncio
import gc
import itertools
import sys
from array import array
from pathlib import Path

import aiohttp
import msgpack
import orjson
import redis.asyncio
import uvloop

job = orjson.loads(Path(sys.argv[1]).read_bytes())
finished = []


def each_rollout():
    for example in itertools.islice(itertools.cycle(job["examples"]), job["groups"]):
        body = orjson.dumps({"model": "m", "messages": example["prompt"], **job["sampling"]})
        yield from [(body, example | {"rollouts": []})] * job["group_size"]


def read_rollout(reply, answer):
    choice = reply["choices"][0]
    boxed = choice["message"]["content"].rpartition("\\boxed{")[2].partition("}")[0]
    rollout = {"reward": float(boxed == answer), "completion": [choice["message"]], "segments": []}
    if choice["logprobs"]:
        prompt, sampled = reply["prompt_token_ids"], choice["token_ids"]
        logprobs = array("f", [entry["logprob"] for entry in choice["logprobs"]["content"]])
        segment = {
            "token_ids": array("I", prompt + sampled).tobytes(),
            "mask": bytes(len(prompt)) + b"\1" * len(sampled),
            "logprobs": bytes(4 * len(prompt)) + logprobs.tobytes(),
        }
        rollout["segments"].append(segment)
    return rollout


async def ask(session, body):
    async with session.post(job["url"] + "/chat/completions", data=body) as response:
        return orjson.loads(await response.read())


async def roll_out(session, rollouts):
    for body, group in rollouts:
        group["rollouts"].append(read_rollout(await ask(session, body), group["answer"]))
        if len(group["rollouts"]) == job["group_size"]:
            mean = sum(rollout["reward"] for rollout in group["rollouts"]) / job["group_size"]
            for rollout in group["rollouts"]:
                rollout["advantage"] = rollout["reward"] - mean
            finished.append(msgpack.packb(group))
            group.clear()


async def publish(store):
    unpublished = job["groups"]
    while unpublished:
        await asyncio.sleep(0.02)
        pipeline = store.pipeline(transaction=False)
        while finished:
            pipeline.xadd("groups", {"group": finished.pop()})
        unpublished -= len(await pipeline.execute())


async def main():
    async with (
        redis.asyncio.from_url(job["redis"], protocol=2, socket_timeout=None) as store,
        aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            headers={"Content-Type": "application/json"},
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(),
            read_bufsize=1 << 18,
        ) as session,
    ):
        await store.ping()
        rollouts = each_rollout()
        gc.disable()
        input("ready\n")
        await asyncio.gather(
            publish(store), *(roll_out(session, rollouts) for _ in range(job["in_flight"]))
        )
        input("done\n")


uvloop.run(main())
