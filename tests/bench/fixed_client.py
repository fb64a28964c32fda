"""Usage: fixed_client.py URL COUNT [URL COUNT ...]

Keeps COUNT requests on each server until it is killed, and prints the tokens of each whole reply.
A reply that was aborted is asked for again.
"""

import asyncio
import itertools
import sys

import aiohttp
import orjson
import uvloop

GROUP = 8


async def keep_asking(session, url, numbers):
    for number in numbers:
        messages = [{"role": "user", "content": f"Case {number // GROUP}: " + "why " * 60}]
        while True:
            async with session.post(f"{url}/chat/completions", json={"messages": messages}) as r:
                reply = orjson.loads(await r.read())
            if r.status == 200 and reply["choices"][0]["finish_reason"] != "abort":
                break
            await asyncio.sleep(0.1)
        print(reply["usage"]["completion_tokens"], flush=True)


async def main():
    connector = aiohttp.TCPConnector(limit=0)
    async with aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout()) as s:
        askers = []
        for url, count in zip(sys.argv[1::2], sys.argv[2::2], strict=True):
            numbers = itertools.count()
            askers += [keep_asking(s, url, numbers) for _ in range(int(count))]
        await asyncio.gather(*askers)


uvloop.run(main())
