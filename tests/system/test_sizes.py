"""Groups that are large, and descriptors that are few."""

import contextlib
import json
import os
import resource
import signal
import socket
import struct
import sys
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import msgpack
import pytest

from harness import TIMEOUT, free_port, tcp_address
from pipeline import Run
from trouble import is_sanitized, memory_mib, port_of
from watching import Site

GROUP_MIB = 12
TOKENS = 100_000
SEGMENT = {
    "token_ids": struct.pack("<I", 70000) * TOKENS,
    "mask": b"\1" * TOKENS,
    "logprobs": struct.pack("<f", -0.5) * TOKENS,
}
TEXT = 'é "so"\n'.ljust(63) * ((GROUP_MIB * 2**20 - 9 * TOKENS) // 64)
# A child's peak counts the process that forked it, so that must be a small one.
MEASURED = """import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(usage.ru_maxrss, file=sys.stderr)
sys.exit(os.waitstatus_to_exitcode(status))"""


def enlarge(run):
    entries = run.redis.xrange(run.key("groups"))
    run.redis.delete(run.key("groups"))
    for entry_id, fields in entries:
        holder = fields.get(b"record_key"), fields.get(b"record_field")
        group = msgpack.unpackb(fields.get(b"group") or run.redis.hget(*holder))
        group["rollouts"][0]["segments"] = [SEGMENT]
        group["rollouts"][0]["completion"][0]["content"] = TEXT
        if b"group" in fields:
            fields[b"group"] = msgpack.packb(group)
        else:
            run.redis.hset(*holder, msgpack.packb(group))
        run.redis.xadd(run.key("groups"), fields, id=entry_id)


def measure(run, command):
    """Its output, and its peak in MiB."""
    words = (run.rollq.binary, command, run.name, "--redis", run.redis_url)
    process = run.rollq.start_program(sys.executable, "-S", "-c", MEASURED, *words)
    process.wait()
    return process.out, int(process.log.split()[-1]) / 1024


@pytest.mark.parametrize("start", ["start_redis", "start_cluster"])
def test_audit_and_export_take_under_three_times_a_group(rollq, request, start_sim, start):
    run = Run(rollq, request.getfixturevalue(start)().url, start_sim().url, max_steps=1)
    run.complete()
    _, usual = measure(run, "status")
    enlarge(run)
    (verdict, audit), (lines, export) = measure(run, "audit"), measure(run, "export")
    assert "4 checked in the stream" in verdict and len(lines.splitlines()) == 4
    rollout = json.loads(lines.partition("\n")[0])["rollouts"][0]
    assert rollout["completion"][0]["content"] == TEXT
    arrays = {"token_ids": [70000] * TOKENS, "mask": [1] * TOKENS, "logprobs": [-0.5] * TOKENS}
    assert rollout["segments"] == [arrays]
    assert is_sanitized(rollq) or max(audit, export) - usual < 3 * GROUP_MIB


def test_the_page_cuts_large_groups_and_holds_one_at_a_time(rollq, redis_server, start_sim):
    run, site = Run(rollq, redis_server.url, start_sim().url, max_steps=1), Site()
    run.complete()
    enlarge(run)
    broker = run.start_broker("--stay", "--no-trainer", *site.flags)
    site.wait_until_ready()
    site.wait_for_status(bool, "the history")
    usual = memory_mib(broker)
    with ThreadPoolExecutor(4) as pool:
        shown = list(pool.map(site.json, (f"/api/groups/1-{index}" for index in range(4))))
    assert is_sanitized(rollq) or memory_mib(broker) - usual < 3 * GROUP_MIB + 4 * 4
    for group, entry in zip(shown, run.groups(), strict=True):
        long, short = (rollout["completion"] for rollout in group["rollouts"])
        kept, _, rest = long[0]["content"].rpartition(" [")
        assert group["is_cut"] and group["seq"] == entry["seq"]
        assert TEXT.startswith(kept) and 2**20 < len(kept) < 2**22
        assert rest == f"{len(TEXT[len(kept) :].encode())} more bytes]"
        assert short == entry["group"]["rollouts"][1]["completion"]
    broker.stop()


def start_with_files(rollq, limit, *words):
    script = f'ulimit -n {limit} && exec "$@"'
    return rollq.start_program("bash", "-c", script, "bash", rollq.binary, *words)


def start_lone_worker(rollq, limit, site):
    words = ("worker", "--broker", tcp_address(free_port()), *site.flags)
    return start_with_files(rollq, limit, *words)


def test_too_few_descriptors_are_refused_with_the_remedy(rollq, redis_server, start_sim):
    run = Run(rollq, redis_server.url, start_sim().url, max_steps=1)
    words = ("run", run.file, "--redis", run.redis_url, "-b", run.base_url, "--no-trainer")
    for process, needed in (
        (start_with_files(rollq, 8, "env", "list"), 16),
        (start_lone_worker(rollq, 16, Site()), 32),
        (start_with_files(rollq, 40, *words, "-w", 3), 41),
    ):
        process.wait(1)
        assert f"`ulimit -n` to at least {needed}" in process.log
    start_with_files(rollq, 40, *words, *Site().flags).wait()


def test_a_broker_with_more_peers_than_descriptors_says_so(rollq, redis_server, start_sim):
    run = Run(rollq, redis_server.url, start_sim().url, max_steps=1)
    words = ("broker", run.file, "--redis", run.redis_url, "-b", run.base_url, "--no-trainer")
    site = Site()
    broker = start_with_files(rollq, 48, *words, "--bind", run.address, *site.flags)
    site.wait_until_ready()
    with contextlib.ExitStack() as stack:
        for _ in range(48):
            stack.enter_context(socket.create_connection(("127.0.0.1", port_of(run.address))))
        broker.wait_for_log(f"{run.address} cannot take a connection")
    run.start_worker().wait()
    broker.wait()


@pytest.mark.parametrize("said", [b"", b"GET /hea", b"GET /healthz HTTP/1.1\r\nHost: ::1\r\n\r\n"])
def test_idle_connections_make_room_for_a_probe(rollq, said):
    site = Site()
    worker = start_lone_worker(rollq, 64, site)
    site.wait_for_readiness(503, "waiting for a broker")
    with contextlib.ExitStack() as stack:
        for _ in range(200):
            idle = stack.enter_context(socket.create_connection(("127.0.0.1", site.port), TIMEOUT))
            with contextlib.suppress(ConnectionError):
                idle.sendall(said)
        assert site.get("/healthz").status == 200
        assert len(os.listdir(f"/proc/{worker.pid}/fd")) < 32
    worker.stop()


def test_requests_beyond_the_limit_wait_their_turn(rollq):
    site = Site()
    worker = start_lone_worker(rollq, 64, site)
    site.wait_for_readiness(503, "waiting for a broker")
    with contextlib.ExitStack() as stack:
        worker.signal(signal.SIGSTOP)
        address = ("127.0.0.1", site.port)
        clients = [
            stack.enter_context(socket.create_connection(address, TIMEOUT)) for _ in range(60)
        ]
        for client in clients:
            client.sendall(b"GET /healthz HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n")
        worker.signal(signal.SIGCONT)
        assert [client.recv(12) for client in clients] == [b"HTTP/1.1 200"] * 60
    worker.stop()


def test_an_idle_client_does_not_prolong_a_lack_of_descriptors(start_sim):
    sim = start_sim()
    address, request = (
        ("127.0.0.1", urlsplit(sim.url).port),
        b"GET /v1/models HTTP/1.1\r\nHost: a\r\n\r\n",
    )
    limits = resource.prlimit(sim.process.pid, resource.RLIMIT_NOFILE)
    with socket.create_connection(address, TIMEOUT) as idle:
        idle.sendall(request)
        assert b" 200 " in idle.recv(4096)
        resource.prlimit(sim.process.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
        with socket.create_connection(address, TIMEOUT) as client:
            client.sendall(request)
            sim.process.wait_for_log("too many files are open")
            resource.prlimit(sim.process.pid, resource.RLIMIT_NOFILE, limits)
            assert b" 200 " in client.recv(100)


def test_a_server_with_no_free_descriptor_says_so_and_recovers(start_sim):
    sim = start_sim()
    limits = resource.prlimit(sim.process.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(sim.process.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    with socket.create_connection(("127.0.0.1", urlsplit(sim.url).port), TIMEOUT) as client:
        client.sendall(b"GET /v1/models HTTP/1.0\r\n\r\n")
        sim.process.wait_for_log("too many files are open")
        resource.prlimit(sim.process.pid, resource.RLIMIT_NOFILE, limits)
        assert b" 200 " in client.recv(100)
