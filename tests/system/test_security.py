"""Keys between broker and workers, Redis credentials, and TLS."""

import re
import shutil
import ssl
import subprocess
from urllib.parse import quote

import pytest
import redis

from harness import ROOT, TIMEOUT, free_port, wait_until
from mock_model import error
from pipeline import SAMPLE, question_number
from proxy import Proxy
from rollq import Feed, Unreachable
from trouble import RIGHT, answer_right, assert_each_delivered_once, one_step, port_of


@pytest.fixture
def run(rollq, redis_server, start_model):
    return one_step(rollq, redis_server.url, start_model(answer_right).url)


def folder_with(path, *files):
    path.mkdir()
    for file in files:
        shutil.copy(file, path)
    return path


def test_a_worker_with_a_known_key_is_admitted_and_the_talk_is_private(rollq, run, tmp_path):
    keys = tmp_path / "keys"
    rollq("keygen", keys)
    rollq("keygen", keys, "--worker", "gpu")
    assert (keys / "worker-gpu.key").stat().st_mode & 0o777 == 0o600
    of_broker = folder_with(tmp_path / "b", keys / "broker.key", *keys.glob("worker*.pub"))
    of_worker = folder_with(tmp_path / "w", keys / "broker.pub", keys / "worker-gpu.key")
    broker = run.start_broker("--no-trainer", "--keys", of_broker)
    tap = Proxy(port_of(run.address), record=True)
    rollq("worker", "--broker", tap.address, "--keys", of_worker)
    broker.wait()
    tap.close()
    assert_each_delivered_once(run, range(4))
    assert b"CURVE" in tap.traffic and b"redis://" not in tap.traffic


def test_workers_without_a_known_key_are_refused(rollq, run, tmp_path):
    keys, others = tmp_path / "keys", tmp_path / "others"
    rollq("keygen", keys)
    rollq("keygen", others)
    unknown = folder_with(tmp_path / "unknown", keys / "broker.pub", others / "worker.key")
    misled = folder_with(tmp_path / "misled", others / "broker.pub", keys / "worker.key")
    broker = run.start_broker("--no-trainer", "--keys", keys)
    broker.wait_for_log("serving")
    choices = [("--keys", unknown), ("--keys", misled), ()]
    for worker in [run.start_worker("--patience", 1, *flags) for flags in choices]:
        worker.wait(1)
        assert "keys" in worker.log and "joined" not in worker.log
    broker.wait_for_log("its key is not among the worker keys")
    assert run.field("next_seq") == "1"
    run.start_worker("--keys", keys).wait()
    broker.wait()


def test_the_advice_on_starting_a_worker_names_the_keys(rollq, run):
    rollq("keygen")
    broker = run.start_broker("--keys", "keys")
    broker.wait_for_log(f"Start one with: rollq worker --broker {run.address} --keys FOLDER")
    broker.stop()


def test_a_worker_says_what_its_key_folder_needs(rollq, tmp_path):
    def refusal(folder):
        address = f"ipc://{tmp_path}/none"
        return rollq("worker", "--broker", address, "--keys", folder, status=2).stderr

    rollq("keygen")
    half = folder_with(tmp_path / "half", tmp_path / "keys/worker.key")
    assert f"no broker.pub in {half}; copy it from where the keys were made" in refusal(half)
    rollq("keygen", "--worker", "gpu")
    assert "at most 1 worker*.key; move the others elsewhere" in refusal("keys")


def test_keygen_never_replaces_a_key(rollq, tmp_path):
    rollq("keygen")
    before = (tmp_path / "keys/broker.key").read_text()
    assert "exists" in rollq("keygen", status=2).stderr
    assert (tmp_path / "keys/broker.key").read_text() == before


@pytest.mark.parametrize("flags", [("--insecure",), ("--keys", "keys")])
def test_binding_to_an_interface_needs_keys_or_consent(rollq, run, flags):
    rollq("keygen")
    run.address = f"tcp://lo:{free_port()}"  # Any interface's name counts as the network.
    for start in (run.start_broker, lambda: run.start("--bind", run.address)):
        refused = start()
        refused.wait(2)
        assert "--insecure" in refused.log and "rollq keygen" in refused.log
    broker = run.start_broker(*flags)
    broker.wait_for_log("serving")
    broker.stop()


def documented_rules():
    text = (ROOT / "docs/security.md").read_text().replace("\\\n", " ")
    return re.search(r"ACL SETUSER rollq on '>PASSWORD' (.*)", text)[1].replace("'", "").split()


