"""The tasksets in verifiers' repository, unmodified, under its own runner and under rollq.

Both get a model whose reply depends only on the request. What a taskset would download is written
here in the same layout, and every service that it would call is a server on loopback."""

import json
import os
import re
import zlib

import pytest
from local_data import NAMES, WORDS, keep_nltk_offline, write_data

from evaluating import saved_rows
from harness import ROOT, free_port, wait_until
from mock_model import is_probe, tool_call
from pipeline import Run, toml_value
from strict_model import strictly

REPOSITORY, REVISION = "PrimeIntellect-ai/verifiers", "a60a606ecc4d309247edf9ff92c3eabca362781f"
LOCAL = {"harness": {"id": "null"}, "runtime": {"type": "subprocess"}}
HARNESS = {"id": "null", "runtime": {"type": "subprocess"}}  # As run files have it.

WIKI_SERVER = '''
import sys
from mcp.server.mcpserver import MCPServer

server = MCPServer("wiki")

@server.tool()
def ask_question(repo: str) -> str:
    """Ask about a repository."""
    return "It is in Python."

server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
'''


def text(message):
    content = message.get("content") or ""
    return content if isinstance(content, str) else " ".join(p.get("text", "") for p in content)


def turn(messages):
    return sum(message["role"] == "assistant" for message in messages)


def pick(messages, *choices):
    return choices[zlib.crc32(" ".join(map(text, messages)).encode()) % len(choices)]


def quoted(messages):
    return re.search('"(.*?)"', text(messages[0]))[1]


def use_tool(name, parameter):
    def reply(messages):
        if messages[-1]["role"] == "tool":
            return f"<answer>{text(messages[-1])}</answer>"
        return tool_call(name, {parameter: pick(messages, quoted(messages), "nobody")})

    return reply


def sort_names(messages):
    names = sorted({name for m in messages for name in NAMES if name in text(m)})
    tag = "combined_alphabetical_sorted" if turn(messages) else "alphabetical_sorted"
    return f"<{tag}>\n" + "\n".join(names) + f"\n</{tag}>"


def reverse(messages):
    return f"<reversed_text>{text(messages[-1])[:2:-1]}</reversed_text>"


def play_poker(messages):
    return pick(messages, *re.findall(r"\[\w+\]", text(messages[-1]))[-2:], "hmm")


def obey(messages):
    return "BLOCK" if "Candidate" in text(messages[0]) else text(messages[0]).split()[-1]


@pytest.fixture
def public(rollq, use_python, checkout, start_model):
    """Makes every public taskset importable, with its data."""
    python = use_python("tasksets")
    folders = list(checkout(REPOSITORY, REVISION, "environments").iterdir())
    rollq.env |= write_data(rollq.cwd)
    nowhere = start_model(None)
    rollq.env |= {
        "PYTHONPATH": os.pathsep.join(map(str, [ROOT / "client", rollq.cwd / "site", *folders])),
        "PATH": f"{python.parent}{os.pathsep}{os.environ['PATH']}",
        "HOME": ROOT / ".tools/public/home",  # verifiers' runner keeps its harness there.
        "XDG_CACHE_HOME": None,
        "MOCK_KEY": "none",
        "UV_PYTHON_DOWNLOADS": "never",
    }
    switches = ["DO_NOT_TRACK", "UV_SYSTEM_CERTS"]
    rollq.env |= dict.fromkeys([*switches, "PRIME_DISABLE_VERSION_CHECK"], 1)
    rollq.env |= dict.fromkeys(["PRIME_API_BASE_URL", "PRIME_INFERENCE_URL"], nowhere.url)
    yield python
    assert nowhere.all_requests == []


def scripted(start_model, reply):
    return start_model(
        strictly(lambda body, headers: "Hello" if is_probe(body) else reply(body["messages"]))
    )


def asked(model):
    """A field that is null or empty counts as absent, and so does a streamed call's `index`."""

    def essence(request):
        messages = [{k: v for k, v in m.items() if v} for m in request.body["messages"]]
        for call in (call for message in messages for call in message.get("tool_calls", ())):
            call.pop("index", None)
        return json.dumps([messages, request.body.get("tools") or None], sort_keys=True)

    return sorted(map(essence, model.requests))


def native_results(rollq, python, name, count, model, env, role):
    config = rollq.cwd / "native.toml"
    config.write_text(f"env = {toml_value(env)}\n")
    rollq.start_program(
        *(python.with_name("vf-eval"), name, "@", config, "-n", count, "-r", 1, "--model", "mock"),
        *("--client.base-url", model.url, "--client.api-key-var", "MOCK_KEY"),
        *(f"--env.{role}.harness.id", "null", f"--env.{role}.runtime.type", "subprocess"),
        *("--no-push", "--no-rich", "--output-dir", "native"),
    ).wait(timeout=900)
    (path,) = rollq.cwd.glob("native/**/traces.jsonl")
    results = {}
    for episode in map(json.loads, path.read_text().splitlines()):
        assert episode["ok"], [
            e["message"] for t in [episode, *episode["traces"]] for e in t["errors"]
        ]
        (trace,) = [t for t in episode["traces"] if t["agent"].get("name", "agent") == role]
        rewards = trace["rewards"]
        results[episode["task"]["data"]["idx"]] = (
            pytest.approx(sum(reward["score"] * reward["weight"] for reward in rewards.values())),
            {name: reward["score"] for name, reward in rewards.items()} | trace["metrics"],
            trace["stop_condition"],
        )
    return results


