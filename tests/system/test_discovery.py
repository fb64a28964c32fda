"""`discover = true`, with a name that only the broker's own /etc/hosts has."""

import ssl
import subprocess

import pytest
from test_security import make_certificate

from harness import free_port, wait_until
from mock_model import is_probe
from pipeline import Gate, Run, numbered_env
from trouble import RIGHT
from watching import Site

NAME = "replicas.test"
MOUNT = 'mount --bind hosts /etc/hosts && mount --bind nsswitch /etc/nsswitch.conf && exec "$@"'
PRIVATE = ("unshare", "--map-root-user", "--mount", "sh", "-c", MOUNT, "sh")


class Service:
    """Mock servers on one port of several loopback addresses."""

    def __init__(self, rollq, redis_server, start_model):
        self.rollq, self.redis_server, self.start_model = rollq, redis_server, start_model
        self.port, self.site = free_port(), Site()
        (rollq.cwd / "nsswitch").write_text("hosts: files\n")
        self.list()
        if subprocess.run([*PRIVATE, "true"], cwd=rollq.cwd, check=False).returncode:
            pytest.skip("this user may make no mount namespace")

    def list(self, *numbers):
        (self.rollq.cwd / "hosts").write_text("".join(f"127.0.0.{n} {NAME}\n" for n in numbers))

    def add(self, number, handler=lambda body, headers: RIGHT, **options):
        return self.start_model(handler, host=f"127.0.0.{number}", port=self.port, **options)

    def serve(self, scheme="http", **inference):
        self.run = Run(self.rollq, self.redis_server.url, [], max_steps=100_000)
        self.run.configure(
            env=[numbered_env(self.rollq.cwd, 100)],
            inference={"base_url": f"{scheme}://{NAME}:{self.port}/v1", "discover": True}
            | inference,
        )
        self.start_broker()
        worker = ["worker", "--broker", self.run.address, "-c", 8]
        self.worker = self.rollq.start_program(*PRIVATE, self.rollq.binary, *worker)

    def start_broker(self):
        flags = ["--redis", self.run.redis_url, "--bind", self.run.address, *self.site.flags]
        command = [self.rollq.binary, "broker", self.run.file, "--no-trainer", *flags]
        self.broker = self.rollq.start_program(*PRIVATE, *command, env={"RESOLV_MULTI": "on"})
        self.site.wait_until_ready()

    def wait_for_list(self, *numbers):
        def listed(status):
            return {e["url"].split(":")[1] for e in status["pool"]["endpoints"]}

        wanted = {f"//127.0.0.{n}" for n in numbers}
        self.site.wait_for_status(lambda status: listed(status) == wanted, str(wanted))


@pytest.fixture
def service(rollq, redis_server, start_model):
    return Service(rollq, redis_server, start_model)


def wait_for_work(*models):
    for model in models:
        before = len(model.requests)
        wait_until(lambda: len(model.requests) > before + 20, "requests")  # noqa: B023


def test_replicas_come_and_go_and_no_work_is_lost(service):
    gate = Gate()

    def hold_one(body, headers):
        if not is_probe(body) and not gate.waiting:
            gate.hold()
        return RIGHT

    two, three, four = service.add(2, hold_one), service.add(3), service.add(4)
    service.list(2, 3)
    service.serve()
    wait_for_work(two, three)
    assert not four.all_requests
    assert {request.headers["Host"] for request in three.requests} == {f"{NAME}:{service.port}"}

    service.list(4, 3)
    service.wait_for_list(3, 4)
    wait_for_work(four)
    before = len(two.requests)
    gate.open()
    wait_for_work(three, four)

    service.broker.stop()
    service.start_broker()
    service.wait_for_list(3, 4)
    wait_for_work(three, four)
    assert len(two.requests) == before

    service.list()
    service.broker.wait_for_log(f"{NAME} has no address")
    wait_for_work(three, four)
    service.broker.stop()
    service.start_broker()
    service.broker.wait_for_log(f"{NAME} has no address")
    wait_for_work(three, four)
    assert set(service.run.outcomes()) <= {"delivered", "cancelled"}
    assert not any(entry["cause"] for entry in service.run.ledger())


def test_a_run_waits_for_the_first_address_and_outlives_the_last(service):
    service.serve()
    service.site.wait_for_metric("waiting", 1, **{"for": "inference"})
    two = service.add(2)
    service.list(2)
    wait_for_work(two)
    two.stop()
    service.site.wait_for_metric("upstream_set_aside", 1, url=f"http://127.0.0.2:{service.port}/v1")
    service.list(3)
    wait_for_work(service.add(3))
    service.site.wait_for_metric("upstream_set_aside", None)
    assert set(service.run.outcomes()) == {"delivered"}


def test_a_certificate_is_checked_against_the_name(service, rollq):
    make_certificate(rollq.cwd, "server", "-addext", f"subjectAltName=DNS:{NAME}")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(rollq.cwd / "server.pem", rollq.cwd / "server.key")
    models = [service.add(number, tls=context) for number in (2, 3)]
    service.list(2, 3)
    service.serve("https", ca_file=rollq.cwd / "server.pem")
    wait_for_work(*models)
