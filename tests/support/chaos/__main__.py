"""`./run chaos`."""

import argparse
import contextlib
import shutil
import sys
import tempfile
import time
from pathlib import Path

import chaos
from harness import Rollq

from .cluster import MAX_STALENESS
from .trial import run_chaos


def print_report(report):
    def tally(counts):
        return f"{counts.total()} ({', '.join(f'{n} {name}' for name, n in counts.most_common())})"

    print(f"faults: {tally(report.faults)}".replace("_", " "))
    print(f"tasks: {tally(report.outcomes)}")
    print(f"rollouts: {report.rollouts}")
    for name, cases in vars(report.findings).items():
        print(f"{name.replace('_', ' ')}: {len(cases)}", *cases[:10], sep="\n  ")
    print(f"audit: {'passed' if report.audit_passed else 'failed'}")
    for problem in report.problems:
        print(f"problem: {problem}")


def main():
    parser = argparse.ArgumentParser(prog="./run chaos", description=chaos.__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, default=208, help="default: %(default)s")
    parser.add_argument("--steps", type=int, default=400, help="of 256 rollouts; default: 400")
    options = parser.parse_args()
    if options.steps < MAX_STALENESS + 2:
        parser.error(f"--steps must be at least {MAX_STALENESS + 2}")

    def log(text):
        print(text, file=sys.stderr)

    folder, started = Path(tempfile.mkdtemp(prefix="rollq-chaos-")), time.monotonic()
    log(f"logs and data are in {folder}, which is kept if the check fails")
    with contextlib.closing(Rollq(folder, folder)) as rollq:
        report = run_chaos(rollq, options.seed, options.faults, options.steps, 256, log=log)
    print_report(report)
    verdict = "passed" if report.passed else "FAILED"
    print(f"seed {options.seed} {verdict} after {time.monotonic() - started:.0f} s")
    if report.passed:
        shutil.rmtree(folder)
    return 0 if report.passed else 1


if __name__ == "__main__":
    sys.exit(main())
