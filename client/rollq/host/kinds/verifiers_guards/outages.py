"""A judge that is away, which rollq waits for as for any service: no example is to blame."""

import asyncio
import contextlib
import inspect
import json
from collections.abc import Iterator
from typing import Any

from ...interface import Json, Unavailable
from .faults import causes

CLIENT = "rollq_client"  # Among a request's extensions: the OpenAI or Anthropic client it is from.
PROBE_SECONDS = 20
PROBE_MESSAGES = [{"role": "user", "content": "Hello"}]
PROBE_FIELDS = ("model", "max_tokens", "max_completion_tokens")


def outage_in(error: BaseException) -> Any:
    """The error of a model client that may well get an answer later, if that is what it was."""
    for cause in causes(error):
        # The HTTP library's own errors raise when asked for a request that they lack.
        if CLIENT in getattr(vars(cause).get("request"), "extensions", ()):
            status = getattr(cause, "status_code", None)
            return cause if status is None or status in (408, 409, 429) or status >= 500 else None
    return None


def _unavailable(outage: Any) -> Unavailable:
    url, status = outage.request.url, getattr(outage, "status_code", None)
    problem = f"gave HTTP {status}" if status else "did not answer"
    return Unavailable(f"its judge at {url.scheme}://{url.netloc.decode()} {problem}")


async def _probe(request: Any) -> None:
    """Not the request itself, which may be the one thing that the judge cannot answer."""
    body: Json = {"messages": PROBE_MESSAGES}
    with contextlib.suppress(Exception):
        sent = json.loads(request.content)
        body |= {name: sent[name] for name in PROBE_FIELDS if name in sent}
    client = request.extensions[CLIENT].with_options(max_retries=0, timeout=PROBE_SECONDS)
    reply = await asyncio.to_thread(client.post, str(request.url), cast_to=object, body=body)
    if inspect.isawaitable(reply):
        await reply


class Judges:
    def __init__(self) -> None:
        self._failed: dict[bytes, Any] = {}  # The last request of each server that is away.

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """A judge's outage leaves it as Unavailable."""
        try:
            yield
        except Exception as error:
            if outage := outage_in(error):
                self._failed[outage.request.url.netloc] = outage.request
                raise _unavailable(outage) from None
            raise

    async def check(self) -> None:
        for server, request in list(self._failed.items()):
            try:
                await _probe(request)
            except Exception as error:  # A judge that refuses the probe is there.
                if outage := outage_in(error):
                    raise _unavailable(outage) from None
            self._failed.pop(server, None)
