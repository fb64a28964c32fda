"""What a run's requests ask of the sampler, and what its records say of that."""

import json

from mock_model import error
from pipeline import NEUTRAL, SAMPLE, Run

OWN = {"model", "messages", "logprobs", "return_token_ids", "return_prompt_token_ids", "cache_salt"}


def sent(model):
    """The distinct sampling fields of the requests since the last call."""
    found = []
    for request in model.requests:
        sampling = {key: value for key, value in request.body.items() if key not in OWN}
        if sampling not in found:
            found.append(sampling)
    model.all_requests.clear()
    return found


def test_sampling_keys_are_sent_as_written(rollq, redis_server, start_model):
    model = start_model(lambda body, headers: "A")
    common = {"top_k": 20, "min_p": 0.1, "stop": ["</a>", "\n\n"], "reasoning_effort": "xhigh"}
    own = {"max_completion_tokens": 50, "stop": "END", "reasoning_effort": "none"}
    envs = [SAMPLE, SAMPLE | {"name": "own", "sampling": own}]
    run = Run(rollq, redis_server.url, model.url, env=envs, sampling=common | {"max_tokens": 99})
    run.configure(inference={"tokens": False})
    run.complete()
    expected = {"ai2-arc": common | {"max_tokens": 99}, "own": common | own}
    assert {g["env"]: g["group"]["sampling"] for g in run.groups()} == expected
    assert sorted(sent(model), key=lambda s: s["reasoning_effort"] == "none") == [
        *expected.values()
    ]


def test_a_new_run_sends_and_records_neutral_values_for_what_is_unset(
    rollq, redis_server, start_model
):
    model = start_model(lambda body, headers: "A")
    rounds = {"num_examples": 1, "blocking": True, "sampling": {"temperature": 0}}
    sampling = {"top_p": 0.9, "extra_body": {"top_k": 20}}
    run = Run(rollq, redis_server.url, model.url, sampling=sampling, eval=rounds, max_steps=1)
    run.complete()
    training = NEUTRAL | {"top_p": 0.9, "top_k": 20}
    assert sent(model) == [training | {"temperature": 0}, training]
    assert [entry["group"]["sampling"] for entry in run.groups()] == [training] * 4
    evaluated, _ = run.entries("evals")
    assert evaluated["group"]["sampling"] == training | {"temperature": 0}

    run.configure(max_steps=2, sampling=sampling | {"min_p": 0})
    run.complete()
    assert sent(model) == [training]


def test_a_run_without_tokens_suits_an_api_that_refuses_top_k(rollq, redis_server, start_model):
    model = start_model(lambda body, headers: error(400, "no top_k") if "top_k" in body else "A")
    run = Run(rollq, redis_server.url, model.url, inference={"tokens": False})
    run.complete()
    assert sent(model) == [{}] and run.outcomes() == {"delivered": 12}


def test_a_run_stored_without_neutral_values_goes_on_without_them(rollq, redis_server, start_model):
    model = start_model(lambda body, headers: "A")
    run = Run(rollq, redis_server.url, model.url, sampling={"top_p": 0.9}, max_steps=1)
    run.complete()
    settings = json.loads(run.field("settings"))
    settings["sources"][0]["sampling"] = {"top_p": 0.9}
    run.redis.hset(run.key("run"), "settings", json.dumps(settings))
    model.all_requests.clear()

    run.configure(max_steps=2, sampling={"top_p": 0.9, "temperature": 1})
    assert "temperature was unset and is now 1" in run.complete(status=2).stderr
    run.configure(sampling={"top_p": 0.9})
    run.complete()
    assert sent(model) == [{"top_p": 0.9}]
    assert [entry["group"]["sampling"] for entry in run.groups(2)] == [{"top_p": 0.9}] * 4
