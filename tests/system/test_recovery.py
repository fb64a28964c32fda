"""Workers and brokers that are killed, frozen, cut off or asked to leave."""

import re
import signal
import time

import pytest

from harness import TIMEOUT, free_port, tcp_address, wait_until
from mock_model import SILENCE
from pipeline import Gate, numbered_env, question_number
from proxy import Proxy, RedisProxy
from trouble import RIGHT, assert_each_delivered_once, one_step, port_of, reasons


def test_a_killed_workers_tasks_move_to_another(rollq, redis_server, held):
    run = one_step(rollq, redis_server.url, held.url, groups=32, size=1)
    broker = run.start_broker("--no-trainer")
    victim, survivor = run.start_worker("-c", 16), run.start_worker("-c", 16)
    held.wait_for(32)
    victim.kill()
    held.open()
    broker.wait()
    survivor.wait()
    assert_each_delivered_once(run, range(32))
    assert reasons(run) == ["its worker fell silent (attempt 1 of 4)"] * 16
    assert "fell silent" in broker.log


def test_a_frozen_workers_late_results_change_nothing(rollq, redis_server, held):
    run = one_step(rollq, redis_server.url, held.url, groups=32, size=1)
    broker = run.start_broker()
    door = Proxy(port_of(run.address))
    sleeper = rollq.start("worker", "--broker", door.address, "-c", 16)
    run.start_worker("-c", 16)
    held.wait_for(32)
    sleeper.signal(signal.SIGSTOP)
    door.close()  # So that no cancellation reaches it, and it does commit.
    held.open()
    groups, ledger = run.take(1), run.ledger()

    with redis_server.client.monitor() as monitor:
        sleeper.signal(signal.SIGCONT)
        deadline = time.monotonic() + TIMEOUT
        while not re.match("EVALSHA .* delivered ", monitor.next_command()["command"]):
            assert time.monotonic() < deadline, "the late result was never sent"
    run.announce(1)
    broker.wait()
    sleeper.wait()
    assert (run.groups(), run.ledger()) == (groups, ledger)
    assert_each_delivered_once(run, range(32))


def test_an_example_that_kills_its_worker_fails_alone(rollq, redis_server, start_model):
    poison, gate, workers = 3, Gate(), {}

    def answer(body, headers):
        if question_number(body["messages"]) == poison:
            workers[headers["Authorization"]].signal(signal.SIGKILL)
            return SILENCE
        gate.hold()
        return RIGHT

    def replace_the_dead():
        while sum(worker.running for worker in workers.values()) < 2:
            key = f"key-{len(workers)}"
            workers[f"Bearer {key}"] = run.start_worker(env={"OPENAI_API_KEY": key})
        return run.ledger("failed")

    run = one_step(
        rollq, redis_server.url, start_model(answer).url, 6, 1, broker={"lease_seconds": 1.5}
    )
    broker = run.start_broker("--no-trainer")
    (failed,) = wait_until(replace_the_dead, "an example to fail")
    gate.open()
    wait_until(lambda: replace_the_dead() and not broker.running, "the end of the run")
    broker.wait()
    assert (failed["example"], failed["rewards"]) == (3, [])
    assert failed["reason"] == "its worker fell silent (attempt 4 of 4)"
    assert failed["cause"] == "crash"
    assert {entry["example"] for entry in run.ledger("failed")} == {3}
    assert {group["example"] for group in run.groups()} >= {0, 1, 2, 4, 5}
    assert any(entry["example"] != 3 for entry in run.ledger("cancelled")), "no innocent was hit"
    run.command("audit")


def assert_nothing_ran_twice(run, held):
    assert_each_delivered_once(run, range(4))
    assert (reasons(run), len(held.waiting)) == ([], 8)


def test_a_restarted_broker_resumes_and_workers_keep_their_work(rollq, redis_server, held):
    run = one_step(rollq, redis_server.url, held.url, broker={"lease_seconds": 3})
    broker, worker = run.start_broker("--no-trainer"), run.start_worker()
    held.wait_for(8)
    broker.kill()
    broker = run.start_broker("--no-trainer")
    broker.wait_for_log("| 1 worker")
    held.open()
    broker.wait()
    worker.wait()
    assert_nothing_ran_twice(run, held)


