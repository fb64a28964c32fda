"""Keeps verifiers' judges and sandboxes from services that the user has not named.

A key in the environment is no consent: it may be there for the policy's server. This guards
against defaults, and is no sandbox: an environment's own code can open any connection."""

import importlib
import ipaddress
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any
from urllib.parse import urlsplit

import verifiers as vf

from ..interface import Json, Refused
from .verifiers_faults import blame
from .verifiers_outages import CLIENT

VARIABLE = "ROLLQ_ALLOW_HOSTS"
URL_VARIABLES = ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "PRIME_API_BASE_URL", "PRIME_BASE_URL")

# By the name of a base class, since importing one needs packages that may be missing.
UNHOSTABLE = {
    "CliAgentEnv": "its agent runs in a remote sandbox, and calls the model by a public tunnel",
    "OpenEnvEnv": "it starts its server in a remote sandbox; start that server yourself, "
    'and use the environment `openenv` with args = { url = "..." }',
    "BrowserEnv": "it drives a browser in a remote service",
}
SANDBOXED = {"SandboxEnv", "SandboxMixin"}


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


def _bases(thing: object) -> set[str]:
    return {b.__name__ for b in type(thing).__mro__ if b.__module__.startswith("verifiers.")}


def _sandbox_url() -> str:
    return str(importlib.import_module("prime_sandboxes").Config().base_url)


class Reach:
    """The hosts that the user has named, in `args` or in a variable."""

    def __init__(self, args: Json) -> None:
        self._named = {*_hosts_in(args), *_hosts_in([os.environ.get(n) for n in URL_VARIABLES])}
        self._named |= set(os.environ.get(VARIABLE, "").lower().replace(",", " ").split())

    def _check(self, url: object, what: str, can_move: bool = True) -> None:
        host = _host(url)
        if not _is_local(host) and (not host or host not in self._named):
            move = ", or give the environment another address in `args`" if can_move else ""
            raise blame(
                Refused(
                    f"{what} would send rollouts to {host}, which you have not named; "
                    f"allow it with {VARIABLE}={host}{move}"
                )
            )

    def check_classes(self, parts: Iterable[object]) -> None:
        """They may be half made."""
        for bases in map(_bases, parts):
            for name in sorted(bases & UNHOSTABLE.keys()):
                raise Refused(f"verifiers' {name} cannot be hosted: {UNHOSTABLE[name]}")
            if bases & SANDBOXED:
                self._check(_sandbox_url(), "its sandbox", can_move=False)

    def restrict(self, parts: Sequence[Any]) -> None:
        """Refuses what can be seen now, and any later request of an OpenAI or Anthropic client."""
        self.check_classes(parts)
        for part in parts:
            if isinstance(part, vf.JudgeRubric) and part.judge_model:
                self._check(getattr(part.judge_client, "base_url", "//localhost"), "its judge")
        for library in ("openai", "anthropic"):
            self._guard(importlib.import_module(f"{library}._base_client").BaseClient)

    def _guard(self, base: Any) -> None:
        build = base._build_request

        def guarded(client: Any, *args: Any, **options: Any) -> Any:
            request = build(client, *args, **options)
            self._check(request.url, "a model client of the environment")
            request.extensions[CLIENT] = client
            return request

        base._build_request = guarded
