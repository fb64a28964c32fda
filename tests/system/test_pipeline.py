"""From a run file to groups in a stream."""

import json
import statistics
from collections import Counter

import numpy as np

from bio_solver import next_message
from harness import wait_until
from mock_model import Status, completion, error, logprob_of, prompt_ids, tool_call
from pipeline import BIO_SAMPLE, SAMPLE, Gate, Run, numbered_env, question_number
from trouble import RIGHT, raw_worker, zmtp_frame


def pubmedqa(shared):
    return {"id": "d42me/bio-search-l2", "args": {"data": shared / "data/pubmedqa/ori_pqal.json"}}


def arrays(segment):
    types = {"token_ids": "<u4", "mask": "u1", "logprobs": "<f4"}
    return [np.frombuffer(segment[name], dtype) for name, dtype in types.items()]


def test_pubmedqa_gives_320_whole_groups_with_their_step_ids(
    rollq, shared, redis_server, start_sim
):
    sim = start_sim("--tokens", 16)
    settings = {"max_steps": 20, "batch_size": 128, "rollouts_per_example": 8}
    run = Run(rollq, redis_server.url, sim.url, env=[pubmedqa(shared)], **settings)
    result = run.complete("--workers", 3, timeout=180)

    groups = run.groups()
    assert [g["id"] for g in groups] == [f"{s}-{i}" for s in range(1, 21) for i in range(16)]
    assert len({g["example"] for g in groups}) == 320
    assert sorted(g["seq"] for g in groups) == list(range(1, 321))
    assert run.outcomes() == {"delivered": 320}
    assert (run.field("format"), run.field("state")) == ("1", "complete")
    assert "complete, step 20 of 20" in result.stdout

    shown = rollq(
        "env", "show", "bio-search-l2", "-a", json.dumps(pubmedqa(shared)["args"], default=str)
    )
    examples = [json.loads(line) for line in shown.stdout.splitlines()]
    for entry in groups:
        group, example = entry["group"], examples[entry["example"]]
        assert {key: group[key] for key in example} == example
        assert (group["format"], group["seq"], group["env"]) == (1, entry["seq"], "bio-search-l2")
        assert len(group["tools"]) == 3 and len(group["rollouts"]) == 8
        assert entry["rewards"] == [rollout["reward"] for rollout in group["rollouts"]]
        for rollout in group["rollouts"]:
            assert rollout["advantage"] == rollout["reward"] - statistics.mean(entry["rewards"])
            assert "tool" in [message["role"] for message in rollout["completion"]]
            (segment,) = rollout["segments"]
            ids, mask, logprobs = arrays(segment)
            assert mask.sum() == rollout["usage"]["output_tokens"]
            sampled = (-(ids % 1000 + 1.0) / 1000).astype("<f4")
            assert np.array_equal(logprobs, np.where(mask, sampled, 0))
    assert 0.2 < statistics.mean(r for g in groups for r in g["rewards"]) < 0.7


def test_a_solver_that_sees_only_messages_gets_every_question_right(
    rollq, shared, redis_server, start_model
):
    env = pubmedqa(shared)
    arguments = json.dumps(env["args"], default=str)
    counts = {
        split: len(
            rollq("env", "show", env["id"], "-a", arguments, "--split", split).stdout.splitlines()
        )
        for split in ("train", "eval")
    }
    model = start_model(lambda body, headers: next_message(body["messages"]))
    run = Run(rollq, redis_server.url, model.url, env=[env], eval={}, inference={"tokens": False})
    run.configure(max_steps=1, batch_size=counts["train"], rollouts_per_example=1)
    run.complete("-c", 8, timeout=240)

    assert [g["rewards"] for g in run.groups()] == [[1.0]] * counts["train"]
    assert {g["example"] for g in run.groups()} == set(range(counts["train"]))
    assert [e["rewards"] for e in run.entries("evals") if "group" in e] == [[1.0]] * counts["eval"]


def test_one_run_mixes_all_five_environments(rollq, redis_server, start_sim):
    names = ["bio-search-l2", "OpenMed_SciFact", "contract-nli-env", "ai2-arc", "WhoDunItHolmes"]
    envs = [{"id": name, "args": {"data": "sample"}} for name in names]
    envs[0]["ratio"] = 4
    envs[4]["args"]["style"] = False
    run = Run(rollq, redis_server.url, start_sim().url, env=envs, max_steps=32, batch_size=16)
    broker = run.start_broker("--no-trainer")
    workers = [run.start_worker("-c", 8, "--stay") for _ in range(2)]
    broker.wait()
    for worker in workers:
        worker.stop()

    assert Counter(g["env"] for g in run.groups()) == dict.fromkeys(names, 32) | {names[0]: 128}
    for name in names:
        assert any(reward > 0 for g in run.groups() if g["env"] == name for reward in g["rewards"])
    run.command("audit")


