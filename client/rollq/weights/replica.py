"""A thread that gives one replica the weights that are wanted, and again after it restarts."""

import threading
from collections.abc import Callable

from ..store import log
from .endpoint import Away, Endpoint, Refused
from .servers import Server, Weights, identify

MAX_RETRY_PAUSE_S = 10
FIRST_RETRY_PAUSE_S = 0.25


class Replica:
    """The public fields are written by its thread, and may be read by any."""

    def __init__(self, endpoint: Endpoint, is_current: Callable[[Weights], bool]) -> None:
        self.name = endpoint.name
        self.held: tuple[Weights, Server] | None = None
        self.absences = 0  # Attempts in a row that it did not answer.
        self.refusals: tuple[Weights | None, int] = (None, 0)  # In a row.
        self.problem = "it has not answered yet"
        self.check_every_s = 1.0
        self._endpoint = endpoint
        self._is_current = is_current
        self._wanted: Weights | None = None
        self._server: Server | None = None
        self._is_closed = False
        self._news = threading.Event()
        self._loading = threading.Lock()
        threading.Thread(target=self._run, name="rollq-weights", daemon=True).start()

    def want(self, weights: Weights) -> None:
        if weights is not self._wanted:
            self._wanted = weights
            self._news.set()

    def close(self) -> None:
        self._is_closed = True
        self._news.set()

    def wait_for_load(self) -> None:
        """If the process ended during one, the server would be left paused."""
        if self._loading.locked():
            log.warning("Waiting for %s to finish loading weights.", self.name)
        with self._loading:
            pass

    def server_with(self, weights: Weights) -> Server | None:
        held = self.held
        return held[1] if held and held[0] is weights else None

    def refusals_of(self, weights: Weights) -> int:
        refused, count = self.refusals
        return count if refused is weights else 0

    def _run(self) -> None:
        pause_s = None
        while True:
            self._news.wait(pause_s)
            self._news.clear()
            if self._is_closed:
                return
            pause_s = self._attempt(self._wanted) if self._wanted else None

    def _attempt(self, weights: Weights) -> float:
        """Returns the pause until the next."""
        try:
            self._bring_up_to_date(weights)
        except Away as error:
            if not self.absences:
                log.warning(
                    "%s is away (%s); it gets the weights when it is back.", self.name, error
                )
            self.problem, self._server, self.held = str(error), None, None
            self.absences += 1
        except (Refused, LookupError, TypeError, AttributeError) as error:
            why = str(error) if isinstance(error, Refused) else "its replies have an unknown form"
            count = self.refusals_of(weights) + 1
            if count == 1:
                log.warning("%s did not take version %d: %s", self.name, weights.version, why)
            self.problem, self.absences, self._server, self.held = why, 0, None, None
            self.refusals = weights, count
            return float(min(FIRST_RETRY_PAUSE_S * 2 ** min(count, 8), MAX_RETRY_PAUSE_S))
        return self.check_every_s

    def _bring_up_to_date(self, weights: Weights) -> None:
        if server := self.server_with(weights):
            if server.has(weights):
                return
            log.warning("%s has lost version %d of the weights.", self.name, weights.version)
            self.held = self._server = None
        server = self._server = self._server or identify(self._endpoint)
        self.absences, self.problem = 0, "it is still loading them"
        if not self._is_current(weights):
            return
        with self._loading:
            if not self._is_closed:
                server.load(weights)
                self.held, self.refusals = (weights, server), (None, 0)
