"""What a run's requests ask of the sampler, and what its records say of that."""

from pipeline import SAMPLE, Run

OWN = {"model", "messages", "logprobs", "return_token_ids", "return_prompt_token_ids", "cache_salt"}


def sent(model):
    """The distinct sampling fields of the requests since the last call."""
    found = []
    for request in model.requests:
        sampling = {key: value for key, value in request.body.items() if key not in OWN}
        if sampling not in found:
            found.append(sampling)
    model.requests.clear()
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
