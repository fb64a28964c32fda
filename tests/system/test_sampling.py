"""What a run's requests ask of the sampler, and what its records say of that."""

import json

import pytest

from mock_model import error
from pipeline import NEUTRAL, SAMPLE, Run, write_run_file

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


@pytest.mark.parametrize("table", ["eval", "val"])
def test_a_new_run_sends_and_records_neutral_values_for_what_is_unset(
    rollq, redis_server, start_model, table
):
    model = start_model(lambda body, headers: "A")
    rounds = {"num_examples": 1, "sampling": {"temperature": 0}}
    sampling = {"top_p": 0.9, "extra_body": {"top_k": 20}}
    run = Run(rollq, redis_server.url, model.url, sampling=sampling, max_steps=1, **{table: rounds})
    run.complete()
    training = NEUTRAL | {"top_p": 0.9, "top_k": 20}
    asked = sorted(sent(model), key=lambda s: s["temperature"])
    assert asked == [training | {"temperature": 0}, training]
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


@pytest.mark.parametrize(
    ("sampling", "inference", "warns"),
    [
        ({"min_p": 0.1}, {}, True),
        ({"extra_body": {"top_k": 20}}, {}, True),
        (NEUTRAL | {"top_k": 0, "max_tokens": 9}, {}, False),
        ({"min_p": 0.1}, {"logprob_mode": "raw"}, False),
        ({"min_p": 0.1}, {"tokens": False}, False),
    ],
)
def test_reshaping_the_distribution_asks_for_a_logprob_mode(rollq, sampling, inference, warns):
    path = write_run_file(rollq.cwd / "run.toml", sampling=sampling, inference=inference)
    assert ("logprob_mode" in rollq("run", path, "--check").stderr) == warns
