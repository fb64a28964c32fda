"""A whole run in real pods, with this test as its trainer.

The node has only loopback and no cgroups, and its kubelet may not mount. So pods use the host's
network and host aliases, the keys come from a folder on the node, and no resource limit applies.
"""

import base64
import contextlib
import json
import re
import urllib.request
import uuid
from pathlib import Path

import pytest
from cluster import PATIENCE, POD_LOGS, STATE, Namespace, apply, helm, run

from custom_envs import PARITY_FILES
from harness import BINARY, ROOT, Process
from redis_cluster import RedisCluster
from rollq import Feed

STEPS, GROUPS = 6, 8
RUN_FILE = f"""
model = "sim"
max_steps = {STEPS}
batch_size = {GROUPS * 4}
rollouts_per_example = 4

[[env]]
id = "parity.toml"
"""
SMALL = {"resources": {"requests": {"cpu": "10m", "memory": "64Mi"}}}


@pytest.fixture(scope="module")
def node(cluster, tmp_path_factory):
    cluster.add_node("localhost/rollq:test", "localhost/rollq:python")
    run(BINARY, "keygen", STATE / "keys")
    run("chmod", "-R", "a+rX", STATE / "keys")
    Process([BINARY, "sim", "--port=8000", "--delay=6000"], tmp_path_factory.mktemp("sim") / "sim")


@pytest.fixture
def job(node):
    """A namespace with a volume. Its pods are gone before the next test needs their ports."""
    namespace = Namespace(f"job-{uuid.uuid4().hex[:8]}", "privileged")
    provide_volume(namespace.name)
    yield namespace
    namespace.kubectl("delete", "deployments,statefulsets", "--all")
    namespace.wait(lambda: not namespace.pods(), "the end of every pod")


def install(job, tag, run_file, files, command="install", redis=None):
    """Pods share the node's loopback, with no DNS, and the kubelet cannot mount a Secret."""
    names = [f"job-{component}.{job.name}" for component in ("broker", "valkey")]
    values = {
        "image": {"repository": "localhost/rollq", "tag": tag, "pullPolicy": "Never"},
        "run": {"file": run_file, "files": files, "baseUrls": ["http://127.0.0.1:8000/v1"]},
        "keys": {"volume": {"hostPath": {"path": str(STATE / "keys")}}},
        "podSpec": {"hostNetwork": True, "hostAliases": [{"ip": "127.0.0.1", "hostnames": names}]},
        "worker": SMALL | {"replicas": 1, "concurrency": 16},
        "broker": SMALL,
        "valkey": SMALL,
    }
    helm(command, "--namespace", job.name, "job", values=values | {"redis": redis or {}})
    ready = [True] * (2 if redis else 3)
    job.wait(lambda: [is_ready(pod) for pod in job.pods()] == ready, "every probe to pass")
    return f"redis://:{secret(job, 'job-redis', 'REDIS_PASSWORD')}@127.0.0.1:6379"


def provide_volume(name):
    folder = STATE / name
    folder.mkdir()
    folder.chmod(0o777)
    spec = {
        "capacity": {"storage": "16Gi"},
        "accessModes": ["ReadWriteOnce"],
        "hostPath": {"path": str(folder)},
    }
    volume = {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}}
    apply(volume | {"spec": spec})


def is_ready(pod):
    return any(c["ready"] for c in pod["status"].get("containerStatuses", []))


def secret(job, name, key):
    text = job.kubectl("get", "secret", name, "-o", f"jsonpath={{.data.{key}}}").stdout
    return base64.b64decode(text).decode()


def wait_for_workers(job, count):
    def joined():
        pods = job.pods("worker")
        return len(pods) == count and all("joined the run" in job.log_of(p) for p in pods) and pods

    return job.wait(joined, f"{count} workers")


def free_the_workers_port(job):
    """Several workers on one loopback cannot share a port, so from here they have no probes."""
    args = job.pods("worker")[0]["spec"]["containers"][0]["args"]
    container = dict.fromkeys(["ports", "readinessProbe", "livenessProbe"])
    container |= {"name": "worker", "args": [a for a in args if not a.startswith("--http")]}
    patch = {"spec": {"template": {"spec": {"containers": [container]}}}}
    job.kubectl("patch", "deployment/job-worker", "--patch", json.dumps(patch))
    job.kubectl("rollout", "status", "deployment/job-worker")


def metric(name):
    with urllib.request.urlopen("http://127.0.0.1:9570/metrics", timeout=10) as reply:
        return float(re.search(rf"^{name}\S* (\S+)$", reply.read().decode(), re.M)[1])


def scale_down_while_busy(job, feed, workers):
    with contextlib.ExitStack() as stack:
        # The kubelet deletes a pod's log with the pod, so the files are opened beforehand.
        paths = [next(POD_LOGS.glob(f"*_{pod['metadata']['uid']}/*/0.log")) for pod in workers]
        files = [stack.enter_context(path.open()) for path in paths]
        feed.announce(2)
        job.wait(lambda: metric("rollq_demand_rollouts") == 2 * GROUPS * 4, "work for every worker")
        job.kubectl("scale", "deployment/job-worker", "--replicas=1")
        wait_for_workers(job, 1)
        return [file.read() for file in files]


