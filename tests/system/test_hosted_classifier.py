"""Holmes's classifier starts by itself. Only PyTorch and transformers are stand-ins."""

import json
import socket

import pytest

from env_commands import score, stand_in_classifier
from pipeline import Run

TRANSFORMERS = """
import os
import time
from pathlib import Path

def pipeline(task, model, device):
    assert (task, model) == ("zero-shot-classification", "facebook/bart-large-mnli")

    def classify(text, candidate_labels, **options):
        if text == "crash" and not Path("crashed").exists():
            Path("crashed").touch()
            os._exit(1)
        if text == "slow":
            time.sleep(0.05)
        if text == "raise":
            raise RuntimeError("out of memory")
        confidence = {"nan": float("nan"), "high": 1.5}.get(text, 0.25)
        return {"labels": candidate_labels, "scores": [confidence, 1 - confidence]}

    return classify
"""
HOSTED, SERVED = 0.25, 0.75
HOLMES = "WhoDunItHolmes"


def reply(text):
    return f"<ponder>{text}</ponder><verdict>X</verdict>"


def served(query):
    return {"labels": query.labels, "scores": [SERVED, 1 - SERVED]}


@pytest.fixture(autouse=True)
def vacant(rollq):
    """The default address is a port of this test's, on which nothing listens."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        rollq.env["ROLLQ_CLASSIFIER_URL"] = url = f"http://127.0.0.1:{holder.getsockname()[1]}"
        yield url


@pytest.fixture(autouse=True)
def libraries(rollq, tmp_path):
    folder = tmp_path / "libraries"
    folder.mkdir()
    (folder / "torch.py").touch()
    (folder / "transformers.py").write_text(TRANSFORMERS)
    rollq.env["PYTHONPATH"] += f":{folder}"
    return folder


@pytest.fixture
def run(rollq, redis_server, start_model):
    model = start_model(lambda body, headers: reply("Hm."))
    env = [{"id": HOLMES, "args": {"data": "sample"}}]
    return Run(rollq, redis_server.url, model.url, env=env, max_steps=1, batch_size=2)


def styles_in(run):
    rollouts = (rollout for entry in run.groups() for rollout in entry["group"]["rollouts"])
    return [rollout["metrics"]["holmes_style_reward"] for rollout in rollouts]


def test_it_starts_again_after_a_crash_and_a_failure_is_no_reward(rollq):
    replies = map(reply, ['"é"\n{}', "crash", "raise", "nan", "high"])
    lines = score(rollq, HOLMES, replies, {"answer": "X"}, status=1)
    assert [line["metrics"].get("holmes_style_reward") for line in lines[:2]] == [HOSTED] * 2
    assert [line["reward"] for line in lines[2:]] == [None] * 3
    assert "out of memory" in lines[2]["error"] and (rollq.cwd / "crashed").exists()


def test_eval_and_env_check_start_it(rollq, start_model):
    model, args = start_model(lambda body, headers: reply("Hm.")), '{"data": "sample"}'
    result = rollq("eval", HOLMES, "-a", args, "-b", model.url, "-m", "m", "-n", 1, "--json")
    assert json.loads(result.stdout)["metrics"]["holmes_style_reward"]["mean"] == HOSTED
    assert "starting the style classifier" in rollq("env", "check", HOLMES, "-a", args).stderr


def test_a_lone_worker_starts_it_and_a_resumed_run_keeps_to_it(rollq, run):
    broker = run.start_broker("--no-trainer")
    run.start_worker().wait()
    broker.wait()
    run.configure(max_steps=2)
    with stand_in_classifier(served) as rollq.env["ROLLQ_CLASSIFIER_URL"]:
        run.complete("--workers", 1)
    assert styles_in(run) == [HOSTED] * 4


def test_one_on_the_default_address_needs_no_python_and_its_run_keeps_to_it(rollq, run, vacant):
    with stand_in_classifier(served) as url:
        without_python = {"ROLLQ_CLASSIFIER_URL": url, "ROLLQ_PYTHON": "no-such-python"}
        run.complete("--workers", 1, env=without_python)
    run.configure(max_steps=2)
    resumed = run.start("--no-trainer", "--workers", 1)
    resumed.wait_for_log(f"will wait for: the classifier at {vacant}")
    resumed.stop(None)
    assert styles_in(run) == [SERVED] * 2

    run.configure(env=[{"id": HOLMES, "args": {"data": "sample", "classifier_url": "hosted"}}])
    run.complete("--workers", 1)
    assert styles_in(run) == [SERVED] * 2 + [HOSTED] * 2


def test_an_amendment_keeps_to_it(rollq, run):
    run.complete("--workers", 1)
    run.configure(max_steps=2, sampling={"max_tokens": 99})
    with stand_in_classifier(served) as rollq.env["ROLLQ_CLASSIFIER_URL"]:
        run.complete("--workers", 1, "--amend")
    assert styles_in(run) == [HOSTED] * 4


def test_a_resumed_evaluation_swaps_it_only_when_told(rollq, start_model):
    model = start_model(lambda body, headers: reply("Hm."))

    def evaluate(*flags, args=None, **options):
        args = json.dumps({"data": "sample"} | (args or {}))
        return rollq("eval", HOLMES, "-a", args, "-b", model.url, "-m", "m", *flags, **options)

    with stand_in_classifier(served) as url:
        evaluate("-n", 1, "-s", env={"ROLLQ_CLASSIFIER_URL": url})
        (folder,) = rollq.cwd.glob("outputs/evals/*/*")
        assert '"hosted"' in evaluate("-n", 2, "-R", folder, status=2).stderr
        evaluate("-n", 2, "-R", folder, args={"classifier_url": "hosted"})
        refused = evaluate("-n", 3, "-R", folder, env={"ROLLQ_CLASSIFIER_URL": url}, status=2)
    assert '"hosted"' in refused.stderr


def test_waiting_for_it_does_not_count_against_the_time_for_scoring(
    rollq, redis_server, start_model
):
    model = start_model(lambda body, headers: reply("slow"))
    env = [{"id": HOLMES, "args": {"data": "sample"}, "timeout": {"scoring": 2}, "max_retries": 0}]
    run = Run(rollq, redis_server.url, model.url, env=env, max_steps=1, batch_size=64)
    run.complete("--workers", 1)
    assert {entry["outcome"] for entry in run.ledger()} == {"delivered"}


def test_a_default_address_with_a_password_is_refused(rollq):
    rollq.env["ROLLQ_CLASSIFIER_URL"] = rollq.env["ROLLQ_CLASSIFIER_URL"].replace(
        "//", "//u:sekret@"
    )
    message = rollq("score", HOLMES, "-", status=2).stderr
    assert "ROLLQ_CLASSIFIER_URL" in message and "sekret" not in message


def test_a_broken_one_on_the_default_address_is_not_replaced(rollq):
    with stand_in_classifier(lambda query: {}) as rollq.env["ROLLQ_CLASSIFIER_URL"]:
        assert "gave no score" in rollq("score", HOLMES, "-", status=2).stderr


def test_a_missing_package_names_the_extra(rollq, libraries):
    (libraries / "torch.py").write_text("import no_such_package")
    assert 'pip install "rollq[classifier]"' in rollq("score", HOLMES, "-", status=2).stderr
