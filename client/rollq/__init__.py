"""The trainer's side of a rollq run.

feed = rollq.Feed("redis://localhost:6379", "bio")
for batch in feed:
    train(batch.padded())
    load_weights_into_the_inference_servers()
    feed.announce(batch.step)
"""

from .batch import Batch, Packed, Padded
from .errors import (
    BadStep,
    BadVersion,
    Error,
    NoTokens,
    Rewound,
    RunFailed,
    StepTrimmed,
    Timeout,
    UnevenShares,
    Unreachable,
    UnsupportedFormat,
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
    "StepTrimmed",
    "Timeout",
    "UnevenShares",
    "Unreachable",
    "UnsupportedFormat",
    "scorer",
]
