"""A trainer's handle on a run."""

import math
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from .batch import Batch
from .errors import (
    BadStep,
    BadVersion,
    Rewound,
    RunFailed,
    StepLost,
    StepTrimmed,
    Timeout,
    UnevenShares,
)
from .evals import EvalRound, RoundCollector
from .records import RunInfo, decode_group
from .store import Store, log
from .weights.fleet import Fleet
from .weights.servers import Weights

DEFAULT_TIMEOUT_S = 3600.0
EVALS_PER_READ = 256
MAX_MODEL_BYTES = 1023  # What the broker can pass on.


class Announcement(NamedTuple):
    version: int
    model: str | None
    is_labelled: bool = False


def deadline_after(timeout: float | None) -> float:
    return math.inf if timeout is None else time.monotonic() + timeout


class Feed:
    """Reads a run's steps and announces the trainer's weights. Use one for each thread.

    A feed joins the run's generation on first use and refuses any other, so that a rank which
    missed a rewind cannot train on. Timeouts are in seconds, and None waits for ever. Calls ride
    out a Redis outage of up to `max_outage` seconds.
    """

    def __init__(self, url: str, run: str, *, max_outage: float = 300.0) -> None:
        self.run = run
        self._connect = partial(Store, url, run, max_outage)
        self._store = self._connect()
        self._fleet: Fleet | None = None
        self._joined: RunInfo | None = None
        self._announced: Announcement | None = None  # The highest, whichever rank made it.
        self._highest_step = 0  # That has been full.
        self._warned_of_step = 0
        self._rounds = RoundCollector()
        self._last_eval_id = "0"
        self._last_round = -1  # The highest step.

    def __enter__(self) -> "Feed":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[Batch]:
        return self.steps()

    def close(self) -> None:
        if self._fleet:
            self._fleet.close()
            self._fleet = None
        self._store.close()

    def info(self, timeout: float | None = DEFAULT_TIMEOUT_S) -> RunInfo:
        """The run as it is now. Waits for it to be created."""
        return self._info(deadline_after(timeout))

    def take(
        self,
        step: int,
        rank: int = 0,
        world_size: int = 1,
        timeout: float | None = DEFAULT_TIMEOUT_S,
    ) -> Batch:
        """Wait until `step` is full and return this rank's groups. Nothing is consumed."""
        deadline = deadline_after(timeout)
        info = self._info(deadline)
        share = share_of(info, rank, world_size)
        if not info.start_step < step <= info.max_steps:
            raise BadStep(
                f'Run "{self.run}" has steps {info.start_step + 1} to {info.max_steps}, not {step}.'
            )
        incomplete = None
        while True:
            self._wait(deadline, f"step {step}", lambda info: info.ready_step >= step)
            found, entries = self._store.read(
                deadline, (f"{step}-{share[0]}", f"{step}-{share[-1]}")
            )
            info = self._check_generation(found)
            if info.ready_step < step:
                continue  # A failover lost the end of the step, which will be made again.
            if len(entries) < len(share):
                raise StepTrimmed(
                    f'Step {step} of run "{self.run}" has been trimmed. To restart from a '
                    f"checkpoint, call rewind({step - 1}); to look back further, raise keep_steps."
                )
            whole = self._store.with_records(deadline, entries)
            if all(b"group" in entry for entry in whole):
                return Batch(step, [decode_group(entry) for entry in whole])
            # Records go once their entries have, so only a second reading proves a loss.
            if entries == incomplete:
                raise StepLost(
                    f'Redis has lost part of step {step} of run "{self.run}". Call '
                    f"rewind({step - 1}) or run `rollq rewind {self.run} {step - 1}`, and announce "
                    f"{step - 1}. `wait_replicas = 1` under [redis] prevents this."
                )
            incomplete = entries

    def steps(
        self,
        rank: int = 0,
        world_size: int = 1,
        timeout: float | None = DEFAULT_TIMEOUT_S,
        *,
        start: int | None = None,
    ) -> Iterator[Batch]:
        """Each step up to max_steps, from `start` or else from the first not yet announced."""
        info = self.info(timeout)
        if start is None:
            start = info.trained_step + 1
        for step in range(start, info.max_steps + 1):
            yield self.take(step, rank, world_size, timeout)

    def announce(self, version: int, model: str | None = None) -> None:
        """Say that the weights trained on step `version` are live on the inference servers.

        `model` is the name that requests use from now on, such as a LoRA adapter's.
        """
        if len(str(model).encode()) > MAX_MODEL_BYTES:
            raise ValueError(f"A model's name can have at most {MAX_MODEL_BYTES} bytes.")
        self._announce_once_full(math.inf, Announcement(int(version), model))

    def load_weights(
        self,
        version: int,
        folder: str | os.PathLike[str],
        *,
        adapter: bool | None = None,
        urls: Sequence[str] = (),
        timeout: float | None = DEFAULT_TIMEOUT_S,
    ) -> None:
        """Load a checkpoint or a LoRA adapter into every replica, and then announce `version`.

        Until the feed is closed, replicas that restart or join get it too, so keep `folder` until
        the next call returns, and an adapter's while groups of its version may be under way: vLLM
        can read it again. `adapter` says which it holds, if only the servers can see it.
        `urls` are the replicas' own, if the run reaches them through a router.
        """
        deadline = deadline_after(timeout)
        info = self._wait_for_lost_step(deadline, int(version))
        weights = weights_in(os.fspath(folder), adapter, int(version), info)
        if info.state == "complete":
            if version == info.version:
                return
            raise BadVersion(f'Run "{self.run}" is complete, and takes no more weights.')
        is_first = not self._fleet
        self._fleet = self._fleet or Fleet(self._connect())
        urls = [urls] if isinstance(urls, str) else urls
        loaded = self._fleet.load(weights, urls, info, partial(self._info, deadline), deadline)
        self._announce_once_full(deadline, Announcement(weights.version, *loaded))
        if is_first and loaded.is_labelled and not self._store.takes_labels(deadline):
            log.warning(
                'Run "%s" is of an earlier release, so a replica that restarts may serve old '
                "weights for a moment. Resume it with this release's `rollq run`.",
                self.run,
            )

    def rewind(self, step: int) -> int:
        """Discard the steps after `step`, and return the new generation.

        One rank calls this, and the others then call `rejoin`. The run waits for `announce(step)`.
        """
        joined = self._joined or self.info()
        self._store.rewind(joined.id, int(step))
        return self.rejoin().generation

    def rejoin(self) -> RunInfo:
        """Accept the run's present generation, after someone else has rewound it."""
        self._joined = self._announced = None
        self._highest_step = self._warned_of_step = 0
        return self.info()

    def evals(self) -> list[EvalRound]:
        """The evaluation rounds that have ended since the last call. Does not wait for any."""
        info = self.info()
        if info.is_rewinding:
            return []
        if info.evals_trimmed > self._last_round:
            self._last_round = info.evals_trimmed
            log.warning("The evaluations up to step %d have been trimmed.", info.evals_trimmed)
        rounds = []
        while entries := self._store.read_evals(math.inf, self._last_eval_id, EVALS_PER_READ):
            whole = self._store.with_records(math.inf, [entry for _, entry in entries])
            rounds += [ended for entry in whole if (ended := self._rounds.add(entry))]
            self._last_eval_id = entries[-1][0].decode()
        self._last_round = max([self._last_round, *(ended.step for ended in rounds)])
        return rounds

    def wait_until_complete(self, timeout: float | None = DEFAULT_TIMEOUT_S) -> None:
        """Wait, after the last announcement, for the last evaluations to end."""
        self._wait(deadline_after(timeout), "its end", lambda info: info.state == "complete")

    def _info(self, deadline: float) -> RunInfo:
        found, _ = self._store.read(deadline)
        if not found and not self._joined:
            log.warning('Waiting for run "%s" to be created.', self.run)
        while not found and not self._joined:
            if time.monotonic() >= deadline:
                raise Timeout(
                    f'This Redis has no run "{self.run}". Check the name, and start the run '
                    "with `rollq run` or `rollq broker`."
                )
            self._store.wait_for_news(deadline)
            found, _ = self._store.read(deadline)
        return self._check_generation(found)

    def _check_generation(self, info: RunInfo | None) -> RunInfo:
        self._joined = joined = self._joined or info
        if not info or not joined or info.id != joined.id:
            raise Rewound(
                f'Run "{self.run}" has been deleted or created anew. Restart the trainer.'
            )
        if info.generation != joined.generation:
            raise Rewound(
                f'Run "{self.run}" has been rewound (generation {joined.generation} is now '
                f"{info.generation}). Load the checkpoint it was rewound to, then call rejoin()."
            )
        self._remember(info)
        return info

    def _remember(self, info: RunInfo) -> None:
        """Within a generation, steps and versions go back only if Redis loses writes."""
        if info.last_full_step < self._highest_step > self._warned_of_step:
            self._warned_of_step = self._highest_step
            log.warning(
                "Redis has lost steps %d to %d. They are being filled again, and those that were "
                "trained on will be passed over. Later steps may repeat or skip a few examples.",
                *(info.last_full_step + 1, self._highest_step),
            )
        self._highest_step = max(self._highest_step, info.last_full_step)
        known = self._announced.version if self._announced else -1
        if info.version is not None and known < info.version <= info.last_full_step:
            self._announced = Announcement(info.version, info.model, info.is_labelled)

    def _wait_for_lost_step(self, deadline: float, version: int) -> RunInfo:
        """A version cannot be announced until its step is full again."""
        info = self._info(deadline)
        if info.last_full_step < version <= self._highest_step:
            self._wait(deadline, f"step {version}", lambda info: info.last_full_step >= version)
            info = self._info(deadline)
        return info

    def _wait(self, deadline: float, goal: str, reached: Callable[[RunInfo], bool]) -> None:
        while True:
            info = self._info(deadline)
            self._repeat_lost_announcement(deadline, info)
            if reached(info):
                return
            if info.state == "failed" and not self._may_yet_confirm(deadline, info):
                raise RunFailed(f'Run "{self.run}" has failed: {info.reason}')
            if time.monotonic() >= deadline:
                announced = "none" if info.version is None else info.version
                awaited = "announce()"
                if info.ready_step < info.last_full_step:
                    awaited = "a broker to confirm the step under wait_replicas or wait_aof"
                raise Timeout(
                    f'Run "{self.run}" did not reach {goal} in time (last full step: '
                    f"{info.last_full_step}, version announced: {announced}). It may be waiting "
                    f"for {awaited}; see `rollq status {self.run}`."
                )
            self._store.wait_for_news(deadline)

    def _may_yet_confirm(self, deadline: float, info: RunInfo) -> bool:
        """The broker of a run that has failed confirms its last full step before it leaves."""
        return info.ready_step < info.last_full_step and (
            self._store.has_broker(deadline) or self._info(deadline).ready_step > info.ready_step
        )

    def _announce_once_full(self, deadline: float, news: Announcement) -> None:
        patience = min(deadline, deadline_after(DEFAULT_TIMEOUT_S))
        self._announce(deadline, self._wait_for_lost_step(patience, news.version), news)
        named_before = self._announced.model if self._announced else None
        self._announced = news._replace(model=news.model or named_before)

    def _announce(self, deadline: float, info: RunInfo, news: Announcement) -> None:
        arguments = info.generation, news.version, news.model or ""
        options = [1] if news.is_labelled else []
        self._store.call_script(deadline, "announce", info.id, arguments, options)

    def _repeat_lost_announcement(self, deadline: float, info: RunInfo) -> None:
        """Otherwise each side would wait for the other. If steps were lost too, it announces each
        as it fills, since pacing admits no more until then."""
        if not self._announced:
            return
        version = min(self._announced.version, info.last_full_step)
        if info.version is None or info.version < version:
            with suppress(BadVersion):  # Another rank was quicker.
                self._announce(deadline, info, self._announced._replace(version=version))


