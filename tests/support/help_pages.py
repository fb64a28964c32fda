"""The program's commands, flags and examples, as its --help gives them."""

import functools
import re
import subprocess

from harness import BINARY


def section(page, title):
    return "".join(re.findall(rf"^{title}:\n((?:  .*\n)+)", page, re.MULTILINE))


def commands_in(page):
    return [line.split()[0] for line in section(page, "Commands").splitlines()]


def examples_in(page):
    return [line.strip() for line in section(page, "Examples?").splitlines()]


def flags_in(page):
    """By each flag's long name, the name of its value and its explanation."""
    entries = re.split(r"^  (?:-\w, | {4})(?=--)", section(page, "Options"), flags=re.MULTILINE)
    parts = (re.match(r"(\S+)(.*?)\s{2,}(.*)", entry, re.DOTALL).groups() for entry in entries[1:])
    return {name: (value.strip(), " ".join(text.split())) for name, value, text in parts}


@functools.cache
def pages(command=()):
    """By the words of each command, at any depth; the program's own is under ()."""
    page = subprocess.check_output([BINARY, *command, "--help"], text=True)
    found = {command: page}
    for name in commands_in(page):
        found |= pages((*command, name))
    return found
