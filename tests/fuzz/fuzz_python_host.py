"""Whatever lines a real host is sent, it answers each with one line of JSON, and lives on."""

import json
import math
import select
import subprocess
import sys
from pathlib import Path

from mutation import fuzz

ANSWER_SECONDS = 60
GAME = Path(__file__).resolve().parents[1] / "support/tally_env.py"
EXAMPLE = {"prompt": [{"role": "user", "content": "Go"}], "answer": "", "info": {"number": 2}}


def request(method, **params):
    return {"jsonrpc": "2.0", "id": 3, "method": method, "params": params}


def said(text):
    return {"role": "assistant", "content": text}


CONVERSATIONS = [
    [
        request("start", episode=1, example=EXAMPLE),
        request("step", episode=1, message=said("2"), is_cut=False, input_tokens=1),
        request("score", episodes=[1], stops=["max_turns"]),
        request("close", episode=1),
    ],
    [
        request("ping"),
        request("examples", split="train", first=True, limit=2),
        request("replay", episode=2, example=EXAMPLE, replies=[said("done")], stop="answered"),
    ],
]


def refuse_constant(name):
    raise AssertionError(f"the host wrote {name}")


def ask(host, line):
    host.stdin.write(line + b"\n")
    host.stdin.flush()
    assert select.select([host.stdout], [], [], ANSWER_SECONDS)[0], "the host does not answer"
    answer = host.stdout.readline()
    assert answer, "the host has ended"
    reply = json.loads(answer.decode(), parse_constant=refuse_constant)
    assert ("result" in reply) != ("error" in reply)
    assert "result" in reply or (reply["error"]["message"] and reply["error"]["code"])
    return reply


def check(host, lines):
    results = [ask(host, line).get("result") for line in lines]
    scores = [r[0] for r in results if isinstance(r, list) and r and "reward" in r[0]]
    assert all(math.isfinite(score["reward"]) for score in scores)
    assert ask(host, b'{"id":"last","method":"ping"}')["id"] == "last"
    return bool(scores)


def main():
    command, pipe = [sys.executable, "-m", "rollq.host"], subprocess.PIPE
    greeting = request("initialize", protocol=1, kind="environment", code={"file": str(GAME)})
    greeting["params"]["args"] = {"events": "/dev/null"}
    with subprocess.Popen(command, stdin=pipe, stdout=pipe) as host:
        assert "result" in ask(host, json.dumps(greeting).encode())
        fuzz(lambda lines: check(host, lines), CONVERSATIONS)
    assert host.returncode == 0


main()
