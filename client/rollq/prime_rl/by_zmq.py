"""prime-rl's ZeroMQ transport, which numbers nothing and acknowledges nothing.

Each trainer process subscribes to its rank, and says its rank once on the next port. It takes
whatever arrives as its next step, so a step that is lost or repeated would shift all later ones.
Hence a step is noted before it is sent and never sent twice to one trainer, and after a lost
connection nothing more is sent until the trainer's weights show that it had everything.
"""

import socket
import time
from collections import Counter
from contextlib import suppress

from .broadcasts import Broadcast
from .errors import BadSetup
from .journal import Journal
from .trainer_setup import TrainerSetup

try:
    import zmq
except ImportError:
    raise BadSetup(
        'The zmq transport needs pyzmq: pip install "rollq[prime-rl]". Or set '
        '`rollout_transport.type = "filesystem"`.'
    ) from None

# A trainer's two sockets connect on their own timers, of up to 0.2 s.
SETTLE_S = 0.5
FLUSH_S = 30


class ByZmq:
    def __init__(self, setup: TrainerSetup, address: tuple[str, int], journal: Journal) -> None:
        self._setup, self._journal = setup, journal
        self._topics = [b"data_rank|%d|" % rank for rank in range(setup.ranks)]
        self._subscribers: Counter[bytes] = Counter()
        self._stirred_at = time.monotonic()
        self._is_greeted = False
        self._has_reconnected = True  # Since the last step was sent.
        self._has_gone_back = False
        self._is_first_turn = True
        self._leftover: Broadcast | None = None  # Perhaps a former trainer's.

        host, port = address
        self._where = f"{host}:{port}"
        self._context = zmq.Context()
        self._steps = self._context.socket(zmq.XPUB)
        self._steps.setsockopt(zmq.XPUB_VERBOSER, 1)
        self._steps.setsockopt(zmq.SNDHWM, 0)  # At its mark it would drop; the bridge bounds it.
        self._steps.copy_threshold = 0  # A copied message cannot be tracked.
        self._greetings = self._context.socket(zmq.PULL)
        try:
            self._steps.bind(f"tcp://{socket.gethostbyname(host)}:{port}")
            self._greetings.bind(f"tcp://{socket.gethostbyname(host)}:{port + 1}")
        except (OSError, zmq.ZMQError) as error:
            self.close()
            raise BadSetup(
                f"Cannot listen on {self._where} and the next port: {error}. Stop prime-rl's "
                "orchestrator, or change `host` or `port` under [rollout_transport]."
            ) from None

    def _listen(self) -> None:
        while self._steps.poll(0):
            event = self._steps.recv()
            joined, topic = event[:1] == b"\1", event[1:]
            self._subscribers[topic] += 1 if joined else -1
            self._stirred_at, self._has_reconnected = time.monotonic(), True
        while self._greetings.poll(0):
            self._greetings.recv()
            self._stirred_at, self._is_greeted = time.monotonic(), True

    def _is_settled(self) -> bool:
        return time.monotonic() - self._stirred_at >= SETTLE_S

    def _is_connected(self) -> bool:
        """A rank beyond ours would wait for ever, and the others with it."""
        present = +self._subscribers
        return set(present) == set(self._topics) and min(present.values()) >= self._setup.rank_size

    def _is_in_doubt(self) -> bool:
        seen = self._journal.seen
        return self._has_reconnected and seen is not None and seen.step < self._journal.sent

    def _note_start(self, newest: Broadcast | None) -> None:
        journal, seen = self._journal, self._journal.seen
        has_begun = self._is_greeted and self._has_reconnected
        if self._is_first_turn or (has_begun and journal.trainer == "training"):
            could_be_old = not newest or not seen or seen.step < newest.step <= journal.sent
            self._leftover = newest if could_be_old else None
        self._is_first_turn = False
        if has_begun:
            self._is_greeted, journal.trainer = False, "starting"
            journal.save()

    def follows(self, newest: Broadcast | None) -> bool:
        self._listen()
        self._note_start(newest)
        journal = self._journal
        self._has_gone_back = bool(newest and journal.seen and newest.step < journal.seen.step)
        if not newest or journal.trainer == "unmet" or not self._is_settled():
            return False
        if journal.trainer == "starting":
            is_its_own = newest != self._leftover or newest.step in (0, self._setup.resume_step)
            if not is_its_own or not self._is_connected():
                return False
            journal.trainer, journal.sent = "training", newest.step
            return True
        # Weights that go no further are a new trainer's, whose greeting is on its way.
        return not journal.seen or newest.step > journal.seen.step

    def wants(self, step: int) -> bool:
        journal = self._journal
        is_ready = self._is_settled() and self._is_connected() and not self._is_in_doubt()
        is_ready &= journal.trainer == "training" and not self._has_gone_back
        return is_ready and step == journal.sent + 1

    def send(self, step: int, payloads: list[bytes]) -> None:
        self._journal.sent = step
        self._journal.save()
        trackers = [
            self._steps.send_multipart([topic, payload], copy=False, track=True)
            for topic, payload in zip(self._topics, payloads, strict=True)
        ]
        self._has_reconnected = False
        deadline = time.monotonic() + FLUSH_S
        with suppress(zmq.NotDone):  # Once the kernel has it, it outlives this process.
            for tracker in filter(None, trackers):
                tracker.wait(max(0, deadline - time.monotonic()))

    def forget(self, up_to: int | None) -> None:
        pass

    def obstacle(self) -> str | None:
        setup, journal = self._setup, self._journal
        if not self._is_connected():
            return (
                f"{sum(self._subscribers.values())} of the trainer's processes are connected to "
                f"{self._where}, and the file makes {setup.ranks * setup.rank_size}. Start the "
                "trainer, or correct [deployment] and [rollout_transport]."
            )
        if journal.trainer == "unmet" or (journal.trainer == "training" and self._has_gone_back):
            return "The trainer's greeting went to another process. Restart it from a checkpoint."
        if journal.trainer == "starting":
            return (
                "The trainer has not written the weights that it starts from. If it did so before "
                "the bridge began, pass --set resume.step=N."
            )
        if self._is_in_doubt():
            return (
                f"Step {journal.sent} may have been lost with a connection. If the trainer is "
                "waiting for it, restart the trainer from a checkpoint."
            )
        return None

    def close(self) -> None:
        self._context.destroy(linger=1000 * FLUSH_S)
