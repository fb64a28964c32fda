"""A run whose examples are too many to hold in memory."""

import hashlib
import json
import re
from pathlib import Path

import pytest

from custom_envs import write_env
from pipeline import Run

ROW_BYTES = 20_000


def create(rollq, redis_server, start_model, name, count, **variables):
    rows = [{"q": f"{n} " + "x" * (ROW_BYTES // 2), "a": "A"} for n in range(count)]
    env = [{"id": write_env(rollq.cwd, rows)}]
    val = {"num_examples": 100}
    run = Run(rollq, redis_server.url, start_model(None).url, name, env=env, val=val)
    broker = run.start_broker(env=variables)
    broker.wait_for(lambda: run.field("state"), "run")
    return run, broker


@pytest.mark.parametrize("has_room", [True, False])
def test_every_example_is_stored_under_its_number(rollq, redis_server, start_model, has_room):
    folder = rollq.cwd / "scratch"
    if has_room:
        folder.mkdir()
    run, broker = create(rollq, redis_server, start_model, "test", 200, TMPDIR=folder)
    key = max(run.redis.keys(run.key("examples*")), key=run.redis.hlen)
    lines = run.redis.hmget(key, range(200))
    assert [int(json.loads(line)["info"]["q"].split()[0]) for line in lines] == list(range(200))
    digest = hashlib.sha256(b"".join(line + b"\n" for line in lines)).hexdigest()
    assert f'"examples_fingerprint":"{digest[:32]}"' in run.field("settings")
    assert "on its training examples" in broker.log
    assert ("set TMPDIR" in broker.log) != has_room and not list(folder.glob("*"))


def test_the_brokers_memory_does_not_grow_with_them(rollq, redis_server, start_model):
    def peak_bytes(name, count):
        options = rollq.env.get("ASAN_OPTIONS", "") + ":quarantine_size_mb=1"
        _, broker = create(rollq, redis_server, start_model, name, count, ASAN_OPTIONS=options)
        status = Path(f"/proc/{broker.pid}/status").read_text()
        return 1024 * int(re.search(r"VmHWM:\s+(\d+)", status)[1])

    assert peak_bytes("many", 2200) - peak_bytes("few", 200) < 2000 * ROW_BYTES / 2
