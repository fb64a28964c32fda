"""What rollq does about the habits of particular servers, gateways and proxies."""

import itertools
import json

import pytest

import rollq as client
from custom_envs import write_env
from evaluating import evaluate, example_of, saved_folder, saved_rows
from mock_model import CHAT, Status, completion, error, is_probe, tool_call
from pipeline import BIO_SAMPLE
from trouble import RIGHT, answer_right, assert_each_delivered_once, one_step, reasons


def seeds_of(model):
    seeds = sorted(request.body["seed"] for request in model.requests)
    model.all_requests.clear()
    return seeds


def test_each_rollout_of_an_evaluation_has_a_seed_of_its_own(rollq, start_model):
    model = start_model(answer_right)
    flags = "-n", 1, "-r", 4, "-S", '{"seed": 7}'
    evaluate(rollq, model, *flags)
    seeds = seeds_of(model)
    evaluate(rollq, model, *flags, "-s")
    assert seeds_of(model) == seeds and len(set(seeds)) == 4 and 7 in seeds

    results = saved_folder(rollq) / "results.jsonl"
    results.write_text("".join(results.read_text().splitlines(keepends=True)[2:]))
    evaluate(rollq, model, *flags, "-R", saved_folder(rollq))
    assert len(set(seeds_of(model)) - set(seeds)) == 2


def test_each_rollout_of_a_run_has_a_seed_of_its_own(rollq, redis_server, start_model):
    model = start_model(answer_right)
    found = []
    for name in "ab":
        sampling = {"extra_body": {"seed": 7}}
        one_step(rollq, redis_server.url, model.url, name=name, sampling=sampling).complete("-w", 1)
        found.append(seeds_of(model))
    assert found[0] == found[1] and len(set(found[0])) == 8


def test_replies_that_hold_no_answer_are_asked_for_again(rollq, start_model):
    def hollow(body):
        return completion(body, "") | {"usage": {"prompt_tokens": 9, "completion_tokens": 0}}

    def hidden_error(body):
        return Status(200, {"error": {"code": 502, "message": "provider down"}})

    turns = [itertools.count() for _ in range(3)]

    def answer(body, headers):
        if is_probe(body) or next(turns[example_of(body)]):
            return RIGHT
        return [hollow, hidden_error, lambda body: ""][example_of(body)](body)

    evaluate(rollq, start_model(answer), "-n", 3, "-r", 1, "-s")
    assert {row["example_id"]: row["reward"] for row in saved_rows(rollq)} == {0: 1, 1: 1, 2: 0}


def test_a_stop_string_does_not_hide_the_closing_tag(rollq, start_model):
    model = start_model(lambda body, headers: "<answer>A")
    env = write_env(rollq.cwd, parser={"type": "xml"})
    rollq("eval", env, "-b", model.url, "-r", 1, "-s", "-S", '{"stop": "</answer>"}')
    assert [row["reward"] for row in saved_rows(rollq)] == [1]


def test_a_hosted_api_gets_only_the_fields_that_it_takes(rollq, start_model):
    signed = tool_call("search_abstracts", {"query": "statin"}) | {"reasoning_content": "Hm."}
    signed["tool_calls"][0]["extra_content"] = {"google": {"thought_signature": "abc"}}

    def answer(body, headers):
        if "max_tokens" in body:
            return Status(400, {"error": {"code": "unsupported_parameter", "param": "max_tokens"}})
        replies = [message for message in body["messages"] if message["role"] == "assistant"]
        if not replies:
            return signed
        if "reasoning_content" in replies[0]:
            return error(400, "property 'reasoning_content' is unsupported")
        is_signed = replies[0]["tool_calls"] == signed["tool_calls"]
        return "\\boxed{yes}" if is_signed else error(400, "missing a thought_signature")

    model = start_model(answer)
    flags = "-a", json.dumps(BIO_SAMPLE["args"]), "-n", 1, "-r", 2, "-c", 1, "-t", 500, "-s"
    rollq("eval", BIO_SAMPLE["id"], "-b", model.url, *flags)
    assert [len(row["completion"]) for row in saved_rows(rollq)] == [3, 3]
    assert len(model.requests) == 2 * 2 + 2


