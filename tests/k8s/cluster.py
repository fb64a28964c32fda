"""A one-node Kubernetes, inside the namespaces that tests/k8s/isolated has prepared."""

import json
import os
import re
import secrets
import shutil
import subprocess
from pathlib import Path

from harness import ROOT, Process, wait_until

STATE = Path("/var/lib/cluster")
POD_LOGS = Path("/var/log/pods")
CHART = ROOT / "deploy/chart"
SOCKET = "/run/containerd/containerd.sock"
SANDBOX_IMAGE = "localhost/sleep:test"
PATIENCE = 180

CONTAINERD = f"""
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{SANDBOX_IMAGE}"
disable_cgroup = true
disable_apparmor = true
restrict_oom_score_adj = true
cni = {{ bin_dir = "/usr/lib/cni", conf_dir = "{STATE}/cni" }}
[plugins."io.containerd.grpc.v1.cri".containerd]
snapshotter = "native"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = {{ BinaryName = "{STATE}/runc" }}
"""

KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "containerRuntimeEndpoint": f"unix://{SOCKET}",
    "featureGates": {"KubeletInUserNamespace": True},
    "cgroupsPerQOS": False,
    "enforceNodeAllocatable": [],
    "oomScoreAdj": 0,
    "makeIPTablesUtilChains": False,
    "localStorageCapacityIsolation": False,
    "failSwapOn": False,
    "enableServer": False,
    "resolvConf": "",
    "podLogsDir": str(POD_LOGS),
    "volumePluginDir": f"{STATE}/volume-plugins",
}


def run(*command, input=None, check=True):
    words = [str(word) for word in command]
    result = subprocess.run(words, input=input, capture_output=True, text=True, timeout=PATIENCE)
    assert not (check and result.returncode), f"`{' '.join(words)}` failed:\n{result.stderr}"
    return result


def kubectl(*args, **options):
    return run("kubectl", f"--cache-dir={STATE}/cache", *args, **options)


def apply(manifest, *args, **options):
    text = manifest if isinstance(manifest, str) else json.dumps(manifest)
    return kubectl("apply", "--server-side", "-f", "-", *args, input=text, **options)


def helm(*args, values, **options):
    return run("helm", *args, CHART, "--values", "-", input=json.dumps(values), **options)


def write(name, contents):
    path = STATE / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(contents if isinstance(contents, str) else json.dumps(contents))
    return path


def write_kubeconfig(token):
    server = {"server": "https://127.0.0.1:6443", "certificate-authority": f"{STATE}/apiserver.crt"}
    return write(
        "kubeconfig",
        {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        },
    )


def build_sandbox_image():
    sleep = shutil.which("sleep")
    container = run("buildah", "from", "scratch").stdout.strip()
    for path in [sleep, *re.findall(r"(/.*) \(0x", run("ldd", sleep).stdout)]:
        run("buildah", "copy", container, os.path.realpath(path), path)
    run("buildah", "config", "--entrypoint", json.dumps([sleep, "infinity"]), container)
    run("buildah", "commit", "--rm", container, SANDBOX_IMAGE)


class Cluster:
    """Starts with a control plane. Its programs log to the folder `logs`."""

    def __init__(self, logs):
        self._logs = logs
        self._processes = []
        token = secrets.token_hex(16)
        self._kubeconfig = f"--kubeconfig={write_kubeconfig(token)}"
        os.environ["KUBECONFIG"] = str(STATE / "kubeconfig")
        os.environ["XDG_CACHE_HOME"] = str(STATE / "cache")
        key = write("accounts.key", run("openssl", "genrsa", "2048").stdout)
        self._start("etcd", f"--data-dir={STATE}/etcd")
        server = self._start(
            "kube-apiserver",
            "--etcd-servers=http://127.0.0.1:2379",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/16",
            f"--cert-dir={STATE}",
            f"--token-auth-file={write('tokens.csv', f'{token},test,test,system:masters')}",
            "--service-account-issuer=https://127.0.0.1:6443",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
        )
        server.wait_for(lambda: "Serving securely" in server.log, "a listener", PATIENCE)
        server.wait_for(
            lambda: not kubectl("get", "--raw=/readyz", check=False).returncode, "readiness"
        )

    def add_node(self, *images):
        for program in "kube-controller-manager", "kube-scheduler":
            self._start(program, self._kubeconfig, "--leader-elect=false", "--secure-port=0")
        write("runc", '#!/bin/sh\nexec runc --rootless=true "$@"\n').chmod(0o755)
        write("cni/loopback.conf", {"cniVersion": "0.3.1", "name": "lo", "type": "loopback"})
        containerd = self._start("containerd", "--config", write("containerd.toml", CONTAINERD))
        containerd.wait_for_log("successfully booted")
        build_sandbox_image()
        for name in SANDBOX_IMAGE, *images:
            archive = STATE / "image.tar"
            run("buildah", "push", name, f"docker-archive:{archive}:{name}")
            run("ctr", "-n", "k8s.io", "images", "import", "--snapshotter=native", archive)
            archive.unlink()
        kubelet = self._start(
            "kubelet",
            self._kubeconfig,
            f"--config={write('kubelet.json', KUBELET)}",
            "--hostname-override=127.0.0.1",
            under=["unshare", "-Ur"],
        )
        kubelet.wait_for(lambda: " Ready " in kubectl("get", "nodes").stdout, "a node", PATIENCE)

    def stop(self):
        for process in reversed(self._processes):
            process.kill()

    def _start(self, program, *args, under=()):
        self._processes.append(Process([*under, program, *args], self._logs / program))
        return self._processes[-1]


class Namespace:
    def __init__(self, name, security):
        self.name = name
        labels = {f"pod-security.kubernetes.io/{mode}": security for mode in ("enforce", "warn")}
        apply(
            {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}
        )

    def kubectl(self, *args, **options):
        return kubectl("--namespace", self.name, *args, **options)

    def pods(self, component=None):
        selector = ["-l", f"app.kubernetes.io/component={component}"] if component else []
        return json.loads(self.kubectl("get", "pods", *selector, "-o", "json").stdout)["items"]

    def log_of(self, pod):
        files = POD_LOGS.glob(f"*_{pod['metadata']['uid']}/*/*.log")
        return "".join(file.read_text() for file in sorted(files))

    def describe(self):
        logs = [f"{pod['metadata']['name']}:\n{self.log_of(pod)[-1500:]}" for pod in self.pods()]
        warnings = self.kubectl("get", "events", "--field-selector=type=Warning").stdout
        return "\n".join([self.kubectl("get", "pods").stdout, warnings, *logs])

    def wait(self, condition, what, timeout=PATIENCE):
        return wait_until(condition, lambda: f"{what}\n{self.describe()}", timeout)
