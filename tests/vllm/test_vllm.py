"""rollq against a real vLLM. SmolLM2-135M calls no tool of itself, so its calls are forced."""

import json
import re

import pytest
from reference_calls import TOLERANCE, errors, ids_of, reference

from custom_envs import write_env
from harness import ROOT
from pipeline import BIO_SAMPLE, Run
from trouble import reasons
from vllm_server import PATIENCE, Vllm

SEARCH = '<tool_call>\n{"name": "search_abstracts", "arguments": {"query": "heart"}}\n</tool_call>'


FLOOD = """
class Flood:
    def reset(self, seed):
        return "Ready?", {}

    def step(self, reply):
        return "word " * 1200, 0, False, False, {}

load_environment = Flood
"""


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    folders = [tmp_path_factory.mktemp(name) for name in ("before", "after")]
    for folder, noise in zip(folders, (0, 0.1), strict=True):
        reference("save", folder, noise)
    return folders


def one_group(rollq, redis_server, vllm, env, size=1, **settings):
    shape = {"max_steps": 1, "batch_size": size, "rollouts_per_example": size, "env": [env]}
    return Run(rollq, redis_server.url, vllm.url, **shape | settings)


def rollouts_of(run):
    assert reasons(run) == []
    run.command("audit")
    return [rollout for entry in run.groups() for rollout in entry["group"]["rollouts"]]


def story(rollq):
    return {"id": write_env(rollq.cwd, [{"q": "Tell a long story.", "a": "A"}])}


def copycat(rollq, query, turns):
    """The model copies a call from examples. A grammar would change the logprobs."""
    asked = {"role": "user", "content": "Search."}
    said = {"role": "assistant", "content": SEARCH.replace("heart", query)}
    tables = {"prompt": {"messages": "chat"}, "reward": [{"type": "format"}], "max_turns": turns}
    tables["tools"] = [{"type": "bio_search", "data": "sample"}]
    return {"id": write_env(rollq.cwd, [{"chat": [asked, said] * 3 + [asked]}], **tables)}


@pytest.fixture(scope="module")
def vllm(tmp_path_factory, weights):
    """With default flags. Development mode adds only the routes that pause and reload."""
    with Vllm(tmp_path_factory.mktemp("vllm"), weights[0], VLLM_SERVER_DEV_MODE="1") as server:
        yield server


def test_doctor_and_eval(rollq, vllm):
    report = rollq("doctor", "-b", vllm.url, timeout=PATIENCE).stdout
    assert "FAIL" not in report and "it is sent as token ids" in report
    flags = ["-b", vllm.url, "-a", '{"data": "sample"}', "-n", 2, "-r", 2, "-t", 16]
    assert re.search("Scored: +4 of 4", rollq("eval", "ai2-arc", *flags, timeout=PATIENCE).stdout)


def test_a_tool_run_is_one_segment(rollq, redis_server, vllm):
    env = BIO_SAMPLE | {"max_turns": 3}
    sampling = {"max_tokens": 128, "extra_body": {"structured_outputs": {"choice": [SEARCH]}}}
    segments = {}
    for name, setting in [("text", False), ("ids", True)]:
        options = {"name": name, "sampling": sampling, "inference": {"token_input": setting}}
        run = one_group(rollq, redis_server, vllm, env, 4, **options)
        run.complete(timeout=PATIENCE)
        rollouts = rollouts_of(run)
        assert all([m["role"] for m in r["completion"]].count("tool") == 2 for r in rollouts)
        segments[name] = [segment for rollout in rollouts for segment in rollout["segments"]]
        print(
            name,
            len(segments[name]),
            "segments,",
            sum(len(s["mask"]) for s in segments[name]),
            "tokens",
        )
    assert len(segments["ids"]) == 4 < len(segments["text"])


def test_logprobs_around_a_tool_call_are_those_of_transformers(rollq, redis_server, vllm, weights):
    sampling = {"max_tokens": 48, "temperature": 0.5}
    run = one_group(rollq, redis_server, vllm, copycat(rollq, "heart", 2), 4, sampling=sampling)
    run.complete(timeout=PATIENCE)
    rollouts = rollouts_of(run)
    assert any(len(rollout["completion"]) == 3 for rollout in rollouts)
    found = errors(weights[0], [segment for rollout in rollouts for segment in rollout["segments"]])
    print(sum(map(len, found)), "logprobs, with errors of up to", max(map(max, found)))
    assert len(found) == 4 and max(map(max, found)) < TOLERANCE


def test_ids_that_outgrow_the_context_truncate_the_rollout(rollq, redis_server, vllm):
    (rollq.cwd / "flood.py").write_text(FLOOD)
    sampling = {"extra_body": {"structured_outputs": {"choice": ["yes"]}}}
    run = one_group(rollq, redis_server, vllm, {"id": "flood.py"}, sampling=sampling)
    run.complete(timeout=PATIENCE, env={"PYTHONPATH": ROOT / "client"})
    assert [rollout["stop"] for rollout in rollouts_of(run)] == ["context"]


def test_a_reply_goes_on_under_new_weights(rollq, redis_server, vllm, weights):
    sampling = {"max_tokens": 64, "temperature": 0}
    run = one_group(
        rollq,
        redis_server,
        vllm,
        story(rollq),
        sampling=sampling,
        max_steps=2,
        max_async_level=0,
    )
    process = run.start("-w", 1)
    process.wait_for(lambda: run.is_full(1), "step 1", PATIENCE)
    before = vllm.generated()
    run.announce(1)
    with vllm.paused_after(process, before + 16):
        vllm.load(weights[1])
    process.wait_for(lambda: run.is_full(2), "step 2", PATIENCE)
    run.announce(2)
    process.wait()
    whole, joined = rollouts_of(run)
    assert joined["usage"]["output_tokens"] == 64 and vllm.generated() - before <= 64 + 1
    (old,), (new,) = (errors(folder, joined["segments"]) for folder in weights)
    cut = next(at for at, error in enumerate(old) if error > TOLERANCE)
    assert 16 <= cut < 64 and max(new[cut:]) < TOLERANCE < max(new[:cut])
    start = len(ids_of(whole["segments"][0])) - 64
    text = json.loads(vllm.ask("/detokenize", {"tokens": ids_of(joined["segments"][0])[start:]}))
    assert joined["completion"][0]["content"] == text["prompt"]


def test_a_tool_call_goes_on_through_two_aborts(rollq, redis_server, tmp_path_factory, weights):
    query = "the effect of a daily walk on the resting heart rate of older people in small towns"
    env = copycat(rollq, query, 1)
    scratch = tmp_path_factory.mktemp("vllm")
    with Vllm(scratch, weights[0], "--enable-scale-out", VLLM_SERVER_DEV_MODE="1") as vllm:
        sampling = {"max_tokens": 128, "temperature": 0}
        run = one_group(rollq, redis_server, vllm, env, sampling=sampling)
        process = run.start("--no-trainer", "-w", 1)
        for tokens in (10, 25):
            with vllm.paused_after(process, tokens):
                process.wait_for(lambda: "HTTP 503" in process.log, "a refusal")
        process.wait(timeout=PATIENCE)
        (rollout,) = rollouts_of(run)
        assert vllm.process.out.count("/derender HTTP") == 3
        assert vllm.generated() <= rollout["usage"]["output_tokens"] + 8  # Probes take one each.
    (made,) = rollout["completion"][0]["tool_calls"]
    assert json.loads(made["function"]["arguments"]) == {"query": query}
    assert max(errors(weights[0], rollout["segments"])[0]) < TOLERANCE
