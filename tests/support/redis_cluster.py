"""A real Redis Cluster on loopback, and what can happen to one."""

from pathlib import Path

import redis
from redis.crc import key_slot

from harness import free_port, wait_until
from servers import RedisServer, redis_program

SLOTS = 16384
SETTINGS = {
    "cluster-enabled": "yes",
    "cluster-node-timeout": 1500,
    "cluster-allow-replica-migration": "no",
    "cluster-replica-validity-factor": 0,
    "repl-diskless-sync-delay": 0,
    "repl-ping-replica-period": 1,
}


def command(node, *words):
    """The reply as it comes, without redis-py's parsing."""
    return node.client.execute_command(*map(str, words))


def cluster_client(url):
    """For the URL of a RedisCluster."""
    credentials, _, hosts = url.removeprefix("redis://").rpartition("@")
    places = [host.split(":") for host in hosts.split(",")]
    nodes = [redis.cluster.ClusterNode(host, int(port)) for host, port in places]
    password = credentials.lstrip(":") or None
    return redis.RedisCluster(
        startup_nodes=nodes, password=password, socket_timeout=2, dynamic_startup_nodes=False
    )


class RedisCluster:
    """Three primaries, with a replica each if asked. `url` names every node."""

    def __init__(self, folder, extra_args=(), replicas=False, program=None, password=None):
        self.nodes, self._bus_ports = [], []
        self._cli = Path(program or redis_program()).with_name("redis-cli")
        for number in range(6 if replicas else 3):
            (folder / str(number)).mkdir()
            self._bus_ports.append(free_port())
            settings = SETTINGS | {"cluster-port": self._bus_ports[-1]}
            words = [word for name, value in settings.items() for word in (f"--{name}", value)]
            words += extra_args
            self.nodes.append(RedisServer(folder / str(number), words, program, password))
        hosts = ",".join(f"127.0.0.1:{node.port}" for node in self.nodes)
        self.url = f"redis://{f':{password}@' if password else ''}{hosts}"
        self.away = set()  # Killed or frozen.

    def start(self):
        for number, node in enumerate(self.nodes):
            node.start()
            node.id = command(node, "CLUSTER", "MYID").decode()
            command(node, "CLUSTER", "SET-CONFIG-EPOCH", number + 1)
        for number, node in enumerate(self.nodes[:3]):
            first, end = (SLOTS * part // 3 for part in (number, number + 1))
            command(node, "CLUSTER", "ADDSLOTSRANGE", first, end - 1)
        for number, node in enumerate(self.nodes):
            for other, bus_port in zip(self.nodes[:number], self._bus_ports, strict=False):
                command(node, "CLUSTER", "MEET", "127.0.0.1", other.port, bus_port)
        for replica, primary in zip(self.nodes[3:], self.nodes, strict=False):
            wait_until(lambda r=replica, p=primary: p.id in self._view(r), "the nodes to meet")
            command(replica, "CLUSTER", "REPLICATE", primary.id)
        wait_until(self.is_well, "the cluster to form")

    def kill(self):
        for node in self.nodes:
            node.kill()

    def _view(self, node):
        """By id: its flags, its primary and its slots, as `node` has them."""
        rows = (line.split() for line in command(node, "CLUSTER", "NODES").decode().splitlines())
        return {r[0]: (set(r[2].split(",")) - {"myself"}, r[3], r[8:]) for r in rows}

    def is_well(self):
        """Every node is up, they all agree, and each replica follows its primary."""
        try:
            views = [] if self.away else [self._view(node) for node in self.nodes]
            return (
                views.count(views and views[0]) == len(self.nodes)
                and all(flags in ({"master"}, {"slave"}) for flags, *_ in views[0].values())
                and len(self.primaries()) == 3
                and all(b"state:ok" in command(node, "CLUSTER", "INFO") for node in self.nodes)
                and sum(map(self._online_replicas, self.primaries())) == len(self.nodes) - 3
            )
        except redis.ConnectionError:
            return False

    def wait_until_a_replica_is_listed(self, node):
        """Clients are told of a replica only once gossip says that it has received something."""
        wait_until(
            lambda: any(row[3:] for row in command(node, "CLUSTER", "SLOTS")), "a listed replica"
        )

    def _online_replicas(self, primary):
        fields = primary.client.info("replication").values()
        return sum(isinstance(field, dict) and field.get("state") == "online" for field in fields)

    def _present_view(self):
        return self._view(next(node for node in self.nodes if node not in self.away))

    def primaries(self):
        view = self._present_view()
        return [node for node in self.nodes if "master" in view.get(node.id, [()])[0]]

    def replica_of(self, primary):
        view = self._present_view()
        return next(node for node in self.nodes if view[node.id][1] == primary.id)

    def owner(self, key):
        slot, view = key_slot(key.encode()), self._present_view()
        for node in self.nodes:
            ranges = (text.split("-") for text in view[node.id][2] if "[" not in text)
            if any(int(ends[0]) <= slot <= int(ends[-1]) for ends in ranges):
                return node
        return None

    def records(self, run):
        """By primary: the (key, field) of each record of the run that it holds."""
        return {
            node: {
                (key.decode(), field.decode())
                for key in node.client.keys(f"rollq:{{{run}:*")
                for field in node.client.hkeys(key)
            }
            for node in self.primaries()
        }

    def move_slot(self, key, target):
        """Moves the slot of `key` as `redis-cli --cluster` does, but yields after each step."""
        slot, source = key_slot(key.encode()), self.owner(key)
        command(target, "CLUSTER", "SETSLOT", slot, "IMPORTING", source.id)
        command(source, "CLUSTER", "SETSLOT", slot, "MIGRATING", target.id)
        yield
        while keys := command(source, "CLUSTER", "GETKEYSINSLOT", slot, 1):
            command(source, "MIGRATE", "127.0.0.1", target.port, keys[0].decode(), 0, 10000)
            yield
        for node in sorted(self.primaries(), key=lambda node: node is not target):
            command(node, "CLUSTER", "SETSLOT", slot, "NODE", target.id)

    def reshard_command(self, source, target, slots):
        words = ["--cluster", "reshard", f"127.0.0.1:{source.port}", "--cluster-yes"]
        words += ["--cluster-from", source.id, "--cluster-to", target.id, "--cluster-slots", slots]
        return [str(word) for word in (self._cli, *words)]
