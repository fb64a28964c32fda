"""A whole run in real pods, with this test as its trainer."""

import base64
import contextlib
import json
import re
import urllib.request

from cluster import PATIENCE, POD_LOGS, STATE, Namespace, apply, helm, run

from custom_envs import PARITY_FILES
from harness import BINARY, Process
from rollq import Feed

IMAGE = "localhost/rollq:test"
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


def values_for_this_node():
    """Pods share the node's loopback, with no DNS, and the kubelet cannot mount a Secret."""
    keys = STATE / "keys"
    run(BINARY, "keygen", keys)
    run("chmod", "-R", "a+rX", keys)
    aliases = [{"ip": "127.0.0.1", "hostnames": ["job-broker.job", "job-valkey.job"]}]
    return {
        "image": {"repository": "localhost/rollq", "tag": "test", "pullPolicy": "Never"},
        "run": {
            "file": RUN_FILE,
            "files": PARITY_FILES,
            "baseUrls": ["http://127.0.0.1:8000/v1"],
        },
        "keys": {"volume": {"hostPath": {"path": str(keys)}}},
        "podSpec": {"hostNetwork": True, "hostAliases": aliases},
        "worker": SMALL | {"replicas": 1, "concurrency": 16},
        "broker": SMALL,
        "valkey": SMALL,
    }


def provide_volume():
    folder = STATE / "volume"
    folder.mkdir()
    folder.chmod(0o777)
    spec = {
        "capacity": {"storage": "16Gi"},
        "accessModes": ["ReadWriteOnce"],
        "hostPath": {"path": str(folder)},
    }
    apply({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "v"}, "spec": spec})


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


def test_a_run_loses_nothing_to_scaling_and_deleted_pods(cluster, tmp_path):
    cluster.add_node(IMAGE)
    provide_volume()
    Process([BINARY, "sim", "--port=8000", "--delay=6000"], tmp_path / "sim")
    job = Namespace("job", "privileged")
    values = values_for_this_node()
    helm("install", "--namespace=job", "job", values=values)
    job.wait(lambda: [is_ready(pod) for pod in job.pods()] == [True] * 3, "every probe to pass")
    password = secret(job, "job-redis", "REDIS_PASSWORD")
    before = set(containers(job))
    helm("upgrade", "--namespace=job", "job", values=values)
    assert secret(job, "job-redis", "REDIS_PASSWORD") == password
    assert set(containers(job)) == before

    url = f"redis://:{password}@127.0.0.1:6379"
    feed = Feed(url, "job")
    free_the_workers_port(job)
    job.kubectl("scale", "deployment/job-worker", "--replicas=4")
    workers = wait_for_workers(job, 4)
    batches = [feed.take(step, timeout=PATIENCE) for step in (1, 2)]

    logs = scale_down_while_busy(job, feed, workers)
    assert sum("draining" in log for log in logs) == 3, logs
    assert not any("handing back" in log for log in logs), logs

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

    assert len({group.example for batch in batches for group in batch.groups}) == STEPS * GROUPS
    audit = run(BINARY, "audit", "job", "--redis", url).stdout
    print(audit)
    assert f"{STEPS * GROUPS} tasks admitted" in audit
    assert re.search(rf"delivered +{STEPS * GROUPS}\n", audit)
    assert re.search(r"failed +0\n", audit)

    # A broker that starts on a finished run stays too.
    (worker,) = job.pods("worker")
    job.wait(lambda: "the run is complete" in job.log_of(worker), "the worker to hear of the end")
    assert containers(job) == running
    replace_pod(job, "broker")
    job.wait(lambda: "staying until stopped" in job.log_of(job.pods("broker")[0]), "a stay")
    final = containers(job).values()
    assert [(status["ready"], status["restartCount"]) for status in final] == [(True, 0)] * 3
