"""Starting inputs for the fuzz targets. Usage: seeds.py FOLDER"""

import json
import struct
import sys
from pathlib import Path

import msgpack


def lines(*replies):
    return "\n".join(map(json.dumps, replies)).encode()


def reply(message, prompt, ids, entry_ids=False):
    entries = [({"id": id} if entry_ids else {}) | {"logprob": -0.5} for id in ids]
    choice = {"message": message, "logprobs": {"content": entries}, "finish_reason": "stop"}
    usage = {"prompt_tokens": len(prompt), "completion_tokens": len(ids)}
    if entry_ids:
        return {"choices": [choice], "usage": usage}
    return {"choices": [choice | {"token_ids": ids}], "prompt_token_ids": prompt, "usage": usage}


def calling(arguments):
    function = {"name": "search_abstracts", "arguments": arguments}
    return {"content": None, "tool_calls": [{"id": "c", "function": function}]}


ANSWER = {"content": [{"text": "\\boxed{yes} \ud83d"}], "reasoning_content": "é"}
SEGMENT = {"token_ids": bytes(8), "mask": b"\0\1", "logprobs": struct.pack("<2f", 0, -1)}
ROLLOUT = {"reward": 1.0, "truncated": False, "versions": [-1, 2], "segments": [SEGMENT]}

SEEDS = {
    "wire": [
        msgpack.packb([1, 0, "worker", 2**63, bytes(16)]),
        msgpack.packb([1, 1, 256, 1, "trouble", "more", {"unknown": [1.5, None]}]),
        msgpack.packb([1, 5, "run", 7, "redis://localhost", 1000]),
        msgpack.packb([1, 7, 70000, 0, 300]),
    ],
    "record": [msgpack.packb({"format": 1, "env": "é", "info": None, "rollouts": [ROLLOUT]})],
    "reply": [
        lines(reply(calling('{"query": "pain"}'), [1], [2]), reply(ANSWER, [1, 2, 3], [4, 5])),
        lines(reply(calling({"query": 7}), [1], [2]), reply(ANSWER, [1, 9], [4])),
        lines(reply(ANSWER, [1, 2], [3], entry_ids=True), {"prompt": "p"}, {"tokens": [1, 2]}),
    ],
    "parsers": [
        b'<think>Sentence [1] "shows the evidence" because</think>\\boxed{\\text{SUPPORT}}',
        "so\t\\boxed{A: {é}} or \\boxed{ 3 }\u00a0\\boxed{yes}".encode(),
        "<ponder>Elementary</ponder>\n<verdict> STRASSE ß </verdict>".encode(),
    ],
    "tools": [
        '{"query": "Does Café sleep reduce pain? \\u0000"}'.encode(),
        b'{"pmid": "PMID 90000001", "other": [null]}',
        b'{"pmid": 90000001.0}',
    ],
}


def write(folder):
    for target, seeds in SEEDS.items():
        (folder / target).mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(seeds):
            (folder / target / f"seed-{number}").write_bytes(seed)


if __name__ == "__main__":
    write(Path(sys.argv[1]))
