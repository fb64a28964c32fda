"""Load at and beyond the limits in docs/failures.md."""

import contextlib
import json
import os
import threading

from harness import wait_until
from mock_model import SILENCE, Status, completion, is_probe, tool_call
from pipeline import BIO_SAMPLE, Gate, question_number
from proxy import Proxy
from servers import DURABLE
from trouble import (
    RIGHT,
    answer_right,
    assert_each_delivered_once,
    holmes_with,
    is_sanitized,
    memory_mib,
    one_step,
    port_of,
    raw_worker,
    reasons,
    zmtp_frame,
)
from watching import Site

MIB = 1 << 20
STATUS_WITHOUT_CREDIT = b"\x01\x01\x00\x00\xa0"  # Version, type, credit, trouble and text.


def once_then_right(reply):
    replies = [reply]
    return lambda body, headers: replies.pop()(body) if replies else RIGHT


def test_an_oversized_reply_is_cut_off_and_never_held(rollq, redis_server, start_model):
    model = start_model(once_then_right(lambda body: Status(200, bytes(128 * MIB))))
    run = one_step(rollq, redis_server.url, model.url, 1, 1, inference={"max_reply_bytes": MIB})
    broker, worker = run.start_broker("--no-trainer"), run.start_worker("--stay")
    broker.wait()
    (reason,) = reasons(run)
    assert "over the size limit" in reason
    assert_each_delivered_once(run, [0])
    assert is_sanitized(rollq) or memory_mib(worker) < 64
    worker.stop()


def test_groups_held_through_an_outage_are_not_copied_all_at_once(rollq, start_redis, start_model):
    groups, gate, site = 64, Gate(), Site()

    def answer(body, headers):
        gate.hold()
        return "x" * MIB + RIGHT

    server = start_redis(*DURABLE)
    settings = {"broker": {"lease_seconds": 8}, "inference": {"tokens": False}}
    run = one_step(rollq, server.url, start_model(answer).url, groups, 1, **settings)
    broker, worker = run.start_broker("--no-trainer"), run.start_worker("--stay", *site.flags)
    wait_until(lambda: len(gate.waiting) == groups, "every request")
    server.kill()
    gate.open()
    site.wait_for_metric("scored_rollouts_total", groups)
    holding = memory_mib(worker)
    server.start()
    broker.wait()
    assert run.outcomes() == {"delivered": groups}
    assert is_sanitized(rollq) or memory_mib(worker) < holding + groups / 3
    worker.stop()


def test_a_deeply_nested_reply_does_no_harm(rollq, redis_server, start_model):
    nest = "[" * 100_000 + "]" * 100_000
    text = f'{{"usage": {nest}, "choices": [{{"message": {{"content": {nest}}}}}]}}'
    model = start_model(once_then_right(lambda body: Status(200, text)))
    run = one_step(rollq, redis_server.url, model.url, 1, 1)
    run.complete()
    assert_each_delivered_once(run, [0])
    assert len(model.requests) == 2


def roll_out_calls(rollq, redis_server, start_model, count):
    """Returns the tool results that were published, and the log."""
    calls = [tool_call("none", "[" * 100, f"call_{n}")["tool_calls"][0] for n in range(count)]
    model = start_model(once_then_right(lambda body: {"content": "", "tool_calls": calls}))
    run = one_step(rollq, redis_server.url, model.url, 1, 1, env=[BIO_SAMPLE])
    log = run.complete().stderr
    (rollout,) = run.groups()[0]["group"]["rollouts"]
    assert rollout["completion"][-1]["content"] == RIGHT and len(model.requests) == 2
    return [m["content"] for m in rollout["completion"] if m["role"] == "tool"], log


def test_of_1024_tool_calls_32_run_and_the_rest_get_an_error(rollq, redis_server, start_model):
    results, log = roll_out_calls(rollq, redis_server, start_model, 1024)
    assert ["at most 32 tool calls" in result for result in results] == [False] * 32 + [True] * 992
    assert "retrying" not in log


def test_a_reply_with_1025_tool_calls_is_asked_for_again(rollq, redis_server, start_model):
    results, log = roll_out_calls(rollq, redis_server, start_model, 1025)
    assert results == [] and "retrying" in log


def test_oversized_and_nested_wire_messages_are_refused(rollq, redis_server, start_model):
    run = one_step(rollq, redis_server.url, start_model(answer_right).url)
    broker = run.start_broker("--no-trainer")
    broker.wait_for_log("serving")
    with raw_worker(run) as peer, contextlib.suppress(ConnectionResetError):
        peer.sendall(zmtp_frame(b"x", claimed_size=MIB + 1))
        while peer.recv(256):  # Until the broker hangs up, without waiting for the rest.
            pass
    with raw_worker(run) as peer:
        peer.sendall(zmtp_frame(b"\x91" * (MIB - 1) + b"\x00"))
        peer.sendall(zmtp_frame([1, 2, "x" * 1024]))
        broker.wait_for_log("(2 so far)")
    run.start_worker().wait()
    broker.wait()
    assert_each_delivered_once(run, range(4))


