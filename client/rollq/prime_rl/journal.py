"""What a bridge must pass on to the next, kept in the trainer's run directory."""

import errno
import fcntl
import json
import os
from pathlib import Path
from typing import Literal

from .broadcasts import Broadcast
from .errors import BadSetup


def write_whole(path: Path, data: bytes) -> None:
    """A reader sees all of it or none."""
    draft = path.with_name(f"{path.name}.tmp")
    draft.write_bytes(data)
    os.replace(draft, path)


class Journal:
    """Holds the folder's lock until it is closed. The journal of another run is discarded."""

    def __init__(self, folder: Path, run_id: str) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._path, self._run_id = folder / "bridge.json", run_id
        self._lock = (folder / "lock").open("w")
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:  # Some cluster file systems have no locks.
            if error.errno in (errno.EAGAIN, errno.EACCES):
                self.close()
                raise BadSetup(f"Another bridge is using {folder.parent}. Stop it first.") from None

        self.seen: Broadcast | None = None  # Where the trainer is known to be.
        self.sent = 0  # These two are for ZeroMQ.
        self.trainer: Literal["unmet", "starting", "training"] = "unmet"
        try:
            saved = json.loads(self._path.read_bytes())
            if saved["run_id"] == run_id:
                self.seen = Broadcast(*saved["seen"]) if saved["seen"] else None
                self.sent, self.trainer = saved["sent"], saved["trainer"]
        except FileNotFoundError:
            pass
        except (ValueError, KeyError, TypeError):
            self.close()
            raise BadSetup(
                f"{self._path} is damaged. Delete it, and restart the trainer from a checkpoint."
            ) from None

    def save(self) -> None:
        fields = {"seen": self.seen, "sent": self.sent, "trainer": self.trainer}
        write_whole(self._path, json.dumps({"run_id": self._run_id, **fields}).encode())

    def close(self) -> None:
        self._lock.close()