def test_results_are_committed_while_there_is_no_broker(rollq, redis_server, held):
    run = one_step(rollq, redis_server.url, held.url, max_steps=2, max_async_level=0)
    broker = run.start_broker()
    run.start_worker()
    held.wait_for(8)
    broker.kill()
    held.open()
    run.train(1, 1)
    broker = run.start_broker()
    run.train(2, 2)
    broker.wait()
    assert_each_delivered_once(run, [*range(4)] * 2)


@pytest.mark.parametrize("fault", ["killed", "frozen", "cut off from Redis"])
def test_a_standby_takes_over(rollq, redis_server, held, fault):
    run = one_step(rollq, redis_server.url, held.url, broker={"lease_seconds": 3})
    link = RedisProxy(redis_server.port)
    first_address, run.redis_url = run.address, link.url
    first = run.start_broker("--no-trainer")
    first.wait_for_log("serving")
    run.address, run.redis_url = tcp_address(free_port()), redis_server.url
    standby = run.start_broker("--no-trainer")
    standby.wait_for_log("standing by")
    worker = rollq.start(
        "worker", "--broker", first_address, "--broker", run.address, "--redis", redis_server.url
    )
    held.wait_for(8)

    {"killed": first.kill, "frozen": lambda: first.signal(signal.SIGSTOP)}.get(fault, link.block)()
    worker.wait_for_log(f"the broker at {run.address} answers")
    if fault != "killed":
        first.signal(signal.SIGCONT)
        link.unblock()
        first.wait_for_log("standing by")
    held.open()
    standby.wait()
    worker.wait()
    if fault != "killed":
        first.wait()
    link.close()
    assert_nothing_ran_twice(run, held)


def test_resuming_with_other_data_or_settings_is_refused(rollq, redis_server, held, tmp_path):
    run = one_step(rollq, redis_server.url, held.url)
    broker = run.start_broker()
    broker.wait_for_log("serving")
    broker.stop()
    original = dict(run.settings, sampling=None)
    for change, named in [
        ({"env": [numbered_env(tmp_path, 5)]}, "the data, the code or the arguments have changed"),
        ({"sampling": {"max_tokens": 7}}, "max_tokens"),
        ({"batch_size": 16}, "batch_size"),
    ]:
        run.configure(**original | change)
        broker = run.start_broker()
        broker.wait(2)
        assert named in broker.log


def test_a_draining_worker_finishes_its_tasks_and_takes_no_more(rollq, redis_server, held):
    run = one_step(rollq, redis_server.url, held.url)
    broker, worker = run.start_broker("--no-trainer"), run.start_worker("-c", 4, "--grace", 600)
    held.wait_for(4)
    worker.signal()
    worker.wait_for_log("draining 2 tasks")
    held.open()
    worker.wait()
    assert (run.outcomes(), len(held.waiting)) == ({"delivered": 2}, 4)
    run.start_worker()
    broker.wait()
    assert_nothing_ran_twice(run, held)


@pytest.mark.parametrize("grace, signals", [(0.1, 1), (600, 2)])
def test_a_draining_worker_hands_back_the_rest(rollq, redis_server, held, grace, signals):
    run = one_step(rollq, redis_server.url, held.url, broker={"lease_seconds": 600})
    broker, worker = run.start_broker("--no-trainer"), run.start_worker("--grace", grace)
    held.wait_for(8)
    for _ in range(signals):
        worker.signal()
        worker.wait_for_log("draining 4 tasks")
    worker.wait()
    held.open()
    run.start_worker()
    broker.wait()
    assert reasons(run) == ["its worker handed it back"] * 4
    assert_each_delivered_once(run, range(4))


def test_a_worker_gives_up_on_a_broker_that_never_answers(rollq):
    address = tcp_address(free_port())
    result = rollq("worker", "--broker", address, "--patience", 0.2, status=1)
    assert f"no broker has answered at {address}" in result.stderr
