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
USER = {"role": "user", "content": "Guess"}
TOOLS = [{"type": "function", "function": {"name": "f", "parameters": {}}}]
OPENING = {"result": {"prompt": [USER], "tools": TOOLS}}
LAST_STEP = {"result": {"messages": [{"role": "tool", "tool_call_id": "c"}], "stop": "answered"}}
SCORE = {"result": [{"reward": 1.5, "metrics": {"steps": 2}, "notes": {"why": "é"}}]}
SUMS = {"entries": 5, "last_id": "8-0", "highest_seq": 7, "gaps": [2, 6], "faults": ["gap"]}
SUMS |= {"amendments": [[1, "lr"]], "fault_count": 1, "cut_groups": 2, "delivered": 2}
LEDGER = b"""
seq 6 outcome delivered source 0 example 1 step 2 index 0 version 1 rewards [1,0.5]
seq 9 outcome delivered source 1 example 0 step 2
seq 8 outcome cancelled source 0 example 0 cause error
kind rewind cause amend step 1 again {"train":1} reason changed
kind rewind step 0"""

SEEDS = {
    "host": [
        lines(OPENING, {"result": {"messages": [USER]}}, LAST_STEP, SCORE),
        lines(OPENING, {"result": {"history": [USER], "only_adds": True}}, LAST_STEP, SCORE),
        lines(OPENING, {"method": "log"}, LAST_STEP, {"error": {"code": 410, "message": "é"}}),
    ],
    "metrics": [
        b'# HELP a\nvllm:num_requests_running{model="a} 7"} 8.0 1700\r\n'
        b"vllm:num_requests_waiting 4\nvllm:kv_cache_usage_perc 0.5\n"
        b"vllm:num_preemptions_total 1\nvllm:generation_tokens_total 1.5e+06",
        b"sglang_num_queue_reqs 2\nsglang:token_usage 7\nllamacpp:requests_processing 4\n",
    ],
    "cluster": [
        b"*2\r\n*4\r\n:0\r\n:9999\r\n*2\r\n+a.b\r\n:1\r\n*2\r\n+fe80::2\r\n:2\r\n"
        b"*3\r\n:10000\r\n:16383\r\n*3\r\n$-1\r\n:3\r\n$2\r\nid\r\n",
        b"-MOVED 3999 ::2:6381\r\n",
    ],
    "accounts": [lines(SUMS) + b"\n" + struct.pack("<2i", 2**31 - 2, 3) + LEDGER],
    "pattern": [
        b"####\\s*(-?[\\d,]+)\n20000\nSo 12 apples. \n#### -1,200",
        "(?i)(?<=^|\\s)(a|é):\\s*(?P<answer>\\w+)\n2000\nÉ: one\n".encode(),
        b"(?s)(?P<q>['`])(.+?)(?P=q)|^(\\w+\\s?)+$\n8\nab \n'it'",
    ],
    "wire": [
        msgpack.packb([1, 0, "worker", 2**63, bytes(16)]),
        msgpack.packb([1, 1, 256, 1, "trouble", "more", {"unknown": [1.5, None]}]),
        msgpack.packb([1, 5, "run", 7, "redis://localhost", 1000]),
        msgpack.packb([1, 7, 70000, 0, 300]),
    ],
    "record": [
        msgpack.packb({"format": 1, "env": "é", "info": None, "rollouts": [ROLLOUT]}),
        msgpack.packb({"format": 1, "answer": 'é"' * 40, "info": [0] * 40, "rollouts": [ROLLOUT]}),
    ],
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