def replace_pod(job, component):
    (old,) = job.pods(component)
    job.kubectl("delete", "pod", old["metadata"]["name"])
    job.wait(lambda: any(map(is_ready, job.pods(component))), f"a new {component}")


def containers(job):
    return {p["metadata"]["uid"]: p["status"]["containerStatuses"][0] for p in job.pods()}


def scale_up_and_down(job, feed):
    """Returns the first two steps."""
    free_the_workers_port(job)
    job.kubectl("scale", "deployment/job-worker", "--replicas=4")
    workers = wait_for_workers(job, 4)
    batches = [feed.take(step, timeout=PATIENCE) for step in (1, 2)]
    logs = scale_down_while_busy(job, feed, workers)
    assert sum("draining" in log for log in logs) == 3, logs
    assert not any("handing back" in log for log in logs), logs
    return batches


def assert_all_were_delivered(url, batches):
    groups = [group for batch in batches for group in batch.groups]
    assert len({(group.env, group.example) for group in groups}) == len(batches) * GROUPS
    audit = run(BINARY, "audit", "job", "--redis", url).stdout
    print(audit)
    assert f"{len(groups)} tasks admitted" in audit
    assert re.search(rf"delivered +{len(groups)}\n", audit)
    assert re.search(r"failed +0\n", audit)


def test_hosted_environments_lose_nothing_to_scaling(job):
    """One is a package in the image, and one a file of the release."""
    run_file = RUN_FILE.replace("parity.toml", 'countdown"\n[[env]]\nid = "rounds.py')
    run_file = run_file.replace(f"max_steps = {STEPS}", "max_steps = 4")
    source = (Path(__file__).parent / "environments/countdown/countdown.py").read_text()
    url = install(job, "python", run_file, {"rounds.py": source})
    before = containers(job)  # The broker has been restarted if it came up before Valkey.
    feed = Feed(url, "job")
    batches = scale_up_and_down(job, feed)
    batches += [feed.take(step, timeout=PATIENCE) for step in (3, 4)]
    feed.announce(4)
    feed.wait_until_complete(PATIENCE)
    assert_all_were_delivered(url, batches)
    groups = [group for batch in batches for group in batch.groups]
    assert {group.env for group in groups} == {"countdown", "rounds"}
    for group in groups:
        assert [rollout.reward for rollout in group.rollouts] == [group.example] * 4
    for pod, status in containers(job).items():
        assert status["restartCount"] == before.get(pod, {}).get("restartCount", 0)


def test_a_run_on_an_outside_cluster(job, tmp_path):
    program = ROOT / ".pixi/envs/default/bin/valkey-server"
    nodes = RedisCluster(tmp_path, program=program, password="word")
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(nodes.kill)
        nodes.start()
        outside = {"url": nodes.url.replace(":word@", ""), "password": "word"}
        run_file = RUN_FILE.replace(f"max_steps = {STEPS}", "max_steps = 2")
        install(job, "test", run_file, PARITY_FILES, redis=outside)
        feed = Feed(nodes.url, "job")
        batches = [feed.take(step, timeout=PATIENCE) for step in (1, 2)]
        assert_all_were_delivered(nodes.url, batches)
        assert sum(map(bool, nodes.records("job").values())) > 1


def test_a_run_loses_nothing_to_scaling_and_deleted_pods(job):
    url = install(job, "test", RUN_FILE, PARITY_FILES)
    before = set(containers(job))
    assert install(job, "test", RUN_FILE, PARITY_FILES, "upgrade") == url
    assert set(containers(job)) == before

    feed = Feed(url, "job")
    batches = scale_up_and_down(job, feed)
    batches += [feed.take(step, timeout=PATIENCE) for step in (3, 4)]
    feed.announce(4)
    job.wait(lambda: metric("rollq_demand_rollouts") > 0, "work in flight")
    replace_pod(job, "broker")
    batches.append(feed.take(5, timeout=PATIENCE))
    replace_pod(job, "valkey")
    batches.append(feed.take(6, timeout=PATIENCE))
    running = containers(job)
    feed.announce(STEPS)
    feed.wait_until_complete(PATIENCE)

    assert_all_were_delivered(url, batches)

    # A broker that starts on a finished run stays too.
    (worker,) = job.pods("worker")
    job.wait(lambda: "the run is complete" in job.log_of(worker), "the worker to hear of the end")
    assert containers(job) == running
    replace_pod(job, "broker")
    job.wait(lambda: "staying until stopped" in job.log_of(job.pods("broker")[0]), "a stay")
    final = containers(job).values()
    assert [(status["ready"], status["restartCount"]) for status in final] == [(True, 0)] * 3
