"""The API server's verdict on each variant of the chart."""

import json

import pytest
from cluster import Namespace, apply, helm, kubectl

BASE = {"run": {"file": 'model = "m"\n'}, "keys": {"existingSecret": "keys"}}
KEDA = {"autoscaling": {"mode": "keda", "prometheusUrl": "http://prometheus.monitoring:9090"}}
KEYS = dict.fromkeys(["brokerKey", "brokerPub", "workerKey", "workerPub"], "}{:#'")
DATA = {"name": "data", "persistentVolumeClaim": {"claimName": "data"}}
ALWAYS = {"deployment/broker", "deployment/worker", "poddisruptionbudget/worker", "configmap/run"}

# Values, objects that they must make, and objects that they must not.
VARIANTS = {
    "default": (
        {},
        {"statefulset/valkey", "secret/redis", "networkpolicy/valkey"},
        {"secret/keys"},
    ),
    "inline-secrets": (
        {
            "keys": KEYS,
            "secrets": {"values": {"OPENAI_API_KEY": "a: b"}},
            "redis": {"password": "1"},
        },
        {"secret/keys", "secret/env", "secret/redis"},
        set(),
    ),
    "existing-secrets": (
        {"secrets": {"existingSecret": "api"}, "redis": {"existingSecret": "redis"}},
        {"statefulset/valkey"},
        {"secret/redis"},
    ),
    "outside-redis": (
        {"redis": {"url": "rediss://redis.example.com:6380/1", "password": "p"}},
        {"secret/redis"},
        {"statefulset/valkey", "service/valkey", "networkpolicy/valkey"},
    ),
    "open": (
        {"keys": {"insecure": True}, "networkPolicy": {"enabled": False}},
        set(),
        {"networkpolicy/broker"},
    ),
    "no-peers": (
        {"networkPolicy": {"trainers": [], "monitors": []}},
        {"networkpolicy/worker"},
        set(),
    ),
    "classifier": (
        {"classifier": {"enabled": True}},
        {"deployment/classifier", "service/classifier", "networkpolicy/classifier"},
        set(),
    ),
    "extras": (
        {
            "keys": {"volume": {"csi": {"driver": "secrets-store.csi.k8s.io", "readOnly": True}}},
            "extraEnv": [{"name": "SSL_CERT_FILE", "value": "/data/ca.pem"}],
            "extraVolumes": [DATA],
            "extraVolumeMounts": [{"name": "data", "mountPath": "/data"}],
            "podSpec": {"imagePullSecrets": [{"name": "registry"}]},
            "worker": {"podSpec": {"nodeSelector": {"pool": "cpu"}}, "maxUnavailable": 1},
            "valkey": {"storage": {"className": "fast"}, "extraArgs": ["--io-threads", 4]},
        },
        set(),
        set(),
    ),
    "hpa": ({"autoscaling": {"mode": "hpa"}}, {"horizontalpodautoscaler/worker"}, set()),
    "keda": (KEDA, {"scaledobject/worker"}, {"horizontalpodautoscaler/worker"}),
    "podmonitor": (
        {"podMonitor": {"enabled": True, "labels": {"release": "prometheus"}}},
        {"podmonitor/metrics"},
        set(),
    ),
}
DEFINITIONS = {"keda": "scaledobjects.keda.sh", "podmonitor": "podmonitors.monitoring.coreos.com"}


@pytest.fixture(scope="module")
def restricted(cluster, work):
    for path in (work / "definitions").iterdir():
        apply(path.read_text())
        kubectl("wait", "--for=condition=Established", "-f", path)
    return Namespace("restricted", "restricted")


def need_definition(variant):
    name = DEFINITIONS.get(variant)
    if name and kubectl("get", "crd", name, check=False).returncode:
        pytest.skip(f"pass --crd with the published definition of {name}")


def render(values, **options):
    return helm("template", "--namespace=restricted", "bio", values=BASE | values, **options)


def submit(manifest, *args, **options):
    """Pod Security only warns of a pod's template, so a warning must count as a refusal."""
    strictly = ["--dry-run=server", "--validate=strict", "--warnings-as-errors"]
    return apply(manifest, *strictly, *args, **options)