def test_each_epoch_visits_every_example_once_in_a_seeded_order(rollq, redis_server, start_sim):
    sim, env = start_sim(), numbered_env(rollq.cwd, 12)

    def order(name, seed):
        run = Run(rollq, redis_server.url, sim.url, name, env=[env], max_steps=9, seed=seed)
        run.complete()
        return [entry["example"] for entry in sorted(run.ledger(), key=lambda e: e["seq"])]

    first = order("a", 1)
    epochs = [first[:12], first[12:24], first[24:]]
    assert all(sorted(epoch) == list(range(12)) for epoch in epochs)
    assert len({tuple(epoch) for epoch in epochs}) == 3
    assert order("b", 1) == first != order("c", 2)


def test_bad_tool_calls_get_an_error_and_keep_their_tokens(rollq, redis_server, start_model):
    calls = [
        ("search_abstracts", text) for text in ('{"query": "statin', "null", "[]", '{"query": 7}')
    ]
    calls += [("delete_abstract", "{}"), ("get_abstract", '{"pmid": "1"}')]

    def handler(body, headers):
        earlier = [c for m in body["messages"] for c in m.get("tool_calls") or []]
        for call in earlier:
            assert isinstance(json.loads(call["function"]["arguments"]), dict)
        turn = len(earlier)
        return tool_call(*calls[turn], id=f"c{turn}") if turn < len(calls) else r"\boxed{yes}"

    model = start_model(handler)
    run = Run(rollq, redis_server.url, model.url, env=[BIO_SAMPLE], max_steps=1, batch_size=2)
    run.complete()

    rollout = run.groups()[0]["group"]["rollouts"][0]
    messages = rollout["completion"]
    assert rollout["stop"] == "answered" and not model.failures
    assert [m["tool_calls"][0]["function"]["arguments"] for m in messages[:-1:2]] == [
        c[1] for c in calls
    ]
    assert [m["tool_call_id"] for m in messages[1::2]] == [f"c{n}" for n in range(6)]
    assert all(
        "error" in json.loads(m["content"]) and len(m["content"]) < 300 for m in messages[1::2]
    )
    ids, mask, _ = arrays(rollout["segments"][0])
    assert bytes(list(ids[mask == 1][:-1])) == b'search_abstracts{"query": "statin'


def test_segments_hold_exactly_what_the_server_read_and_sampled(rollq, redis_server, start_model):
    def handler(body, headers):
        first = body["messages"][-1]["role"] == "user"
        return tool_call("search_abstracts", {"query": "x"}) if first else r"\boxed{no}"

    run = Run(rollq, redis_server.url, start_model(handler).url, env=[BIO_SAMPLE], max_steps=1)
    run.complete()
    group = run.groups()[0]["group"]
    rollout = group["rollouts"][0]
    (segment,) = rollout["segments"]
    ids, mask, logprobs = arrays(segment)
    assert list(ids) == prompt_ids(group["prompt"] + rollout["completion"])[:-1]
    assert (
        bytes(int(i) for i in ids[mask == 1] if i < 256)
        == rb'search_abstracts{"query": "x"}\boxed{no}'
    )
    assert list(logprobs) == [
        logprob_of(int(i)) if m else 0 for i, m in zip(ids, mask, strict=True)
    ]


def test_endpoints_share_the_load_and_a_group_stays_on_one(rollq, redis_server, start_model):
    gate = Gate()

    def answering(label):
        return lambda body, headers: gate.hold() or label

    models = [start_model(answering(label)) for label in "xyz"]
    urls = [model.url for model in models]
    run = Run(rollq, redis_server.url, urls, batch_size=12, rollouts_per_example=4)
    process = run.start("--no-trainer", "--workers", 1)
    wait_until(lambda: len(gate.waiting) == 36, "every request")
    assert [len(model.requests) for model in models] == [12, 12, 12]
    gate.open()
    process.wait()
    for entry in run.groups():
        assert len({r["completion"][0]["content"] for r in entry["group"]["rollouts"]}) == 1


