"""Tab completes commands, flags, environments and files, in real shells."""

import os
import select
import shutil
import subprocess

import pytest

from harness import wait_until
from help_pages import commands_in, examples_in, flags_in, pages

# What is typed before Tab, and the last word afterwards.
CASES = {
    "rollq doc": "doctor",
    "rollq env ch": "check",
    "rollq run --no-t": "--no-trainer",
    "rollq eval Who": "WhoDunItHolmes",
    "rollq eval -b http://host:1/v1 -a '{\"a\": 1}' --shuffle contr": "contract-nli-env",
    "rollq eval my": "my env.toml",
    "rollq score ai2-arc sav": "saved.jsonl",
    "rollq worker --keys sa": "safe",
    "rollq worker --keys=sa": "--keys=safe",
    "rollq env show --split e": "eval",
    "rollq sim --dialect=sg": "--dialect=sglang",
    "rollq sim --model sav": "sav",
    "bin/rollq completion z": "zsh",
}
SHELLS = {
    "bash": ["--norc", "--noprofile"],
    "zsh": ["--no-rcs"],
    "fish": ["--no-config", "--features", "no-query-term"],
}
# Ctrl-A, then a command that prints each word of the line.
RECORD = "\x01printf '%s\\n' \x05 >line; mv line words\r"


def offers(rollq, *words):
    return [line.split("\t")[0] for line in rollq("__complete", *words).stdout.splitlines()]


def test_it_offers_just_the_commands_and_flags_of_each_help(rollq):
    for command, page in pages().items():
        names = commands_in(page) or flags_in(page)
        assert offers(rollq, *command, "" if commands_in(page) else "-") == [*names, "--help"]


def test_asking_runs_nothing_and_mistakes_are_passed_over(rollq):
    assert offers(rollq, "env", "init", "name", "--py") == ["--python"]
    assert offers(rollq, "keygen", "") == [":folders"]
    assert offers(rollq, "eval", "--nonsense", "-n", "x", "--help", "ai2") == ["ai2-arc", ":files"]
    assert offers(rollq, "eval", "ai2-arc", "-R", "") == [":files"]
    assert offers(rollq, "eval", "ai2-arc", "-R", "--js") == ["--json"]
    assert offers(rollq, "nonsense", "") == offers(rollq, "sim", "x=y") == []
    assert offers(rollq, "sim", "=") == offers(rollq, "sim", "-=") == []
    assert not list(rollq.cwd.iterdir())


def test_another_shell_is_refused(rollq):
    assert "give bash, zsh or fish" in rollq("completion", "csh", status=2).stderr


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes_in_a_real_shell(rollq, tmp_path, shell):
    if not shutil.which(shell):
        pytest.skip(f"there is no {shell}")
    for folder in "bin", "safe":
        (tmp_path / folder).mkdir()
    for name in "my env.toml", "saved.jsonl":
        (tmp_path / name).touch()
    (tmp_path / "bin/rollq").symlink_to(rollq.binary)
    env = {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}", "HOME": tmp_path, "TERM": "xterm"}
    (example,) = (line for line in examples_in(pages()["completion",]) if f" {shell}" in line)
    ours, theirs = os.openpty()
    words, shown = tmp_path / "words", bytearray()

    def has_recorded():
        if select.select([ours], [], [], 0)[0]:
            shown.extend(os.read(ours, 65536))
        return words.exists()

    def last_word(keys):
        os.write(ours, (keys + RECORD).encode())
        wait_until(has_recorded, lambda: f"{shell}, which showed {shown[-2000:]}")
        word = words.read_text().splitlines()[-1]
        words.unlink()
        return word.removesuffix("/")

    command = ["setsid", "--ctty", shell, *SHELLS[shell], "-i"]
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
    with subprocess.Popen(command, cwd=tmp_path, env=env, **streams) as process:
        try:
            os.write(ours, f"{example.partition('#')[0]}; echo >words\r".encode())
            wait_until(has_recorded, lambda: f"{shell}, which showed {shown[-2000:]}")
            words.unlink()
            assert {typed: last_word(f"{typed}\t") for typed in CASES} == CASES
        finally:
            process.kill()
    os.close(ours)
    os.close(theirs)
