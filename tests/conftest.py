"""Fixtures for system tests. What they are built from is in tests/support/."""

import gc
import os
import re
import signal
from pathlib import Path

import pytest

from harness import ROOT, Rollq, made_python
from mock_model import MockModel
from redis_cluster import RedisCluster
from servers import RedisServer, Sim
from trouble import HeldModel
from weights_model import WeightsModel

RELEASES = re.sub("#.*", "", (ROOT / "tests/releases.txt").read_text()).split()


def pytest_collection_finish():
    gc.freeze()  # Or else every full collection would walk through all the tests.


@pytest.fixture
def rollq(tmp_path, tmp_path_factory):
    """The program in $ROLLQ_BINARY. A sanitizer report from any of its processes fails the test."""
    runner = Rollq(tmp_path, tmp_path_factory.mktemp("processes"))
    yield runner
    runner.close()


@pytest.fixture(params=RELEASES, ids=lambda commit: commit[:7])
def released(request, tmp_path, tmp_path_factory):
    """Like `rollq` and in the same folder, but each released program in turn."""
    binary = ROOT / "build-releases" / request.param / "rollq"
    if not binary.exists():
        pytest.skip(f"release {request.param[:7]} is not built; `./run releases` needs git history")
    runner = Rollq(tmp_path, tmp_path_factory.mktemp("processes"), binary)
    yield runner
    runner.close()


@pytest.fixture(scope="session")
def shared():
    """The folder of real data sets (data/) and recorded cases (cases/)."""
    folder = os.environ.get("ROLLQ_TEST_DATA")
    if not folder:
        pytest.skip("ROLLQ_TEST_DATA is not set")
    return Path(folder).resolve()


@pytest.fixture
def use_python(rollq):
    """use_python(name) gives hosts the Python of tests/pythons/NAME.txt, and returns its path."""

    def use(name):
        rollq.env["ROLLQ_PYTHON"] = path = made_python(name)
        return path

    return use


@pytest.fixture
def start_redis(tmp_path_factory):
    """start_redis(*extra_args, program=None, password=None) gives a running RedisServer."""
    servers = []

    def start(*extra_args, **options):
        servers.append(RedisServer(tmp_path_factory.mktemp("redis"), extra_args, **options))
        servers[-1].start()
        return servers[-1]

    yield start
    for server in servers:
        server.kill()


@pytest.fixture
def redis_server(start_redis):
    return start_redis()


@pytest.fixture
def start_cluster(tmp_path_factory):
    """start_cluster(*extra_args, **options) gives a running RedisCluster."""
    clusters = []

    def start(*extra_args, **options):
        clusters.append(RedisCluster(tmp_path_factory.mktemp("cluster"), extra_args, **options))
        clusters[-1].start()
        return clusters[-1]

    yield start
    for cluster in clusters:
        cluster.kill()


@pytest.fixture(params=["default", "redis-7"])
def any_server(request):
    """The program of each kind of server in turn, for `program=`."""
    if request.param == "redis-7" and "ROLLQ_TEST_REDIS_7" not in os.environ:
        pytest.skip("ROLLQ_TEST_REDIS_7 is not set")
    return os.environ["ROLLQ_TEST_REDIS_7"] if request.param == "redis-7" else None


@pytest.fixture
def start_sim(rollq):
    """start_sim(*flags) gives a running Sim. One still running at the end must stop cleanly."""
    sims = []

    def start(*flags):
        sims.append(Sim(rollq, flags))
        return sims[-1]

    yield start
    for sim in sims:
        if sim.process.running:
            sim.process.signal(signal.SIGCONT)
            sim.process.stop()


@pytest.fixture
def start_model():
    """start_model(handler, **options) gives a running MockModel. A handler must not raise.
    `like` is a subclass to start instead."""
    models = []

    def start(*arguments, like=MockModel, **options):
        models.append(like(*arguments, **options))
        models[-1].start()
        return models[-1]

    yield start
    for model in models:
        model.stop()
    for model in models:
        if model.failures:
            raise model.failures[0]


@pytest.fixture
def prime_server():
    """A stand-in for prime-rl's inference server."""
    model = WeightsModel("prime")
    model.start()
    yield model
    model.stop()
    assert not model.failures


@pytest.fixture
def held(start_model):
    """A model that holds its replies until it is opened."""
    model = HeldModel(start_model)
    yield model
    model.open()
