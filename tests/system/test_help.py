"""Every --help explains its flags, and has examples that work."""

import json
import shutil

from evaluating import saved_folder
from harness import free_port, made_python, tcp_address
from help_pages import commands_in, examples_in, flags_in, pages

# In the order in which they make what the next ones use. test_completion.py runs `completion`'s.
STORY = ["env init", "env list", "env show", "env check", "env", "keygen", "doctor", "eval"]
STORY += ["compare", "run", "status", "audit", "export", "score", "track", "rewind"]
SERVICES = ["sim", "broker", "worker"]


def test_every_command_has_an_example_of_itself_and_every_value_a_default():
    assert {" ".join(command) for command in pages()} == {"", "completion", *STORY, *SERVICES}
    for command, page in pages().items():
        assert max(map(len, page.splitlines())) <= 100, command
        if command:
            assert examples_in(page), command
        for example in examples_in(page):
            assert " ".join(["rollq", *command]) in example
        for name, (value, text) in flags_in(page).items():
            assert text and (not value or "(default" in text), (command, name)
        if not commands_in(page):
            assert page.split("\n", 1)[0].count("[options]") == bool(flags_in(page))


def test_every_example_works(rollq, redis_server):
    port, address = free_port(), tcp_address(free_port())
    (rollq.cwd / "bin").mkdir()
    (rollq.cwd / "bin/rollq").symlink_to(rollq.binary)
    rollq.env["PATH"] = f"{rollq.cwd}/bin:{rollq.env['PATH']}"
    rollq.env["ROLLQ_PYTHON"] = made_python("track")
    own_addresses = {
        "8000": str(port),
        "redis://localhost": f"{redis_server.url} --bind {address}",
        "tcp://127.0.0.1:5570": address,
        "--delay 500": "--delay 1",
    }

    def start(example):
        for usual, own in own_addresses.items():
            example = example.replace(usual, own)
        return rollq.start_program("bash", "-o", "pipefail", "-c", example)

    def examples_of(command):
        return examples_in(pages()[tuple(command.split())])

    (sim,) = map(start, examples_of("sim"))
    sim.wait_for(lambda: sim.out, "its URL")
    for command in STORY:
        if command == "compare":
            saved = saved_folder(rollq)
            shutil.copy(saved / "results.jsonl", rollq.cwd)
            for path in examples_of(command)[0].split()[2:]:
                shutil.copytree(saved, rollq.cwd / path)
        for example in examples_of(command):
            start(example).wait()
    for process in [*map(start, examples_of("broker") + examples_of("worker"))]:
        process.wait()
    assert len(list(map(json.loads, (rollq.cwd / "groups.jsonl").open()))) == 16
    assert list(rollq.cwd.glob("runs/capitals/**/events.*"))
