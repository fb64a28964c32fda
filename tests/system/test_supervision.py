"""`rollq run` as a command: its processes, its progress line and its errors."""

import json
import os
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from harness import free_port, tcp_address, wait_until
from mock_model import is_probe
from pipeline import Gate, Run, write_run_file
from rollq import Feed
from trouble import RIGHT


def children_of(pid):
    return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def test_a_killed_private_redis_is_started_again_with_all_that_it_had(rollq, start_model):
    model, port = start_model(lambda body, headers: RIGHT), free_port()
    run = Run(rollq, f"redis://127.0.0.1:{port}", model.url, max_async_level=0)
    process = rollq.start("run", run.file, "-b", model.url, "--redis-port", port)
    process.wait_for_log("started Redis")
    first = run.take(1)
    assert run.redis.config_get("appendfsync") == {"appendfsync": "always"}
    os.kill(run.redis.info()["process_id"], signal.SIGKILL)
    process.wait_for_log("starting it again")
    with Feed(run.redis_url, run.name) as feed:
        assert [group.seq for group in feed.take(1).groups] == [entry["seq"] for entry in first]
        for batch in feed:
            feed.announce(batch.step)
    process.wait()
    assert "audit is clean" in rollq("audit", run.name).stdout


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_leaves_no_process_and_resumes_from_its_own_redis(rollq, start_model, number):
    gate = Gate()

    def handler(body, headers):
        if len(model.requests) > 8 and not is_probe(body):
            gate.hold()
        return RIGHT

    model = start_model(handler)
    file = write_run_file(rollq.cwd / "own.toml", broker={"lease_seconds": 2})
    command = ("run", file, "-b", model.url, "--no-trainer", "-c", 2)
    process = rollq.start(*command)
    wait_until(lambda: len(gate.waiting) >= 2, "held requests")
    assert "running" in rollq("status", "own").stdout
    assert "in use by another rollq" in rollq(*command, status=1).stderr
    children = children_of(process.pid)
    assert len(children) == 4

    os.killpg(process.pid, number)
    process.wait(130 if number == signal.SIGINT else -number)
    if number == signal.SIGKILL:
        wait_until(lambda: not any(map(is_alive, children)), "the children to end")
    assert not any(map(is_alive, children))

    gate.open()
    assert "complete, step 3 of 3" in rollq(*command).stdout
    assert "audit is clean" in rollq("audit", "own").stdout
    exported = [json.loads(line) for line in rollq("export", "own").stdout.splitlines()]
    assert [(line["step"], line["index"]) for line in exported] == [
        (s, i) for s in (1, 2, 3) for i in range(4)
    ]


def test_progress_is_redrawn_on_a_terminal_and_plain_elsewhere(rollq, redis_server, start_sim):
    sim = start_sim("--delay", 100)
    plain = Run(rollq, redis_server.url, sim.url, "plain").complete("-c", 2).stderr
    assert "step 0/3" in plain and "\r" not in plain and "\033" not in plain

    file = write_run_file(rollq.cwd / "terminal.toml")
    ours, theirs = os.openpty()
    command = [rollq.binary, "run", file, "-b", sim.url, "--redis", redis_server.url]
    command += ["--no-trainer", "-c", "2", "-w", "1"]
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=rollq.env) as process:
        os.close(theirs)
        shown = b""
        while b"stream" not in shown:
            shown += os.read(ours, 4096)
    os.close(ours)
    assert process.returncode == 0
    assert any(
        all(part in line for part in (b"/3 | ", b"rollouts/s", b"mean reward"))
        for line in shown.split(b"\r\033[K")
    )


def test_a_server_that_never_accepts_the_connection_counts_as_unreachable(rollq, redis_server):
    with socket.create_server(("127.0.0.1", 0), backlog=0) as listener:
        address = listener.getsockname()
        with socket.create_connection(address):  # Fills the queue, so the next is ignored.
            run = Run(rollq, redis_server.url, f"http://127.0.0.1:{address[1]}/v1")
            assert "cannot reach the inference server" in only_error(run.complete(status=1))


def only_error(result):
    (line,) = [line for line in result.stderr.splitlines() if ": error: " in line]
    return line


def test_unreachable_services_and_a_port_in_use_each_give_one_message(
    rollq, redis_server, start_sim
):
    sim, nowhere = start_sim(), free_port()
    no_redis = Run(rollq, f"redis://:hunter2@127.0.0.1:{nowhere}", sim.url).complete(status=1)
    assert f"Redis at redis://127.0.0.1:{nowhere}" in only_error(no_redis)
    assert "hunter2" not in no_redis.stderr

    no_model = Run(rollq, redis_server.url, f"http://127.0.0.1:{nowhere}/v1").complete(status=1)
    assert f"inference server at http://127.0.0.1:{nowhere}/v1" in only_error(no_model)

    run = Run(rollq, redis_server.url, sim.url)
    assert "in use" in only_error(run.complete("--bind", tcp_address(sim.port), status=1))
    private = rollq("run", run.file, "-b", sim.url, "--redis-port", sim.port, status=1)
    assert "--redis-port" in only_error(private)
    assert "not valid" in only_error(
        rollq("run", run.file, "-b", sim.url, "--redis", "localhost", status=2)
    )
