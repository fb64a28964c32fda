"""rollq as its users get it. This builds from nothing, so only `./run install-test` runs it."""

import os
import re
import shutil
import ssl
import subprocess
import sys
import zipfile

import pytest

from custom_envs import PARITY_FILES
from harness import ROOT, Rollq
from mock_model import MockModel
from servers import Sim

pytestmark = pytest.mark.skipif(
    not os.environ.get("ROLLQ_INSTALL_TEST"), reason="run by ./run install-test"
)

SYSTEM_BUNDLE = "/etc/ssl/certs/ca-certificates.crt"
RUN_FILE = """
model = "sim"
max_steps = 3
batch_size = 16
rollouts_per_example = 4
env = [{ id = "parity.toml" }]
"""
TRAINER = """
import sys, rollq
assert rollq.__file__.startswith(sys.argv[2])
feed = rollq.Feed(sys.argv[1], "job")
for batch in feed:
    print(batch.step, len(batch.groups))
    feed.announce(batch.step)
"""


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Holds installed/, unpacked/ and the wheel's files in python/, but no longer the clone."""
    folder = tmp_path_factory.mktemp("home")
    clone = folder / "clone"
    subprocess.run(["git", "clone", "--quiet", ROOT.as_uri(), clone], check=True)
    # Without this checkout's toolchain, whose variables name its folder.
    env = {k: v for k, v in os.environ.items() if str(ROOT) not in v}
    env = {k: v for k, v in env.items() if not k.startswith(("PIXI_", "CONDA_"))}
    env["PATH"] = ":".join(p for p in os.get_exec_path() if str(ROOT / ".pixi") not in p)
    (folder / "installed/lib/rollq").mkdir(parents=True)
    (folder / "installed/lib/rollq/from-an-older-release").touch()
    for task in ["install", "installed"], ["package"]:
        subprocess.run([clone / "run", *task], cwd=folder, env=env, check=True)
    (archive,) = clone.glob("dist/*.tar.gz")
    (folder / "unpacked").mkdir()
    subprocess.run(["tar", "xf", archive, "-C", folder / "unpacked", "--strip=1"], check=True)
    (wheel,) = clone.glob("dist/*.whl")
    zipfile.ZipFile(wheel).extractall(folder / "python")
    shutil.rmtree(clone)
    return folder


@pytest.fixture(params=["installed", "unpacked"])
def rollq(request, home, tmp_path, tmp_path_factory):
    runner = Rollq(tmp_path, tmp_path_factory.mktemp("processes"))
    runner.binary = home / request.param / "bin/rollq"
    runner.env = {"PATH": str(runner.binary.parent), "HOME": str(tmp_path)}
    yield runner
    runner.close()


@pytest.fixture
def https(tmp_path):
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout key.pem -out ca.pem"
    command += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "ca.pem", tmp_path / "key.pem")
    server = MockModel(lambda body, headers: "A", tls=tls)
    server.start()
    yield server
    server.stop()


def test_a_whole_job_runs_with_the_bundled_valkey_and_duckdb(rollq, home):
    for name, text in (PARITY_FILES | {"job.toml": RUN_FILE}).items():
        (rollq.cwd / name).write_text(text)
    job = rollq.start("run", "job.toml", "-b", Sim(rollq, []).url)
    url = job.wait_for(lambda: re.search(r"started Redis at (\S+),", job.log), "Redis")[1]
    python = home / "python"
    trainer = rollq.start_program(
        sys.executable, "-c", TRAINER, url, python, env={"PYTHONPATH": python}
    )
    trainer.wait()
    assert trainer.out == "1 4\n2 4\n3 4\n"
    job.wait()
    assert re.search(r"delivered +12\n", rollq("audit", "job").stdout)


def test_the_shipped_run_files_are_valid(rollq):
    file = rollq.binary.parents[1] / "share/rollq/configs/rl/ai2-arc.toml"
    assert "is valid" in rollq("run", file, "--check").stdout


def test_nothing_names_the_clone_or_is_left_from_before(rollq, home):
    for path in rollq.binary.resolve().parent.iterdir():
        contents = path.read_bytes()
        assert contents.startswith(b"\x7fELF") and bytes(home / "clone") not in contents, path


def reaches(server, rollq, purpose, under=(), **env):
    commands = {
        "inference": ["eval", "ai2-arc", "-a", '{"data": "sample"}', "-n1", "-r1", "-m", "mock"]
        + ["-b", server.url],
        "download": ["env", "show", "ai2-arc"],
    }
    env["HF_ENDPOINT"] = server.url.removesuffix("/v1")
    rollq.start_program(*under, rollq.binary, *commands[purpose], env=env).wait(status=None)
    return bool(server.all_requests)


@pytest.mark.parametrize("purpose", ["inference", "download"])
def test_https_trusts_ssl_cert_file(rollq, https, purpose):
    assert not reaches(https, rollq, purpose)
    assert reaches(https, rollq, purpose, SSL_CERT_FILE="ca.pem")


@pytest.mark.parametrize("purpose", ["inference", "download"])
def test_https_trusts_the_systems_bundle(rollq, https, purpose):
    script = f'{shutil.which("mount")} --bind ca.pem {SYSTEM_BUNDLE} && exec "$@"'
    private = [shutil.which("unshare"), "--map-root-user", "--mount", "/bin/sh", "-c", script, "-"]
    if subprocess.run([*private, "true"], cwd=rollq.cwd).returncode:
        pytest.skip(f"{SYSTEM_BUNDLE} cannot be replaced in a private mount namespace")
    assert reaches(https, rollq, purpose, under=private)
