import re
import time

import pytest

from custom_envs import write_env
from env_commands import score
from mock_model import error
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


def test_score_retries_a_scorer_as_a_run_does(rollq, start_model):
    times = []

    def scorer(body, headers):
        times.append(time.monotonic())
        # The first request only checks that the scorer is there.
        return error(409, "busy", {"Retry-After": 1}) if len(times) == 2 else 0.5

    server = start_model(None, routes={"/score": scorer})
    reward = {"type": "http", "url": f"http://127.0.0.1:{server.port}/score"}
    (result,) = score(rollq, write_env(rollq.cwd, reward=[reward]), ["A"], {"answer": "A"})
    assert result["reward"] == 0.5 and times[2] - times[1] > 0.95
