"""The simulator's slots, KV cache and pauses."""

import math
import re
import statistics
from concurrent.futures import ThreadPoolExecutor

import pytest
from test_sim import TRAINING, chat, send, user

from harness import wait_until


def load(sim):
    text = send(sim, "GET", "/metrics")[1].decode()
    return {name: float(value) for name, value in re.findall(r"^(\S+){.*} (\S+)$", text, re.M)}


def wait_for(sim, **figures):
    wanted = {f"vllm:{name}": value for name, value in figures.items()}.items()
    wait_until(lambda: wanted <= load(sim).items(), lambda: f"{figures} in {load(sim)}")


@pytest.fixture
def pool():
    with ThreadPoolExecutor(8) as executor:
        yield executor


def ask_while_held(sim, pool, questions):
    send(sim, "POST", "/pause?mode=keep")
    replies = [pool.submit(chat, sim, [user(question)], **TRAINING) for question in questions]
    wait_for(sim, num_requests_waiting=len(questions), num_requests_running=0)
    send(sim, "POST", "/resume")
    return replies


def test_requests_wait_for_a_slot_and_an_abort_returns_what_was_sampled(start_sim, pool):
    sim = start_sim("--slots", 2, "--token-ms", 1, "--tokens", 100_000)
    replies = ask_while_held(sim, pool, "abcde")
    wait_for(sim, num_requests_running=2, num_requests_waiting=3)
    send(sim, "POST", "/pause?mode=abort")
    choices = [reply.result()["choices"][0] for reply in replies]
    assert {choice["finish_reason"] for choice in choices} == {"abort"}
    counts = sorted(len(choice["token_ids"]) for choice in choices)
    assert counts == [0, 0, 0, *[load(sim)["vllm:generation_tokens_total"] / 2] * 2] and counts[-1]
    chat(sim, status=503)
    send(sim, "POST", "/resume")
    assert chat(sim, max_tokens=3)["choices"][0]["finish_reason"] == "length"
    wait_for(sim, kv_cache_usage_perc=0)


@pytest.mark.parametrize("kv_tokens, is_preempted", [(1000, False), (250, True)])
def test_a_full_cache_preempts_and_loses_no_token(start_sim, pool, kv_tokens, is_preempted):
    sim = start_sim("--kv-cache", kv_tokens, "--token-ms", 0.05, "--tokens", 100)
    replies = ask_while_held(sim, pool, "abcdef")
    assert [reply.result()["usage"]["completion_tokens"] for reply in replies] == [100] * 6
    assert bool(load(sim)["vllm:num_preemptions_total"]) == is_preempted
    wait_for(sim, generation_tokens_total=600, kv_cache_usage_perc=0)
    chat(sim, status=400, max_tokens=kv_tokens + 1)


def test_a_prefix_is_cached_under_its_salt_until_its_room_is_needed(start_sim):
    sim = start_sim("--kv-cache", 300, "--token-ms", 0.05, "--tokens", 20)

    def hits(question, **options):
        before = load(sim)["vllm:prefix_cache_hits_total"]
        size = chat(sim, [user(question * 100)], **options)["usage"]["prompt_tokens"]
        return (load(sim)["vllm:prefix_cache_hits_total"] - before) / size

    assert [hits(" a"), hits(" a"), hits(" a", cache_salt="new"), hits(" b")] == [0, 1, 0, 0]
    assert [hits(" b"), hits(" a")] == [1, 0]


def test_lengths_are_log_normal(start_sim):
    sim = start_sim("--tokens", 200, "--sigma", 0.8)
    logs = [math.log(chat(sim)["usage"]["completion_tokens"] / 200) for _ in range(300)]
    assert abs(statistics.mean(logs)) < 0.15 and 0.7 < statistics.stdev(logs) < 0.9


def test_each_dialect_has_its_own_metrics(start_sim):
    assert "sglang:token_usage" in load(start_sim("--slots", 1, "--dialect", "sglang"))
    for flags in ([], ["--slots", 1, "--dialect", "openai"]):
        assert send(start_sim(*flags), "GET", "/metrics")[0] == 404


def test_the_names_are_those_of_a_real_vllm(start_sim, shared):
    recorded = (shared / "cases/vllm/metrics.txt").read_text()
    names = load(start_sim("--slots", 1)).keys() - {"vllm:generation_tokens_total"}
    assert len(names) == 6 and all(
        f'\n{name}{{engine="0",model_name=' in recorded for name in names
    )
