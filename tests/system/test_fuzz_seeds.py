"""The fuzz targets, on their seeds and on seeded mutations of those."""

import runpy
import sys

import pytest

from harness import BINARY, ROOT, made_python

SEEDS = runpy.run_path(str(ROOT / "tests/fuzz/seeds.py"))
MUTATIONS = {"pattern": 300, "host": 500, "reply": 500}


@pytest.mark.parametrize("target", SEEDS["SEEDS"])
def test_prefixes_and_mutations_of_every_seed_keep_the_invariants(rollq, tmp_path, target):
    SEEDS["write"](tmp_path)
    program = BINARY.parent / f"tests/fuzz/fuzz_{target}"
    seeds = (tmp_path / target).iterdir()
    rollq.start_program(program, MUTATIONS.get(target, 2000), *seeds).wait(0)


def test_a_python_host_answers_every_line(rollq):
    script = ROOT / "tests/fuzz/fuzz_python_host.py"
    rollq.start_program(sys.executable, script, "--rounds", 500).wait(0)


def test_no_frame_of_an_openenv_server_gives_a_wrong_reward(rollq):
    script = ROOT / "tests/fuzz/fuzz_openenv.py"
    rollq.start_program(made_python("openenv"), script, "--rounds", 1000).wait(0)
