"""Series by step: the same in the records, on the page, in TensorBoard and in Weights & Biases."""

import json
import signal
import subprocess
from statistics import fmean

import numpy as np
import pytest

from harness import wait_until
from mock_model import is_probe
from pipeline import BIO_SAMPLE, SAMPLE, Gate, Run
from trouble import RIGHT
from watching import Site

READ_TENSORBOARD = """
import json, sys
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
events = EventAccumulator(sys.argv[1]).Reload()
tags = events.Tags()["scalars"]
print(json.dumps([[e.step, tag, e.value] for tag in tags for e in events.Scalars(tag)]))
"""
READ_WANDB = """
import json, struct, sys
from wandb.proto.wandb_internal_pb2 import Record
data, at, whole, run, points = open(sys.argv[1], "rb").read(), 7, b"", None, []
while at + 7 <= len(data):  # LevelDB's log format.
    if 32768 - at % 32768 < 7:
        at += 32768 - at % 32768
        continue
    _, size, kind = struct.unpack_from("<IHB", data, at)
    whole, at = whole + data[at + 7 : at + 7 + size], at + 7 + size
    if kind in (1, 4):
        record, whole = Record.FromString(whole), b""
        run = record.run if record.HasField("run") else run
        items = record.history.item
        row = {i.key or "/".join(i.nested_key): json.loads(i.value_json) for i in items}
        points += [[row["step"], key, value] for key, value in row.items() if "/" in key]
print(json.dumps({"project": run.project, "name": run.display_name, "points": points}))
"""


def points_of(lines):
    rows = [json.loads(line) for line in lines.splitlines()]
    start = max(i for i, row in enumerate(rows) if "generation" in row)
    points = [
        ((row["step"], key), v) for row in rows[start + 1 :] for key, v in row["values"].items()
    ]
    assert len(dict(points)) == len(points)
    return dict(points)


def tracked(run):
    return points_of(run.command("track", "--json", "--once").stdout)


def assert_agrees(points, groups):
    by_row = {}
    for entry in groups:
        step = int(entry["id"].partition("-")[0])
        by_row.setdefault((step, f"train/{entry['env']}"), []).append(entry)
    assert {
        (step, key) for step, key in points if key.startswith("train/") and key.endswith("/signal")
    } == {(step, f"{prefix}/signal") for step, prefix in by_row}
    for (step, prefix), entries in by_row.items():
        rollouts = [r for entry in entries for r in entry["group"]["rollouts"]]
        segments = [s for r in rollouts for s in r["segments"]]
        logprobs = sum(np.frombuffer(s["logprobs"], "<f4").sum(dtype=float) for s in segments)
        expected = {
            "reward": fmean(r["reward"] for r in rollouts),
            "truncated": fmean(r["truncated"] for r in rollouts),
            "turns": fmean(
                sum(m["role"] == "assistant" for m in r["completion"]) for r in rollouts
            ),
            "output_tokens": fmean(r["usage"]["output_tokens"] for r in rollouts),
            "logprob": logprobs / sum(sum(s["mask"]) for s in segments),
            "signal": fmean(len(set(entry["rewards"])) > 1 for entry in entries),
            "staleness": fmean(step - 1 - entry["version"] for entry in entries),
        }
        for name in rollouts[0]["metrics"]:
            expected[f"metrics/{name}"] = fmean(r["metrics"][name] for r in rollouts)
        assert {name: points[step, f"{prefix}/{name}"] for name in expected} == pytest.approx(
            expected
        )


@pytest.fixture
def run(rollq, redis_server, start_sim):
    sim = start_sim("--tokens", 40, "--sigma", 0.5)
    settings = {
        "max_steps": 6,
        "sampling": {"max_tokens": 60},
        "eval": {"interval": 3, "num_examples": 4},
    }
    return Run(
        rollq, redis_server.url, sim.url, env=[SAMPLE, BIO_SAMPLE], batch_size=16, **settings
    )


def test_the_series_outlast_trimming_and_a_killed_broker(run):
    site = Site()
    run.configure(broker={"lease_seconds": 1})
    broker = run.start_broker()
    run.start_worker()
    groups = run.train(last=3)
    broker.kill()
    run.start_broker("--stay", *site.flags)
    groups += run.train(first=4)
    wait_until(lambda: run.field("state") == "complete", "the end")
    points = points_of(run.command("track", "--json").stdout)
    assert int(run.field("trimmed")) >= 3 and run.redis.xlen(run.key("figures")) == 0
    assert_agrees(points, groups)
    for step in (0, 3, 6):
        entries = [
            e for e in run.entries("evals") if (e["step"], e.get("env")) == (step, "ai2-arc")
        ]
        assert points[step, "eval/ai2-arc/reward"] == pytest.approx(
            fmean(e["rewards"][0] for e in entries)
        )

    def on_page():
        rows = site.json("/api/series")
        return {
            (r["step"], f"{r['kind']}/{r['env']}/{k}"): v
            for r in rows
            for k, v in r["means"].items()
        }

    wait_until(lambda: on_page() == points, "the same on the page")