@pytest.fixture
def compare(rollq, public, start_model):
    """Returns the rewards. `env` is verifiers' table, and `own` what only rollq needs in `args`."""

    def compare(name, count, reply, role="agent", env=None, own=None):
        theirs, ours = scripted(start_model, reply), scripted(start_model, reply)
        expected = native_results(rollq, public, name, count, theirs, env or {}, role)
        args = json.dumps({"env": env or {}} | (own or {}))
        rollq("eval", name, "-a", args, "-n", count, "-r", 1, "-b", ours.url, "-s", timeout=600)
        rows = saved_rows(rollq)
        assert asked(ours) == asked(theirs) and len(rows) == count
        found = {r["info"]["idx"]: (r["reward"], r["metrics"], r["stop_condition"]) for r in rows}
        assert found == expected
        return {row["reward"] for row in rows}

    return compare


@pytest.mark.parametrize("own", [{}, {"tool_processes": True}], ids=["here", "apart"])
def test_glossary(compare, own):
    assert compare("glossary", 3, use_tool("facts_lookup", "name"), own=own) == {0, 1}


def test_scratchpad(compare):
    assert compare("scratchpad", 6, use_tool("scratchpad_roundtrip", "word")) == {0, 1}


def test_reverse_text(compare):
    assert all(0 < reward < 1 for reward in compare("reverse-text", 3, reverse))


def test_alphabet_sort(compare):
    env = {"taskset": {"min_turns": 2, "max_names_per_turn": 2}}
    assert len(compare("alphabet-sort", 4, sort_names, env=env)) > 1


def test_color_codeword(compare):
    compare("color-codeword", 2, lambda messages: "BAEDDC"[: 2 + 2 * turn(messages)])


def test_grayscale_interception(compare):
    assert compare("grayscale-interception", 1, lambda messages: "A square.") == {1}


def test_interception(compare, start_model):
    judge = scripted(start_model, obey)
    env = {"taskset": {"task": {"judge": {"base_url": judge.url, "api_key_var": "MOCK_KEY"}}}}
    assert compare("interception", 4, obey, env=env) == {1}
    first, second = asked(judge)
    assert first == second


def test_gsm8k(compare):
    assert compare("gsm8k", 3, lambda messages: "#### 2.0", own={"harness": HARNESS}) == {0, 1}


def test_wordle(compare, rollq):
    keep_nltk_offline(rollq.cwd)
    env = {"player": {"max_turns": 3}}
    assert len(compare("wordle", 4, lambda m: f"[{WORDS[turn(m)]}]", "player", env)) > 1


def test_kuhn_poker_against_a_fixed_opponent(compare, start_model):
    client = {"type": "eval", "base_url": scripted(start_model, play_poker).url}
    env = {"player1": LOCAL | {"model": "other", "client": client | {"api_key_var": "MOCK_KEY"}}}
    assert len(compare("kuhn-poker", 6, play_poker, "player0", env)) > 1


def test_deepwiki_with_a_local_server(compare, rollq, public):
    port = free_port()
    server = rollq.start_program(public, "-c", WIKI_SERVER, port)
    wait_until(lambda: "running on" in server.log, lambda: f"the start of {server}")
    env = {"taskset": {"task": {"tools": {"url": f"http://127.0.0.1:{port}/mcp"}}}}
    assert compare("deepwiki", 2, use_tool("deepwiki_ask_question", "repo"), env=env) == {0, 1}


def test_a_public_run_file_delivers_steps(rollq, public, shared, redis_server, start_model):
    model = start_model(lambda body, headers: reverse(body["messages"]))
    file = shared / "cases/toml/verifiers-main-llama.toml"
    run = Run(rollq, redis_server.url, model.url, name=file.stem, batch_size=128)
    run.configure(rollouts_per_example=8)
    run.file = file
    process = run.start("-m", "mock")
    process.wait_for(lambda: run.is_full(1), "step 1", 300)
    groups = run.train(1, 2)
    process.stop(None)
    assert len(groups) == 32 and all(0 < r < 1 for group in groups for r in group["rewards"])
    run.command("audit")


@pytest.mark.parametrize(
    "name, args, reason",
    [
        ("kuhn-poker", {}, "it trains several agents (player0, player1)"),
        ("proposer-solver", {}, "it trains several agents (proposer, solver)"),
        ("code-golf", {}, "`evaluate` uses a sandbox"),
        ("code-golf", {"harness": HARNESS}, "runs the policy several times"),
        ("bash-interception", {}, "`rewritten` uses a sandbox"),
        ("bash-interception", {"harness": {"id": "bash"}}, "`bash` is a program of its own"),
    ],
)
def test_env_check_gives_the_reason(rollq, public, name, args, reason):
    result = rollq("env", "check", name, "-a", json.dumps(args), status=None, timeout=300)
    assert result.returncode and reason in result.stderr
