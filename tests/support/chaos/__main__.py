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
from .faults import CLUSTER_FAULTS, FAULTS
from .random_run import run_chaos
from .trial import TARGET_RATIO, run_trial


def print_report(report):
    def tally(counts):
        return f"{counts.total()} ({', '.join(f'{n} {name}' for name, n in counts.most_common())})"

    print(f"faults: {tally(report.faults)}".replace("_", " "))
    print(f"requests to sick replicas: {tally(report.requests_to_the_sick)}".replace("_", " "))
    print(f"tasks: {tally(report.outcomes)}")
    print(f"rollouts: {report.rollouts}")
    for name, cases in vars(report.findings).items():
        print(f"{name.replace('_', ' ')}: {len(cases)}", *cases[:10], sep="\n  ")
    print(f"audit: {'passed' if report.audit_passed else 'failed'}")
    for problem in report.problems:
        print(f"problem: {problem}")


def log(text):
    print(text, file=sys.stderr)


def random_faults(rollq, options):
    kinds = CLUSTER_FAULTS if options.cluster else FAULTS
    count = options.faults or (6 if options.cluster else 10) * len(kinds)
    report = run_chaos(rollq, options.seed, count, options.steps, 256, kinds, log=log)
    print_report(report)
    return report.passed


def trial(rollq, options):
    baseline, sick = run_trial(rollq, options.seed, options.trial, options.spell, log)
    if not baseline.report.passed:
        print("The baseline failed.")
        print_report(baseline.report)
        return False
    print_report(sick.report)
    print(f"three well replicas: {baseline.throughput():.1f} rollouts/s")
    print(f"four with one sick: {sick.throughput():.1f} rollouts/s")
    for sickness, seconds in sorted(sick.seconds.items()):
        share = sick.throughput(sickness) / baseline.throughput()
        print(f"  {sickness.replace('_', ' ')}: {share:.2f} over {seconds:.0f} s")
    ratio = sick.throughput() / baseline.throughput()
    print(f"throughput ratio: {ratio:.3f} (target {TARGET_RATIO})")
    return sick.report.passed and ratio >= TARGET_RATIO


def parse_options():
    parser = argparse.ArgumentParser(prog="./run chaos", description=chaos.__doc__)
    add = parser.add_argument
    add("--seed", type=int, default=1)
    add("--faults", type=int, help="default: 10 of each kind, or 6 with --cluster")
    add("--cluster", action="store_true", help="on three primaries with replicas")
    add("--steps", type=int, default=400, help="of 256 rollouts; default: %(default)s")
    add("--trial", type=int, nargs="?", const=100_000, metavar="ROLLOUTS", help="default: 100000")
    add("--spell", type=float, default=15, help="seconds of each sickness in a trial; default: 15")
    options = parser.parse_args()
    if options.steps < MAX_STALENESS + 2:
        parser.error(f"--steps must be at least {MAX_STALENESS + 2}")
    if options.spell <= 0 or (options.trial is not None and options.trial <= 0):
        parser.error("--trial and --spell must be above 0")
    return options


def main():
    options = parse_options()
    folder, started = Path(tempfile.mkdtemp(prefix="rollq-chaos-")), time.monotonic()
    log(f"logs and data are in {folder}, which is kept if the check fails")
    with contextlib.closing(Rollq(folder, folder)) as rollq:
        passed = (trial if options.trial else random_faults)(rollq, options)
    verdict = "passed" if passed else "FAILED"
    print(f"seed {options.seed} {verdict} after {time.monotonic() - started:.0f} s")
    if passed:
        shutil.rmtree(folder)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
