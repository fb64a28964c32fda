"""Processes that can be killed, frozen or made sick, and the upstreams of a run."""

import signal
import sys
from collections import Counter

from custom_envs import write_env
from harness import ROOT, free_port

from .scenario import SCORER_WEIGHT, question

MISCONFIGURATIONS = [
    "model_404",
    "status_400",
    "status_500",
    "short_context",
    "unlisted_short_context",
    "no_token_ids",
]
REPLICA_SICKNESSES = ["frozen", "slow", "down", *MISCONFIGURATIONS]
SERVICE_SICKNESSES = ["frozen", "slow", "status_503", "status_404", "down"]


class Victim:
    """A process that is started again after it is killed, as Kubernetes would."""

    def __init__(self, start):
        self._start = start
        self.processes = [start()]
        self.sickness = ""

    @property
    def process(self):
        return self.processes[-1]

    def sicken(self, sickness):
        """Returns the cure, or None if it is sick already."""
        if self.sickness:
            return None
        self._become(sickness)
        if sickness == "down":
            self.process.kill()
        elif sickness == "frozen":
            self.process.signal(signal.SIGSTOP)
        return self._cure

    def restart(self):
        self.processes.append(self._start())

    def _cure(self):
        sickness = self.sickness
        self._become("")
        if sickness == "down":
            self.restart()
        elif sickness == "frozen":
            self.process.signal(signal.SIGCONT)

    def _become(self, sickness):
        self.sickness = sickness


class Upstream(Victim):
    """One of this package's servers, which reads any other sickness from a file."""

    def __init__(self, rollq, program, path, *arguments):
        port = free_port()
        self.url = f"http://127.0.0.1:{port}{path}"
        self._file = rollq.cwd / f"sickness-{port}"
        self._become("")

        def start():
            command = [sys.executable, "-m", f"chaos.{program}", port, self._file, *arguments]
            process = rollq.start_program(*command, env={"PYTHONPATH": ROOT / "tests/support"})
            process.wait_for(lambda: "listening" in process.out, "readiness")
            return process

        super().__init__(start)

    def _become(self, sickness):
        super()._become(sickness)
        draft = self._file.with_suffix(".new")
        draft.write_text(sickness)
        draft.replace(self._file)


class Upstreams:
    """Replicas, a scorer and an MCP server. `env` is an [[env]] that uses the last two."""

    def __init__(self, rollq, replicas, token_s, examples, seed):
        self.replicas = [
            Upstream(rollq, "replica", "/v1", seed + i, token_s) for i in range(replicas)
        ]
        self.urls = [replica.url for replica in self.replicas]
        self.scorer, self.tools = (Upstream(rollq, "service", p) for p in ("/score", "/mcp"))
        self.all = [*self.replicas, self.scorer, self.tools]
        scorer = {"type": "http", "url": self.scorer.url, "weight": SCORER_WEIGHT}
        file = write_env(
            rollq.cwd,
            ({"q": question(n), "a": "A"} for n in range(examples)),
            reward=[{"type": "exact"}, scorer],
            tools=[{"url": self.tools.url}],
        )
        self.env = {"id": file}

    def _requests(self):
        for process in (p for replica in self.replicas for p in replica.processes):
            for line in process.out.splitlines():
                example, _, sickness = line.partition(" ")
                if example.isdigit():
                    yield int(example), sickness.partition(" ")[0]

    def examples_asked(self):
        return {example for example, _ in self._requests()}

    def requests_to_the_sick(self):
        return Counter(sickness for _, sickness in self._requests() if sickness)
