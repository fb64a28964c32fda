"""Starts Redis and a model, runs Bio-Search through `rollq run`, and reads the stream back.

Only the demo falls back, to the simulator or the sample, and only from what it chose itself.
"""

import argparse
import json
import math
import os
import shutil
import signal
import sys
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from children import Command, Failed, free_port, is_listening, say, server

import rollq

from . import endpoints, show
from .stages import announce, complete, explain, lines_of, run_quietly

ENV = "bio-search-l2"
ROLLQ = Path(os.environ.get("ROLLQ_BINARY", endpoints.ROOT / "build/rollq"))
DOWNLOAD_TIMEOUT_S = 300
RUN_FILE = """\
# Written by ./run demo, for servers that it has since stopped.
model = {model}
max_steps = 2
batch_size = 8
rollouts_per_example = 4
max_inflight_rollouts = 8

[sampling]
max_tokens = {endpoint.max_tokens}
temperature = 0.5

[[env]]
id = "{env}"
max_turns = {endpoint.max_turns}
args = {{ {args} }}

[inference]
tokens = {tokens}
logprob_mode = "raw"
"""


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="./run demo",
        description=f"Run {ENV} on {endpoints.MODEL} under llama.cpp, with two workers.",
    )
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--sim", action="store_true", help="use the simulator, not a model")
    source.add_argument("-b", dest="url", help="use the OpenAI-compatible server at this base URL")
    parser.add_argument("-m", dest="model", help="with -b (default: the server's first model)")
    parser.add_argument("--data", metavar="PATH", help='a copy of PubMedQA, or "sample"')
    args = parser.parse_args()
    if args.model and not args.url:
        parser.error("-m names a model on the server given with -b")
    if args.data not in (None, "sample"):
        if not os.path.exists(args.data):
            parser.error(f"--data: {args.data} does not exist")
        args.data = os.path.abspath(args.data)
    return args


def choose_data(given: str | None, folder: Path) -> str | None:
    """Returns the environment's `data` argument, which is absent for the downloaded data."""
    if given:
        announce("data", "the invented sample" if given == "sample" else given)
        return given
    announce("data", "PubMedQA, which is downloaded once")
    command: Command = [ROLLQ, "env", "show", ENV, "-n", "1"]
    try:
        complete(command, folder / "data.log", DOWNLOAD_TIMEOUT_S, "It could not be downloaded")
    except Failed as error:
        explain(error, ", so the demo uses the invented sample:")
        return "sample"
    return None


def open_endpoint(args: argparse.Namespace, folder: Path, stack: ExitStack) -> endpoints.Endpoint:
    if args.url:
        return endpoints.users_own(args.url, args.model)
    if args.sim:
        announce("model", "the simulator")
    else:
        try:
            return stack.enter_context(endpoints.small_model(folder))
        except Failed as error:
            explain(error, ", so the demo uses the simulator:")
    return stack.enter_context(endpoints.simulator(ROLLQ, folder))


def start_redis(folder: Path, stack: ExitStack) -> str:
    port = free_port()
    program = shutil.which("valkey-server") or "redis-server"
    command: Command = [program, "--bind", "127.0.0.1", "--port", str(port)]
    command += ["--appendonly", "yes", "--dir", stack.enter_context(TemporaryDirectory())]
    stack.enter_context(server(command, folder / "redis.log", lambda: is_listening(port)))
    return f"redis://127.0.0.1:{port}"


def write_run_file(path: Path, endpoint: endpoints.Endpoint, data: str | None) -> None:
    def toml(value: str | bool) -> str:
        return json.dumps(value, ensure_ascii=False)

    text = RUN_FILE.format(
        endpoint=endpoint,
        env=ENV,
        model=toml(endpoint.model),
        tokens=toml(endpoint.tokens),
        args=f"data = {toml(data)}" if data else "",
    )
    path.write_text(text, encoding="utf-8")


def produce(run_file: Path, redis_url: str, endpoint: endpoints.Endpoint) -> int:
    """Of the run's log, it shows the warnings, or everything after a failure."""
    log = run_file.with_name("run.log")
    announce("run", f"{ENV} on {endpoint.model}, with two workers ({run_file})")
    command: Command = [ROLLQ, "run", run_file, "--workers", "2", "--no-trainer"]
    command += ["--redis", redis_url, "-b", endpoint.url]
    status = run_quietly(command, log, math.inf, progress="rollouts/s")
    for line in lines_of(log):
        if status or ": warning: " in line:
            announce("", line)
    return max(status, 1) if status else 0


def run_demo(args: argparse.Namespace, stack: ExitStack) -> int:
    folder = Path("outputs/demo")
    folder.mkdir(parents=True, exist_ok=True)
    endpoint = open_endpoint(args, folder, stack)
    data = choose_data(args.data, folder)
    redis_url = start_redis(folder, stack)
    run_file = folder / "demo.toml"
    write_run_file(run_file, endpoint, data)

    if status := produce(run_file, redis_url, endpoint):
        return status

    with rollq.Feed(redis_url, "demo") as feed:
        batches = list(feed.steps(start=1))
    show.show_result(batches)
    show.show_transcript(batches)
    show.show_rewards(batches)
    if endpoint.caveat:
        print(f"\n{endpoint.caveat}")
    show.show_next_steps(ROLLQ)
    return 0


def main() -> int:
    args = parse_args()
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, signal.default_int_handler)
    try:
        with ExitStack() as stack:
            return run_demo(args, stack)
    except Failed as error:
        explain(error)
    except (rollq.Error, OSError) as error:
        say(str(error))
    except KeyboardInterrupt:
        say("The demo was interrupted.")
    return 1


if __name__ == "__main__":
    sys.exit(main())
