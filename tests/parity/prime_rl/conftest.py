"""These need prime-rl's source and PyTorch, so only `./run prime-rl-test` runs them."""

import os
from pathlib import Path

import pytest

PYTHON = os.environ.get("ROLLQ_PRIME_RL_PYTHON")
REVISION = "559b44772e471d1538537b8805cc77f3824a5e64"

collect_ignore_glob = [] if PYTHON else ["*"]


@pytest.fixture(scope="session")
def prime_rl_path(checkout):
    return lambda path: checkout("PrimeIntellect-ai/prime-rl", REVISION, path)


@pytest.fixture
def start_theirs(rollq, prime_rl_path):
    """start_theirs(script, *arguments, **variables) runs a script of this folder on their code."""
    sources = [prime_rl_path("src"), prime_rl_path("packages/prime-rl-configs/src"), rollq.cwd]
    env = {
        "PYTHONPATH": os.pathsep.join(map(str, sources)),
        "WANDB_MODE": "disabled",
        "HF_HUB_OFFLINE": 1,
        "HF_HUB_DISABLE_TELEMETRY": 1,
        "TORCHDYNAMO_DISABLE": 1,
        "OMP_NUM_THREADS": 1,
        "GLOO_SOCKET_IFNAME": "lo",
    }

    def start(script, *arguments, **variables):
        path = Path(__file__).with_name(script)
        return rollq.start_program(PYTHON, path, *arguments, env=env | variables)

    return start
