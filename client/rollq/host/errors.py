"""How an exception is told to rollq and to the log."""

import os
import re
import sys
import time
import traceback
from pathlib import Path

from .interface import HostError, Json

MAX_MESSAGE_CHARACTERS = 700  # rollq keeps 1,023 bytes of a reason, its own words included.
LOG_PAUSE_SECONDS = 30
SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSWORD|REDIS_URL")
MIN_SECRET_LENGTH = 8

_OWN_FOLDER = str(Path(__file__).parent)
_next_log: dict[object, float] = {}


def without_secrets(text: str) -> str:
    for name, value in os.environ.items():
        if len(value) >= MIN_SECRET_LENGTH and SECRET_NAME.search(name):
            text = text.replace(value, "***")
    return text


def describe(error: BaseException) -> Json:
    """A JSON-RPC error. The innermost frames come first, as the message may be cut."""
    if isinstance(error, HostError):
        return {"code": error.code, "message": without_secrets(str(error))}
    frames = traceback.extract_tb(error.__traceback__)
    places = [
        f"{f.filename}:{f.lineno} in {f.name}"
        for f in reversed(frames)
        if not f.filename.startswith((_OWN_FOLDER, "<frozen "))
    ]
    summary = without_secrets(f"{type(error).__name__}: {error}")[: MAX_MESSAGE_CHARACTERS // 2]
    kind = (type(error), *places[:1])
    if time.monotonic() >= _next_log.get(kind, 0):
        _next_log[kind] = time.monotonic() + LOG_PAUSE_SECONDS
        print(
            without_secrets("".join(traceback.format_exception(error))),
            end="",
            file=sys.stderr,
            flush=True,
        )
    message = f"{summary}, at {', from '.join(places)}" if places else summary
    return {"code": HostError.code, "message": message[:MAX_MESSAGE_CHARACTERS]}