def test_the_documented_user_may_run_every_command_of_every_script():
    scripts = "".join(path.read_text() for path in ROOT.glob("proto/store/scripts/*.lua"))
    called = {f"+{name.lower()}" for name in re.findall(r"redis\.p?call\('(\w+)'", scripts)}
    assert called and called <= set(documented_rules())


def test_a_user_that_may_not_block_polls(rollq, start_redis, start_model, monkeypatch, caplog):
    server = start_redis(password="admin")
    server.client.execute_command("ACL SETUSER rollq on >word", *documented_rules(), "-xread")
    run = one_step(rollq, server.url, start_model(answer_right).url, name="bio", max_steps=3)
    run.configure(max_async_level=0)
    run.redis_url = f"redis://127.0.0.1:{server.port}"
    secrets = {"REDIS_USERNAME": "rollq", "REDIS_PASSWORD": "word"}
    process = run.start(env=secrets)
    for name, value in secrets.items():
        monkeypatch.setenv(name, value)
    with Feed(run.redis_url, run.name) as feed:
        for batch in feed.steps(timeout=TIMEOUT):
            feed.announce(batch.step)
    process.wait()
    assert caplog.text.count("+xread") == 1 and process.log.count("+xread") <= 1


def test_the_documented_user_suffices_and_no_secret_travels(rollq, start_redis, start_model):
    server = start_redis("--rdbcompression", "no", password="admin")
    password, api_key = "s3cret/@word", "sk-s3cret-key"
    server.client.execute_command("ACL SETUSER rollq on", f">{password}", *documented_rules())
    failures = [error(400, f"cannot bill {api_key}")]

    def answer(body, headers):
        assert headers["Authorization"] == f"Bearer {api_key}"
        return failures.pop() if question_number(body["messages"]) == 0 and failures else RIGHT

    settings = {"name": "bio", "max_steps": 4, "eval": {"interval": 2, "env": [SAMPLE]}}
    run = one_step(rollq, server.url, start_model(answer).url, size=1, **settings)
    run.redis_url = f"redis://rollq:{quote(password, safe='')}@127.0.0.1:{server.port}"
    broker = run.start_broker()
    tap = Proxy(port_of(run.address), record=True)
    secrets = {"REDIS_USERNAME": "rollq", "REDIS_PASSWORD": password, "OPENAI_API_KEY": api_key}
    worker = rollq.start("worker", "--broker", tap.address, env=secrets)
    with Feed(run.redis_url, run.name) as feed:
        for batch in feed.steps(timeout=TIMEOUT):
            feed.announce(batch.step)
    broker.wait()
    worker.wait()
    tap.close()
    outputs = [run.command(name) for name in ("status", "audit", "export")]
    outputs.append(run.command("rewind", 3))
    # redis-py tries to give its name, and does without.
    assert {denial["object"] for denial in run.redis.acl_log()} <= {"client|setinfo"}

    run.redis.save()
    stored = (server.folder / "dump.rdb").read_bytes()
    logs = broker.out + broker.log + worker.log + "".join(o.stdout + o.stderr for o in outputs)
    assert b"cannot bill" in stored and b"redis://" in tap.traffic
    for place in (stored, tap.traffic, logs.encode()):
        assert b"s3cret" not in place


@pytest.mark.parametrize("password", [None, "wrong-s3cret"])
def test_a_missing_or_wrong_password_is_named(rollq, start_redis, start_model, password):
    server = start_redis(password="right-s3cret")
    run = one_step(rollq, server.url, start_model(answer_right).url)
    run.start_broker()
    worker = run.start_worker(env={"REDIS_PASSWORD": password})
    run.redis_url = f"redis://127.0.0.1:{server.port}"
    for process in (worker, run.start_broker(env={"REDIS_PASSWORD": password})):
        process.wait(2)
        assert "REDIS_PASSWORD" in process.log and "s3cret" not in process.log


def make_certificate(folder, name, *options):
    command = ["openssl", "req", "-x509", "-nodes", "-days", "2", "-subj", f"/CN={name}"]
    command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1"]
    command += ["-keyout", f"{name}.key", "-out", f"{name}.pem", *options]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    """server.pem, for 127.0.0.1 alone, is signed by ca.pem and not by other.pem."""
    folder = tmp_path_factory.mktemp("certificates")
    make_certificate(folder, "ca")
    make_certificate(folder, "other")
    signed = ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "subjectAltName=IP:127.0.0.1"]
    make_certificate(folder, "server", *signed)
    return folder


