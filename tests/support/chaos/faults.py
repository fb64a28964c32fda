"""A fault strikes and returns what ends it, or returns None if its victim is already suffering."""

import itertools

from .cluster import MAX_STALENESS, WORKERS


def kill(service):
    if service and not service.down and not service.frozen:
        service.kill()
        return service.restart


def freeze(service):
    if service and not service.down and not service.frozen:
        service.freeze()
        return service.thaw


def kill_worker(cluster, rng):
    return kill(rng.choice(cluster.workers))


def freeze_worker(cluster, rng):
    return freeze(rng.choice(cluster.workers))


def kill_broker(cluster, rng):
    return kill(cluster.serving_broker())


def freeze_broker(cluster, rng):
    return freeze(cluster.serving_broker())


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


def endpoint_storm(cluster, rng):
    struck, share = rng.sample(cluster.endpoints, rng.randint(1, 2)), rng.choice((0.1, 0.5, 1))

    def set_share(value):
        for endpoint in struck:
            endpoint.bad_share = value

    if not any(endpoint.bad_share for endpoint in struck):
        set_share(share)
        return lambda: set_share(0)


FAULTS = [
    kill_worker,
    freeze_worker,
    kill_broker,
    freeze_broker,
    kill_redis,
    cut_connections,
    lose_commit_reply,
    endpoint_storm,
]


def plan_faults(rng, kinds, count, steps):
    """(step, fault, seed), with every kind about as often. The last steps are left calm, because
    their work is done before the trainer asks for them."""
    faults = list(itertools.islice(itertools.cycle(kinds), count))
    rng.shuffle(faults)
    due = sorted(rng.randint(1, steps - MAX_STALENESS - 1) for _ in faults)
    return [(step, fault, rng.random()) for step, fault in zip(due, faults, strict=True)]
