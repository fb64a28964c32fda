"""One line for each stage of the demo, in the form that ./run and the build use too."""

import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from children import Command, Failed, child, say

MARGIN = 11
REDRAW_S = 0.5
CAUSE_LINES = 20
ERASE_LINE = "\r\033[K"


def announce(stage: str, text: str) -> None:
    say(f"{stage:<{MARGIN}}{text}")


def lines_of(log: Path) -> list[str]:
    return [line for line in log.read_text(errors="replace").splitlines() if line.strip()]


def explain(error: Failed, consequence: str = "") -> None:
    """Programs give the cause of a failure last, so the end of the log is shown."""
    announce("", f"{error}{consequence}")
    if error.log:
        lines = lines_of(error.log)
        if len(lines) > CAUSE_LINES:
            lines[:-CAUSE_LINES] = [f"[the beginning is in {error.log}]"]
        for line in lines:
            announce("", f"  {line}")


def redraw(text: str) -> None:
    if sys.stderr.isatty():
        width = shutil.get_terminal_size().columns - 1
        print(ERASE_LINE + text[:width], end="", file=sys.stderr, flush=True)


def run_quietly(command: Command, log: Path, timeout_s: float, progress: str = "") -> int | None:
    """Returns the exit status, or None when time is up. A terminal is shown the time taken, and
    the newest line of the log that has `progress` in it."""
    started = time.monotonic()
    try:
        with log.open("wb") as output, child(command, output) as process:
            while (seconds := time.monotonic() - started) < timeout_s:
                with suppress(subprocess.TimeoutExpired):
                    return process.wait(REDRAW_S)
                news = [
                    line.partition(": ")[2]
                    for line in lines_of(log)
                    if progress and progress in line
                ]
                redraw(" | ".join([f"{'':<{MARGIN}}{seconds:.0f} s", *news[-1:]]))
        return None
    finally:
        redraw("")


def complete(command: Command, log: Path, timeout_s: int, failure: str) -> None:
    status = run_quietly(command, log, timeout_s)
    if status != 0:
        raise Failed(f"{failure} in {timeout_s} s" if status is None else failure, log)
