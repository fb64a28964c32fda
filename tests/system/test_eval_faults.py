"""`rollq eval` against servers that fail, and resuming after it was stopped."""

import collections
import json
import signal
import ssl
import subprocess
import time
from types import SimpleNamespace

import pytest

from evaluating import (
    RIGHT,
    always_right,
    count_saved,
    eval_command,
    evaluate,
    example_of,
    saved_folder,
    saved_metadata,
    saved_rows,
    write_questions,
)
from harness import free_port
from mock_model import RESET, SILENCE, Status, Truncated, error


def assert_each_scored(rollq, examples, times):
    rows = saved_rows(rollq)
    counts = collections.Counter(row["example_id"] for row in rows)
    assert counts == dict.fromkeys(range(examples), times)
    assert all(row["reward"] == 1 for row in rows)


def test_an_unreachable_server_gives_one_message(rollq):
    nowhere = SimpleNamespace(url=f"http://127.0.0.1:{free_port()}/v1")
    result = evaluate(rollq, nowhere, "-s", status=1)
    (message,) = result.stderr.splitlines()
    assert f"cannot reach {nowhere.url}" in message
    assert not result.stdout and not (rollq.cwd / "outputs").exists()


@pytest.mark.parametrize(("code", "remedy"), [(401, "$OPENAI_API_KEY"), (404, "model's name")])
def test_a_wrong_key_or_model_stops_at_once(rollq, start_model, code, remedy):
    model = start_model(lambda body, headers: error(code, "the server's words"))
    log = evaluate(rollq, model, "-c", 1, status=1).stderr
    assert "the server's words" in log and remedy in log
    assert len(model.requests) == 1


def test_a_key_given_in_place_of_its_variable_is_not_repeated(rollq, start_model):
    model = start_model(lambda body, headers: error(401, "no key"))
    log = evaluate(rollq, model, "-k", "sk-secret", status=1).stderr
    assert "not the key itself" in log and "secret" not in log


def test_secrets_that_the_server_quotes_go_nowhere(rollq, start_model):
    def handler(body, headers):
        quoted = f"bad {headers['Authorization'].split()[1]} {headers['X-Token']}"
        return error(400, quoted) if example_of(body) else RIGHT

    flags = ["--header", "X-Token: secret-two", "-s", "-v"]
    result = evaluate(rollq, start_model(handler), *flags, env={"OPENAI_API_KEY": "secret-one"})
    texts = [result.stdout, result.stderr, *(p.read_text() for p in saved_folder(rollq).iterdir())]
    assert "bad ****" in result.stdout and "secret-" not in "".join(texts)


