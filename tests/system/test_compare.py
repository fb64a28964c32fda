"""Intervals, `eval --json` and `--shuffle`, `rollq compare`, and scoring again."""

import json
import math
import statistics

import pytest

from custom_envs import write_env
from evaluating import RIGHT, WRONG, evaluate, example_of, write_questions
from pipeline import BIO_SAMPLE, SAMPLE, Run

T_AT_9, T_AT_19 = 2.262, 2.093


def right_below(start_model, count):
    return start_model(lambda body, headers: RIGHT if (example_of(body) or 0) < count else WRONG)


def figures(rollq, model, *flags):
    return json.loads(evaluate(rollq, model, "--json", *flags).stdout)


def ids_of(report, rollq):
    lines = (rollq.cwd / report["saved"] / "results.jsonl").read_text().splitlines()
    rows = [json.loads(line) for line in lines]
    assert all(f"#{row['example_id']}#" in row["prompt"][-1]["content"] for row in rows)
    return sorted(row["example_id"] for row in rows)


@pytest.mark.parametrize("rollouts", [1, 8])
def test_more_rollouts_of_the_same_examples_do_not_narrow_the_interval(
    rollq, start_model, rollouts
):
    write_questions(rollq.cwd, 20)
    model = right_below(start_model, 5)
    reward = figures(rollq, model, "-n", 20, "-r", rollouts)["reward"]
    reach = T_AT_19 * statistics.stdev([1] * 5 + [0] * 15) / math.sqrt(20)
    assert reward["ci95"] == pytest.approx([0.25 - reach, 0.25 + reach], abs=1e-3)
    assert reward["count"] == 20 * rollouts
    assert "0.042 to 0.458" in evaluate(rollq, model, "-n", 20, "-r", rollouts).stdout
    assert figures(rollq, model, "-n", 1)["reward"]["ci95"] is None


def test_a_shuffle_keeps_ids_can_grow_and_is_part_of_what_resumes(rollq, start_model):
    write_questions(rollq.cwd, 100)
    model = right_below(start_model, 50)
    few = figures(rollq, model, "--shuffle", "-n", 10, "-r", 1, "-s")
    first = ids_of(few, rollq)
    assert len(set(first)) == 10 and max(first) > 20
    more = figures(rollq, model, "--shuffle", "-n", 30, "-r", 1, "-R", few["saved"])
    assert set(first) < set(ids_of(more, rollq)) and len(model.requests) == 30 == more["scored"]
    assert (
        ids_of(figures(rollq, model, "--shuffle-seed", 1, "-n", 10, "-r", 1, "-s"), rollq) != first
    )
    refusal = evaluate(rollq, model, "-n", 30, "-r", 1, "-R", few["saved"], status=2)
    assert "`shuffle_seed` was 0 and is now null" in refusal.stderr


def test_compare_pairs_the_examples(rollq, start_model):
    write_questions(rollq.cwd, 20)
    a = figures(rollq, right_below(start_model, 2), "-n", 10, "-r", 1, "-s", "-m", "base")["saved"]
    b = figures(rollq, right_below(start_model, 8), "-n", 12, "-r", 3, "-s", "-m", "tuned")["saved"]
    found = json.loads(rollq("compare", a, f"{b}/results.jsonl", "--json").stdout)
    reach = T_AT_9 * statistics.stdev([1] * 6 + [0] * 4) / math.sqrt(10)
    assert found["reward"]["ci95"] == pytest.approx([0.6 - reach, 0.6 + reach])
    assert [found[key] for key in ("better", "worse", "same", "unpaired")] == [6, 0, 4, 2]
    assert sorted(example["example_id"] for example in found["changed"]) == [2, 3, 4, 5, 6, 7]
    text = rollq("compare", a, b, "-n", 2).stdout
    for part in ("model: tuned", "+0.600", "B has the higher reward", "and 4 more", "2 more are"):
        assert part in text
    assert "A has the higher" in rollq("compare", b, a).stdout
    assert "no clear difference" in rollq("compare", a, a).stdout


def test_compare_reads_files_as_they_are_saved_and_refuses_other_data(rollq):
    def write(name, *rows, start="", end="\n"):
        (rollq.cwd / name).write_text(start + "".join(json.dumps(row) + end for row in rows))
        return name

    rows = [
        {"example_id": n, "answer": "A", "reward": n % 2, "prompt": "\x1b[2J"} for n in range(3)
    ]
    a = write("a.jsonl", *rows, {"example_id": 9, "reward": None, "error": {}})
    b = write("b.jsonl", *(row | {"reward": 1} for row in rows), start="\ufeff", end="\r\n\r\n")
    text = rollq("compare", a, b).stdout
    assert "2 are better in B" in text and "1 failed" in text and "\x1b" not in text
    for row, words in [
        (rows[0] | {"answer": "B"}, "c.jsonl:1: example 0 has another answer"),
        (rows[0] | {"example_id": 7}, "no example is scored in both"),
        ({"reward": 1}, "`example_id` must be a number"),
        (rows[0] | {"reward": "1"}, "`reward` must be a number"),
    ]:
        assert words in rollq("compare", a, write("c.jsonl", row), status=2).stderr
    assert "cannot read" in rollq("compare", a, "nowhere", status=2).stderr


