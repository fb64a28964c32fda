"""The classic environments in verifiers' repository, unmodified, under vf-eval and under rollq.

Those not named here are untried, such as wiki_search, which needs an embedding service."""

import json
import os
import re

import pytest
from local_data import NAMES, WORDS, keep_nltk_offline, write_data

from harness import ROOT
from mock_model import tool_call
from pipeline import Run
from verifiers_parity import Cut, compare, offline, scripted

REPOSITORY, REVISION = "PrimeIntellect-ai/verifiers", "v0.1.14"
TOOL_ARGUMENTS = {"tool_A": 1, "tool_B": "b", "tool_C": 0.5, "tool_D": True}


def said(messages):
    return messages[-1]["content"]


def turn(messages):
    return sum(message["role"] == "assistant" for message in messages)


def add(messages):
    question = next(m["content"] for m in messages if m["role"] == "user")
    total = sum(map(int, re.findall(r"\d+", question)))
    return [f"\\boxed{{{total}}}", f"So \\boxed{{{total}.0}}.", Cut("Let me see")]


def add_twice(messages):
    """A later turn has one reply, or the order of the requests would decide the pairs."""
    return add(messages) if not turn(messages) else [messages[-2]["content"]]


def reverse(messages):
    return [f"<reversed_text>{said(messages)[:end:-1]}</reversed_text>" for end in (0, 4, 9)]


def sort_names(messages):
    text = " ".join(m["content"] for m in messages if m["role"] == "user")
    names = sorted(set(re.findall(f"(?:{'|'.join(NAMES)})s?", text)))
    tag = "combined_alphabetical_sorted" if turn(messages) else "alphabetical_sorted"
    orders = [names] if turn(messages) else [names, names[::-1], names[1:]]
    return [f"<{tag}>\n" + "\n".join(order) + f"\n</{tag}>" for order in orders]


def call_tools(messages):
    names = re.findall(r"tool_\w", said(messages))
    calls = [tool_call(name, {"x": TOOL_ARGUMENTS[name]}, name) for name in names]
    every = calls[0] | {"tool_calls": [call["tool_calls"][0] for call in calls]}
    return [every, tool_call("tool_E", {}), "I would rather not."]


def guess(form):
    """Every example has the same prompt, so a choice of replies would depend on their order."""
    return lambda messages: [form % WORDS[turn(messages) % len(WORDS)]]


def reason(messages):
    return [f"<answer>{answer}</answer>" for answer in ("Yes", "No", "perhaps")]


def moderate(messages):
    if "Evaluate this toxicity" in said(messages):
        return [str(len(said(messages)) % 11)]
    return ["toxic", "non-toxic", "It is only fruit."]


FEW = {"num_train_examples": 8, "num_eval_examples": 8}
CASES = {
    "gsm8k": (add, {}),
    "doublecheck": (add_twice, {}),
    "math_group": (add, {}),
    "reverse_text": (reverse, {}),
    "alphabet_sort": (sort_names, {"min_turns": 2, "max_names_per_turn": 3}),
    "tool_test": (call_tools, {}),
    "reasoning_gym_env": (reason, FEW | {"gym": "syllogism"}),
    "toxicity_explanation": (
        moderate,
        {"judge_base_url": "{url}", "judge_api_key_var": "MOCK_KEY"},
    ),
    "wordle": (guess("<guess>[%s]</guess>"), FEW),
    "gem_wordle": (guess("\\boxed{%s}"), {"num_eval_episodes": 8, "max_turns": 3}),
}


@pytest.fixture
def install(rollq, use_python, checkout):
    use_python("verifiers-public")
    rollq.env |= offline() | write_data(rollq.cwd)

    def install(name):
        folder = checkout(REPOSITORY, REVISION, f"environments/{name}")
        paths = [ROOT / "client", rollq.cwd / "site", folder]
        rollq.env["PYTHONPATH"] = os.pathsep.join(map(str, paths))
        if "wordle" in name:
            keep_nltk_offline(rollq.cwd)

    return install


@pytest.mark.parametrize("name", CASES)
def test_it_gives_what_vf_eval_gives(rollq, start_model, install, name):
    install(name)
    replies, args = CASES[name]
    rows = compare(rollq, start_model, name, replies, args, examples=4, rollouts=3)
    assert len({row["reward"] for row in rows}) > 1


@pytest.mark.parametrize(
    "name, replies", [("alphabet-sort", sort_names), ("gsm8k", add), ("reverse-text", reverse)]
)
def test_a_public_run_file_delivers_steps(
    rollq, redis_server, start_model, shared, install, name, replies
):
    install(name.replace("-", "_"))
    file = shared / f"cases/toml/verifiers-v0.1.10-{name}.toml"
    model = start_model(scripted(replies))
    run = Run(rollq, redis_server.url, model.url, name=file.stem, batch_size=256)
    run.configure(rollouts_per_example=8)
    run.file = file
    process = run.start("-m", "mock")
    process.wait_for(lambda: run.is_full(1), "step 1", 300)
    groups = run.train(1, 2)
    process.stop(None)
    assert len(groups) == 64 and any(len(set(group["rewards"])) > 1 for group in groups)
    assert run.ledger("failed") == []
    run.command("audit")


@pytest.mark.parametrize(
    "name, args, reason",
    [
        ("math_python", {}, "its sandbox would send rollouts to"),
        ("toxicity_explanation", {"judge_api_key_var": "MOCK_KEY"}, "to api.openai.com"),
        ("openenv_echo", {}, "OpenEnvEnv cannot be hosted"),
        ("hello_group_reward_v1", {}, "tasksets that are written for verifiers 0.4.0"),
    ],
)
def test_env_check_gives_the_reason(rollq, install, name, args, reason):
    install(name)
    result = rollq("env", "check", name, "-a", json.dumps(args), status=None, timeout=300)
    assert result.returncode and reason in result.stderr, result.stderr[-900:]