def test_transient_errors_are_retried_and_never_scored(rollq, redis_server, start_model):
    failures = {n: [error(500, "oops"), Status(200, "<html>")] for n in range(0, 12, 3)}

    def handler(body, headers):
        pending = failures.get(question_number(body["messages"]))
        return pending.pop() if pending else RIGHT

    env = numbered_env(rollq.cwd, 12)
    run = Run(rollq, redis_server.url, start_model(handler).url, env=[env])
    run.configure(batch_size=4, rollouts_per_example=1)
    run.complete()
    assert [g["rewards"] for g in run.groups()] == [[1.0]] * 12
    assert json.loads(run.command("status", "--json").stdout)["retries"] == 8


def test_a_worker_gets_no_more_than_its_credit_and_another_may_join(
    rollq, redis_server, start_model
):
    gate = Gate()
    model = start_model(lambda body, headers: gate.hold() or "?")
    run = Run(rollq, redis_server.url, model.url)
    broker = run.start_broker("--no-trainer")
    broker.wait_for_log("rollq worker --broker " + run.address)
    first = run.start_worker("-c", 4)
    wait_until(lambda: len(gate.waiting) == 4, "the first worker's requests")
    assert run.open_tasks() == 2
    second = run.start_worker("-c", 6)
    wait_until(lambda: len(gate.waiting) == 10, "the second worker's requests")
    assert run.open_tasks() == 5
    gate.open()
    for process in (broker, first, second):
        process.wait()
    assert run.outcomes() == {"delivered": 12}


def test_malformed_messages_are_dropped_and_counted(rollq, redis_server, start_sim):
    run = Run(rollq, redis_server.url, start_sim().url)
    broker = run.start_broker("--no-trainer")
    broker.wait_for_log("serving")
    bodies = [
        b"",
        b"not msgpack",
        b"\xdd\xff\xff\xff\xff",
        b"\x92\x01\x63",
        b"\x93\x01\x01\xa1x",
        b"\x92\x02\x03",
        b"\x92\x01\x04",
    ]
    two_frames = b"\x01\x01a\x00\x01b"
    with raw_worker(run) as peer:
        peer.sendall(b"".join(map(zmtp_frame, bodies)) + two_frames)
        broker.wait_for_log("(8 so far)")
    run.start_worker().wait()
    broker.wait()
    assert "dropped 8 malformed messages" in broker.log
    assert len(run.groups()) == 12


def test_unusable_logprobs_are_counted_and_never_reach_the_stream(rollq, redis_server, start_model):
    damages = [
        lambda entries: entries[1].update(logprob=None),
        lambda entries: entries[1].update(logprob=-9999.0),
        lambda entries: entries.pop(),
    ]

    def handler(body, headers):
        reply = completion(body, RIGHT)
        if damages:
            damages.pop()(reply["choices"][0]["logprobs"]["content"])
        return reply

    model = start_model(handler)
    run = Run(rollq, redis_server.url, model.url, max_steps=1, batch_size=1, rollouts_per_example=1)
    run.complete()
    assert json.loads(run.command("status", "--json").stdout)["bad_token_replies"] == 3
    (line,) = run.command("export").stdout.splitlines()
    (segment,) = json.loads(line)["rollouts"][0]["segments"]
    assert all(-3 < p < 0 for p, m in zip(segment["logprobs"], segment["mask"], strict=True) if m)


def test_a_server_without_token_ids_stops_the_run_unless_tokens_are_off(
    rollq, redis_server, start_sim
):
    sim = start_sim("--dialect", "openai")
    assert "tokens = false" in Run(rollq, redis_server.url, sim.url).complete(status=1).stderr
    run = Run(rollq, redis_server.url, sim.url, "text", inference={"tokens": False})
    run.complete()
    assert run.groups()[0]["group"]["rollouts"][0]["segments"] == []


def test_one_environment_that_always_fails_stops_a_mixed_run(rollq, redis_server, start_model):
    model = start_model(lambda body, headers: error(400, "no tools") if "tools" in body else RIGHT)
    envs = [SAMPLE | {"ratio": 3}, BIO_SAMPLE]
    run = Run(rollq, redis_server.url, model.url, env=envs, max_steps=500, max_inflight_rollouts=8)
    run.complete(status=1)
    assert "failed in bio-search-l2" in run.field("reason") and "no tools" in run.field("reason")