def accepted(values):
    items = json.loads(submit(render(values).stdout, "-o", "json").stdout)["items"]
    return {f"{i['kind'].lower()}/{i['metadata']['name'].removeprefix('bio-')}": i for i in items}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_restricted_namespace_accepts(restricted, variant):
    need_definition(variant)
    values, present, absent = VARIANTS[variant]
    objects = accepted(values).keys()
    assert objects >= ALWAYS | present
    assert not objects & absent


@pytest.mark.parametrize(
    "variant, right, wrong, complaint",
    [
        ("default", "runAsNonRoot: true", "runAsNonRoot: false", "PodSecurity"),
        ("default", "readinessProbe:", "readynessProbe:", "readynessProbe"),
        ("keda", "maxReplicaCount:", "maxReplicas:", "maxReplicas"),
        ("keda", "currentReplicasIfHigher", "asTheyAre", "asTheyAre"),
        ("podmonitor", "podTargetLabels:", "targetLabels:", "targetLabels"),
    ],
)
def test_the_same_check_refuses_a_spoilt_manifest(restricted, variant, right, wrong, complaint):
    need_definition(variant)
    result = submit(render(VARIANTS[variant][0]).stdout.replace(right, wrong), check=False)
    assert result.returncode and complaint in result.stderr


def test_a_worker_gets_time_to_drain_and_not_the_brokers_key(restricted):
    objects = accepted({"worker": {"drainSeconds": 600}})
    pod = objects["deployment/worker"]["spec"]["template"]["spec"]
    assert "--grace=600" in pod["containers"][0]["args"]
    assert pod["terminationGracePeriodSeconds"] == 620
    (secret,) = (volume["secret"] for volume in pod["volumes"] if "secret" in volume)
    assert [item["key"] for item in secret["items"]] == ["worker.key", "broker.pub"]


def test_a_worker_may_import_the_code_that_the_release_names_and_no_other(restricted):
    run_file = """
    [[env]]
    id = "will/wordle@0.1.5"
    args = { task_id = "no" }
    # id = "retired"
    [[env]]
    id = 'parity.toml'
    [[env]]
    id = "/opt/environments/maze.py"
    [eval]
    env = [{ id = "gsm8k" }, { id = "game.py" }, { taskset.id = "glossary" }, { id = "gsm8k" }]
    """
    files = {"game.py": "", "parity.toml": ""}
    values = {"run": {"file": run_file, "files": files}, "hosts": {"allow": ["my_rewards"]}}
    args = accepted(values)["deployment/worker"]["spec"]["template"]["spec"]["containers"][0][
        "args"
    ]
    assert [arg.removeprefix("--allow=") for arg in args if arg.startswith("--allow")] == [
        "my_rewards",
        "will/wordle@0.1.5",
        "/opt/environments/maze.py",
        "gsm8k",
        "glossary",
        "/etc/rollq/run/game.py",
    ]


def test_an_empty_list_of_peers_admits_no_one(restricted):
    objects = accepted(VARIANTS["no-peers"][0])
    assert not objects["networkpolicy/worker"]["spec"].get("ingress")
    (rule,) = objects["networkpolicy/broker"]["spec"]["ingress"]
    assert rule["from"] and rule["ports"][0]["port"] == "tasks"


@pytest.mark.parametrize(
    "values, remedy",
    [
        ({"run": {}}, "--set-file run.file"),
        ({"keys": {}}, "rollq keygen"),
        ({"keys": {"brokerKey": "k"}}, "all four"),
        ({"redis": {"url": "redis://:secret@redis"}}, "redis.password"),
        ({"autoscaling": {"mode": "keda"}}, "prometheusUrl"),
        ({"autoscaling": {"minReplicas": 33}}, "maxReplicas"),
        ({"worker": {"replica": 3}}, "replica"),
    ],
)
def test_wrong_values_are_refused_with_the_remedy(values, remedy):
    result = render(values, check=False)
    assert result.returncode and remedy in result.stderr
