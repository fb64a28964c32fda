"""The processes, servers and connections that faults strike."""

from harness import free_port, tcp_address
from pipeline import Run
from proxy import Proxy, RedisProxy
from redis_cluster import RedisCluster
from servers import DURABLE, RedisServer

from .scenario import GROUP_SIZE
from .victims import Upstreams, Victim

MAX_STALENESS = 3
LEASE_S = 1
WORKERS = 3
REPLICAS = 3
LEDGER_ENTRIES = 200
TOKEN_S = 0.0004
REDIS_SETTINGS = [*DURABLE, "--auto-aof-rewrite-min-size", "8mb"]


class Cluster:
    """Redis, a broker, a standby, workers and upstreams. Brokers are behind proxies, and so is
    Redis unless it `has_nodes`. Those save nothing, so a failover has only its replica to go by."""

    def __init__(self, rollq, cleanup, seed, steps, batch_size, edit_script, has_nodes=False):
        examples = 2 * steps * batch_size // GROUP_SIZE
        self.upstreams = Upstreams(rollq, REPLICAS, TOKEN_S, examples, seed)
        (rollq.cwd / "redis").mkdir()
        if has_nodes:
            self.redis = RedisCluster(rollq.cwd / "redis", replicas=True)
        else:
            self.redis = RedisServer(rollq.cwd / "redis", REDIS_SETTINGS)
        cleanup.callback(self.redis.kill)
        self.redis.start()
        self.redis_down = self.is_node_struck = False
        self.run = Run(
            rollq,
            self.redis.url,
            [],
            name="chaos",
            env=[self.upstreams.env],
            max_steps=steps,
            batch_size=batch_size,
            rollouts_per_example=GROUP_SIZE,
            max_async_level=2,
            max_off_policy_steps=MAX_STALENESS,
            redis={"max_ledger_entries": LEDGER_ENTRIES, "wait_replicas": 1 if has_nodes else 0},
            broker={"lease_seconds": LEASE_S},
            inference={"base_url": self.upstreams.urls, "timeout_seconds": 2},
        )
        proxy_count = 0 if has_nodes else WORKERS + 2
        self.redis_proxies = [RedisProxy(self.redis.port, edit_script) for _ in range(proxy_count)]
        stores = self.redis_proxies or [self.redis] * (WORKERS + 2)
        self.broker_proxies = [Proxy(free_port()) for _ in range(2)]
        self.proxies = self.redis_proxies + self.broker_proxies
        for proxy in self.proxies:
            cleanup.callback(proxy.close)

        def member(*words):
            return Victim(lambda: rollq.start(*words, "--stay"))

        self.brokers = [
            member(
                "broker", self.run.file, "--redis", store.url, "--bind", tcp_address(door.target)
            )
            for store, door in zip(stores[WORKERS:], self.broker_proxies, strict=True)
        ]
        doors = [word for p in self.broker_proxies for word in ("--broker", p.address)]
        self.workers = [
            member("worker", *doors, "--redis", store.url, "-c", 64, "--grace", 0.2)
            for store in stores[:WORKERS]
        ]
        self.members = self.brokers + self.workers

    def serving_broker(self):
        def is_serving(broker):
            log = broker.process.log
            return log.rfind("serving the run") > log.rfind("standing by")

        return next((b for b in self.brokers if not b.sickness and is_serving(b)), None)
