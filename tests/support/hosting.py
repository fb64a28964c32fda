"""What the tests of hosts have in common. They run tally_env.py."""

import shutil
from pathlib import Path

from harness import ROOT, wait_until
from mock_model import is_probe
from trouble import one_step


def count_up(body, headers):
    """Plays rightly, in two halves."""
    if is_probe(body):
        return "Hello"
    _, total, _, target = body["messages"][-1]["content"].split()
    left = int(target) - int(total)
    return "done" if not left else str(left if int(total) else (left + 1) // 2)


def tally_run(rollq, redis_url, base_url, groups=4, size=2, env=None, settings=None, **args):
    shutil.copy(ROOT / "tests/support/tally_env.py", rollq.cwd)
    table = {"id": "tally_env.py", "args": {"count": groups} | args} | (env or {})
    return one_step(rollq, redis_url, base_url, groups, size, env=[table], **settings or {})


def events(rollq, kind):
    """The host's process id and the subject of each."""
    path = rollq.cwd / "events"
    lines = [line.split() for line in path.read_text().splitlines()] if path.exists() else []
    return [(int(pid), subject) for event, pid, subject in lines if event == kind]


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def group_members(leaders):
    """Each host leads a process group, with its guard and whatever it started."""
    members = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            state, _, group = stat.read_text().rpartition(") ")[2].split()[:3]
        except (FileNotFoundError, ProcessLookupError):
            continue
        if int(group) in leaders and state != "Z":
            members.append(int(stat.parent.name))
    return members


def assert_no_process_is_left(rollq):
    hosts = {pid for pid, _ in events(rollq, "load")}
    assert hosts
    wait_until(lambda: not group_members(hosts), lambda: f"the end of {group_members(hosts)}")


def assert_every_episode_is_closed(rollq):
    assert events(rollq, "start")
    assert sorted(events(rollq, "close")) == sorted(events(rollq, "start"))
