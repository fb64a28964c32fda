"""`rollq env show` and `rollq score` as functions, and a stand-in for the style classifier."""

import contextlib
import importlib.util
import json
import threading

from harness import ROOT


def lines_of(text):
    return [json.loads(line) for line in text.split("\n") if line]


def jsonl(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def show(rollq, env, part="train", **args):
    return lines_of(
        rollq("env", "show", env, "--split", part, "-a", json.dumps(args, default=str)).stdout
    )


def refusal(rollq, env, **args):
    return rollq("env", "show", env, "-a", json.dumps(args, default=str), status=2).stderr


def score_rows(rollq, env, rows, status=0, **args):
    result = rollq("score", env, "-", "-a", json.dumps(args), input=jsonl(rows), status=status)
    return lines_of(result.stdout)


def score(rollq, env, replies, example, **args):
    """Each reply is a text, or the fields of an assistant message."""
    messages = [{"content": reply} if isinstance(reply, str) else reply for reply in replies]
    rows = [example | {"completion": [{"role": "assistant", **m}]} for m in messages]
    return score_rows(rollq, env, rows, **args)


_spec = importlib.util.spec_from_file_location("server", ROOT / "deploy/classifier/server.py")
classifier_server = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(classifier_server)


@contextlib.contextmanager
def stand_in_classifier(classify):
    """The real server, with `classify(query)` in place of the model. Gives its URL."""
    with classifier_server.Server(("127.0.0.1", 0), classify) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
