"""What the tests of faults have in common."""

import contextlib
import socket

import msgpack

from harness import TIMEOUT, wait_until
from mock_model import is_probe
from pipeline import Gate, Run, numbered_env, question_number

RIGHT, WRONG = r"\boxed{A}", r"\boxed{B}"


def answer_right(body, headers):
    return RIGHT


def one_step(rollq, redis_url, base_url, groups=4, size=2, **settings):
    """A run of one step, which is one pass over its examples."""
    defaults = {
        "env": [numbered_env(rollq.cwd, groups)],
        "max_steps": 1,
        "batch_size": groups * size,
        "rollouts_per_example": size,
        "broker": {"lease_seconds": 2},
    }
    return Run(rollq, redis_url, base_url, **defaults | settings)


class HeldModel(Gate):
    """Answers rightly once it is opened. `waiting` has the example of every request so far."""

    def __init__(self, start_model):
        super().__init__()
        self.url = start_model(self._answer).url

    def _answer(self, body, headers):
        if not is_probe(body):
            self.hold(question_number(body["messages"]))
        return RIGHT

    def wait_for(self, requests):
        wait_until(lambda: len(self.waiting) >= requests, f"{requests} requests")


def assert_each_delivered_once(run, examples):
    """Also that nothing but right answers was scored, and that the audit agrees."""
    groups = run.groups()
    assert sorted(group["example"] for group in groups) == sorted(examples)
    assert {reward for group in groups for reward in group["rewards"]} == {1}
    run.command("audit")


def holmes_with(start_model, answer, classify):
    """A model and an [[env]] whose style `classify(text, scores)` judges, on one mock server."""

    def route(body, headers):
        scores = {"labels": body["parameters"]["candidate_labels"], "scores": [0.5, 0.5]}
        return classify(body["inputs"], scores)

    model = start_model(answer, routes={"/classify": route})
    args = {"data": "sample", "classifier_url": model.url.removesuffix("/v1") + "/classify"}
    return model, [{"id": "WhoDunItHolmes", "args": args}]


def reasons(run):
    return [entry["reason"] for entry in run.ledger() if entry["outcome"] != "delivered"]


def memory_mib(process, field="VmHWM", default=None):
    """`default` is for a process that has just ended."""
    with open(f"/proc/{process.pid}/status") as status:
        sizes = (int(line.split()[1]) / 1024 for line in status if line.startswith(field))
        return next(sizes, default)


def is_sanitized(rollq):
    """ASan keeps freed memory, so that a process's size says nothing."""
    return b"__asan_init" in rollq.binary.read_bytes()


@contextlib.contextmanager
def raw_worker(run):
    """A socket that has greeted the broker as a ZeroMQ DEALER without keys."""
    greeting = b"\xff" + bytes(8) + b"\x7f\x03\x00" + b"NULL".ljust(52, b"\0")
    ready = b"\x05READY\x0bSocket-Type\0\0\0\x06DEALER"
    with socket.create_connection(("127.0.0.1", port_of(run.address)), TIMEOUT) as peer:
        peer.sendall(greeting + bytes([4, len(ready)]) + ready)
        heard = b""
        while b"ROUTER" not in heard:
            heard += (more := peer.recv(256))
            assert more, "the broker hung up"
        yield peer


def zmtp_frame(message, claimed_size=None):
    body = message if isinstance(message, bytes) else msgpack.packb(message)
    return b"\x02" + (claimed_size or len(body)).to_bytes(8, "big") + body


def port_of(address):
    return int(address.rpartition(":")[2])
