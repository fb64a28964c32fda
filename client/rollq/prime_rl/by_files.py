"""prime-rl's filesystem transport: a file for each step and rank."""

from contextlib import suppress
from pathlib import Path

from .broadcasts import Broadcast
from .journal import write_whole
from .trainer_setup import TrainerSetup, step_of

# Commit 559b4477 reads the first and later ones the second. A trainer does not say which it is.
FOLDERS = ("rollouts", "batches")


class ByFiles:
    def __init__(self, setup: TrainerSetup) -> None:
        self._folders = [setup.folder / name for name in FOLDERS]
        self._ranks = setup.ranks

    def _paths(self, step: int, rank: int) -> list[Path]:
        return [folder / f"step_{step}" / f"rank_{rank}.bin" for folder in self._folders]

    def follows(self, newest: Broadcast | None) -> bool:
        return newest is not None

    def wants(self, step: int) -> bool:
        # The files are asked, as prime-rl's launcher deletes them when it resumes.
        return not all(path.exists() for path in self._paths(step, self._ranks - 1))

    def send(self, step: int, payloads: list[bytes]) -> None:
        for rank, payload in enumerate(payloads):
            for path in self._paths(step, rank):
                path.parent.mkdir(parents=True, exist_ok=True)
                write_whole(path, payload)

    def forget(self, up_to: int | None) -> None:
        """A trainer that resumes would otherwise read the steps of its past before any rewind."""
        for folder in self._folders:
            for path in folder.glob("step_*/rank_*.bin"):
                step = step_of(path.parent)
                if step is not None and (up_to is None or step <= up_to):
                    path.unlink(missing_ok=True)
                    with suppress(OSError):  # Other ranks' files, or prime-rl's own traces.
                        path.parent.rmdir()

    def obstacle(self) -> str | None:
        return None

    def close(self) -> None:
        pass
