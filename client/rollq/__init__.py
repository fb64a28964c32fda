"""The trainer's side of a rollq run.

feed = rollq.Feed("redis://localhost:6379", "bio")
for batch in feed:
    train(batch.padded())
    feed.load_weights(batch.step, save_checkpoint())
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .batch import Batch, Packed, Padded
    from .errors import (
        BadStep,
        BadVersion,
        Error,
        NoTokens,
        Rewound,
        RunFailed,
        StepLost,
        StepTrimmed,
        Timeout,
        UnevenShares,
        Unreachable,
        UnsupportedFormat,
        WeightsRefused,
    )
    from .evals import EvalRound
    from .feed import Feed
    from .records import FORMAT, Group, Rollout, RunInfo, Segment
    from .scoring import Scorer, scorer

__all__ = [
    "FORMAT",
    "BadStep",
    "BadVersion",
    "Batch",
    "Error",
    "EvalRound",
    "Feed",
    "Group",
    "NoTokens",
    "Packed",
    "Padded",
    "Rewound",
    "Rollout",
    "RunFailed",
    "RunInfo",
    "Scorer",
    "Segment",
    "StepLost",
    "StepTrimmed",
    "Timeout",
    "UnevenShares",
    "Unreachable",
    "UnsupportedFormat",
    "WeightsRefused",
    "scorer",
]

_MODULES = ("errors", "scoring", "records", "batch", "evals", "feed")


def __getattr__(name: str) -> Any:
    """Imports on first use, since a host needs neither NumPy nor Redis and may restart often."""
    if name in _MODULES:
        return importlib.import_module(f".{name}", __name__)
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    modules = map(__getattr__, _MODULES)
    globals()[name] = next(vars(module)[name] for module in modules if name in vars(module))
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, *_MODULES]