@pytest.fixture
def tls_run(rollq, start_redis, start_model, certificates):
    port = free_port()
    server = start_redis(
        *("--tls-port", port, "--tls-auth-clients", "no"),
        *("--tls-cert-file", certificates / "server.pem"),
        *("--tls-key-file", certificates / "server.key"),
    )
    # Groups of several megabytes need many TLS records and meet a full socket.
    model = start_model(lambda body, headers: "x" * (1 << 20) + RIGHT)
    run = one_step(rollq, server.url, model.url, inference={"tokens": False})
    run.redis_url = f"rediss://127.0.0.1:{port}"
    return run


def test_redis_over_tls_with_a_private_authority(tls_run, certificates):
    tls_run.redis_url += f"?ssl_ca_certs={certificates / 'ca.pem'}"
    broker = tls_run.start_broker("--no-trainer")
    doubter = tls_run.start_worker()
    doubter.wait(2)
    assert "REDIS_CA_FILE" in doubter.log
    tls_run.start_worker(env={"REDIS_CA_FILE": certificates / "ca.pem"}).wait()
    broker.wait()
    assert_each_delivered_once(tls_run, range(4))


def test_the_documented_user_suffices_on_a_cluster_over_tls(
    rollq, start_cluster, start_model, certificates, monkeypatch
):
    cluster = start_cluster(password="admin")
    run = one_step(
        rollq, cluster.url, start_model(answer_right).url, 20, 1, name="bio", max_steps=4
    )
    ports = [free_port() for _ in cluster.nodes]
    for node, port in zip(cluster.nodes, ports, strict=True):
        node.client.execute_command("ACL SETUSER rollq on >s3cret", *documented_rules())
        files = (
            "tls-cert-file",
            certificates / "server.pem",
            "tls-key-file",
            certificates / "server.key",
        )
        node.client.config_set(*map(str, files), "tls-auth-clients", "no", "tls-port", port)

    def knows_every_port(port):
        options = {"ssl": True, "ssl_ca_certs": certificates / "ca.pem", "password": "admin"}
        slots = str(redis.Redis("127.0.0.1", port, **options).execute_command("CLUSTER", "SLOTS"))
        return all(str(other) in slots for other in ports)

    wait_until(lambda: all(map(knows_every_port, ports)), "gossip")
    run.redis_url = f"rediss://rollq:s3cret@127.0.0.1:{ports[0]}"
    monkeypatch.setenv("REDIS_CA_FILE", str(certificates / "ca.pem"))
    rollq.env["REDIS_CA_FILE"] = certificates / "ca.pem"
    process = run.start("-w", 1)
    with Feed(run.redis_url, run.name) as feed:
        for batch in feed.steps(timeout=TIMEOUT):
            feed.announce(batch.step)
    process.wait()
    for arguments in (["status"], ["export"], ["rewind", 3], ["audit"]):
        run.command(*arguments)
    denied = {denial["object"] for node in cluster.nodes for denial in node.client.acl_log()}
    assert denied <= {"client|setinfo"} and "s3cret" not in process.log
    assert all(cluster.records(run.name).values())
    with pytest.raises(Unreachable, match="refused the credentials") as refusal:
        Feed(run.redis_url.replace("s3cret", "s3cret-2") + f",127.0.0.1:{ports[1]}", "bio").info()
    assert "s3cret" not in str(refusal.value)


def test_run_hands_the_authority_to_its_workers(tls_run, certificates, monkeypatch):
    tls_run.redis_url += f"?ssl_ca_certs={certificates / 'ca.pem'}"
    tls_run.complete()
    monkeypatch.setenv("REDIS_CA_FILE", str(certificates / "ca.pem"))
    with Feed(tls_run.redis_url.partition("?")[0], tls_run.name, max_outage=0) as feed:
        assert len(feed.take(1).groups) == 4


@pytest.mark.parametrize(
    "host, authority",
    [("127.0.0.1", "other.pem"), ("127.0.0.1", "absent.pem"), ("localhost", "ca.pem")],
)
def test_an_untrusted_redis_is_refused(tls_run, certificates, host, authority):
    tls_run.redis_url = tls_run.redis_url.replace("127.0.0.1", host)
    broker = tls_run.start_broker(env={"REDIS_CA_FILE": certificates / authority})
    broker.wait(2)
    assert "its certificate cannot be verified" in broker.log
    assert tls_run.redis.dbsize() == 0


def test_an_https_endpoint_needs_its_authority(rollq, redis_server, start_model, certificates):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificates / "server.pem", certificates / "server.key")
    model = start_model(answer_right, tls=context)
    run = one_step(rollq, redis_server.url, model.url)
    broker = run.start_broker("--no-trainer")
    run.start_worker()
    broker.wait(1)
    assert "ca_file" in broker.log and model.all_requests == []
    run.configure(inference={"ca_file": certificates / "ca.pem"})
    run.complete()
    assert_each_delivered_once(run, range(4))
