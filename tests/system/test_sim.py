import contextlib
import http.client
import json
import re
import resource
import signal
import socket
import struct

import pytest

from harness import free_port

TRAINING = {"logprobs": True, "return_token_ids": True}
QUESTION = 'Find the paper about "café au lait spots". Does it have a RESULTS section?'
TOOLS = [
    {
        "type": "function",
        "function": {"name": name, "parameters": {"properties": {key: {"type": "string"}}}},
    }
    for name, key in [("search", "query"), ("fetch", "pmid")]
]


def send(sim, method, path, body=None):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", sim.port, timeout=60)) as c:
        c.request(method, path, body)
        reply = c.getresponse()
        return reply.status, reply.read()


def user(text):
    return {"role": "user", "content": text}


def chat(sim, messages=None, status=200, **options):
    body = json.dumps({"model": "m", "messages": messages or [user(QUESTION)], **options})
    actual, reply = send(sim, "POST", "/v1/chat/completions", body)
    assert actual == status, reply
    return json.loads(reply)


def content(reply):
    return reply["choices"][0]["message"]["content"]


def post_without_waiting(sim, question):
    body = json.dumps({"messages": [user(question)]}).encode()
    connection = socket.create_connection(("127.0.0.1", sim.port), timeout=60)
    head = f"POST /v1/chat/completions HTTP/1.1\r\nHost: x\r\nContent-Length: {len(body)}\r\n\r\n"
    connection.sendall(head.encode() + body)
    return connection


def test_it_lists_its_model_and_reports_health(start_sim):
    sim = start_sim("--model", "tiny")
    assert sim.url == f"http://127.0.0.1:{sim.port}/v1"
    assert json.loads(send(sim, "GET", "/v1/models")[1])["data"][0]["id"] == "tiny"
    assert send(sim, "GET", "/health")[0] == 200
    assert send(sim, "GET", "/v1/chat/completions")[0] == 405
    assert send(sim, "POST", "/chat/completions", "{}")[0] == 404


def test_ids_logprobs_text_and_usage_agree(start_sim):
    reply = chat(start_sim("--tokens", 1000), **TRAINING)
    choice, usage = reply["choices"][0], reply["usage"]
    entries = choice["logprobs"]["content"]
    assert len(entries) == len(choice["token_ids"]) == usage["completion_tokens"] == 1000
    assert len(reply["prompt_token_ids"]) == usage["prompt_tokens"] == usage["total_tokens"] - 1000
    assert "".join(entry["token"] for entry in entries) == content(reply) + "<|end|>"
    for token_id, entry in zip(choice["token_ids"], entries, strict=True):
        (expected,) = struct.unpack("f", struct.pack("f", -(token_id % 1000 + 1) / 1000))
        assert entry["logprob"] == expected
        assert bytes(entry["bytes"]) == entry["token"].encode()


def test_ids_and_logprobs_come_only_on_request(start_sim):
    reply = chat(start_sim())
    choice = reply["choices"][0]
    assert [reply["prompt_token_ids"], choice["token_ids"], choice["logprobs"]] == [None] * 3


@pytest.mark.parametrize("tokens", [1, 64])
def test_it_searches_then_fetches_then_answers_and_each_prompt_extends_the_last(start_sim, tokens):
    sim = start_sim("--tokens", tokens)
    messages, seen, calls = [user(QUESTION)], [], []
    for expected in ["tool_calls", "tool_calls", "stop"]:
        reply = chat(sim, messages, tools=TOOLS, **TRAINING)
        choice = reply["choices"][0]
        assert choice["finish_reason"] == expected
        assert reply["prompt_token_ids"][: len(seen)] == seen
        seen = reply["prompt_token_ids"] + choice["token_ids"]
        messages.append(choice["message"])
        for call in choice["message"]["tool_calls"]:
            calls.append((call["function"]["name"], json.loads(call["function"]["arguments"])))
            hits = '[{"pmid": "21645374"}, {"pmid": "16418930"}]'
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": hits})
    assert calls == [("search", {"query": "café au lait spots"}), ("fetch", {"pmid": "21645374"})]
    assert re.search(r"\\boxed\{(yes|no)\}$", content(reply))


def test_arguments_follow_the_schema(start_sim):
    kinds = {"paper_id": "integer", "exact": "boolean", "tags": "array", "where": "object"}
    properties = {key: {"type": kind} for key, kind in kinds.items()} | {"unit": {"enum": ["mm"]}}
    tools = [{"function": {"name": "f", "parameters": {"properties": properties}}}]
    message = chat(start_sim(), [user("Is 1234567 long?")], tools=tools)["choices"][0]["message"]
    arguments = json.loads(message["tool_calls"][0]["function"]["arguments"])
    assert isinstance(arguments.pop("exact"), bool)
    assert arguments == {"paper_id": 1234567, "tags": [], "where": {}, "unit": "mm"}


