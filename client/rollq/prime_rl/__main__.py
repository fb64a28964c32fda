"""python -m rollq.prime_rl rl.toml --redis URL"""

import argparse
import logging
import os
import signal
import sys

from ..errors import Error
from ..feed import DEFAULT_TIMEOUT_S, Feed
from .bridge import Bridge
from .errors import BadSetup
from .trainer_setup import parse_override, read_setup

SIGNALS = (signal.SIGINT, signal.SIGTERM)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m rollq.prime_rl",
        description="Feed prime-rl's trainer from a rollq run, in place of its orchestrator.",
    )
    parser.add_argument("file", metavar="rl.toml", help="the file that prime-rl was given")
    parser.add_argument("--redis", metavar="URL", help="the run's Redis (default: $REDIS_URL)")
    parser.add_argument("--name", metavar="RUN", help="the run in Redis (default: run.name)")
    parser.add_argument(
        "--set",
        metavar="KEY=VALUE",
        action="append",
        default=[],
        help="what prime-rl was given as --KEY VALUE; repeatable",
    )
    parser.add_argument(
        "--replica",
        metavar="URL",
        action="append",
        default=[],
        help="a server to load weights into, if the run's URL is a router's; repeatable",
    )
    parser.add_argument(
        "--timeout",
        metavar="SECONDS",
        type=float,
        default=DEFAULT_TIMEOUT_S,
        help="the longest wait for a step or for weights (default: %(default)g)",
    )
    arguments = parser.parse_args()
    arguments.redis = arguments.redis or os.environ.get("REDIS_URL")
    if not arguments.redis:
        parser.error("name the run's Redis with --redis URL")
    if not arguments.timeout > 0:
        parser.error("--timeout must be above 0")
    return arguments


def stop_on_signals(bridge: Bridge) -> None:
    """The first lets a step or weights that are on their way arrive. A second does not."""

    def stop(*_: object) -> None:
        for number in SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        bridge.stop()

    for number in SIGNALS:
        signal.signal(number, stop)


def main() -> int:
    arguments = parse_arguments()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        setup = read_setup(arguments.file, dict(map(parse_override, arguments.set)))
        with (
            Feed(arguments.redis, arguments.name or setup.name) as feed,
            Bridge(feed, setup, arguments.timeout, arguments.replica) as bridge,
        ):
            stop_on_signals(bridge)
            bridge.run()
    except (Error, OSError, ValueError) as error:
        print(f"rollq.prime_rl: {error}", file=sys.stderr)
        return 2 if isinstance(error, BadSetup) else 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
