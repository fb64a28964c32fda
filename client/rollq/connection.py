"""A Redis client from a URL and the environment, read as the program reads them."""

import os
import re
from collections import defaultdict
from typing import Any
from urllib.parse import unquote, urlsplit

import redis
from redis.backoff import NoBackoff
from redis.cluster import REDIS_ALLOWED_KEYS, ClusterNode, RedisCluster
from redis.connection import parse_url
from redis.credentials import UsernamePasswordCredentialProvider
from redis.exceptions import AskError, NoPermissionError, RedisClusterException
from redis.retry import Retry
from redis.sentinel import Sentinel

CONNECT_TIMEOUT_S = 5
REPLY_TIMEOUT_S = 60
NODE_TIMEOUT_S = 15  # By then a cluster has usually replaced a silent primary.
SENTINEL_TIMEOUT_S = 2
SENTINEL_PORT = 26379
REDIS_PORT = 6379
MAX_HOSTS = 16
SENTINEL_URL = re.compile(r"(rediss?)\+sentinel://(.*@)?([^/@]+)/([^/?@]+)([^@]*)")
LIST_URL = re.compile(r"(rediss?)://(.*@)?([^/?@]+)([^@]*)")

Address = tuple[str, int]


class Connection:
    """Connects on first use, and again after `close`. Errors never quote the URL, which may hold a
    password."""

    def __init__(self, url: str, home_key: str) -> None:
        self._home_key = home_key
        self._server: Any = None  # The only one, once that is known.
        self._cluster: Any = None
        self._nodes: list[Address] = []  # The cluster's, as last seen.
        try:
            if "+sentinel://" in url:
                self._server = _through_sentinels(url)
            elif found := LIST_URL.fullmatch(url):
                scheme, credentials, hosts, rest = found.groups("")
                self._given = _addresses(hosts, REDIS_PORT)
                self._options = _client_options(f"{scheme}://{credentials}{rest}")
            else:
                self._server = redis.Redis(connection_pool=redis.ConnectionPool(**_options(url)))
        except ValueError:
            raise ValueError(
                "The Redis URL is not valid. Write it like redis://USER:PASSWORD@HOST:PORT/DB, "
                "redis://HOST:PORT,HOST:PORT for a cluster, or "
                "redis+sentinel://HOST:PORT,HOST:PORT/MASTER, with the password percent-encoded."
            ) from None

    def home(self) -> Any:
        """The server that has the home key."""
        return self._node_of(self._home_key)

    def get_fields(self, places: list[tuple[bytes, bytes]]) -> dict[Any, bytes | None]:
        """By hash and field, from whichever nodes have them."""
        by_node = defaultdict(list)
        for place in places:
            by_node[self._node_of(place[0])].append(place)
        found: dict[Any, bytes | None] = {}
        for node, wanted in by_node.items():
            try:
                found |= _get_fields(node, wanted)
            except AskError:
                found |= _get_fields(self._cluster, wanted)
        return found

    def _node_of(self, key: str | bytes) -> Any:
        """Unlike the cluster's client, it neither follows a redirection nor tries again. So its
        pipelines keep their order, and fail at the first silence."""
        if not (self._server or self._nodes) and len(self._given) == 1:
            self._server = _unless_in_cluster(redis.Redis(*self._given[0], **self._options))
        if self._server:
            return self._server
        if not self._cluster:
            self._cluster = _open_cluster([*self._nodes, *self._given], self._options)
            self._nodes = [(node.host, node.port) for node in self._cluster.get_nodes()]
        return self._cluster.get_redis_connection(self._cluster.get_node_from_key(key))

    def close(self) -> None:
        if self._server:
            self._server.connection_pool.disconnect()
        if self._cluster:
            self._cluster.disconnect_connection_pools()
        self._cluster = None


def _get_fields(client: Any, places: list[tuple[bytes, bytes]]) -> dict[Any, bytes | None]:
    pipeline = client.pipeline(transaction=False)
    for place in places:
        pipeline.hget(*place)
    return dict(zip(places, pipeline.execute(), strict=True))


