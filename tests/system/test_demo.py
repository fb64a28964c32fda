import re
import signal
import sys
from pathlib import Path

import pytest

from harness import ROOT, free_port, wait_until


@pytest.fixture
def start_demo(rollq, tmp_path):
    """Nothing can be downloaded or installed: the Hub's address is a closed port."""
    env = {
        "PYTHONPATH": f"{ROOT}/tools:{ROOT}/client",
        "ROLLQ_BINARY": rollq.binary,
        "ROLLQ_PIXI": "false",
        "TMPDIR": tmp_path,
        "HF_ENDPOINT": f"http://127.0.0.1:{free_port()}",
    }
    return lambda *args: rollq.start_program(sys.executable, "-m", "demo", *args, env=env)


def processes_working_in(folder):
    def works_there(process):
        try:
            return (process / "cwd").readlink().is_relative_to(folder)
        except OSError:
            return False

    return {process.name for process in Path("/proc").glob("[0-9]*") if works_there(process)}


def test_it_shows_its_stages_the_stream_and_commands_that_work(
    rollq, start_demo, start_sim, tmp_path
):
    demo = start_demo("--sim", "--data", "sample")
    demo.wait()
    assert re.search(r"assistant +calls \w+ \{.*\n(.*\n)*  tool ", demo.out)
    rows = re.findall(r"^  (\d-\d) +\w+ +([01 ]+)$", demo.out, re.MULTILINE)
    assert [entry for entry, _ in rows] == [f"{s}-{i}" for s in (1, 2) for i in range(2)]
    rewards = [int(reward) for _, row in rows for reward in row.split()]
    assert f"result     mean reward {sum(rewards) / 16:.2f} over 16 rollouts" in demo.out
    assert [line[:11].strip() for line in demo.log.splitlines()] == ["model", "data", "run"]
    assert not processes_working_in(tmp_path)

    steps, _, again = demo.out.partition("What to try next:")[2].rstrip().rpartition("\n")
    assert f"{ROOT}/run demo -b" in again and "../" not in steps
    steps = steps.replace("http://localhost:8000/v1", start_sim().url)
    pasted = rollq.start_program("bash", "-ec", steps)
    pasted.wait()
    assert "WhoDunItHolmes" in pasted.out and "capitals/env.toml" in pasted.out


def test_it_says_so_and_goes_on_without_a_model_or_data(start_demo):
    demo = start_demo()
    demo.wait()
    assert re.search(r"PubMedQA.*\n.*uses the invented sample:\n +rollq: .*127\.0\.0\.1", demo.log)
    assert re.search(r"llama.cpp could not .* uses the simulator:", demo.log)
    assert "over 16 rollouts" in demo.out


def test_it_uses_any_openai_compatible_server(start_demo, start_sim):
    sim = start_sim("--dialect", "openai", "--model", "theirs")
    demo = start_demo("-b", sim.url, "--data", "sample")
    demo.wait()
    assert "bio-search-l2 on theirs" in demo.log
    assert "over 16 rollouts" in demo.out


def test_it_never_falls_back_from_what_the_user_gave(start_demo, tmp_path):
    (tmp_path / "empty.json").write_text("{}")
    for args, status, message in [
        (["--sim", "--data", "missing.json"], 2, "missing.json does not exist"),
        (["--sim", "--data", "empty.json"], 2, "empty.json"),
        (["-b", f"http://127.0.0.1:{free_port()}/v1", "--data", "sample"], 1, "Check -b"),
    ]:
        demo = start_demo(*args)
        demo.wait(status)
        assert message in demo.log
        assert "Traceback" not in demo.log
        assert demo.out == ""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_no_process_outlives_it(start_demo, start_sim, tmp_path, number):
    sim = start_sim("--delay", 600_000)
    others = processes_working_in(tmp_path)
    demo = start_demo("-b", sim.url, "--data", "sample")
    # The demo, Redis, `rollq run`, the broker and two workers.
    demo.wait_for(lambda: len(processes_working_in(tmp_path) - others) >= 6, "its processes")
    demo.signal(number)
    demo.wait(None)
    wait_until(lambda: processes_working_in(tmp_path) == others, "the end of its processes")
