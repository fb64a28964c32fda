"""Evaluates an environment with `vf-eval` and with `rollq eval`, on the same scripted model."""

import json
import threading
from collections import Counter

from harness import free_port
from mock_model import completion, is_probe

PATIENCE = 300


def offline():
    """Variables under which a download fails at once, at a proxy that is not there."""
    proxy, direct = f"http://127.0.0.1:{free_port()}", "127.0.0.1,127.1"
    routes = {"http_proxy": proxy, "https_proxy": proxy, "no_proxy": direct}
    routes |= {name.upper(): value for name, value in routes.items()}
    return routes | {"HF_HUB_OFFLINE": 1, "DO_NOT_TRACK": 1, "MOCK_KEY": "none"}


class Cut(str):
    """A reply that reached the token limit."""


def essence(value):
    """Without the empty fields that one runner writes and the other leaves out."""
    if isinstance(value, list):
        return list(map(essence, value))
    if isinstance(value, dict):
        return {k: essence(v) for k, v in value.items() if v not in (None, "", [])}
    return value


def as_text(value):
    return json.dumps(essence(value), sort_keys=True)


def scripted(replies):
    """A handler. Requests that are alike take each of `replies(messages)` in turn, so the set of
    conversations does not depend on their order."""
    seen, lock = Counter(), threading.Lock()

    def answer(body, headers):
        if is_probe(body):
            return "Hello"
        choices = replies(body["messages"])
        with lock:
            seen[key := as_text(body["messages"])] += 1
            reply = choices[(seen[key] - 1) % len(choices)]
        answer = completion(body, reply, "length" if isinstance(reply, Cut) else None)
        usage = answer["usage"]
        usage["total_tokens"] = usage["prompt_tokens"] + usage["completion_tokens"]
        return answer | {"id": "scripted", "object": "chat.completion", "created": 0}

    return answer


def _outcome(row):
    names = ("example_id", "answer", "reward", "metrics", "stop_condition", "is_truncated")
    return {name: row.get(name, "") for name in names}


def _findings(folder, model):
    (path,) = folder.rglob("results.jsonl")
    rows = [_outcome(json.loads(line, parse_int=float)) for line in path.read_bytes().splitlines()]
    rows.sort(key=lambda r: (r["example_id"], r["reward"] or 0, as_text(r)))
    requests = Counter(as_text([r.body["messages"], r.body.get("tools")]) for r in model.requests)
    return requests, rows


def compare(rollq, start_model, name, replies, args, examples, rollouts, routes=None):
    """The module `name` must be on rollq.env's PYTHONPATH. Returns what both found of each rollout.

    Requests to a judge are compared too, if `args` has the URL "{url}"."""
    findings = []
    # Its retries would play a group again for an empty reply.
    vf_eval = [rollq.env["ROLLQ_PYTHON"].with_name("vf-eval"), "--max-retries", 0]
    for program in ([rollq.binary, "eval"], [*vf_eval, "--disable-tui", "--disable-env-server"]):
        model = start_model(scripted(replies), routes=routes)
        folder = rollq.cwd / f"results-{len(findings)}"
        flags = ["-b", model.url, "-m", "mock", "-k", "MOCK_KEY", "-s", "-o", folder]
        flags += ["-n", examples, "-r", rollouts]
        flags += ["-a", json.dumps(args).replace("{url}", model.url)]
        rollq.start_program(*program, name, *flags).wait(timeout=PATIENCE)
        findings.append(_findings(folder, model))
    (our_requests, ours), (their_requests, theirs) = findings
    assert our_requests == their_requests, (
        our_requests - their_requests,
        their_requests - our_requests,
    )
    assert len(ours) == examples * rollouts
    for our, their in zip(ours, theirs, strict=True):
        assert our == their, (our, their)
    return ours
