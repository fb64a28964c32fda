"""The rules of docs/architecture.md about which code may know of which."""

import graphlib
import re
from collections import defaultdict
from pathlib import PurePosixPath

import pytest

from harness import ROOT

FOLDERS = ("base", "broker", "cli", "envs", "proto", "sim", "worker")
FILES = {
    str(path.relative_to(ROOT)): path.read_text()
    for folder in FOLDERS
    for path in (ROOT / folder).rglob("*")
    if path.suffix in (".c", ".cpp", ".h", ".def", ".lua")
}
INCLUDES = [
    (name, header)
    for name, text in FILES.items()
    for header in re.findall(r'^#include "(.*)"', text, re.MULTILINE)
    if header in FILES
]
RAW_REDIS = re.compile(
    r"redisReply|hiredis|\bRESP\(|\bresp_\w+|\bredis_(?:call|send_\w+|script)\(|redis\.call"
    r"|rollq:\{|proto/store/calls\.h"
)


def test_only_the_store_builds_keys_or_reads_replies():
    users = {name for name, text in FILES.items() if RAW_REDIS.search(text)}
    assert "proto/store/calls.c" in users
    assert {name for name in users if not name.startswith(("proto/store/", "base/net/"))} == set()


PARTS = {
    "modules": lambda path: re.sub(r"\.(c|cpp|h)$", "", str(path)),
    "folders": lambda path: str(path.parent),
    "libraries": lambda path: path.parts[0],
}


@pytest.mark.parametrize("part_of", PARTS.values(), ids=PARTS)
def test_includes_form_no_cycle(part_of):
    uses = defaultdict(set)
    for pair in INCLUDES:
        user, used = (part_of(PurePosixPath(name)) for name in pair)
        if user != used:
            uses[user].add(used)
    assert len(uses) > 3
    try:
        graphlib.TopologicalSorter(uses).prepare()
    except graphlib.CycleError as error:
        pytest.fail(" includes ".join(reversed(error.args[1])))


def test_no_generic_code_includes_bio_search():
    folder = "envs/bio_search/"
    users = {name for name, header in INCLUDES if header.startswith(folder)}
    assert users and {name for name in users if not name.startswith(folder)} == set()
