"""Keeps judges, agents and tool clients from services that the user has not named.

A key in the environment is no consent: it may be there for the policy's server. This guards
against defaults, and is no sandbox: an environment's own code can open any connection."""

import functools
import importlib
import ipaddress
import os
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from ...interface import Json, Refused
from .faults import blame
from .outages import CLIENT

VARIABLE = "ROLLQ_ALLOW_HOSTS"
URL_VARIABLES = (
    "OPENAI_BASE_URL",
    "ANTHROPIC_BASE_URL",
    "PRIME_API_BASE_URL",
    "PRIME_BASE_URL",
    "PRIME_INFERENCE_URL",
)

_named: set[str] = set()


def _host(url: object) -> str:
    try:
        return urlsplit(str(url)).hostname or ""
    except ValueError:
        return ""


def _hosts_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _hosts_in(item)
    elif isinstance(value, str):
        yield _host(value)


def _is_local(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    return address.is_loopback or address.is_unspecified


def check(url: object, what: str, can_move: bool = True) -> None:
    host = _host(url)
    if not _is_local(host) and (not host or host not in _named):
        move = ", or give the environment another address in `args`" if can_move else ""
        raise blame(
            Refused(
                f"{what} would send rollouts to {host}, which you have not named; "
                f"allow it with {VARIABLE}={host}{move}"
            )
        )


def _guard(base: Any) -> None:
    build = base._build_request

    def guarded(client: Any, *args: Any, **options: Any) -> Any:
        request = build(client, *args, **options)
        check(request.url, "a model client of the environment")
        request.extensions[CLIENT] = client
        return request

    base._build_request = guarded


def allow_named(args: Json) -> None:
    """The user names a host in `args`, or in a variable."""
    _named.clear()
    _named.update(_hosts_in([args, *(os.environ.get(name) for name in URL_VARIABLES)]))
    _named.update(os.environ.get(VARIABLE, "").lower().replace(",", " ").split())


@functools.cache
def guard_clients() -> None:
    """From now on, every OpenAI or Anthropic client checks each request."""
    for library in ("openai", "anthropic"):
        _guard(importlib.import_module(f"{library}._base_client").BaseClient)
