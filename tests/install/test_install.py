"""rollq as its users get it. This builds from nothing, so only `./run install-test` runs it."""

import compileall
import os
import re
import shutil
import ssl
import subprocess
import zipfile
from pathlib import Path

import pytest

from custom_envs import PARITY_FILES
from harness import ROOT, Rollq
from mock_model import MockModel
from servers import Sim

pytestmark = pytest.mark.skipif(
    not os.environ.get("ROLLQ_INSTALL_TEST"), reason="run by ./run install-test"
)

BUNDLES = ["installed", "unpacked", "wheel"]
WHEEL = "dist/rollq-*-py3-none-manylinux_2_28_x86_64.whl"
SYSTEM_BUNDLE = "/etc/ssl/certs/ca-certificates.crt"
RUN_FILE = """
model = "sim"
max_steps = 3
batch_size = 16
rollouts_per_example = 4
env = [{{ id = "{}" }}]
"""
TRAINER = """
import sys, rollq
assert rollq.__file__.startswith(sys.prefix)
feed = rollq.Feed(sys.argv[1], "job")
for batch in feed:
    print(batch.step, len(batch.groups))
    feed.announce(batch.step)
"""


def only(*forms):
    return pytest.mark.parametrize("form", forms)


def make_venv(folder, *requirements, env=None):
    """Of the system's Python. By default pip has nothing on PATH, so it can compile nothing."""
    subprocess.run([shutil.which("python3", path=os.defpath), "-m", "venv", folder], check=True)
    env = env or without_toolchain() | {"PATH": "/nowhere"}
    subprocess.run([folder / "bin/pip", "install", "--quiet", *requirements], env=env, check=True)


