"""The processes, servers and connections that faults strike."""

import random
import signal

from harness import free_port, tcp_address
from mock_model import RESET, SILENCE, MockModel, Status, Truncated, completion, error
from pipeline import Run, numbered_env, question_number
from proxy import Proxy, RedisProxy
from servers import DURABLE, RedisServer

from .witness import RIGHT, WRONG

GROUP_SIZE = 8
MAX_STALENESS = 3
LEASE_S = 1
WORKERS = 3
REDIS_SETTINGS = [*DURABLE, "--auto-aof-rewrite-min-size", "8mb"]

BAD_REPLIES = [
    lambda body: error(500, "engine dead"),
    lambda body: error(429, "slow down"),
    lambda body: RESET,
    lambda body: SILENCE,
    lambda body: Truncated(RIGHT),
    lambda body: Status(200, "<html>Bad gateway</html>"),
    lambda body: completion(body, "Let me thi", "abort"),
]


class Service:
    """A process that is started again after it is killed, as Kubernetes would."""

    def __init__(self, start):
        self._start = start
        self.process = start()
        self.down = self.frozen = False

    def kill(self):
        self.down = True
        self.process.kill()

    def restart(self):
        self.process = self._start()
        self.down = False

    def freeze(self):
        self.frozen = True
        self.process.signal(signal.SIGSTOP)

    def thaw(self):
        self.process.signal(signal.SIGCONT)
        self.frozen = False


class Endpoint:
    def __init__(self, seed, asked):
        self.bad_share = 0
        self._random, self._asked = random.Random(seed), asked
        self.model = MockModel(self._answer)
        self.model.start()

    def _answer(self, body, headers):
        self.model.all_requests.clear()
        if (example := question_number(body["messages"])) is not None:
            self._asked.add(example)
        if self._random.random() < self.bad_share:
            return self._random.choice(BAD_REPLIES)(body)
        return self._random.choice((RIGHT, WRONG))


class Cluster:
    """Redis, a broker, a standby, workers and two endpoints, with a proxy on each connection."""

    def __init__(self, rollq, cleanup, seed, steps, batch_size, edit_script):
        self.asked = set()
        self.endpoints = [Endpoint(seed + i, self.asked) for i in range(2)]
        for endpoint in self.endpoints:
            cleanup.callback(endpoint.model.stop)
        (rollq.cwd / "redis").mkdir()
        self.redis = RedisServer(rollq.cwd / "redis", REDIS_SETTINGS)
        cleanup.callback(self.redis.kill)
        self.redis.start()
        self.redis_down = False
        self.run = Run(
            rollq,
            self.redis.url,
            [],
            name="chaos",
            env=[numbered_env(rollq.cwd, 2 * steps * batch_size // GROUP_SIZE)],
            max_steps=steps,
            batch_size=batch_size,
            rollouts_per_example=GROUP_SIZE,
            max_async_level=2,
            max_off_policy_steps=MAX_STALENESS,
            broker={"lease_seconds": LEASE_S},
            inference={"base_url": [e.model.url for e in self.endpoints], "timeout_seconds": 2},
        )
        self.redis_proxies = [RedisProxy(self.redis.port, edit_script) for _ in range(WORKERS + 2)]
        self.broker_proxies = [Proxy(free_port()) for _ in range(2)]
        self.proxies = self.redis_proxies + self.broker_proxies
        for proxy in self.proxies:
            cleanup.callback(proxy.close)

        def service(*words):
            return Service(lambda: rollq.start(*words, "--stay"))

        self.brokers = [
            service(
                "broker", self.run.file, "--redis", store.url, "--bind", tcp_address(door.target)
            )
            for store, door in zip(self.redis_proxies[WORKERS:], self.broker_proxies, strict=True)
        ]
        doors = [word for p in self.broker_proxies for word in ("--broker", p.address)]
        self.workers = [
            service("worker", *doors, "--redis", store.url, "-c", 64, "--grace", 0.2)
            for store in self.redis_proxies[:WORKERS]
        ]
        self.services = self.brokers + self.workers

    def serving_broker(self):
        def is_serving(broker):
            log = broker.process.log
            return log.rfind("serving the run") > log.rfind("standing by")

        return next((b for b in self.brokers if not b.down and is_serving(b)), None)
