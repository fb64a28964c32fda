"""./run, the build and the progress line say little, unless something fails."""

import os
import re
import select
import shutil
import subprocess

from harness import ROOT, wait_until
from pipeline import Run


def copy_to(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)


def write_script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def test_pixi_is_heard_only_when_it_fails(rollq, tmp_path):
    copy_to(tmp_path, "run")
    write_script(tmp_path / "tools/tasks/greet", 'echo "$GREETING"')
    write_script(
        tmp_path / "bin/pixi",
        'printf "first\\nsecond\\n" >&2; echo export GREETING=hello; exit "$STATUS"',
    )

    def run(status):
        env = {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}", "STATUS": status}
        process = rollq.start_program("./run", "greet", env=env)
        process.wait(status)
        return process.out, process.log

    assert re.fullmatch(r"toolchain .*\nfirst\nsecond\n", run(3)[1])
    out, log = run(0)
    assert out == "hello\n" and re.fullmatch(r"toolchain .*\n", log)
    write_script(tmp_path / ".pixi/envs/default/conda-meta/pixi", "")
    assert run(0) == ("hello\n", "")


def test_the_build_shows_one_line_and_what_its_tools_say(rollq, tmp_path):
    copy_to(tmp_path, "tools/tasks/build")
    (tmp_path / "meson.build").write_text(
        "project('p')\n"
        "custom_target(input: 'step', output: 'rollq', command: ['sh', '@INPUT@', '@OUTPUT@'])\n"
    )

    def build(status=0):
        process = rollq.start_program("tools/tasks/build", env={"ROLLQ_ROOT": tmp_path})
        process.wait(status)
        return process.out + process.log

    write_script(tmp_path / "step", "echo it is broken; exit 1")
    assert "it is broken" in build(status=1)
    write_script(tmp_path / "step", 'echo warning: look; touch "$1"')
    assert build() == "build      compiling in build/\nwarning: look\n"
    assert build() == ""


def test_the_time_left_appears_once_it_has_been_measured(rollq, redis_server, start_sim):
    run = Run(rollq, redis_server.url, start_sim("--delay", 100).url, max_steps=100_000)
    command = [rollq.binary, "run", run.file, "-b", run.base_url, "--redis", run.redis_url]
    command += ["--no-trainer", "-c", "2", "-w", "1"]
    ours, theirs = os.openpty()
    shown = bytearray()

    def has_estimate():
        if select.select([ours], [], [], 0)[0]:
            shown.extend(os.read(ours, 4096))
        return b" left" in shown

    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=rollq.env) as process:
        try:
            wait_until(has_estimate, lambda: f"an estimate in {shown[-500:]}")
        finally:
            process.terminate()
    os.close(ours)
    os.close(theirs)
    step, hours = re.search(rb"step (\d+)/[^\r]* (\d+)h\d\dm left", shown).groups()
    # Three rounds are three steps or more, and 100,000 steps take 11 hours at least.
    assert int(step) >= 3 and int(hours) >= 5


def test_a_trainer_that_has_announced_is_not_told_how(rollq, redis_server, start_sim):
    run = Run(rollq, redis_server.url, start_sim().url, max_steps=9)
    first = run.start("--workers", 1)
    first.wait_for_log("--no-trainer and a new --name")
    assert f'start it on the run "test" at {redis_server.url}' in first.log
    run.announce(1)
    first.stop(None)
    again = run.start("--workers", 1)
    again.wait_for_log("waiting for the trainer to announce the weights of step 2")
    again.stop(None)
    assert "HSET" not in again.log
