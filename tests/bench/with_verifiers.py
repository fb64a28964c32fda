"""Usage: with_verifiers.py JOB_FILE

verifiers in one process, on uvloop. Its results stay in memory while the clock runs.
It is SingleTurnEnv.generate of 0.3.1, with independent scoring.
"""

import itertools
import json
import sys
from array import array
from pathlib import Path

import msgpack
import redis
import uvloop
import verifiers as vf

import boxed_env

# httpcore rescans a pool for every request, so many small pools cost far less than one.
CONNECTIONS_PER_POOL = 8

job = json.loads(Path(sys.argv[1]).read_text())


async def generate(env, groups, in_flight, on_start, on_end):
    examples = itertools.islice(itertools.cycle(job["examples"]), groups)
    inputs = [e | {"example_id": n} for n, e in enumerate(examples)] * job["group_size"]
    endpoint = {"api_base_url": job["url"], "api_key_var": "NO_KEY"}
    client = vf.ClientConfig(
        **endpoint,
        endpoint_configs=[endpoint] * (in_flight // CONNECTIONS_PER_POOL),
        connect_timeout=600,
    )
    results = await env.generate(
        inputs,
        client,
        "m",
        {"extra_body": job["sampling"]},
        max_concurrent=in_flight,
        independent_scoring=True,
        state_columns=["trajectory"],
        on_start=lambda *_: on_start(),
        on_progress=lambda outputs, *_: len(outputs) == len(inputs) and on_end(),
    )
    return results["outputs"]


def as_group(output):
    segments = [
        {
            "token_ids": array("I", tokens["completion_ids"]).tobytes(),
            "mask": bytes(tokens["completion_mask"]),
            "logprobs": array("f", tokens["completion_logprobs"]).tobytes(),
        }
        for step in output["trajectory"]
        if (tokens := step["tokens"])
    ]
    completion = [{"content": output["completion"][-1]["content"]}]
    rollout = {"reward": output["reward"], "completion": completion, "segments": segments}
    return {"answer": output["answer"], "rollouts": [rollout]}


async def main():
    env = boxed_env.load_environment(sys.argv[1])
    # The first requests import much of the client library, which is start-up.
    await generate(env, 1, CONNECTIONS_PER_POOL, lambda: None, lambda: None)
    outputs = await generate(
        env, job["groups"], job["in_flight"], lambda: input("ready\n"), lambda: input("done\n")
    )
    store = redis.from_url(job["redis"], protocol=2)
    for output in outputs:
        store.xadd("groups", {"group": msgpack.packb(as_group(output))})


uvloop.run(main())
