"""A Redis client from a URL and the environment, read as the program reads them."""

import os
import re
from typing import Any
from urllib.parse import unquote, urlsplit

import redis
from redis.backoff import NoBackoff
from redis.connection import parse_url
from redis.credentials import UsernamePasswordCredentialProvider
from redis.retry import Retry
from redis.sentinel import Sentinel

CONNECT_TIMEOUT_S = 5
REPLY_TIMEOUT_S = 60
SENTINEL_TIMEOUT_S = 2
SENTINEL_PORT = 26379
MAX_SENTINELS = 16
SENTINEL_URL = re.compile(r"(rediss?)\+sentinel://(.*@)?([^/@]+)/([^/?@]+)([^@]*)")


def connect(url: str) -> Any:
    """Connects on first use. Errors never quote the URL, which may hold a password."""
    try:
        if "+sentinel://" in url:
            return _through_sentinels(url)
        return redis.Redis(connection_pool=redis.ConnectionPool(**_options(url)))
    except ValueError:
        raise ValueError(
            "The Redis URL is not valid. Write it like redis://USER:PASSWORD@HOST:PORT/DB or "
            "redis+sentinel://HOST:PORT,HOST:PORT/MASTER, with the password percent-encoded."
        ) from None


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
    places = [urlsplit(f"//{host}") for host in hosts.split(",")]
    if len(places) > MAX_SENTINELS or not all(place.hostname for place in places):
        raise ValueError
    options = _options(f"{scheme}://{credentials}{rest}")
    if options.pop("connection_class", None):
        options |= {"ssl": True, "ssl_check_hostname": True}
    shared = {k: v for k, v in options.items() if k.startswith("ssl") or k in ("protocol", "retry")}
    if password := os.environ.get("REDIS_SENTINEL_PASSWORD"):
        # Some releases of redis-py quote a plain password in their errors.
        shared["credential_provider"] = UsernamePasswordCredentialProvider(password=password)
    shared |= {"socket_timeout": SENTINEL_TIMEOUT_S, "socket_connect_timeout": SENTINEL_TIMEOUT_S}
    addresses = [(place.hostname, place.port or SENTINEL_PORT) for place in places]
    sentinel: Any = Sentinel(addresses, sentinel_kwargs=shared)  # type: ignore[no-untyped-call]
    return sentinel.master_for(unquote(master), **options)
