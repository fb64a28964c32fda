"""The wheel and the light client are described apart, and must agree."""

import pytest
import tomllib

from harness import ROOT

WHEEL, CLIENT = (
    tomllib.loads((folder / "pyproject.toml").read_text())["project"]
    for folder in (ROOT, ROOT / "client")
)


@pytest.mark.parametrize("key", ["name", "version", "requires-python", "optional-dependencies"])
def test_the_wheel_and_the_light_client_agree(key):
    assert WHEEL[key] == CLIENT[key]


def test_the_wheel_adds_only_duckdb_to_the_dependencies():
    shared = [name for name in WHEEL["dependencies"] if not name.startswith("duckdb-cli")]
    assert shared == CLIENT["dependencies"]


def test_the_wheel_has_the_programs_version(rollq):
    assert rollq("--version").stdout.split()[1] == WHEEL["version"]


@pytest.mark.parametrize("extra, python", {"hosts": "0.3", "tasksets": "0.4"}.items())
def test_the_extras_name_the_verifiers_that_is_tested(extra, python):
    tested = (ROOT / f"tests/pythons/verifiers-{python}.txt").read_text().split()[0]
    assert tested in [name.partition(";")[0] for name in WHEEL["optional-dependencies"][extra]]