def test_no_tool_is_called_when_that_is_ruled_out(start_sim):
    assert "\\boxed" in content(chat(start_sim(), tools=TOOLS, tool_choice="none"))
    assert "\\boxed" in content(chat(start_sim("--tool-turns", 0), tools=TOOLS))


BOXED = r"Perhaps[a-z ]*\.\n\\boxed\{(.*)\}"


@pytest.mark.parametrize(
    ("system", "question", "pattern", "answers"),
    [
        ("Say yes or no, or a number.", "Has it METHODS or RESULTS?", BOXED, {"yes", "no"}),
        ("Say yes or no, or a number.", "How many parts?", BOXED, set("12345")),
        ("Pick one.", "How many?\n\nA. ten\nB. six\nC. NASA", BOXED, set("ABC")),
        ("Pick one.", "Which?\n(1) ice\n(2) steam", BOXED, set("12")),
        ("", "1. An RNAS\n2. Two\nDoes it SUPPORT or DENY it?", BOXED, {"SUPPORT", "DENY"}),
        (
            "Reason in <think> tags, then say TRUE or FALSE.",
            "THIS CLAUSE",
            r"<think>\n[^<]+</think>\n\\boxed\{(.*)\}",
            {"TRUE", "FALSE"},
        ),
        (
            "Use <ponder> and <verdict>.",
            "Then came Ada Quill. Nobody saw her, nor Brook.",
            r"<ponder>\n[^<]+</ponder>\n<verdict>\n(.*)\n</verdict>",
            {"Ada Quill", "Brook"},
        ),
    ],
)
def test_guesses_take_the_form_that_was_asked_for(start_sim, system, question, pattern, answers):
    sim = start_sim()
    messages = [{"role": "system", "content": system}, user(question)]
    assert {re.fullmatch(pattern, content(chat(sim, messages)))[1] for _ in range(50)} == answers


def test_a_reply_can_be_cut_at_every_token(start_sim):
    sim = start_sim("--tokens", 30)
    for limit in range(1, 31):
        reply = chat(sim, tools=TOOLS, max_tokens=99, max_completion_tokens=limit, **TRAINING)
        choice = reply["choices"][0]
        assert choice["finish_reason"] == ("length" if limit < 30 else "tool_calls")
        assert len(choice["token_ids"]) == reply["usage"]["completion_tokens"] == limit
        seen = reply["prompt_token_ids"] + choice["token_ids"]
        later = chat(sim, [user(QUESTION), choice["message"]], tools=TOOLS, **TRAINING)
        assert later["prompt_token_ids"][: len(seen)] == seen


def test_the_context_must_hold_the_prompt_and_the_limit(start_sim):
    sim = start_sim("--context", 50, "--dialect", "sglang")
    usage = chat(sim)["usage"]
    assert usage["total_tokens"] == 50
    chat(sim, max_tokens=usage["completion_tokens"])
    refusal = chat(sim, status=400, max_tokens=usage["completion_tokens"] + 1)
    assert "maximum context length is 50 tokens" in refusal["message"]


def test_as_vllm_it_cuts_a_reply_to_the_context(start_sim):
    sim = start_sim("--context", 50)
    assert chat(sim, max_tokens=50)["usage"]["total_tokens"] == 50
    assert "greater than max_model_len" in chat(sim, status=400, max_tokens=51)["error"]["message"]
    assert "maximum context length" in chat(sim, [user(" a" * 50)], 400)["error"]["message"]
    assert json.loads(send(sim, "GET", "/v1/models")[1])["data"][0]["max_model_len"] == 50


def test_each_dialect_puts_ids_where_its_server_does(start_sim):
    vllm, sglang, openai = (
        chat(start_sim("--dialect", name), seed=1, return_prompt_token_ids=True, **TRAINING)
        for name in ["vllm", "SGLang", "openai"]
    )
    assert sglang["choices"][0]["prompt_token_ids"] == vllm["prompt_token_ids"]
    assert sglang["choices"][0]["response_token_ids"] == vllm["choices"][0]["token_ids"]
    assert "prompt_token_ids" not in sglang
    assert "token_ids" not in json.dumps(openai)
    assert openai["choices"][0]["logprobs"] == vllm["choices"][0]["logprobs"]


def test_the_seed_decides_the_replies(start_sim):
    first, same, other = (content(chat(start_sim("--seed", seed))) for seed in [1, 1, 2])
    assert first == same != other


def test_a_seed_in_the_request_makes_it_repeatable(start_sim):
    sim = start_sim()
    assert content(chat(sim, seed=7)) == content(chat(sim, seed=7)) != content(chat(sim, seed=8))
    assert content(chat(sim)) != content(chat(sim))


def test_errors_come_at_the_set_rate(start_sim):
    sim = start_sim("--error-rate", 0.25, "--delay", 1, "--jitter", 1)
    body = json.dumps({"messages": [user("?")]})
    statuses = [send(sim, "POST", "/v1/chat/completions", body)[0] for _ in range(200)]
    assert set(statuses) == {200, 429, 500, 503}
    assert 130 <= statuses.count(200) <= 170