def test_after_a_rewind_every_reader_has_the_new_steps_only(run, rollq, use_python):
    python = use_python("track")
    run.configure(redis={"keep_steps": 10})
    arguments = ["track", run.name, "--redis", run.redis_url]
    printer = rollq.start(*arguments, "--json")
    board = rollq.start(*arguments, "--tensorboard", "board")
    process = run.start()
    run.train(last=4)
    printer.wait_for(lambda: '{"step":5' in printer.out, "step 5")
    board.wait_for(
        lambda: any(p.stat().st_size > 2000 for p in rollq.cwd.glob("board/*")), "events"
    )
    process.stop(status=None)
    run.command("rewind", 2)
    assert max(step for step, _ in tracked(run)) == 2
    run.announce(2)
    process = run.start()
    run.train(first=3)
    for each in (process, printer, board):
        each.wait()
    points = points_of(printer.out)
    assert_agrees(points, run.groups())
    assert points == tracked(run)
    events = json.loads(
        subprocess.check_output([python, "-c", READ_TENSORBOARD, rollq.cwd / "board"])
    )
    assert len(events) == len(points)
    assert {(step, tag): value for step, tag, value in events} == pytest.approx(points, rel=1e-5)


def test_wandb_gets_the_series_only_when_it_is_asked_for(run, rollq, use_python):
    python = use_python("track")
    folders = {f"WANDB_{name}_DIR": rollq.cwd / "home" for name in ("CACHE", "CONFIG", "DATA")}
    rollq.env |= {"WANDB_MODE": "disabled", "WANDB_ERROR_REPORTING": "false"} | folders
    run.configure(wandb={"project": "trees", "name": "oak", "offline": True}, max_steps=2)
    assert "left to the trainer: wandb" in run.complete().stderr
    assert not (rollq.cwd / "wandb").exists()
    run.configure(max_steps=6)
    assert "left to the trainer" not in run.complete("--wandb").stderr
    (path,) = rollq.cwd.glob("wandb/offline-*/*.wandb")
    logged = json.loads(subprocess.check_output([python, "-c", READ_WANDB, path]))
    assert (logged["project"], logged["name"]) == ("trees", "oak")
    assert {(step, key): value for step, key, value in logged["points"]} == tracked(run)
    assert max(step for step, _ in tracked(run)) == 6


def test_track_names_what_it_lacks(run):
    assert "there is no run" in run.command("track", "--json", "--once", status=2).stderr
    run.complete()
    assert "give --wandb" in run.command("track", status=2).stderr
    assert "pip install tensorboard" in run.command("track", "--tensorboard", "b", status=1).stderr


def test_a_run_of_the_first_release_has_series_from_where_it_is_resumed(run, released):
    old = Run(released, run.redis_url, run.base_url, max_steps=2)
    old.complete()
    assert tracked(run) == {}
    new = Run(run.rollq, run.redis_url, run.base_url, max_steps=4)
    new.complete()
    assert {step for step, _ in tracked(run)} == {3, 4}


def test_a_stop_leaves_a_step_that_the_broker_has_not_yet_heard_of(
    rollq, redis_server, start_model
):
    gate = Gate()
    model = start_model(lambda body, headers: (is_probe(body) or gate.hold(), RIGHT)[1])
    run = Run(rollq, redis_server.url, model.url)
    broker = run.start_broker()
    run.start_worker()
    wait_until(lambda: len(gate.waiting) >= 16, "the requests of two steps")
    broker.signal(signal.SIGSTOP)
    gate.open()
    run.take(2)
    broker.signal(signal.SIGTERM)
    broker.signal(signal.SIGCONT)
    broker.wait()
    assert max(step for step, _ in tracked(run)) == 2


def test_a_slow_round_is_awaited_and_a_stop_leaves_every_full_step(
    rollq, redis_server, start_model
):
    gate = Gate()
    model = start_model(
        lambda body, headers: (body.get("max_tokens") == 7 and gate.hold()) or RIGHT
    )
    rounds = {"interval": 2, "num_examples": 1, "sampling": {"max_tokens": 7}}
    run = Run(rollq, redis_server.url, model.url, max_steps=40, max_off_policy_steps=1, eval=rounds)
    printer = rollq.start("track", run.name, "--redis", run.redis_url, "--json")
    broker = run.start_broker()
    run.start_worker()
    run.train(last=12)
    printer.wait_for(lambda: '{"step":12,' in printer.out, "step 12")
    gate.open()
    printer.wait_for(lambda: printer.out.count("eval/ai2-arc/reward") == 7, "every round")
    run.train(first=13, last=18)
    run.take(20)
    broker.wait_for_log("weights of step 19")
    run.announce(19)
    run.take(21)
    broker.stop()
    assert max(step for step, _ in tracked(run)) == 21
