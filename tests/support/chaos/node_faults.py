"""What happens to the nodes of a Redis Cluster. One fault strikes at a time, once it is well again.

A remedy that returns False is tried again."""

import signal

from redis_cluster import command

RESHARDED_SLOTS = 400


def when_well(strike):
    def fault(cluster, rng):
        nodes = cluster.redis
        if cluster.is_node_struck or not nodes.is_well():
            return None
        home = nodes.owner(cluster.run.key("run"))
        primary = home if rng.random() < 0.5 else rng.choice(nodes.primaries())
        cure, cluster.is_node_struck = strike(cluster, primary, rng), True

        def remedy():
            cluster.is_node_struck = cure() is False
            return not cluster.is_node_struck

        return remedy

    return fault


def take_away(nodes, node, is_frozen, is_over):
    nodes.away.add(node)
    node.process.signal(signal.SIGSTOP) if is_frozen else node.kill()

    def cure():
        if not is_over():
            return False
        node.process.signal(signal.SIGCONT) if is_frozen else node.start()
        return nodes.away.remove(node)

    return cure


def is_primary(node):
    return command(node, "ROLE")[0] == b"master"


def lose_primary(is_frozen):
    def strike(cluster, primary, rng):
        heir = cluster.redis.replica_of(primary)
        return take_away(cluster.redis, primary, is_frozen, lambda: is_primary(heir))

    return strike


def lose_replica(cluster, primary, rng):
    return take_away(cluster.redis, cluster.redis.replica_of(primary), False, lambda: True)


def fail_over(cluster, primary, rng):
    heir = cluster.redis.replica_of(primary)
    command(heir, "CLUSTER", "FAILOVER")
    return lambda: is_primary(heir)


def another_primary(cluster, than, rng):
    return rng.choice([node for node in cluster.redis.primaries() if node is not than])


def move_the_run(cluster, primary, rng):
    key = cluster.run.key("run")
    steps = cluster.redis.move_slot(key, another_primary(cluster, cluster.redis.owner(key), rng))
    return lambda: next(steps, "moved") == "moved"


def reshard(cluster, primary, rng):
    target = another_primary(cluster, primary, rng)
    words = cluster.redis.reshard_command(primary, target, RESHARDED_SLOTS)
    process = cluster.run.rollq.start_program(*words)
    return lambda: not process.running and process.wait() == 0


NODE_FAULTS = {
    "primary_down": when_well(lose_primary(is_frozen=False)),
    "primary_frozen": when_well(lose_primary(is_frozen=True)),
    "redis_replica_down": when_well(lose_replica),
    "planned_failover": when_well(fail_over),
    "run_moved": when_well(move_the_run),
    "resharding": when_well(reshard),
}
