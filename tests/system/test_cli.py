import re

import pytest

from pipeline import write_run_file


def test_the_version_goes_to_stdout(rollq):
    assert re.fullmatch(r"rollq \d+\.\d+\.\d+\n", rollq("--version").stdout)


def test_no_command_is_wrong_usage(rollq):
    result = rollq(status=2)
    assert "Usage: rollq COMMAND" in result.stderr
    assert result.stdout == ""


def test_an_unknown_command_is_named(rollq):
    assert 'unknown command "frobnicate"' in rollq("frobnicate", status=2).stderr


@pytest.mark.parametrize(("typed", "meant"), [("stauts", "status"), ("env shwo", "env show")])
def test_a_mistyped_command_gets_the_nearest(rollq, typed, meant):
    assert f"did you mean `rollq {meant}`?" in rollq(*typed.split(), status=2).stderr


@pytest.mark.parametrize(
    "command", ["env list", "keygen", "run run.toml --check", "broker run.toml --check"]
)
def test_results_that_cannot_be_written_are_a_failure(rollq, command):
    write_run_file(rollq.cwd / "run.toml")
    process = rollq.start_program("sh", "-c", f'"$0" {command} >/dev/full', rollq.binary)
    process.wait(1)
    assert "cannot write the results" in process.log
