"""The `math` reward: whether math-verify finds the answer equal to the gold one."""

import contextlib
import importlib.metadata
import logging
import re
import signal
from collections.abc import Callable, Iterator
from typing import Any

from .code import pip_advice, require
from .interface import Refused

CPU_SECONDS = 5
MAX_ANSWER_CHARACTERS = 20_000  # The end of a longer one is read.

# Text that marks its own formulas, or is a sentence. Anything else is one formula.
_PROSE = re.compile(
    r"\\boxed|(?<!\\)\$[^$]+\$|\\\(|(?<!\\)\\\[|^[A-Za-z]{3,}:\s|(?<![\\\w])[A-Za-z]{2,},?\s+[A-Za-z]{2,}"
)
_LATEX_TEXT = re.compile(r"\\(?:text\w*|mathrm|mbox)\{[^{}]*\}")
_SCIENTIFIC = re.compile(r"([-+]?[\d.]+)[eE]([-+]?\d+)")


def _marked(text: str) -> str:
    text = text.strip()
    if _PROSE.search(_LATEX_TEXT.sub("", text)):
        return text
    text = text.removesuffix(".")
    if text.startswith("**") and text.endswith("**"):
        text = text[2:-2].removesuffix(".")
    if number := _SCIENTIFIC.fullmatch(text):  # LaTeX reads 1e-05 as e - 5.
        text = f"{number[1]} \\times 10^{{{int(number[2])}}}"
    return f"\\boxed{{{text}}}"


class _OutOfTime(BaseException):
    """math-verify catches every Exception."""


@contextlib.contextmanager
def _cpu_limit() -> Iterator[None]:
    """math-verify's own limit is on the clock, so on a busy machine it would fail right answers."""

    def interrupt(*_: object) -> None:
        raise _OutOfTime

    signal.signal(signal.SIGPROF, interrupt)
    signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS, 1)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def load_math(expected: str | None) -> tuple[Callable[..., object], str]:
    """Returns the function and its fingerprint, which is the library's version."""
    library = require("math_verify", "math-verify")
    found = f"math-verify=={importlib.metadata.version('math-verify')}"
    if expected not in (None, found):
        raise Refused(
            f"the run was made with {expected}, but this is {found}; "
            f"install that with: {pip_advice(str(expected))}"
        )
    logging.getLogger("math_verify").setLevel(logging.ERROR)  # It warns that it has no limit.

    def parse(text: str) -> Any:
        return library.parse(_marked(text[-MAX_ANSWER_CHARACTERS:]), parsing_timeout=None)

    def is_equal(parsed: str, answer: str) -> object:
        gold = None
        with contextlib.suppress(_OutOfTime), _cpu_limit():
            gold = parse(answer)
        if not gold:
            raise Refused(f"math-verify cannot read the gold answer {answer!r:.200}; mend the row")
        try:
            with _cpu_limit():
                return library.verify(gold, parse(parsed), timeout_seconds=None)
        except _OutOfTime:
            return {"score": 0, "math": f"not found equal in {CPU_SECONDS} s of CPU time"}

    return is_equal, found
