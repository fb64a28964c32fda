"""Tokens for each second of its own CPU time that the Python client reads from a finished run.

PYTHONPATH=client python tools/measure_client.py REDIS_URL RUN
"""

import argparse
import time
from typing import Any

import redis

import rollq
from rollq.records import decode_group


def main() -> None:
    parser = argparse.ArgumentParser(description="Time the Python client on a finished run.")
    parser.add_argument("url")
    parser.add_argument("run")
    args = parser.parse_args()

    started = time.process_time()
    with rollq.Feed(args.url, args.run) as feed:
        tokens = sum(len(batch.packed().token_ids) for batch in feed.steps(start=1))
    fetching = time.process_time() - started

    connection = redis.Redis.from_url(args.url, protocol=2)
    entries: Any = connection.xrange(f"rollq:{{{args.run}}}:groups")
    started = time.process_time()
    for _, fields in entries:
        decode_group(fields)
    decoding = time.process_time() - started

    print(f"{tokens} tokens in {len(entries)} groups")
    print(f"decode:               {tokens / decoding / 1e6:.0f} million tokens/s")
    print(f"take, decode and pack: {tokens / fetching / 1e6:.0f} million tokens/s")


if __name__ == "__main__":
    main()
