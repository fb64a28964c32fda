"""Starts the longest tests first, so that no process is left to finish one of them alone."""

import pytest

# Parts of test ids. The tests that each one names run in one process, one after another.
LONGEST = (
    # These share a server or a Python that takes seconds to start.
    "system/test_tasksets.py",
    "system/test_openenv.py",
    # These take ten seconds or more, as `--durations` shows.
    "every_kind_gives_what_vf_eval_gives",
    "lost_its_weights",
    "ejected_probed_and_taken_back",
    "holds_through_seeded_fault_schedules",
    "what_verifiers_saved",
    "longer_than_the_limit_on_silence",
    "leaves_its_servers_idle",
    "one_sick_replica_in_four",
    "exact_tokens_and_waits_for_its_judge",
    "metrics_that_stand_still",
    "kills_its_worker",
    "holds_through_every_kind_of_fault",
    "tool_results_extend_the_segment",
    "system/test_verifiers.py",
)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    """`--dist worksteal` cuts the list into a share for each process, and steals from the ends of
    the shares. So the long tests are dealt to their fronts."""
    processes = getattr(config, "workerinput", {}).get("workercount")
    if not processes:
        return
    fronts, rest = [[] for _ in range(processes)], list(items)
    for number, part in enumerate(LONGEST):
        fronts[number % processes] += [item for item in rest if part in item.nodeid]
        rest = [item for item in rest if part not in item.nodeid]
    ordered = []
    for number, front in enumerate(fronts):
        share = (len(items) - len(ordered)) // (processes - number)
        room = max(share - len(front), 0)
        ordered += front + rest[:room]
        del rest[:room]
    items[:] = ordered + rest
