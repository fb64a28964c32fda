"""Makes each case in tests/unit/test_NAME.c a pytest test, run in a process of its own."""

import os
import re
import subprocess
import tempfile

import pytest

from harness import BINARY, SANITIZER_REPORT

CASE = re.compile(r"\bcmocka_unit_test\w*\(\s*(\w+)")
TIMEOUT = 300


def pytest_collect_file(parent, file_path):
    if file_path.match("unit/test_*.c"):
        return Program.from_parent(parent, path=file_path)
    return None


class Program(pytest.File):
    def collect(self):
        names = dict.fromkeys(CASE.findall(self.path.read_text()))
        if not names:
            raise self.CollectError(f"{self.path.name} lists no cmocka_unit_test")
        return [Case.from_parent(self, name=name) for name in names]


class Case(pytest.Item):
    def runtest(self):
        program = BINARY.parent / "tests" / self.path.stem
        if not program.exists():
            pytest.fail(f"{program} is not built; list it in tests/meson.build", pytrace=False)
        with tempfile.TemporaryDirectory() as folder:
            # cmocka 1.1 ignores the filter and runs every case, which is only slower.
            result = subprocess.run(
                [program],
                env=os.environ | {"CMOCKA_TEST_FILTER": self.name, "TMPDIR": folder},
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                timeout=TIMEOUT,
            )
        output = result.stdout.decode(errors="replace")
        verdict = re.search(rf"\[ +(OK|SKIPPED) +\] {self.name}$", output, re.MULTILINE)
        if result.returncode or not verdict or SANITIZER_REPORT.search(output):
            pytest.fail(f"status {result.returncode}\n{output}", pytrace=False)
        if verdict[1] == "SKIPPED":
            pytest.skip("skipped by the case itself")

    def reportinfo(self):
        return self.path, 0, self.name
