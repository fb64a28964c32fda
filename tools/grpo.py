"""Runs the training example: Redis, vLLM, `rollq run` and the trainer, on this machine."""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from children import Command, Failed, child, free_port, is_listening, is_serving, say, server

import rollq

ROOT = Path(__file__).resolve().parents[1]
EXAMPLES = ROOT / "client/examples"
ROLLQ = ROOT / "build/rollq"
MAX_RUN_S = 6 * 3600
POLL_S = 0.2
# When each is killed, as a share of the steps.
VICTIMS = {"worker": 0.14, "broker": 0.3, "trainer": 0.55}

Process = subprocess.Popen[bytes]


def kill_child(run: Process, role: str) -> None:
    for pid in Path(f"/proc/{run.pid}/task/{run.pid}/children").read_text().split():
        with suppress(FileNotFoundError):
            if role.encode() in Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0")[:2]:
                os.kill(int(pid), signal.SIGKILL)
                return
    raise Failed(f"the run has no {role} to kill")


def with_seed(run_file: Path, seed: int, folder: Path) -> Path:
    """A copy, beside the environments that it may name."""
    for path in run_file.parent.glob("*.py"):
        shutil.copy(path, folder)
    copy = folder / run_file.name
    copy.write_text(f"seed = {seed}\n{run_file.read_text()}")
    return copy


def train(run_file: Path, output: Path, kill: bool, redis: str, model: str) -> None:
    with ExitStack() as stack, rollq.Feed(redis, "grpo") as feed:
        command: Command = [ROLLQ, "run", run_file, "--name", "grpo", "--workers", "1"]
        run = stack.enter_context(child([*command, "--redis", redis, "-b", model], None))
        log = stack.enter_context((output / "trainer.log").open("wb"))
        command = [os.environ["ROLLQ_VLLM_PYTHON"], EXAMPLES / "grpo.py", redis, output]
        trainer = stack.enter_context(child(command, log))
        victims = dict(VICTIMS) if kill else {}
        deadline = time.monotonic() + MAX_RUN_S
        while (run.poll(), trainer.poll()) != (0, 0):
            if run.returncode or trainer.returncode or time.monotonic() > deadline:
                raise Failed(f"the run has stopped short; see above, and {log.name}")
            time.sleep(POLL_S)
            for role, share in list(victims.items()):
                # Just after an announcement, so that rollouts are under way.
                info = feed.rejoin()
                if (info.version or 0) < share * info.max_steps:
                    continue
                say(f"Killing the {role} at step {info.version}.")
                del victims[role]
                if role == "trainer":
                    trainer.kill()
                    trainer = stack.enter_context(child(command, log))
                else:
                    kill_child(run, role)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./run grpo", description=__doc__)
    parser.add_argument("run_file", nargs="?", type=Path, default=EXAMPLES / "grpo.toml")
    parser.add_argument("--seed", type=int, default=0, help="of the examples and of sampling")
    parser.add_argument("--kill", action="store_true", help="a worker, the broker and the trainer")
    args = parser.parse_args()
    output = Path(f"outputs/grpo/seed-{args.seed}")
    shutil.rmtree(output, ignore_errors=True)
    output.mkdir(parents=True)

    redis_port, vllm_port = free_port(), free_port()
    redis, vllm = f"redis://127.0.0.1:{redis_port}", f"http://127.0.0.1:{vllm_port}"
    valkey: Command = ["valkey-server", "--bind", "127.0.0.1", "--port", str(redis_port)]
    valkey += ["--dir", output, "--appendonly", "yes"]
    serve: Command = [ROOT / "run", "vllm", "--port", str(vllm_port), "--seed", str(args.seed)]
    serve += ["--block-size", "32"]  # Short prompts share blocks too.
    # The server and the trainer take turns, so each may use every core.
    os.environ.setdefault("OMP_NUM_THREADS", str(len(os.sched_getaffinity(0))))
    os.environ |= {"VLLM_SERVER_DEV_MODE": "1", "OMP_WAIT_POLICY": "passive"}
    say(f"Starting Redis and vLLM. The logs are in {output}.")
    with (
        server(valkey, output / "redis.log", lambda: is_listening(redis_port)),
        server(serve, output / "vllm.log", lambda: is_serving(vllm)),
    ):
        run_file = with_seed(args.run_file, args.seed, output) if args.seed else args.run_file
        train(run_file, output, args.kill, redis, f"{vllm}/v1")
        subprocess.run([ROLLQ, "audit", "grpo", "--redis", redis], check=True)
        with (output / "evals.jsonl").open("wb") as evals:
            subprocess.run([ROLLQ, "export", "grpo", "--evals", "--redis", redis], stdout=evals)
    plot: Command = [os.environ["ROLLQ_VLLM_PYTHON"], EXAMPLES / "plot.py", output / "reward.png"]
    subprocess.run([*plot, output], check=True)


if __name__ == "__main__":
    try:
        main()
    except Failed as error:
        sys.exit(f"grpo: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
