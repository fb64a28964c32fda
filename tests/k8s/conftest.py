"""Collected only under `./run k8s-test`, which makes the namespaces that these tests need."""

import os
import shutil
from pathlib import Path

import pytest
from cluster import Cluster

from harness import ROOT

WORK = os.environ.get("ROLLQ_K8S_WORK")
collect_ignore_glob = [] if WORK else ["*"]


@pytest.fixture(scope="session")
def work():
    return Path(WORK)


@pytest.fixture(scope="session")
def cluster():
    logs = ROOT / "outputs/k8s-test"
    shutil.rmtree(logs, ignore_errors=True)
    logs.mkdir(parents=True)
    running = Cluster(logs)
    yield running
    running.stop()
