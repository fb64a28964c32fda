"""The weights that the trainer writes to broadcasts/step_N, at its start and after each step.

Commit 559b4477 ends a folder with STABLE. Later ones offer it with .sender_ready, wait for
.receiver_ready, and end it with .finished.
"""

import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ..store import log
from .trainer_setup import step_of

END_MARKERS = ("STABLE", ".finished")


class Broadcast(NamedTuple):
    """Ordered by time, since a resumed trainer may leave higher steps of its past lying about."""

    written_ns: int
    step: int


class Broadcasts:
    def __init__(self, folder: Path, own_folder: Path) -> None:
        self.folder = folder / "broadcasts"
        self._kept = own_folder / "weights"
        self._can_link = True

    def poll(self) -> Broadcast | None:
        """Accepts any offer, and returns the broadcast that was finished last."""
        found = []
        for path in self.folder.glob("step_*"):
            step = step_of(path)
            if step is None:
                continue
            with suppress(FileNotFoundError):  # The trainer removes folders at any moment.
                names = os.listdir(path)
                if ".sender_ready" in names and ".receiver_ready" not in names:
                    (path / ".receiver_ready").touch()
                ends = [path / name for name in END_MARKERS if name in names]
                found += [Broadcast(end.stat().st_mtime_ns, step) for end in ends]
        return max(found, default=None)

    def keep(self, broadcast: Broadcast) -> Path | None:
        """A folder of hard links to the weights, or None if they are gone.

        The trainer removes its own two steps on, when a restarting replica may still need it."""
        source = self.folder / f"step_{broadcast.step}"
        kept = self._kept / f"step_{broadcast.step}_{broadcast.written_ns}"
        if kept.exists():
            return kept
        draft = self._kept / "draft"
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        try:
            for path in source.iterdir() if self._can_link else ():
                os.link(path, draft / path.name)
        except FileNotFoundError:
            return None
        except OSError as error:
            log.warning("Cannot link the weights (%s), so they are loaded in place.", error)
            self._can_link = False
        folder = draft if self._can_link else source
        if not any((folder / name).exists() for name in END_MARKERS):
            return None
        return draft.rename(kept) if self._can_link else source

    def release_all_but(self, folder: Path, count: int) -> None:
        """`folder` stays, and so do the newest `count`."""
        by_age = sorted(self._kept.glob("step_*"), key=lambda path: path.stat().st_mtime_ns)
        for path in by_age[:-count]:
            if path != folder:
                shutil.rmtree(path, ignore_errors=True)