def descriptors(process):
    return len(os.listdir(f"/proc/{process.pid}/fd"))


def start_limited_worker(rollq, run, limit):
    command = f'ulimit {limit} 256 && exec "$@"'
    words = (rollq.binary, "worker", "--broker", run.address, "-c", 512, "--stay")
    return rollq.start_program("bash", "-c", command, "bash", *words)


def test_512_requests_are_open_at_once_despite_a_low_soft_limit(rollq, redis_server, start_model):
    barrier = threading.Barrier(512, timeout=60)
    model = start_model(lambda body, headers: (barrier.wait(), RIGHT)[1])
    run = one_step(rollq, redis_server.url, model.url, 64, 8, broker=None)
    worker = start_limited_worker(rollq, run, "-Sn")
    run.start_broker("--no-trainer").wait()
    assert_each_delivered_once(run, range(64))
    wait_until(lambda: descriptors(worker) < 32, "the connections to close")
    worker.stop()


def test_a_low_hard_limit_reduces_concurrency_and_says_so(rollq, redis_server, start_model):
    run = one_step(rollq, redis_server.url, start_model(answer_right).url, 64, 8, broker=None)
    worker = start_limited_worker(rollq, run, "-n")
    run.start_broker("--no-trainer").wait()
    assert "allows 128 rollouts at once, not 512" in worker.log and "retrying" not in worker.log
    assert run.outcomes() == {"delivered": 64}
    worker.stop()


def canned(tokens):
    """One long reply, encoded once."""
    body = {"messages": [{"role": "user", "content": "?"}], "logprobs": 1, "return_token_ids": 1}
    return Status(200, json.dumps(completion(body, "x" * tokens + RIGHT)).encode())


def test_a_burst_of_long_replies_expires_no_lease(rollq, redis_server, start_model):
    reply, barrier = canned(32_000), threading.Barrier(64, timeout=60)
    model = start_model(lambda body, headers: (barrier.wait(), reply)[1])
    run, site = one_step(rollq, redis_server.url, model.url, 8, 8, broker=None), Site()
    broker, worker = run.start_broker("--no-trainer"), run.start_worker("--stay", *site.flags)
    site.wait_until_ready()

    def is_done():
        assert site.get("/healthz").status == 200
        return not broker.running

    wait_until(is_done, "the end of the run")
    broker.wait()
    assert run.outcomes() == {"delivered": 8}
    assert site.metric("loop_lag_seconds_count") > 0
    worker.stop()


def test_a_scorer_slower_than_the_lease_holds_up_nothing_else(rollq, redis_server, start_model):
    gate, slow = Gate(), ["Slowly."]

    def classify(text, scores):
        if text == "Slowly.":
            gate.hold()
        return scores

    def answer(body, headers):
        return f"<ponder>{slow.pop() if slow else 'At once.'}</ponder><verdict>X</verdict>"

    model, env = holmes_with(start_model, answer, classify)
    run = one_step(rollq, redis_server.url, model.url, 3, 1, env=env)
    broker = run.start_broker("--no-trainer")
    run.start_worker()
    wait_until(lambda: len(run.groups()) == 2, "the other groups")
    delivered_ms = int(run.ledger()[-1]["id"].partition("-")[0])
    wait_until(lambda: run.redis.time()[0] * 1000 > delivered_ms + 2000, "a lease to pass")
    gate.open()
    broker.wait()
    assert run.outcomes() == {"delivered": 3}


def test_memory_levels_off_when_the_trainer_stops(rollq, redis_server, start_model):
    reply, stuck, budget = canned(20_000), set(), 3 * MIB

    def answer(body, headers):
        example = question_number(body["messages"])
        if not is_probe(body) and example % 10 == 0 and example not in stuck:
            stuck.add(example)
            return SILENCE
        return reply

    model = start_model(answer)
    settings = {"batch_size": 4, "max_steps": 100, "oversampling_factor": 4, "broker": None}
    settings |= {"inference": {"timeout_seconds": 2}}
    settings |= {"redis": {"max_stream_bytes": budget, "keep_steps": 0}}
    run = one_step(rollq, redis_server.url, model.url, 200, **settings)
    broker = run.start_broker()
    tap = Proxy(port_of(run.address), record=True)
    worker = rollq.start("worker", "--broker", tap.address, "--max-held-bytes", 1)
    broker.wait_for_log("waiting for the trainer")
    tap.traffic.clear()
    wait_until(lambda: STATUS_WITHOUT_CREDIT in tap.traffic, "the worker to refuse more work")
    assert int(run.field("stream_bytes")) <= budget
    assert run.redis.memory_usage(run.key("groups"), samples=0) < 1.5 * budget
    assert run.open_tasks() > 0, "nothing was held back, so the budget was not tested"
    assert int(run.field("next_seq")) <= 32
    assert is_sanitized(rollq) or memory_mib(worker) < 128
    assert len(run.train(1, 8)) == 16
    assert "failed" not in run.outcomes()
    tap.close()