def test_a_large_group_of_many_segments_is_named_once(rollq, redis_server, start_model):
    def answer(body, headers):
        turn = len(body["messages"])
        reply = completion(body, tool_call("search_abstracts", {"query": "statin"}))
        return reply | {"prompt_token_ids": [turn] * 700_000}

    env = BIO_SAMPLE | {"max_turns": 4}
    run = one_step(rollq, redis_server.url, start_model(answer).url, 1, 1, env=[env])
    log = run.complete("-w", 1).stderr
    assert log.count("segments, each with the whole conversation again") == 1
    assert run.outcomes() == {"delivered": 1}


def like_sglang(body, text):
    reply = completion(body, text)
    reply["choices"][0]["matched_stop"] = 2
    return reply


@pytest.mark.parametrize("has_adapters", [True, False])
def test_sglang_is_asked_for_an_announced_adapter_by_its_full_name(
    rollq, redis_server, start_model, has_adapters
):
    def answer(body, headers):
        if ":" in body["model"] and not has_adapters:
            return error(400, "LoRA adapter 'new' was requested, but LoRA is not enabled.")
        return like_sglang(body, f"{body['model']} {RIGHT}")

    model = start_model(answer)
    run = one_step(rollq, redis_server.url, model.url, max_steps=2, max_async_level=0)
    process = run.start("-w", 1)
    run.take(1)
    run.announce(1, "new")
    rollouts = [r for entry in run.train(2) for r in entry["group"]["rollouts"]]
    process.wait()
    names = {rollout["completion"][0]["content"].split()[0] for rollout in rollouts}
    assert names == {"m:new" if has_adapters else "new"} and reasons(run) == []
    assert process.log.count("--enable-lora") == int(not has_adapters)


def test_doctor_names_a_bare_adapter_and_a_router_that_drops_ids(rollq, start_model):
    model = start_model(lambda body, headers: like_sglang(body | {"return_token_ids": 0}, "Five."))
    out = rollq("doctor", "-b", model.url, "-m", "new", status=1).stdout
    assert "call it mock:new" in out and "sglang-router" in out


def test_a_model_name_that_workers_cannot_be_sent_is_refused(rollq, redis_server, start_model):
    model = start_model(answer_right)
    run = one_step(rollq, redis_server.url, model.url, max_steps=3, max_async_level=0)
    process = run.start("-w", 1)
    run.take(1)
    feed = client.Feed(redis_server.url, run.name)
    with pytest.raises(ValueError, match="1023 bytes"):
        feed.announce(1, "é" * 512)
    feed.announce(1, "x" * 1023)
    run.take(2)
    run.announce(2, "y" * 1024)
    process.wait(1)
    assert "has 1024 bytes, and the limit is 1023" in process.log
    assert {request.body["model"] for request in model.requests} == {"m", "x" * 1023}


def test_a_proxy_is_not_used_for_this_machine_and_is_named_otherwise(
    rollq, redis_server, start_model
):
    model, proxy = start_model(answer_right), start_model(answer_right)
    env = {"http_proxy": f"http://me:secret@127.0.0.1:{proxy.port}", "no_proxy": None}
    env |= {"NO_PROXY": None}
    run = one_step(rollq, redis_server.url, model.url)
    run.complete("-w", 1, env=env)
    assert_each_delivered_once(run, range(4))
    assert proxy.all_requests == []

    # The same server, in a form that rollq does not know for this machine.
    url = f"http://[::ffff:127.0.0.1]:{model.port}/v1"
    out = rollq("doctor", "-b", url, env=env, status=1).stdout
    assert "through the proxy in $http_proxy" in out and "secret" not in out
    assert proxy.all_requests[-1].path.endswith(CHAT)
