"""What the bridge asks of a way to hand steps to the trainer."""

from typing import Protocol

from .broadcasts import Broadcast


class Transport(Protocol):
    def follows(self, newest: Broadcast | None) -> bool:
        """Whether `newest`, a broadcast that the journal lacks, shows where the trainer is.

        Called on every turn of the bridge, which then saves the journal."""

    def wants(self, step: int) -> bool:
        """Whether `step` has not been handed over, and can be now."""

    def send(self, step: int, payloads: list[bytes]) -> None: ...

    def forget(self, up_to: int | None) -> None:
        """Drops the steps that were trained on, or with None every step."""

    def obstacle(self) -> str | None:
        """What keeps steps from the trainer, with the remedy."""

    def close(self) -> None: ...
