"""The part of `rollq track` that needs Python: it logs the JSON Lines on its standard input."""

import json
import os
import sys
import time
from typing import Any, Protocol


class Log(Protocol):
    def begin(self, header: dict[str, Any]) -> None:
        """Whatever was logged before is void, and all that still holds will follow."""

    def add(self, step: int, values: dict[str, float]) -> None: ...

    def close(self) -> None: ...


class TensorBoard:
    def __init__(self, folder: str) -> None:
        from tensorboard.compat.proto import event_pb2, summary_pb2
        from tensorboard.summary.writer.event_file_writer import EventFileWriter

        self._events, self._summary = event_pb2, summary_pb2.Summary
        self._writer = EventFileWriter(folder, max_queue_size=1000, flush_secs=2)

    def _write(self, step: int, **what: Any) -> None:
        self._writer.add_event(self._events.Event(wall_time=time.time(), step=step, **what))

    def begin(self, header: dict[str, Any]) -> None:
        self._write(0, session_log=self._events.SessionLog(status=self._events.SessionLog.START))

    def add(self, step: int, values: dict[str, float]) -> None:
        scalars = [self._summary.Value(tag=tag, simple_value=v) for tag, v in values.items()]
        self._write(step, summary=self._summary(value=scalars))

    def close(self) -> None:
        self._writer.close()


class WeightsAndBiases:
    """Its runs cannot forget, so each generation is a run of its own, in one group."""

    def __init__(self, options: dict[str, Any]) -> None:
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        import wandb

        self._wandb, self._options = wandb, options
        self._run: Any = None

    def begin(self, header: dict[str, Any]) -> None:
        self.close()
        name, generation = self._options["name"] or header["run"], header["generation"]
        self._run = self._wandb.init(
            project=self._options["project"] or os.environ.get("WANDB_PROJECT") or "rollq",
            entity=self._options["entity"],
            id=f"{header['id'] or header['run']}-{generation}",
            resume="allow",
            mode="offline" if self._options["offline"] else None,
            name=f"{name} (rewind {generation})" if generation else name,
            group=name,
            job_type="rollouts",
            config=header,
            # This process's code and machine say nothing of the run, and were not asked for.
            settings=self._wandb.Settings(
                console="off",
                host="rollq",
                disable_git=True,
                save_code=False,
                x_disable_stats=True,
                x_disable_meta=True,
                x_save_requirements=False,
            ),
        )
        # An evaluation ends after later steps, which its own counter would not allow.
        self._run.define_metric("*", step_metric="step")

    def add(self, step: int, values: dict[str, float]) -> None:
        self._run.log({"step": step} | values)

    def close(self) -> None:
        if self._run:
            self._run.finish()
        self._run = None


def open_logs(options: dict[str, Any]) -> list[Log]:
    logs: list[Log] = []
    try:
        if options["wandb"]:
            logs.append(WeightsAndBiases(options))
        if options["tensorboard"]:
            logs.append(TensorBoard(options["tensorboard"]))
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        sys.exit(
            f"rollq: error: {error}; run `{sys.executable} -m pip install {package}`, "
            "or name another Python in ROLLQ_PYTHON"
        )
    except OSError as error:
        sys.exit(f"rollq: error: {error}; give --tensorboard a folder that can be written")
    return logs


def main() -> None:
    logs = open_logs(json.loads(sys.argv[1]))
    for line in map(json.loads, sys.stdin.buffer):
        for log in logs:
            if "step" in line:
                log.add(line["step"], line["values"])
            else:
                log.begin(line)
    for log in logs:
        log.close()


if __name__ == "__main__":
    main()
