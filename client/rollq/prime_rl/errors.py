"""What can go wrong between the bridge and prime-rl's trainer."""

from ..errors import Error


class BadSetup(Error, ValueError):
    """The rl.toml or the run is malformed, or asks for what the bridge cannot give."""


class OutOfStep(Error):
    """The trainer is at a step that the run cannot be brought to."""
