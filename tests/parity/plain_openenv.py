"""Plays an OpenEnv server with OpenEnv's own client: python plain_openenv.py JSON"""

import json
import re
import sys
import zlib


def choose(calls, observations):
    """The scripted model, as a tool's name and its arguments. It also does every other sum."""
    chance = zlib.crc32(json.dumps(observations, sort_keys=True).encode())
    if calls:
        return calls[chance % len(calls)]
    terms = re.findall(r"[-+]?\d+", observations[0]["question"].replace(" ", ""))
    return "act", {"answer": str(sum(map(int, terms)) + chance % 2)}


def play(url, reset, calls, turns):
    from openenv.core.generic_client import GenericEnvClient

    with GenericEnvClient(base_url=url).sync() as env:
        seen, total = [without_empty_metadata(env.reset(**reset).observation)], 0
        for _ in range(turns):
            name, arguments = choose(calls, seen)
            call = {"type": "call_tool", "tool_name": name, "arguments": arguments}
            result = env.step(arguments if name == "act" else call)
            seen.append(
                without_empty_metadata(result.observation)
                if name == "act"
                else result.observation["result"]["content"][0]["text"]
            )
            total += result.reward or 0
            if result.done:
                break
    return seen, total


def without_empty_metadata(observation):
    return {name: value for name, value in observation.items() if value or name != "metadata"}


if __name__ == "__main__":
    url, reset, seeds, calls, turns = json.loads(sys.argv[1])
    print(json.dumps([play(url, reset | {"seed": seed}, calls, turns) for seed in seeds]))
