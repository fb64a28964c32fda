"""`rollq doctor` against servers that lack one thing each."""

import pytest

from harness import free_port
from mock_model import completion, error, prompt_ids, tool_call


def examine(rollq, url, *flags, status=0):
    """Each check's line, by its name."""
    out = rollq("doctor", "-b", url, *flags, status=status).stdout
    return {line[6:17].strip(): line for line in out.partition("\n\n")[0].splitlines()}


def marked(lines, mark):
    return {check for check, line in lines.items() if line.startswith(mark)}


def capable(body, headers):
    first_with_tools = "tools" in body and len(body["messages"]) == 1
    return completion(body, tool_call("get_weather", {}) if first_with_tools else "Five.")


@pytest.mark.parametrize("dialect", ["vllm", "sglang"])
def test_a_capable_server_passes_every_check(rollq, start_sim, dialect):
    assert len(marked(examine(rollq, start_sim("--dialect", dialect).url), "ok")) == 8


def test_a_server_without_ids_fails_with_the_remedy(rollq, start_sim):
    lines = examine(rollq, start_sim("--dialect", "openai").url, status=1)
    assert marked(lines, "FAIL") == {"token ids"} and "tokens = false" in lines["token ids"]
    assert {"chat", "tool calls"} <= marked(lines, "ok")


def test_nothing_listening_is_one_line(rollq):
    lines = examine(rollq, f"http://127.0.0.1:{free_port()}/v1", status=1)
    assert set(lines) == marked(lines, "FAIL") == {"reachable"}


@pytest.mark.parametrize(("code", "remedy"), [(401, "$MY_KEY"), (404, "-m mock")])
def test_a_wrong_key_or_model_is_named(rollq, start_model, code, remedy):
    model = start_model(lambda body, headers: error(code, "no\nok"))
    lines = examine(rollq, model.url, "-m", "x", "-k", "MY_KEY", status=1)
    assert set(lines) == {"reachable", "chat"} and remedy in lines["chat"]


def test_a_null_logprob_fails(rollq, start_model):
    def handler(body, headers):
        reply = capable(body, headers)
        if "logprobs" in body:
            reply["choices"][0]["logprobs"]["content"][1]["logprob"] = None
        return reply

    assert marked(examine(rollq, start_model(handler).url, status=1), "FAIL") == {"logprobs"}


def test_rewritten_history_and_missing_calls_are_only_warnings(rollq, start_model):
    def handler(body, headers):
        reply = completion(body, {"content": "Five.", "reasoning_content": "Hm."})
        reply.get("prompt_token_ids", []).insert(0, len(body["messages"]))
        return reply

    lines = examine(rollq, start_model(handler).url)
    assert marked(lines, "warn") == {"tool calls", "turn two"}
    assert "field of its own" in lines["reasoning"]


def like_llama_cpp(body, headers):
    reply = capable(body, headers)
    choice = reply["choices"][0]
    reply.pop("prompt_token_ids", None)
    for i, id in enumerate(choice.pop("token_ids", [])):
        choice["logprobs"]["content"][i] = {"id": id, "logprob": -1}
    return reply


def test_prompt_ids_are_fetched_where_the_reply_has_none(rollq, start_model):
    model = start_model(like_llama_cpp)
    assert "/apply-template" in examine(rollq, model.url, status=1)["prompt ids"]
    model.routes["/apply-template"] = lambda body, headers: {
        "prompt": "".join(map(chr, prompt_ids(body["messages"])))
    }
    model.routes["/tokenize"] = lambda body, headers: {
        "tokens": list(map(ord, body.get("content", "")))
    }
    assert len(marked(examine(rollq, model.url), "ok")) == 8