def _unless_in_cluster(server: Any) -> Any:
    try:
        is_cluster = b"cluster" in server.execute_command("HELLO", 2)
    except NoPermissionError:
        return server
    if is_cluster:
        server.close()
    return None if is_cluster else server


def _open_cluster(addresses: list[Address], options: dict[str, Any]) -> Any:
    if options.get("db"):
        raise ValueError("The Redis URL is a cluster's, so it must name no database.")
    if options.get("ssl_check_hostname") and "ssl_check_hostname" not in REDIS_ALLOWED_KEYS:
        raise ValueError("This redis-py would not verify a cluster's host names. Upgrade it.")
    if options["socket_timeout"] == REPLY_TIMEOUT_S:
        options = options | {"socket_timeout": NODE_TIMEOUT_S}
    nodes = [ClusterNode(*address) for address in addresses]  # type: ignore[no-untyped-call]
    try:
        return RedisCluster(
            startup_nodes=nodes,
            require_full_coverage=False,
            **{name: value for name, value in options.items() if name != "db"},
        )
    except RedisClusterException as error:
        # redis-py calls any refusal of CLUSTER SLOTS a sign that the server is in no cluster.
        cause: Any = error.__cause__
        cause = cause.__context__ if isinstance(cause, RedisClusterException) else cause
        if re.search("cluster support disabled|mode is not enabled", str(cause or error)):
            raise ValueError("That Redis is no cluster, so the URL must name one host.") from None
        raise (cause if isinstance(cause, redis.RedisError) else error) from None


def _addresses(hosts: str, default_port: int) -> list[Address]:
    places = [urlsplit(f"//{host}") for host in hosts.split(",")]
    if len(places) > MAX_HOSTS or not all(place.hostname for place in places):
        raise ValueError
    return [(unquote(place.hostname or ""), place.port or default_port) for place in places]


def _client_options(url: str) -> dict[str, Any]:
    options = _options(url)
    if options.pop("connection_class", None):
        is_verified = options.get("ssl_cert_reqs") != "none"
        options = {"ssl": True, "ssl_check_hostname": is_verified} | options
    return options


def _options(url: str) -> dict[str, Any]:
    options: dict[str, Any] = {
        "protocol": 2,
        "socket_connect_timeout": CONNECT_TIMEOUT_S,
        "socket_timeout": REPLY_TIMEOUT_S,
        "retry": Retry(NoBackoff(), 0),
    }
    options |= parse_url(url)  # type: ignore[no-untyped-call]
    if urlsplit(url).password is None and "password" not in options and "username" in options:
        options["password"] = options.pop("username")  # As redis-cli reads a lone word.
    variables = {"username": "REDIS_USERNAME", "password": "REDIS_PASSWORD"}
    if url.startswith("rediss"):
        variables["ssl_ca_certs"] = "REDIS_CA_FILE"
    for option, variable in variables.items():
        options[option] = options.get(option) or os.environ.get(variable) or None
    # With the user named, a server that wants no password accepts one.
    options["username"] = options["password"] and (options["username"] or "default")
    return options


def _through_sentinels(url: str) -> Any:
    found = SENTINEL_URL.fullmatch(url)
    if not found:
        raise ValueError
    scheme, credentials, hosts, master, rest = found.groups("")
    addresses = _addresses(hosts, SENTINEL_PORT)
    options = _client_options(f"{scheme}://{credentials}{rest}")
    shared = {k: v for k, v in options.items() if k.startswith("ssl") or k in ("protocol", "retry")}
    if password := os.environ.get("REDIS_SENTINEL_PASSWORD"):
        # Some releases of redis-py quote a plain password in their errors.
        shared["credential_provider"] = UsernamePasswordCredentialProvider(password=password)
    shared |= {"socket_timeout": SENTINEL_TIMEOUT_S, "socket_connect_timeout": SENTINEL_TIMEOUT_S}
    sentinel: Any = Sentinel(addresses, sentinel_kwargs=shared)  # type: ignore[no-untyped-call]
    return sentinel.master_for(unquote(master), **options)
