"""The fuzz targets, on their seeds cut at every byte."""

import runpy

import pytest

from harness import BINARY, ROOT

SEEDS = runpy.run_path(str(ROOT / "tests/fuzz/seeds.py"))


@pytest.mark.parametrize("target", SEEDS["SEEDS"])
def test_every_prefix_of_every_seed_keeps_the_invariants(rollq, tmp_path, target):
    SEEDS["write"](tmp_path)
    program = BINARY.parent / f"tests/fuzz/fuzz_{target}"
    rollq.start_program(program, *(tmp_path / target).iterdir()).wait(0)