def weights_in(folder: str, adapter: bool | None, version: int, info: RunInfo) -> Weights:
    """Checks what an announcement would, since by then the replicas would have the weights."""
    lowest = info.trained_step
    if not lowest <= version <= info.last_full_step:
        raise BadVersion(
            f"The version must be from {lowest} to the last full step, {info.last_full_step}, not "
            f"{version}. To go back to a checkpoint, call rewind() first."
        )
    if adapter is None:
        folder = os.path.abspath(folder)
        adapter = os.path.isfile(os.path.join(folder, "adapter_config.json"))
        if not adapter and not os.path.isfile(os.path.join(folder, "config.json")):
            raise FileNotFoundError(
                f"{folder} has neither config.json nor adapter_config.json. If only the servers "
                "can see it, pass adapter=True or adapter=False."
            )
    oldest_in_use = version - info.settings["max_off_policy_steps"] - 1
    return Weights(
        info.id, info.generation, version, folder, adapter, info.settings["model"], oldest_in_use
    )


def share_of(info: RunInfo, rank: int, world_size: int) -> range:
    """The indexes, within any step, of the groups that `rank` trains on."""
    if not 0 <= rank < world_size:
        raise ValueError(
            f"rank must be at least 0 and below world_size ({world_size}), not {rank}."
        )
    size, left_over = divmod(info.groups_per_step, world_size)
    if left_over:
        raise UnevenShares(
            f"A step's {info.groups_per_step} groups do not divide among {world_size} ranks. "
            f"Make batch_size / rollouts_per_example a multiple of {world_size}."
        )
    return range(rank * size, (rank + 1) * size)
