"""Every RL file in prime-rl's configs/ and examples/."""

import json
import re
from collections import Counter

import pytest
import tomllib
from test_tasksets_public import public  # noqa: F401

from rollq.prime_rl import BadSetup, read_setup


@pytest.fixture
def files(prime_rl_path):
    paths = [path for top in ("configs", "examples") for path in prime_rl_path(top).rglob("*.toml")]
    return sorted(path for path in paths if "orchestrator" in tomllib.loads(path.read_text()))


def test_the_bridge_reads_what_their_launcher_does(rollq, start_theirs, files, monkeypatch):
    monkeypatch.chdir(rollq.cwd)
    process = start_theirs("their_launcher.py", *files)
    process.wait(timeout=300)
    for path, theirs in json.loads(process.out).items():
        plain = {"run.name": "given", "model.vlm": "None", "orchestrator.algo.type": "grpo"}
        plain |= {"trainer.enable_router_replay": False}
        if theirs.pop("broadcast") != "filesystem":
            with pytest.raises(BadSetup, match="weight_broadcast.type"):
                read_setup(path, plain)
            plain |= {"weight_broadcast.type": "filesystem"}
        ours = json.loads(json.dumps(vars(read_setup(path, plain)), default=str))
        assert {key: ours[key] for key in theirs} == theirs, path


def test_each_loads_or_is_refused_for_the_reason_in_the_docs(rollq, files, public):  # noqa: F811
    def outcome(path):
        result = rollq("run", path, "--check", status=None, timeout=300)
        if "has no package" in result.stderr:
            return "taskset not installed"
        refused = re.search(r"error: .*?:\d+: `[^`]*?(\w+\.\w+)`", result.stderr)
        return refused[1] if refused else result.stdout.split(".toml ")[-1].strip()

    assert Counter(map(outcome, files)) == {
        "is valid": 19,
        "taskset not installed": 8,
        "algo.type": 11,
        "algo.length_penalty": 5,
        "model.vlm": 1,
        "renderer.thinking_retention": 1,
        "curriculum.gates": 1,
        "train.source": 1,
    }
