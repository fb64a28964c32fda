"""The loop between a run and prime-rl's trainer: steps go one way, and weights the other."""

import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack

from ..errors import RunFailed, Timeout
from ..feed import DEFAULT_TIMEOUT_S, Feed, deadline_after
from ..records import RunInfo
from ..store import log
from .broadcasts import Broadcast, Broadcasts
from .by_files import ByFiles
from .errors import BadSetup, OutOfStep
from .journal import Journal
from .packing import Counts, pack
from .trainer_setup import TrainerSetup
from .transport import Transport

POLL_S = 0.05
REMIND_S = 60.0
# Steps handed over beyond the live weights. With one more, the trainer could delete weights that
# have yet to be loaded.
MAX_LEAD = 2


class Bridge:
    """Waits for the run, and takes the trainer's folder and ports until it is closed.

    `timeout` is the longest time, in seconds, without a step or weights to pass on. `replicas`
    are the servers' own URLs, if the run reaches them through a router."""

    def __init__(
        self,
        feed: Feed,
        setup: TrainerSetup,
        timeout: float | None = DEFAULT_TIMEOUT_S,
        replicas: Sequence[str] = (),
    ) -> None:
        self._feed, self._setup, self._timeout = feed, setup, timeout
        self._replicas = replicas
        self._stop = threading.Event()
        self._loaded: Broadcast | None = None
        self._last_sent = 0
        info = feed.info(timeout)
        if info.settings.get("tokens") is False:
            raise BadSetup(f'Run "{feed.run}" has `tokens = false`. Start one without that.')
        if info.settings.get("trainer") is False:
            raise BadSetup(f'Run "{feed.run}" was made with --no-trainer. Start one without that.')
        if (setup.max_steps or info.max_steps) > info.max_steps:
            if info.state == "complete":
                raise BadSetup(
                    f'Run "{feed.run}" ended at step {info.max_steps}. To take it further, start '
                    "`rollq run` before the bridge."
                )
            log.warning("The run ends at step %d, and the trainer will wait on.", info.max_steps)
        log.info(
            'Feeding run "%s" to %s. The trainer must have %d processes.',
            *(feed.run, setup.folder, setup.ranks * setup.rank_size),
        )
        own_folder = setup.folder / "rollq"
        self._broadcasts = Broadcasts(setup.folder, own_folder)
        with ExitStack() as held:
            self._journal = Journal(own_folder, info.id)
            held.callback(self._journal.close)
            self._transport = self._open_transport()
            held.callback(self._transport.close)
            if not self._journal.seen:
                self._transport.forget(None)
            self._held = held.pop_all()

    def __enter__(self) -> "Bridge":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._held.close()

    def stop(self) -> None:
        """Makes `run` return at a point where another bridge can go on. For any thread."""
        self._stop.set()

    def run(self) -> None:
        """Returns once the last step's weights are live and their evaluations have ended."""
        deadline, reminder = deadline_after(self._timeout), deadline_after(REMIND_S)
        while not self._stop.is_set():
            info = self._feed.info(self._timeout)
            moves = (self._outwait_loss, self._follow, self._rewind, self._hand_over, self._load)
            if any(move(info) for move in moves):
                deadline, reminder = deadline_after(self._timeout), deadline_after(REMIND_S)
            elif self._is_done(info):
                log.info("Step %d was the last.", self._last_step(info))
                return
            elif info.state == "failed" and info.trained_step >= info.last_full_step:
                raise RunFailed(f'Run "{self._feed.run}" has failed: {info.reason}')
            elif time.monotonic() >= deadline:
                raise Timeout(f"Nothing moved for {self._timeout:g} s. {self._wait_for(info)}")
            else:
                if time.monotonic() >= reminder:
                    log.info("Waiting. %s", self._wait_for(info))
                    reminder = deadline_after(REMIND_S)
                time.sleep(POLL_S)

    def _open_transport(self) -> Transport:
        if not self._setup.address:
            return ByFiles(self._setup)
        from .by_zmq import ByZmq  # Only this one needs pyzmq.

        return ByZmq(self._setup, self._setup.address, self._journal)

    def _last_step(self, info: RunInfo) -> int:
        return min(info.max_steps, self._setup.max_steps or info.max_steps)

    def _outwait_loss(self, info: RunInfo) -> bool:
        """The feed has steps that Redis lost filled again, while it waits for one."""
        if self._last_sent <= info.last_full_step:
            return False
        self._feed.take(self._last_sent, timeout=self._timeout)
        return True

    def _rewind(self, info: RunInfo) -> bool:
        """None is needed for a trainer at the announced step: later steps came from its weights."""
        seen = self._journal.seen
        if not seen or seen.step >= info.trained_step:
            return False
        log.warning("The trainer resumed from step %d, so the run is rewound to it.", seen.step)
        self._transport.forget(None)
        self._feed.rewind(seen.step)
        self._last_sent = 0
        return True

    def _follow(self, info: RunInfo) -> bool:
        seen, newest = self._journal.seen, self._broadcasts.poll()
        if newest and seen and newest <= seen:
            newest = None
        if not self._transport.follows(newest) or not newest:
            return False
        is_beyond = newest.step > info.last_full_step and newest.step == self._setup.likely_start()
        if not seen and (is_beyond or newest.step < info.start_step):
            raise OutOfStep(
                f'The trainer is at step {newest.step}, and run "{self._feed.run}" has steps '
                f"{info.start_step} to {info.last_full_step} to go on from. Start a new run with "
                f"`start_step = {newest.step}` under [rollq]."
            )
        is_by_mistake = not seen or self._setup.likely_start() > 0
        if newest.step == 0 and info.trained_step > 0 and is_by_mistake:
            raise OutOfStep(
                f'The trainer is at step 0, and run "{self._feed.run}" has been trained up to step '
                f"{info.trained_step}. Resume the trainer and then start the bridge; or give "
                f"another run's --name; or begin again with `rollq rewind {self._feed.run} 0`."
            )
        self._transport.forget(newest.step)
        self._journal.seen = newest
        self._journal.save()
        return True

    def _hand_over(self, info: RunInfo) -> bool:
        if not self._journal.seen:
            return False
        last = min(info.trained_step + MAX_LEAD, info.ready_step, self._last_step(info))
        step = next(filter(self._transport.wants, range(self._journal.seen.step + 1, last + 1)), 0)
        if not step:
            return False
        packed = pack(self._feed.take(step, timeout=self._timeout), self._setup)
        self._transport.send(step, packed.payloads)
        self._last_sent = step
        self._report(step, packed.counts)
        return True

    def _report(self, step: int, counts: Counts) -> None:
        log.info(
            "Step %d is handed over: %d samples of %d tokens, %d micro-batches for each rank; "
            "%d left out for no advantage.",
            *(step, counts.samples, counts.tokens, counts.micro_batches, counts.filtered),
        )
        if not counts.samples:
            log.warning("Step %d has no advantage to learn from; its groups scored alike.", step)
        if counts.cut:
            log.warning(
                "Step %d: %d samples were cut to seq_len (%d), and lost %d sampled tokens.",
                *(step, counts.cut, self._setup.seq_len, counts.cut_tokens),
            )

    def _load(self, info: RunInfo) -> bool:
        """Also when a failover has lost the announcement."""
        seen = self._journal.seen
        if not seen or seen.step > info.last_full_step or info.state == "complete":
            return False
        if seen == self._loaded and seen.step == info.version:
            return False
        folder = self._broadcasts.keep(seen)
        if not folder:
            return False
        # A full checkpoint of prime-rl's has no config.json, by which the feed would know it.
        adapter = (folder / "adapter_config.json").exists()
        self._feed.load_weights(
            seen.step, folder, adapter=adapter, urls=self._replicas, timeout=self._timeout
        )
        self._loaded = seen
        self._broadcasts.release_all_but(folder, info.adapters_to_keep if adapter else 1)
        log.info("The weights of step %d are live.", seen.step)
        return True

    def _is_done(self, info: RunInfo) -> bool:
        last, seen = self._last_step(info), self._journal.seen
        is_trained = seen is not None and last <= seen.step == info.version
        return is_trained and (last < info.max_steps or info.state == "complete")

    def _wait_for(self, info: RunInfo) -> str:
        seen, folder = self._journal.seen, self._broadcasts.folder
        status = f"See `rollq status {self._feed.run}`."
        if seen and seen == self._loaded and seen.step >= self._last_step(info):
            return f"The run has not ended. {status}"
        if obstacle := self._transport.obstacle():
            return obstacle
        if not seen:
            return f"There are no weights in {folder}. Start the trainer, with that run directory."
        if seen.step > info.last_full_step:
            return (
                f"{folder} has step {seen.step}, and the run has reached {info.last_full_step}. "
                "Start the trainer from a step that the run has."
            )
        if seen.step == info.last_full_step:
            return f"Step {seen.step + 1} is not full. {status}"
        return f"The trainer has not written step {seen.step + 1} to {folder}. See its log."
