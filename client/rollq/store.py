"""One run's keys in Redis. Every call rides out an outage, until its deadline."""

import logging
import math
import re
import time
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import redis
from redis.exceptions import (
    AskError,
    ClusterError,
    MasterDownError,
    NoPermissionError,
    RedisClusterException,
    TryAgainError,
)

from .connection import Connection
from .errors import BadStep, BadVersion, Error, Rewound, Unreachable
from .records import Fields, RunInfo, decode_run

# Workers of earlier releases and a plain HSET leave no news.
MAX_BLOCK_S = 0.5
POLL_S = 0.02
RETRY_PAUSE_S = 0.25
# A replica that was the primary a moment ago answers READONLY or MASTERDOWN.
OUTAGES = (redis.ConnectionError, redis.TimeoutError, redis.ReadOnlyError, MasterDownError)
CLUSTER_CHANGES = (AskError, TryAgainError, ClusterError, RedisClusterException)
PASSING_REFUSAL = (
    r"(^|: )(BUSY|MASTERDOWN|UNBLOCKED|NOREPLICAS|MISCONF|MOVED|ASK|TRYAGAIN|CLUSTERDOWN) "
)
SCRIPT_ERRORS: dict[str, type[Error]] = {
    "NORUN": Rewound,
    "REWOUND": Rewound,
    "BADVERSION": BadVersion,
    "BADSTEP": BadStep,
}

T = TypeVar("T")
log = logging.getLogger("rollq")


def is_outage(error: Exception) -> bool:
    """Redis is BUSY during a slow script, a primary that is demoted answers a wait with UNBLOCKED,
    and one that lacks replicas or disk space refuses writes. redis-py has no class for those."""
    return isinstance(error, OUTAGES + CLUSTER_CHANGES) or bool(
        re.search(PASSING_REFUSAL, str(error))
    )


class Store:
    def __init__(self, url: str, run: str, max_outage_s: float) -> None:
        if not re.fullmatch(r"[A-Za-z0-9._-]+", run):
            raise ValueError(f"{run!r} is not a run's name: use letters, digits, '.', '_' and '-'.")
        self._prefix = f"rollq:{{{run}}}:"
        self._max_outage_s = max_outage_s
        self._connection = Connection(url, self._prefix + "run")
        self._news_id: bytes | None = None  # The last, as of the last read.
        self._may_block = True

    @property
    def _redis(self) -> Any:
        return self._connection.home()

    def close(self) -> None:
        self._connection.close()

    def wait_for_news(self, deadline: float) -> None:
        """Returns when the run may have changed since it was last read."""
        if not (self._news_id and self._may_block):
            time.sleep(POLL_S)
            return
        block_ms = max(1, int(1000 * min(MAX_BLOCK_S, deadline - time.monotonic())))

        def block() -> None:
            try:
                self._redis.xread({self._prefix + "news": self._news_id}, block=block_ms)
            except NoPermissionError:
                log.warning("Redis does not allow XREAD, so the feed polls. Grant its user +xread.")
                self._may_block = False

        self._persist(block, deadline)

    def read(
        self, deadline: float, span: tuple[str, str] | None = None
    ) -> tuple[RunInfo | None, list[Fields]]:
        """The groups with IDs in `span`, and the run as it was just afterwards.

        Generations only rise, so an unchanged one proves that no rewind came first. MULTI would
        prove it too, but a full Redis 7.0 refuses MULTI.
        """

        def fetch() -> Any:
            pipeline = self._redis.pipeline(transaction=False)
            if span:
                pipeline.xrange(self._prefix + "groups", *span)
            pipeline.xrevrange(self._prefix + "news", count=1)
            pipeline.hmget(self._prefix + "policy", "version", "model", "labelled")
            pipeline.hgetall(self._prefix + "run")
            return pipeline.execute()

        *found, news, policy, run = self._persist(fetch, deadline)
        self._news_id = news[0][0] if news else None
        entries = [fields for _, fields in found[0]] if span else []
        return decode_run(run, *policy) if run else None, entries

    def with_records(self, deadline: float, entries: list[Fields]) -> list[Fields]:
        """Gives each entry that points to its record a `group`, unless the record is gone."""
        places = [(e[b"record_key"], e[b"record_field"]) for e in entries if b"record_key" in e]
        records = self._persist(lambda: self._connection.get_fields(places), deadline)
        return [
            {**entry, b"group": record}
            if (record := records.get((entry.get(b"record_key"), entry.get(b"record_field"))))
            else entry
            for entry in entries
        ]

    def read_evals(self, deadline: float, after: str, count: int) -> list[tuple[bytes, Fields]]:
        key = self._prefix + "evals"
        return self._persist(
            lambda: list(self._redis.xrange(key, f"({after}", "+", count)), deadline
        )

    def has_broker(self, deadline: float) -> bool:
        return self._persist(lambda: bool(self._redis.exists(self._prefix + "lock")), deadline)

    def takes_labels(self, deadline: float) -> bool:
        key = self._prefix + "scripts"
        return self._persist(lambda: bool(self._redis.hget(key, "take_labels")), deadline)

    def rewind(self, run_id: str, step: int) -> None:
        """In short calls, so that Redis serves others meanwhile."""
        answer = 0
        while answer <= 0:
            argument, mode = (-answer, "go on") if answer else (step, "begin")
            answer = self.call_script(math.inf, "rewind", run_id, [argument], [mode])

    def call_script(
        self,
        deadline: float,
        name: str,
        run_id: str,
        args: Sequence[int | str],
        options: Sequence[int | str],
    ) -> int:
        """The scripts come from the run, so that they always match the broker's.

        They take `args`, `run_id` and `options`. Those of the first release take only `args`, and
        no empty one, so the id is checked here too.
        """

        def call() -> int:
            source, take_id = self._redis.hmget(self._prefix + "scripts", name, "take_id")
            if source is None or self._redis.hget(self._prefix + "run", "id") != run_id.encode():
                raise Rewound("The run has been deleted or created anew. Restart the trainer.")
            given = [*args, run_id, *options] if take_id else [arg for arg in args if arg != ""]
            return int(self._redis.eval(source, 1, self._prefix + "run", *given))

        try:
            return self._persist(call, deadline)
        except redis.ResponseError as error:
            code, _, sentence = str(error).partition(" ")
            if code not in SCRIPT_ERRORS:
                raise
            raise SCRIPT_ERRORS[code](sentence) from None

    def _persist(self, call: Callable[[], T], deadline: float) -> T:
        give_up_at = None
        while True:
            try:
                return call()
            except (redis.AuthenticationError, NoPermissionError) as error:
                raise Unreachable(f"Redis refused the credentials: {error}") from None
            except (redis.RedisError, RedisClusterException) as error:
                if not is_outage(error):
                    raise
                self._connection.close()
                now = time.monotonic()
                is_moving = isinstance(error, AskError | TryAgainError)
                cause = "The cluster is moving keys." if is_moving else error
                if give_up_at is None:
                    give_up_at = min(deadline, now + self._max_outage_s)
                    log.warning("Redis is away; trying again. %s", cause)
                if now >= give_up_at:
                    raise Unreachable(
                        f"Cannot reach Redis; check the URL and that it is running. {cause}"
                    ) from None
                time.sleep(RETRY_PAUSE_S)