def without_toolchain():
    """The toolchain's variables name this checkout's folder."""
    env = {k: v for k, v in os.environ.items() if str(ROOT) not in v}
    env = {k: v for k, v in env.items() if not k.startswith(("PIXI_", "CONDA_"))}
    env["PATH"] = ":".join(p for p in os.get_exec_path() if str(ROOT / ".pixi") not in p)
    return env


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Holds a folder for each way of installing, and dist/, but no longer the clone."""
    folder = tmp_path_factory.mktemp("home")
    clone = folder / "clone"
    subprocess.run(["git", "clone", "--quiet", ROOT.as_uri(), clone], check=True)
    (folder / "installed/lib/rollq").mkdir(parents=True)
    (folder / "installed/lib/rollq/from-an-older-release").touch()
    compileall.compile_dir(clone / "client", quiet=1)  # As in a clone that has been used.
    for task in ["install", "installed"], ["package"], ["wheel"]:
        subprocess.run([clone / "run", *task], cwd=folder, env=without_toolchain(), check=True)
    (clone / "dist").rename(folder / "dist")
    shutil.rmtree(clone)

    (archive,) = folder.glob("dist/*.tar.gz")
    (folder / "unpacked").mkdir()
    subprocess.run(["tar", "xf", archive, "-C", folder / "unpacked", "--strip=1"], check=True)
    make_venv(folder / "client", *folder.glob("dist/*-py3-none-any.whl"))
    make_venv(folder / "wheel", *folder.glob(WHEEL))
    # This checkout's toolchain is the build dependencies.
    make_venv(folder / "git", f"git+{ROOT.as_uri()}", env=os.environ)
    return folder


@pytest.fixture(params=[*BUNDLES, "git"])
def form(request):
    return request.param


@pytest.fixture
def rollq(form, home, tmp_path, tmp_path_factory):
    """With nothing on PATH. `python` has the package."""
    runner = Rollq(tmp_path, tmp_path_factory.mktemp("processes"))
    runner.binary = home / form / "bin/rollq"
    runner.env = {"PATH": "/nowhere", "HOME": str(tmp_path)}
    runner.python = runner.binary.with_name("python3")
    if form in ("installed", "unpacked"):
        runner.python = runner.env["ROLLQ_PYTHON"] = home / "client/bin/python"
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


def run_job(rollq, run_file):
    job = rollq.start("run", run_file, "-b", Sim(rollq, []).url, "--name", "job")
    url = job.wait_for(lambda: re.search(r"started Redis at (\S+),", job.log), "Redis")[1]
    trainer = rollq.start_program(rollq.python, "-c", TRAINER, url)
    trainer.wait()
    assert trainer.out == "1 4\n2 4\n3 4\n"
    job.wait()
    assert re.search(r"delivered +12\n", rollq("audit", "job").stdout)


def run_csv_job(rollq):
    for name, text in (PARITY_FILES | {"job.toml": RUN_FILE.format("parity.toml")}).items():
        (rollq.cwd / name).write_text(text)
    run_job(rollq, "job.toml")


def test_a_whole_job_runs_on_a_csv_file(rollq):
    run_csv_job(rollq)


def test_a_whole_job_runs_on_a_python_environment(rollq):
    rollq("env", "init", "guess", "--python")
    (rollq.cwd / "job.toml").write_text(RUN_FILE.format("guess/guess.py"))
    run_job(rollq, "job.toml")


@only("installed")
def test_the_duckdb_command_that_pip_installs_serves_too(rollq, home):
    rollq.env["PATH"] = home / "wheel/bin"
    assert (home / "wheel/bin/duckdb").exists()
    run_csv_job(rollq)


@only("wheel")
def test_rollq_python_overrides_the_wheels_python(rollq, home):
    (rollq.cwd / "needy.py").write_text("import not_installed\n")
    other = home / "client/bin/python"
    for python, env in (rollq.python, {}), (other, {"ROLLQ_PYTHON": other}):
        complaint = rollq("env", "check", "needy.py", env=env, status=2).stderr
        assert f"{python} -m pip install not_installed" in complaint


@only("wheel")
def test_the_command_becomes_the_program_and_leaves_its_signals_alone(rollq, home):
    def ignored(process):
        return re.search(r"SigIgn:.*", Path(f"/proc/{process.pid}/status").read_text())[0]

    launched = Sim(rollq, []).process
    (program,) = home.glob("wheel/lib/*/site-packages/rollq/programs/rollq")
    assert Path(f"/proc/{launched.pid}/exe").samefile(program)
    rollq.binary = program
    assert ignored(launched) == ignored(Sim(rollq, []).process)
    launched.stop()


def test_the_wheel_has_the_whole_package_and_the_licences(home):
    (wheel,) = home.glob(WHEEL)
    names = set(zipfile.ZipFile(wheel).namelist())
    listing = ["git", "ls-tree", "-r", "--name-only", "HEAD:client", "rollq"]
    package = set(subprocess.check_output(listing, cwd=ROOT, text=True).split())
    shipped = {name for name in names if re.match("rollq/(?!programs/)", name)}
    assert shipped == package | {"rollq/__main__.py"}

    (index,) = (name for name in names if name.endswith("licenses/README"))
    bundled = re.findall(r"^(\S+) \S+: ", zipfile.Path(wheel, index).read_text(), re.MULTILINE)
    assert {"valkey-server", "libstdcxx", "tomlplusplus"} < set(bundled)
    assert {name.split("/")[2] for name in names if "/licenses/" in name} == {"README", *bundled}


def test_the_light_client_installs_from_git_without_the_program(tmp_path):
    url = f"git+{ROOT.as_uri()}#subdirectory=client"
    make_venv(tmp_path, url, env=without_toolchain())
    subprocess.run([tmp_path / "bin/python", "-Ic", "from rollq import Feed"], check=True)
    assert not (tmp_path / "bin/rollq").exists()


def test_the_shipped_run_files_are_valid(rollq):
    file = rollq.binary.parents[1] / "share/rollq/configs/rl/ai2-arc.toml"
    assert "is valid" in rollq("run", file, "--check").stdout


@only(*BUNDLES)
def test_nothing_names_the_clone_or_is_left_from_before(form, home):
    (library,) = (home / form / "lib").rglob("libzmq.so.*")
    for path in library.parent.iterdir():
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


@only(*BUNDLES)
@pytest.mark.parametrize("purpose", ["inference", "download"])
def test_https_trusts_the_systems_bundle(rollq, https, purpose):
    script = f'{shutil.which("mount")} --bind ca.pem {SYSTEM_BUNDLE} && exec "$@"'
    private = [shutil.which("unshare"), "--map-root-user", "--mount", "/bin/sh", "-c", script, "-"]
    if subprocess.run([*private, "true"], cwd=rollq.cwd).returncode:
        pytest.skip(f"{SYSTEM_BUNDLE} cannot be replaced in a private mount namespace")
    assert reaches(https, rollq, purpose, under=private)
