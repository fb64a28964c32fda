"""`rollq eval` reads only what its examples need, and gets what a full loading gives."""

import hashlib
import json

import pytest

from custom_envs import write_env
from env_commands import jsonl, refusal, show
from evaluating import saved_rows
from pipeline import Run, write_run_file

FOLDERS = {
    "ai2-arc": "arc",
    "bio-search-l2": "pubmedqa",
    "contract-nli-env": "contract-nli",
    "OpenMed_SciFact": "scifact",
    "WhoDunItHolmes": "whodunit",
}
CLAIM = {"id": 1, "claim": "c", "evidence": {"7": [{"label": "SUPPORT"}]}}
CITED = {"doc_id": 7, "title": "Cited", "abstract": ["s"]}


def arguments(env, data):
    return {"data": str(data)} | ({"style": False} if env == "WhoDunItHolmes" else {})


@pytest.fixture
def evaluate(rollq, start_model):
    model = start_model(lambda body, headers: "A")

    def evaluate(env, count, status=0, **args):
        """Gives the prompts and answers that were run or, with `status`, the log."""
        flags = ["-b", model.url, "-n", count, "-r", 1, "-s", "-a", json.dumps(args)]
        log = rollq("eval", env, *flags, status=status).stderr
        return (
            log if status else essentials(sorted(saved_rows(rollq), key=lambda r: r["example_id"]))
        )

    return evaluate


def essentials(rows):
    return [(row["prompt"], row["answer"]) for row in rows]


@pytest.mark.parametrize(
    "env, folder",
    [
        *FOLDERS.items(),
        ("ai2-arc", "arc/hub-parquet"),
        ("OpenMed_SciFact", "scifact/parquet-converted"),
    ],
)
def test_the_first_examples_are_those_of_a_full_loading(rollq, evaluate, shared, env, folder):
    args = arguments(env, shared / "data" / folder)
    assert evaluate(env, 20, **args) == essentials(show(rollq, env, "eval", **args)[:20])


@pytest.mark.parametrize("count, limit, expected", [(2, 3, 2), (3, 2, 2), (99, -1, 6), (-1, 4, 4)])
def test_the_smaller_limit_holds(rollq, evaluate, count, limit, expected):
    whole = essentials(show(rollq, "contract-nli-env", "eval", data="sample"))
    got = evaluate("contract-nli-env", count, data="sample", num_eval_examples=limit)
    assert len(got) == expected and got == whole[:expected]


@pytest.mark.parametrize("name, text", [("t.csv", "q,a\n?,1\n,2"), ("t.jsonl", '{"q":1,"a":1}\n{')])
def test_a_bad_row_stops_a_run_and_an_evaluation_that_reaches_it(rollq, evaluate, name, text):
    (rollq.cwd / name).write_text(text)
    env = write_env(rollq.cwd, data={"train": name, "eval": name})
    message = refusal(rollq, env).partition("error: ")[2]
    assert name in message
    write_run_file(rollq.cwd / "run.toml", env=[{"id": env, "args": {"num_train_examples": 1}}])
    assert message in rollq("run", "run.toml", "--check", status=2).stderr
    assert message in evaluate(env, 2, status=2) and message in evaluate(env, -1, status=2)
    assert len(evaluate(env, 1)) == 1


@pytest.mark.parametrize(
    "cited",
    [
        json.dumps(CITED),
        json.dumps(CITED, indent=1),
        json.dumps(CITED, sort_keys=True),
        *(json.dumps(CITED | {"doc_id": spelling}) for spelling in ("7", 7.0)),
    ],
)
def test_a_cited_abstract_is_found_however_it_is_written(rollq, evaluate, cited):
    (rollq.cwd / "claims.jsonl").write_text(jsonl([CLAIM]))
    (rollq.cwd / "corpus.jsonl").write_text(jsonl([CITED | {"doc_id": 77, "title": "No"}]) + cited)
    [(prompt, _)] = evaluate("OpenMed_SciFact", 1, data="claims.jsonl")
    assert "Evidence from: Cited" in prompt[-1]["content"]


@pytest.mark.parametrize("broken", ['{"doc_id": 1, "title": "t"', '{"doc_id": 1, "title": "t'])
def test_a_broken_abstract_is_not_taken_for_a_missing_one(rollq, evaluate, broken):
    (rollq.cwd / "claims.jsonl").write_text(jsonl([CLAIM]))
    (rollq.cwd / "corpus.jsonl").write_text(f"{broken}\n{jsonl([CITED])}")
    log = evaluate("OpenMed_SciFact", 1, status=2, data="claims.jsonl")
    assert "corpus.jsonl:1: the row is not valid JSON" in log


def digest(value):
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]


# A change to any digest below means that existing runs cannot be resumed.
@pytest.mark.parametrize(
    "env, expected",
    [
        ("ai2-arc", "b3893873247cb382"),
        ("bio-search-l2", "82850dd50ddf37e9"),
        ("contract-nli-env", "6518b13954b18a2e"),
        ("OpenMed_SciFact", "e57bfd004fdd1b51"),
        ("WhoDunItHolmes", "c25e3fe44555788e"),
    ],
)
def test_the_real_examples_stay_the_same(rollq, shared, env, expected):
    args = arguments(env, shared / "data" / FOLDERS[env])
    assert digest([show(rollq, env, part, **args) for part in ("train", "eval")]) == expected


def test_the_fingerprints_of_the_samples_stay_the_same(rollq, redis_server, start_sim):
    envs = [{"id": env, "args": arguments(env, "sample")} for env in FOLDERS]
    run = Run(rollq, redis_server.url, start_sim().url, env=envs, max_steps=1)
    run.complete("--workers", 1)
    sources = json.loads(run.field("settings"))["sources"]
    keys = ("env_fingerprint", "env_key", "examples_fingerprint")
    assert digest([[source[key] for key in keys] for source in sources]) == "ac321389d74ac674"
