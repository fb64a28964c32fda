"""The host's methods for WhoDunItHolmes's classifier: the server's own code, without HTTP."""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor

from .. import classifier
from .code import require
from .interface import Json, Refused


class Classifier:
    """Each name in METHODS is a method of the protocol."""

    METHODS = ("classify", "check")

    def __init__(self, classify: classifier.Classify) -> None:
        self._classify = classify
        # Off the loop, or late pings would have rollq start more copies of the model.
        self._thread = ThreadPoolExecutor(max_workers=1)

    def describe(self) -> Json:
        return {}

    async def classify(self, body: str) -> Json:
        """`body` is what the server would be sent."""
        query = classifier.read_query(body.encode())
        return await asyncio.wrap_future(self._thread.submit(self._classify, query))

    async def check(self) -> None:
        return

    async def shut_down(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)


def load() -> tuple[Classifier, str]:
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    for module in "torch", "transformers":
        require(module, '"rollq[classifier]"')
    try:
        return Classifier(classifier.load_model(classifier.MODEL, "cpu")), classifier.MODEL
    except OSError as error:
        raise Refused(f"cannot load {classifier.MODEL}: {error!s:.400}") from error
