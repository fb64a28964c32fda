"""A run under test: its file, its processes, and a reader that shares no code with rollq."""

import json
import threading
from collections import Counter

import msgpack
import redis

from harness import free_port, tcp_address, wait_until
from redis_cluster import cluster_client

SAMPLE = {"id": "ai2-arc", "args": {"data": "sample"}}
BIO_SAMPLE = {"id": "bio-search-l2", "args": {"data": "sample"}}
DEFAULTS = {"model": "m", "max_steps": 3, "batch_size": 8, "rollouts_per_example": 2}
# What a new run with tokens sends and records where its file says nothing.
NEUTRAL = {"temperature": 1, "top_p": 1, "top_k": -1, "min_p": 0}
NEUTRAL |= {"repetition_penalty": 1, "presence_penalty": 0, "frequency_penalty": 0}


def toml_value(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {toml_value(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(toml_value, value)) + "]"
    return json.dumps(value if isinstance(value, int | float) else str(value), ensure_ascii=False)


def write_run_file(path, **settings):
    """Tables are dicts and `env` is a list of them. A value of None leaves the key out."""
    settings = DEFAULTS | {"env": [SAMPLE]} | settings
    lines = [f"{key} = {toml_value(value)}" for key, value in settings.items() if value is not None]
    path.write_text("\n".join(lines) + "\n")
    return path


def numbered_env(folder, count):
    """An [[env]] of `count` questions "Question N?", to which the answer is always A."""
    choices = [{"label": "A", "text": "right"}, {"label": "B", "text": "wrong"}]
    rows = (
        {"id": str(n), "question": {"stem": f"Question {n}?", "choices": choices}, "answerKey": "A"}
        for n in range(count)
    )
    path = folder / f"numbered-{count}.jsonl"
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return {"id": "ai2-arc", "args": {"data": path}}


def question_number(messages):
    """The N of a numbered_env prompt, or None for anything else, such as a health probe."""
    _, found, rest = messages[-1]["content"].partition("Question ")
    return int(rest.partition("?")[0]) if found else None


def decode_entry(entry_id, fields):
    entry = {"id": entry_id.decode()}
    for name, value in fields.items():
        name = name.decode()
        if name == "group":
            entry[name] = msgpack.unpackb(value)
        elif name == "rewards":
            entry[name] = json.loads(value)
        else:
            entry[name] = int(value) if value.isdigit() else value.decode()
    return entry


class Run:
    """Run(rollq, redis_url, base_url, **settings) writes the file; nothing is started yet."""

    def __init__(self, rollq, redis_url, base_url, name="test", **settings):
        self.rollq, self.redis_url, self.base_url, self.name = rollq, redis_url, base_url, name
        if "," in redis_url:
            self.redis = cluster_client(redis_url)
        else:
            self.redis = redis.Redis.from_url(redis_url, protocol=2)
        self.address = tcp_address(free_port())
        self.settings = {}
        self.configure(**settings)

    def configure(self, **settings):
        self.settings |= settings
        self.file = write_run_file(self.rollq.cwd / f"{self.name}.toml", **self.settings)

    def _arguments(self):
        urls = [self.base_url] if isinstance(self.base_url, str) else self.base_url
        return [self.file, "--redis", self.redis_url, *(w for url in urls for w in ("-b", url))]

    def start(self, *flags, **options):
        """`rollq run`."""
        return self.rollq.start("run", *self._arguments(), *flags, **options)

    def complete(self, *flags, status=0, **options):
        """`rollq run --no-trainer`, to its end."""
        return self.rollq(
            "run", *self._arguments(), "--no-trainer", *flags, status=status, **options
        )

    def start_broker(self, *flags, **options):
        arguments = [*self._arguments(), "--bind", self.address]
        return self.rollq.start("broker", *arguments, *flags, **options)

    def start_worker(self, *flags, **options):
        return self.rollq.start("worker", "--broker", self.address, *flags, **options)

    def command(self, name, *arguments, **options):
        """`rollq NAME RUN ...`, for status, audit, export and rewind."""
        return self.rollq(name, self.name, *arguments, "--redis", self.redis_url, **options)

    def key(self, name):
        return f"rollq:{{{self.name}}}:{name}"

    def field(self, name):
        return (self.redis.hget(self.key("run"), name) or b"").decode()

    def entries(self, stream, first="-", last="+"):
        entries = self.redis.xrange(self.key(stream), first, last)
        for _, fields in entries:
            if b"record_key" in fields:
                record = self.redis.hget(fields[b"record_key"], fields[b"record_field"])
                fields |= {b"group": record} if record else {}
        return [decode_entry(*entry) for entry in entries]

    def groups(self, step=None):
        return self.entries("groups", step or "-", step or "+")

    def ledger(self, outcome=None):
        return [entry for entry in self.entries("ledger") if outcome in (None, entry["outcome"])]

    def outcomes(self):
        return Counter(entry["outcome"] for entry in self.ledger() if entry["kind"] != "rewind")

    def open_tasks(self):
        return self.redis.hlen(self.key("tasks"))

    @property
    def groups_per_step(self):
        settings = DEFAULTS | self.settings
        return settings["batch_size"] // settings["rollouts_per_example"]

    def is_full(self, step):
        last = f"{step}-{self.groups_per_step - 1}"
        is_confirmed = int(self.field("confirmed_step") or step) >= step
        return is_confirmed and bool(self.redis.xrange(self.key("groups"), last, last))

    def take(self, step):
        wait_until(lambda: self.is_full(step), f"step {step}")
        return self.groups(step)

    def announce(self, version, model=None):
        policy = {"version": version} | ({"model": model} if model else {})
        self.redis.hset(self.key("policy"), mapping=policy)

    def train(self, first=1, last=None):
        """Takes and announces each step, as a trainer would. Returns all their groups."""
        groups = []
        for step in range(first, (last or (DEFAULTS | self.settings)["max_steps"]) + 1):
            groups += self.take(step)
            self.announce(step)
        return groups


class Gate:
    """Holds a mock server's replies until it is opened."""

    def __init__(self):
        self._open = threading.Event()
        self.waiting = []

    def hold(self, label=None):
        self.waiting.append(label)
        self._open.wait(120)

    def open(self):
        self._open.set()