def test_https_needs_a_trusted_certificate(rollq, start_model):
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test "
    command += "-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out ca.pem"
    subprocess.run(command.split(), cwd=rollq.cwd, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(rollq.cwd / "ca.pem", rollq.cwd / "key.pem")
    model = start_model(always_right, tls=tls)
    assert "--ca-file" in evaluate(rollq, model, status=1).stderr
    assert not model.all_requests
    evaluate(rollq, model, "--ca-file", "ca.pem", "-s")
    assert_each_scored(rollq, 5, 3)


def test_retry_after_is_obeyed(rollq, start_model):
    times = []

    def handler(body, headers):
        times.append(time.monotonic())
        return error(429, "slow down", {"Retry-After": 1}) if len(times) == 1 else RIGHT

    evaluate(rollq, start_model(handler), "-n", 1, "-r", 1, "-s")
    assert times[1] - times[0] > 0.95
    assert_each_scored(rollq, 1, 1)


def test_passing_faults_cost_nothing(rollq, start_model):
    faults = dict(enumerate([RESET, SILENCE, Truncated(), Status(200, "<html>"), Status(502)]))
    model = start_model(lambda body, headers: faults.pop(example_of(body), RIGHT))
    evaluate(rollq, model, "-r", 1, "--timeout", 1, "-s")
    assert_each_scored(rollq, 5, 1)


def test_an_example_that_always_fails_costs_only_itself_and_is_run_again(rollq, start_model):
    model = start_model(
        lambda body, headers: error(500, "oops") if example_of(body) == 2 else RIGHT
    )
    evaluate(rollq, model, "-r", 1, "--max-retries", 1, "-s")
    assert [row["example_id"] for row in saved_rows(rollq) if row["error"]] == [2]
    assert len(model.requests) == 6
    model.handler = always_right
    evaluate(rollq, model, "-r", 1, "-R")
    assert len(model.requests) == 7
    assert_each_scored(rollq, 5, 1)


def start_and_stall(rollq, start_model, *flags):
    """Six rollouts are saved, and the server sits on the rest."""
    model = start_model(lambda body, headers: RIGHT if example_of(body) in (0, 1) else SILENCE)
    process = rollq.start(*eval_command(rollq, model, "-s", *flags))
    process.wait_for(lambda: count_saved(rollq) == 6 and len(model.requests) == 15, "six results")
    model.handler = always_right
    return model, process


def test_an_outage_is_waited_out(rollq, start_model):
    model, process = start_and_stall(rollq, start_model, "--max-retries", 0)
    model.stop()
    process.wait_for_log("waiting up to 600 s")
    model.start()
    process.wait()
    assert_each_scored(rollq, 5, 3)


def test_a_request_that_always_brings_the_server_down_is_given_up(rollq, start_model):
    model = start_model(lambda body, headers: RIGHT if example_of(body) is None else SILENCE)
    process = rollq.start(*eval_command(rollq, model, "-n", 1, "-r", 1, "-s"))
    for crashes in range(1, 6):
        process.wait_for(lambda n=crashes: len(model.requests) == n, "the request")
        model.stop()
        process.wait_for(lambda n=crashes: process.log.count("gets no work") == n, "the ejection")
        model.start()
    process.wait(None)
    assert [(row["reward"], bool(row["error"])) for row in saved_rows(rollq)] == [(None, True)]


def test_a_long_outage_ends_with_the_results_so_far(rollq, start_model):
    model, process = start_and_stall(rollq, start_model, "--outage-seconds", 0.2)
    model.stop()
    process.wait(1)
    assert "gave up after 0.2 s" in process.log and "-R outputs/" in process.log
    assert_each_scored(rollq, 2, 3)


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 1), (signal.SIGKILL, -9)])
def test_resuming_runs_only_what_is_missing(rollq, start_model, number, status):
    model, process = start_and_stall(rollq, start_model)
    assert "another `rollq eval`" in evaluate(rollq, model, "-R", status=1).stderr
    process.signal(number)
    process.wait(status)
    results = saved_folder(rollq) / "results.jsonl"
    before = results.read_text()
    results.write_text(before + before[:70])
    assert "18 of 18" in evaluate(rollq, model, "-n", 6, "-R").stdout
    assert len(model.requests) == 15 + 12
    assert results.read_text().startswith(before) and saved_metadata(rollq)["num_examples"] == 6
    assert_each_scored(rollq, 6, 3)


def test_a_finished_evaluation_is_resumed_only_by_name(rollq, start_model):
    model = start_model(always_right)
    evaluate(rollq, model, "-s")
    results = saved_folder(rollq) / "results.jsonl"
    results.write_text("\ufeff" + results.read_text().replace("\n", "\r\n\r\n").rstrip())
    assert "15 of 15" in evaluate(rollq, model, "-R", results).stdout
    assert len(model.requests) == 15
    assert "starting a new one" in evaluate(rollq, model, "-R").stderr
    assert len(model.requests) == 30


def test_resuming_refuses_to_mix_unlike_rollouts(rollq, start_model):
    model = start_model(always_right)
    evaluate(rollq, model, "-s")
    folder = saved_folder(rollq)
    results = folder / "results.jsonl"
    before = results.read_text()

    def refusal(*flags):
        return evaluate(rollq, model, "-R", folder, *flags, status=2).stderr

    assert "`model` was" in refusal("-m", "other")
    assert "`rollouts_per_example` was 3 and is now 4" in refusal("-r", 4)
    assert "`num_examples`" in refusal("-n", 4)
    assert "`sampling_args`" in refusal("-T", 1)
    write_questions(rollq.cwd, word="Changed")
    assert "the data has changed" in refusal()
    assert results.read_text() == before
    results.write_text("{oops\n" + before)
    assert "results.jsonl:1" in refusal()
    assert results.read_text() == "{oops\n" + before


def test_the_classifier_may_move_before_resuming(rollq, start_model):
    def classify(body, headers):
        return {"labels": body["parameters"]["candidate_labels"], "scores": [0.5, 0.5]}

    model = start_model(always_right, routes={"/old": classify, "/new": classify})

    def holmes(place, *flags, status=0, **more):
        args = {"data": "sample", "classifier_url": f"http://127.0.0.1:{model.port}/{place}"}
        command = ["eval", "WhoDunItHolmes", "-a", json.dumps(args | more), "-b", model.url]
        return rollq(*command, "-r", 1, *flags, status=status)

    holmes("old", "-n", 1, "-s")
    refusal = holmes("new", "-R", saved_folder(rollq), status=2, strict=True)
    assert "`env_args` was" in refusal.stderr
    assert "has 1 of 2" in holmes("new", "-n", 2, "-R").stderr
    assert saved_metadata(rollq)["env_args"]["classifier_url"].endswith("/new")
