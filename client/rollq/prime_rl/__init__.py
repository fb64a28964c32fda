"""Stands in for prime-rl's orchestrator, so that its trainer learns from a rollq run.

setup = read_setup("rl.toml")
with Feed("redis://localhost:6379", setup.name) as feed, Bridge(feed, setup) as bridge:
    bridge.run()
"""

from .bridge import Bridge
from .errors import BadSetup, OutOfStep
from .packing import Counts, PackedStep, pack
from .trainer_setup import TrainerSetup, read_setup

__all__ = [
    "BadSetup",
    "Bridge",
    "Counts",
    "OutOfStep",
    "PackedStep",
    "TrainerSetup",
    "pack",
    "read_setup",
]
