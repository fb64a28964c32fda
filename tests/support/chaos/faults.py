"""A fault strikes and returns what ends it, or returns None if its victim is already suffering."""

import itertools

from .cluster import MAX_STALENESS, WORKERS
from .node_faults import NODE_FAULTS
from .victims import MISCONFIGURATIONS, REPLICA_SICKNESSES, SERVICE_SICKNESSES


def sicken(choose, sickness):
    def fault(cluster, rng):
        victim = choose(cluster, rng)
        return victim and victim.sicken(sickness)

    return fault


def sicken_replica(sickness):
    def choose(cluster, rng):
        # Two replicas that are wrong in the same way would bear each other out.
        replicas = cluster.upstreams.replicas
        if sickness in MISCONFIGURATIONS and any(r.sickness in MISCONFIGURATIONS for r in replicas):
            return None
        return rng.choice(replicas)

    return sicken(choose, sickness)


def kill_redis(cluster, rng):
    def restart():
        cluster.redis.start()
        cluster.redis_down = False

    if not cluster.redis_down:
        cluster.redis_down = True
        cluster.redis.kill()
        return restart


def cut_connections(cluster, rng):
    proxy = rng.choice(cluster.proxies)
    if not proxy.blocked:
        proxy.block()
        return proxy.unblock


def lose_commit_reply(cluster, rng):
    rng.choice(cluster.redis_proxies[:WORKERS]).lose_commit_reply()
    return lambda: None


def replica_storm(cluster, rng):
    replicas = cluster.upstreams.replicas
    struck, share = rng.sample(replicas, rng.randint(1, len(replicas))), rng.choice((0.1, 0.5, 1))
    cures = [cure for replica in struck if (cure := replica.sicken(f"storm {share}"))]
    return cures and (lambda: [cure() for cure in cures])


VICTIMS = {
    "worker": (lambda cluster, rng: rng.choice(cluster.workers), ["down", "frozen"]),
    "broker": (lambda cluster, rng: cluster.serving_broker(), ["down", "frozen"]),
    "scorer": (lambda cluster, rng: cluster.upstreams.scorer, SERVICE_SICKNESSES),
    "tools": (lambda cluster, rng: cluster.upstreams.tools, SERVICE_SICKNESSES),
}
FAULTS = {
    "redis_down": kill_redis,
    "connections_cut": cut_connections,
    "commit_reply_lost": lose_commit_reply,
    "replica_storm": replica_storm,
    **{f"replica_{sickness}": sicken_replica(sickness) for sickness in REPLICA_SICKNESSES},
    **{
        f"{victim}_{sickness}": sicken(choose, sickness)
        for victim, (choose, sicknesses) in VICTIMS.items()
        for sickness in sicknesses
    },
}
CLUSTER_FAULTS = NODE_FAULTS | {
    name: fault for name, fault in FAULTS.items() if name not in ("redis_down", "commit_reply_lost")
}


def plan_faults(rng, kinds, count, steps):
    """(step, name, seed), with every kind about as often. The last steps are left calm, because
    their work is done before the trainer asks for them."""
    faults = list(itertools.islice(itertools.cycle(kinds), count))
    rng.shuffle(faults)
    due = sorted(rng.randint(1, steps - MAX_STALENESS - 1) for _ in faults)
    return [(step, fault, rng.random()) for step, fault in zip(due, faults, strict=True)]
