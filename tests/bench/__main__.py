"""Measures rollq against its peers and its targets, and prints Markdown tables.

ROLLQ_TEST_DATA names a folder with data/arc, data/contract-nli, data/pubmedqa and data/scifact in
their publishers' forms, and the Parquet files that first_request.py names. Without it Bio-Search
uses its sample, and `search` and most of `startup` are left out. The hard limit on open files must
be at least 16,000. All parts take about 40 minutes with --runs 5.
"""

import argparse
import contextlib
import os
import resource
import sys
import tempfile
from pathlib import Path

import parts
import real_vllm
import replicas
import rollouts
from stage import Stage, print_table

OTHER_PARTS = ["crowd", "search", "broker", "scaling", "pools", "long", "startup", "client"]


def read_options():
    names = [*rollouts.WORKLOADS, *OTHER_PARTS, *replicas.CASES]
    parser = argparse.ArgumentParser("./run bench", description=__doc__)
    parser.add_argument("parts", nargs="*", choices=[*names, "vllm"], help="default: all but vllm")
    parser.add_argument("--runs", type=int, default=3, choices=range(1, 100), metavar="N")
    for flag, kind, choices in [
        ("--contenders", str, [*rollouts.CONTENDERS, "released"]),
        ("--in-flight", int, list(rollouts.ROLLOUTS_BY_IN_FLIGHT)),
    ]:
        parser.add_argument(flag, nargs="+", type=kind, choices=choices, default=choices)
    options = parser.parse_args()
    options.parts = options.parts or names
    return options


def print_figures(figures):
    rows = []
    for (name, in_flight, contender), f in figures.items():
        ours = figures.get((name, in_flight, "rollq"))
        low, high = f["cpu_us_range"]
        rows.append(
            [name, f"{in_flight:,}", contender, f"{f['cpu_us']:,.0f}"]
            + [f"{f['cpu_us'] / ours['cpu_us']:.2f}" if ours else ""]
            + [f"{f['runs']}: {low:,.0f}-{high:,.0f}" if f["runs"] > 1 else 1]
            + [f"{f['redis_us']:.0f}" if contender in ("rollq", "hosted", "python") else ""]
            + [f"{f['per_second']:,.0f}", f"{f['peak_mb']:,.0f}", f"{f['startup_s']:.2f}"]
        )
    header = ["Workload", "In flight", "Contender", "CPU µs", "Times rollq", "Runs", "Redis µs"]
    print_table([*header, "Rollouts/s", "Peak MB", "Start-up CPU s"], rows)


def main():
    options = read_options()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    print(f"{os.cpu_count()} cores, load average {os.getloadavg()[0]:.2f} at the start.\n")
    figures, uses, verdicts = {}, {}, []
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(Stage(Path(folder))) as stage:
        try:
            for part in options.parts:
                if part in rollouts.WORKLOADS:
                    figures |= rollouts.measure(stage, part, options)
                elif part == "vllm":
                    verdicts += real_vllm.measure(stage, options.runs)
                elif part in replicas.CASES:
                    uses |= replicas.measure(stage, part, options.contenders)
                else:
                    print("Measuring", part, file=sys.stderr)
                    verdicts += getattr(parts, part)(stage, options.runs)
        finally:
            verdicts = [*replicas.verdicts(uses), *rollouts.verdicts(figures), *verdicts]
            words = {True: "met", False: "**missed**", None: "not measured"}
            replicas.print_uses(uses)
            print_figures(figures)
            print_table(
                ["Measure", "Target", "Result", "Verdict"],
                [[v.measure, v.target, v.result, words[v.met]] for v in verdicts],
            )


main()