def test_the_same_prompts_are_always_slow_and_hold_up_no_others(start_sim):
    sim = start_sim("--delay", 1, "--slow-share", 0.3, "--slow-factor", 1e6)
    questions = [f"Question {n}" for n in range(40)]
    answered = []
    for _ in range(2):
        waiting = {question: post_without_waiting(sim, question) for question in questions}
        # Each of these takes a whole delay, so every quick reply has been sent by the last.
        for _ in range(10):
            chat(sim, [user("Quick?")])
        answered.append(set())
        for question, connection in waiting.items():
            with connection, contextlib.suppress(BlockingIOError):
                connection.setblocking(False)
                assert connection.recv(12) == b"HTTP/1.1 200"
                answered[-1].add(question)
    assert answered[0] == answered[1]
    assert 20 <= len(answered[0]) <= 35


def test_it_holds_over_ten_thousand_connections(start_sim):
    count = 10_200
    _, limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    if limit < count + 100:
        pytest.skip("the limit on open files is too low")
    sim = start_sim("--delay", 100, "--tokens", 1)
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))
    with contextlib.ExitStack() as stack:
        waiting = [stack.enter_context(post_without_waiting(sim, "?")) for _ in range(count)]
        assert {connection.recv(12) for connection in waiting} == {b"HTTP/1.1 200"}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_it_stops_cleanly_with_replies_still_owed(start_sim, number):
    sim = start_sim("--delay", 3_600_000)
    post_without_waiting(sim, "Gone").close()
    with post_without_waiting(sim, "Waiting"):
        send(sim, "GET", "/health")
        sim.process.signal(number)
        sim.process.wait(status=0)


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ("", "invalid JSON"),
        ("[]", "must be a JSON object"),
        ("{}", "`messages` must hold"),
        ('{"messages": [1]}', "`messages[0]` must be"),
        ('{"messages": [{}]}', "`messages[0].role` is missing"),
        ('{"messages": [{"role": "user"}], "tools": [{}]}', "`function.name`"),
        ('{"messages": [{"role": "user"}], "max_tokens": 0}', "`max_tokens` must be"),
        ('{"messages": [{"role": "user"}], "stream": true}', "`stream` is not simulated"),
    ],
)
def test_a_bad_request_is_told_why(start_sim, body, complaint):
    status, reply = send(start_sim(), "POST", "/v1/chat/completions", body)
    assert status == 400
    assert complaint in json.loads(reply)["error"]["message"]


def test_an_oversized_request_is_refused_and_the_server_goes_on(start_sim):
    sim = start_sim()
    assert send(sim, "POST", "/v1/chat/completions", bytes(2**26 + 1))[0] == 413
    assert chat(sim, [user("word " * 300_000)])["usage"]["prompt_tokens"] > 300_000


def test_port_zero_picks_a_free_port(rollq):
    process = rollq.start("sim", "--bind", ":0")
    process.wait_for(lambda: process.out.endswith("\n"), "base URL")
    port = re.fullmatch(r"http://127\.0\.0\.1:(\d+)/v1\n", process.out)[1]
    socket.create_connection(("127.0.0.1", int(port))).close()
    process.stop()


def test_a_port_in_use_is_named(rollq, start_sim):
    port = start_sim().port
    message = rollq("sim", "--port", port, status=1).stderr
    assert f"cannot listen on 127.0.0.1:{port}: Address already in use" in message


@pytest.mark.parametrize("address", ["8000", "localhost:", ":65536", "http://127.0.0.1:80"])
def test_a_malformed_address_is_wrong_usage(rollq, address):
    assert "is not HOST:PORT" in rollq("sim", "--bind", address, status=2).stderr


def test_conflicting_or_unknown_settings_are_wrong_usage(rollq):
    assert "not both" in rollq("sim", "--bind", ":0", "--port", free_port(), status=2).stderr
    assert "vllm, sglang or openai" in rollq("sim", "--dialect", "tgi", status=2).stderr


def test_its_guesses_are_sometimes_right_in_every_environment(rollq, start_sim, tmp_path):
    sim = start_sim()
    names = [line.split()[0] for line in rollq("env", "list").stdout.splitlines()]
    assert names
    for name in names:
        args = {"data": "sample"} | ({"style": False} if name == "WhoDunItHolmes" else {})
        shown = rollq("env", "show", name, "-a", json.dumps(args), "-n", 8).stdout.splitlines()
        with (tmp_path / "saved.jsonl").open("w") as saved:
            for example in map(json.loads, shown * 8):
                message = chat(sim, example["prompt"])["choices"][0]["message"]
                print(json.dumps(example | {"completion": [message]}), file=saved)
        scores = rollq("score", name, "saved.jsonl", "-a", json.dumps(args)).stdout.splitlines()
        # In each environment a right answer earns at least 0.8, and a wrong one less.
        assert {json.loads(score)["reward"] >= 0.8 for score in scores} == {True, False}, name
