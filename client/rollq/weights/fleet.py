"""A run's replicas, as the trainer sees them."""

import atexit
import socket
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import urlsplit

from ..errors import Error, Timeout, WeightsRefused
from ..records import RunInfo
from ..store import Store, log
from .endpoint import Away, Endpoint, Refused
from .replica import Replica
from .servers import Server, Weights, say_hello

MAX_REFUSALS = 3
# Where workers cannot tell old weights, a replica that misses one check may well be serving them.
ABSENCES_WITHOUT_LABELS = 4
MAX_REPLICAS = 1024
MAX_CHECKS_PER_S = 50
LOOK_UP_EVERY_S = 2
POLL_S = 0.02


class Loaded(NamedTuple):
    model: str  # For requests.
    is_labelled: bool  # Whether replies say which weights sampled them.


def addresses_of(url: str) -> list[str]:
    """As the broker finds them: those of IPv6 only if there is none of IPv4."""
    try:
        found = socket.getaddrinfo(urlsplit(url).hostname, None, type=socket.SOCK_STREAM)
    except OSError:
        return []
    preferred = [entry for entry in found if entry[0] == socket.AF_INET] or found
    return sorted({str(entry[4][0]) for entry in preferred})


class Fleet:
    def __init__(self, store: Store) -> None:
        """Takes `store`, which its threads use."""
        self._store = store
        self._store_lock = threading.Lock()
        self._replicas: dict[Endpoint, Replica] = {}
        self._plan: tuple[Weights, RunInfo, Sequence[str]] | None = None
        self._has_warned = False
        self._transparent: set[Endpoint] = set()
        self._lock = threading.Lock()
        self._closed = threading.Event()
        threading.Thread(target=self._follow_addresses, name="rollq-weights", daemon=True).start()
        atexit.register(self.close)

    def close(self) -> None:
        atexit.unregister(self.close)
        with self._lock:
            self._closed.set()
            for replica in self._replicas.values():
                replica.close()
        for replica in self._replicas.values():
            replica.wait_for_load()
        self._store.close()

    def load(
        self,
        weights: Weights,
        urls: Sequence[str],
        info: RunInfo,
        read_run: Callable[[], RunInfo],
        deadline: float,
    ) -> Loaded:
        """Returns once some replica has the weights, and none that is in use lacks them."""
        self._plan = weights, info, urls
        self._update_replicas()
        while True:
            servers = {r: r.server_with(weights) for r in self._replicas.values()}
            ready = [server for server in servers.values() if server]
            lacking = [replica for replica, server in servers.items() if not server]
            unlabelled = [s.endpoint for s in ready if not (s.labels_replies or weights.is_adapter)]
            absences = ABSENCES_WITHOUT_LABELS if unlabelled else 1
            in_use = [r for r in lacking if r.absences < absences and r.name not in info.set_aside]
            if ready and not in_use:
                if urls and not unlabelled and not weights.is_adapter:
                    routers = self._endpoints(info, ())
                    unlabelled = [r for r in routers if not self._is_transparent(r, weights)]
                return self._agree(weights, ready, unlabelled)
            awaited = in_use or lacking
            refusing = [r for r in awaited if r.refusals_of(weights) >= MAX_REFUSALS]
            if refusing and (in_use or len(refusing) == len(lacking)):
                raise WeightsRefused(explain(weights, refusing))
            if time.monotonic() >= deadline:
                raise Timeout(explain(weights, awaited))
            time.sleep(POLL_S)
            info = read_run()

    def _is_transparent(self, router: Endpoint, weights: Weights) -> bool:
        """Workers would refuse every reply from a router that drops the labels."""
        if router not in self._transparent:
            with suppress(Away, Refused):
                if weights.run_prefix in say_hello(router, weights.base_model):
                    self._transparent.add(router)
        return router in self._transparent

    def _agree(self, weights: Weights, servers: list[Server], unlabelled: list[Endpoint]) -> Loaded:
        names = {server.model_name(weights) for server in servers}
        if len(names) > 1:
            raise WeightsRefused("vLLM and SGLang name adapters differently; use only one of them.")
        if unlabelled and not self._has_warned:
            self._has_warned = True
            log.warning(
                "The replies of %s do not say which weights sampled them, so a replica that "
                "restarts may serve old ones. vLLM 0.35's and SGLang 1.0's do.",
                unlabelled[0].name,
            )
        return Loaded(names.pop(), not unlabelled and not weights.is_adapter)

    def _is_current(self, weights: Weights) -> bool:
        """A trainer that has been replaced must not undo the work of the next."""
        try:
            with self._store_lock:
                info, _ = self._store.read(time.monotonic())
        except Error:
            return False
        return (
            info is not None
            and (info.id, info.generation) == (weights.run_id, weights.generation)
            and (info.version or 0) <= weights.version
            and info.state != "complete"
        )

    def _endpoints(self, info: RunInfo, urls: Sequence[str]) -> list[Endpoint]:
        tuning = info.settings["tuning"]
        found = []
        for url in urls or tuning["base_url"]:
            # As in the broker, a lookup that finds nothing changes nothing.
            known = [endpoint.address for endpoint in self._replicas if endpoint.url == url]
            addresses = (addresses_of(url) or known) if tuning.get("discover") else [None]
            access = tuning["api_key_var"], tuning.get("ca_file")
            found += [Endpoint(url, address, *access) for address in addresses]
        return found[:MAX_REPLICAS]

    def _update_replicas(self) -> None:
        with self._lock:
            if not self._plan or self._closed.is_set():
                return
            weights, info, urls = self._plan
            before = self._replicas
            self._replicas = {
                endpoint: before.get(endpoint) or Replica(endpoint, self._is_current)
                for endpoint in dict.fromkeys(self._endpoints(info, urls))
            }
            for gone in before.keys() - self._replicas.keys():
                before[gone].close()
            for replica in self._replicas.values():
                replica.check_every_s = max(1.0, len(self._replicas) / MAX_CHECKS_PER_S)
                replica.want(weights)

    def _follow_addresses(self) -> None:
        while not self._closed.wait(LOOK_UP_EVERY_S):
            self._update_replicas()


def explain(weights: Weights, replicas: list[Replica]) -> str:
    if not replicas:
        return f"Version {weights.version} was not announced: the run's hosts have no address."
    others = f" So it is with {len(replicas) - 1} more." if len(replicas) > 1 else ""
    return (
        f"Version {weights.version} was not announced, as {replicas[0].name} lacks the weights in "
        f"{weights.path}: {replicas[0].problem}.{others}"
    )