def test_eval_does_not_resume_under_another_reward(rollq, start_model):
    rows = [{"q": f"Question #{n}#", "a": "A"} for n in range(4)]
    flags = [write_env(rollq.cwd, rows), "-b", right_below(start_model, 2).url, "--json"]
    saved = json.loads(rollq("eval", *flags, "-n", 2, "-s").stdout)["saved"]
    rollq("eval", *flags, "-n", 3, "-R", saved)
    write_env(rollq.cwd, rows, reward=[{"type": "exact", "weight": 2}])
    assert (
        "rewards, parser or tools have changed"
        in rollq("eval", *flags, "-n", 4, "-R", saved, status=2).stderr
    )


def test_eval_does_not_resume_once_a_python_reward_is_edited(rollq, start_model):
    rows = [{"q": f"Question #{n}#", "a": "A"} for n in range(2)]
    env = write_env(rollq.cwd, rows, reward=[{"type": "python", "function": "rewards.py:f"}])
    flags = [env, "-b", right_below(start_model, 2).url, "--json"]
    (rollq.cwd / "rewards.py").write_text("def f(answer): return 1")
    saved = json.loads(rollq("eval", *flags, "-n", 1, "-s").stdout)["saved"]
    (rollq.cwd / "rewards.py").write_text("def f(answer): return 0.5")
    assert "have changed" in rollq("eval", *flags, "-n", 2, "-R", saved, status=2).stderr


def test_a_wrong_answer_in_the_right_form_does_not_pass(rollq, start_model):
    rows = [{"q": f"Question #{n}#", "a": "A"} for n in range(4)]
    reward = [{"type": "format", "weight": 0.5}, {"type": "exact", "weight": 2}]
    flags = [write_env(rollq.cwd, rows, reward=reward), "-b", right_below(start_model, 1).url]
    first = json.loads(rollq("eval", *flags, "-n", 2, "-s", "--json").stdout)
    assert (first["avg_reward"], first["pass_at_k"]["1"]) == (1.5, 0.5)
    summary = rollq("eval", *flags, "-n", 4, "-R", first["saved"]).stdout
    assert "Passing (exact >= 0.5)\n  pass@1   0.250" in summary


def test_a_metric_that_only_some_have_is_their_mean(rollq, start_model):
    def score(body, headers):
        return {"score": 1} | ({"extra": 4} if "#0#" in str(body.get("prompt")) else {})

    model = start_model(lambda body, headers: RIGHT, routes={"/score": score})
    rows = [{"q": f"Question #{n}#", "a": "A"} for n in range(4)]
    env = write_env(
        rollq.cwd, rows, reward=[{"type": "http", "url": model.url.replace("/v1", "/score")}]
    )
    text = rollq("eval", env, "-b", model.url, "-n", 4, "-r", 2).stdout
    (line,) = [line for line in text.splitlines() if "extra" in line]
    assert "4.000" in line and "(in 2 of 8 rollouts)" in line
    assert "4.000 (1)" in rollq("env", "check", env).stdout


def test_score_reads_what_export_writes(rollq, redis_server, start_sim):
    envs = [SAMPLE | {"name": "arc"}, BIO_SAMPLE]
    run = Run(rollq, redis_server.url, start_sim().url, env=envs, eval={"num_examples": 2})
    run.complete()
    for flags in ([], ["--evals"]):
        exported = run.command("export", *flags).stdout
        for env, name in (("ai2-arc", "arc"), ("bio-search-l2", "bio-search-l2")):
            groups = [g for g in map(json.loads, exported.splitlines()) if g.get("env") == name]
            lines = rollq("score", env, "-", "--name", name, input=exported).stdout.splitlines()
            assert [
                (row["id"], row["rollout"], row["reward"]) for row in map(json.loads, lines)
            ] == [(g["id"], i, r["reward"]) for g in groups for i, r in enumerate(g["rollouts"])]
            assert lines
    assert "with --name" in rollq("score", "ai2-arc", "-", input=exported, status=2).stderr


def test_a_run_takes_its_steps_and_arguments_from_the_command_line(
    rollq, redis_server, start_sim, tmp_path
):
    run = Run(rollq, redis_server.url, start_sim().url, env=[{"id": "ai2-arc"}])
    (elsewhere := tmp_path / "elsewhere").mkdir()
    write_questions(elsewhere, 8, "Riddle")
    run.complete("--max-steps", 1, "-a", '{"data": "questions.jsonl"}', cwd=elsewhere)
    assert [("Riddle" in g["group"]["prompt"][-1]["content"]) for g in run.groups()] == [True] * 4
    assert "-a takes a JSON object" in run.complete("-a", "[]", status=2).stderr
    assert "dat" in run.complete("-a", '{"dat": 1}', status=2).stderr
    run.configure(env=[SAMPLE, BIO_SAMPLE])
    assert "which of the file's environments" in run.complete("-a", "{}", status=2).stderr
