"""The examples that each environment makes of its data."""

import collections
import csv
import json
import subprocess

import pytest

from env_commands import jsonl, refusal, show

ENVS = ["ai2-arc", "contract-nli-env", "OpenMed_SciFact", "WhoDunItHolmes"]


def question(example):
    return example["prompt"][-1]["content"]


def write_parquet(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    copy = f"COPY (FROM read_json('/dev/stdin')) TO '{path}'"
    subprocess.run(["duckdb", "-c", copy], input=jsonl(rows), text=True, check=True)


def test_the_list_names_every_environment(rollq):
    assert set(ENVS) <= {line.split()[0] for line in rollq("env", "list").stdout.splitlines()}


@pytest.mark.parametrize("name", ["openmed-scifact", "maziyar/OpenMed_SciFact@0.4.1"])
def test_names_match_in_any_spelling(rollq, name):
    assert show(rollq, name, data="sample") == show(rollq, "OpenMed_SciFact", data="sample")


@pytest.mark.parametrize(
    "env, args, message",
    [
        ("ai2-ark", {}, "did you mean ai2-arc?"),
        ("scifact", {}, "did you mean OpenMed_SciFact?"),
        ("ai2-arc", {"subsett": "ARC-Easy"}, "did you mean `subset`?"),
        ("ai2-arc", {"split": "dev"}, "train, validation, test"),
        ("ai2-arc", {"num_examples": 0}, "has no training examples"),
        ("WhoDunItHolmes", {"max_chars": 5}, "has no training examples"),
        ("WhoDunItHolmes", {"classifier_url": "ftp://127.0.0.1"}, "`args.classifier_url`"),
    ],
)
def test_a_bad_name_argument_or_selection_is_explained(rollq, env, args, message):
    assert message in refusal(rollq, env, data="sample", **args)


@pytest.mark.parametrize("env", ENVS)
def test_samples_are_labelled_as_invented(rollq, env):
    examples = show(rollq, env, data="sample")
    assert [e["example"] for e in examples] == list(range(len(examples)))
    assert {e["info"]["invented"] for e in examples} == {True}


@pytest.mark.parametrize("env", ENVS[1:])
def test_each_split_has_its_own_limit(rollq, env):
    args = {"data": "sample", "num_train_examples": 3, "num_eval_examples": 2}
    assert [len(show(rollq, env, part, **args)) for part in ("train", "eval")] == [3, 2]


@pytest.mark.parametrize(
    "subset, split, count",
    [
        ("ARC-Easy", "train", 2251),
        ("ARC-Easy", "validation", 570),
        ("ARC-Easy", "test", 2376),
        ("ARC-Challenge", "train", 1119),
        ("ARC-Challenge", "validation", 299),
        ("ARC-Challenge", "test", 1172),
    ],
)
def test_arc_is_the_same_in_every_layout(rollq, shared, subset, split, count):
    folder, args = shared / "data/arc", {"subset": subset, "split": split}
    examples = show(rollq, "ai2-arc", data=folder, **args)
    assert len(examples) == count
    assert all(f"\n{e['answer']}. " in question(e) for e in examples)
    assert show(rollq, "ai2-arc", "eval", data=folder / "hub-parquet", **args) == examples
    if subset == "ARC-Easy":
        assert show(rollq, "ai2-arc", data=folder / "hub-json-export", **args) == examples


def test_arcs_csv_points_to_the_jsonl(rollq, shared):
    path = shared / "data/arc/ARC-Challenge/ARC-Challenge-Train.csv"
    assert ".jsonl" in refusal(rollq, "ai2-arc", data=path)


def test_arc_keeps_digit_labels_and_takes_a_system_prompt(rollq):
    examples = show(rollq, "ai2-arc", data="sample", num_examples=3, system_prompt="Be brief.")
    assert examples[-1]["prompt"][0] == {"role": "system", "content": "Be brief."}
    assert examples[-1]["answer"] == "1"
    assert question(examples[-1]).endswith("\n\n1. light\n2. darkness\n3. wind\n4. gravel")


def test_evaluating_arc_on_train_prints_a_note(rollq):
    def log(split):
        args = json.dumps({"data": "sample", "split": split})
        return rollq("env", "show", "ai2-arc", "--split", "eval", "-a", args).stderr

    assert "train split" in log("train")
    assert log("test") == ""


ARC_ROW = {"id": "1", "question": "?", "choices": {"label": ["A"], "text": ["x"]}, "answerKey": "A"}
NLI_ROW = {"premise": "p", "hypothesis": "h", "label": 1}
STORY = {"title": "T", "text": "é" * 10, "culprit_ids": ["A"], "metadata": {"map": "SECRET"}}
CLAIM = {"id": 1, "claim": "c", "evidence": {"7": [{"label": "SUPPORT"}]}}


@pytest.mark.parametrize(
    "env, good, change, message",
    [
        ("ai2-arc", ARC_ROW, {"answerKey": "B"}, "`answerKey`"),
        ("ai2-arc", ARC_ROW, {"choices": {"label": ["A"], "text": [1]}}, "`choices.text[0]`"),
        ("contract-nli-env", NLI_ROW, {"label": 3}, "`label`"),
        ("contract-nli-env", NLI_ROW, {"premise": None}, "`premise`"),
        ("WhoDunItHolmes", STORY, {"culprit_ids": "['A'"}, "`culprit_ids`"),
        ("WhoDunItHolmes", STORY, {"culprit_ids": []}, "`culprit_ids`"),
        ("OpenMed_SciFact", CLAIM, {"evidence": None}, "`evidence`"),
        ("OpenMed_SciFact", CLAIM, {"evidence": {"7": [{"label": "x"}]}}, "`evidence.7[0].label`"),
        ("OpenMed_SciFact", CLAIM, {"evidence": {"8": [{"label": "SUPPORT"}]}}, "the evidence is"),
    ],
)
def test_a_bad_row_is_named_by_file_line_and_field(rollq, tmp_path, env, good, change, message):
    (tmp_path / "rows.jsonl").write_text(jsonl([good, good | change]))
    (tmp_path / "corpus.jsonl").write_text(jsonl([{"doc_id": 7, "title": "t", "abstract": ["s"]}]))
    assert f"rows.jsonl:2: {message}" in refusal(rollq, env, data="rows.jsonl")


@pytest.mark.parametrize(
    "part, name, support, contradict",
    [("train", "train", 370, 194), ("eval", "validation", 138, 71)],
)
def test_scifact_is_the_same_in_every_layout(rollq, shared, part, name, support, contradict):
    folder = shared / "data/scifact"
    examples = show(rollq, "OpenMed_SciFact", part, data=folder)
    labels = collections.Counter(e["answer"] for e in examples)
    assert labels == {"SUPPORT": support, "CONTRADICT": contradict}
    for data in ("parquet-converted", f"parquet-converted/claims/{name}/0000.parquet"):
        assert show(rollq, "OpenMed_SciFact", part, data=folder / data) == examples


def test_stanfords_premises_are_the_evidence_counted_in_characters(rollq, shared):
    folder = shared / "data/contract-nli"
    examples = show(rollq, "contract-nli-env", "eval", data=folder)
    labels = collections.Counter(e["answer"] for e in examples)
    assert labels == {"ENTAILMENT": 968, "NEUTRAL": 903, "CONTRADICTION": 220}

    stanford, remaining = json.loads((folder / "test.json").read_text()), iter(examples)
    for document in stanford["documents"]:
        clauses = [document["text"][start:end].strip() for start, end in document["spans"]]
        for key, annotation in document["annotation_sets"][0]["annotations"].items():
            info = next(remaining)["info"]
            evidence = " ".join(clauses[i] for i in annotation["spans"])
            assert info["premise"] in ([evidence] if evidence else clauses)
            assert info["hypothesis"] == stanford["labels"][key]["hypothesis"].strip()


def test_the_seed_picks_only_the_neutral_clauses(rollq, shared):
    folder = shared / "data/contract-nli"
    first, again, other = (show(rollq, "contract-nli-env", data=folder, seed=s) for s in (0, 0, 1))
    assert len(first) == 850 and first == again
    assert {a["answer"] for a, b in zip(first, other, strict=True) if a != b} == {"NEUTRAL"}


def test_contract_nli_is_the_same_in_every_hub_layout(rollq, tmp_path):
    labels = ["contradiction", "entailment", "neutral"]
    pairs = [{"hypothesis": f"h{i}", "label": label} for i, label in enumerate(labels)]
    splits = [{"premise": subset, "subset": subset} for subset in ("train", "dev", "test")]
    for name, rows in {
        "v1": [split | pair for split in splits for pair in pairs],
        "long": [split | {"hypothesises/labels": pairs} for split in splits],
    }.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / f"contract_nli_{name}.jsonl").write_text(jsonl(rows))
    write_parquet(
        tmp_path / "hub/contractnli_a/test/0000.parquet",
        [{"premise": "test", "hypothesis": f"h{i}", "label": i} for i in range(3)],
    )
    v1, long, hub = (show(rollq, "contract-nli-env", "eval", data=d) for d in ("v1", "long", "hub"))
    assert v1 == long == hub
    assert [e["answer"] for e in hub] == ["CONTRADICTION", "ENTAILMENT", "NEUTRAL"]


def test_few_shot_adds_worked_examples_before_the_question(rollq):
    plain = show(rollq, "contract-nli-env", data="sample")[0]["prompt"]
    shots = show(rollq, "contract-nli-env", data="sample", use_few_shot=True)[0]["prompt"]
    assert [m["role"] for m in shots] == ["system", *["user", "assistant"] * 3, "user"]
    assert [shots[0], shots[-1]] == plain


def test_the_real_stories_load(rollq, shared):
    examples = show(rollq, "WhoDunItHolmes", data=shared / "data/whodunit")
    assert len(examples) == 35
    assert ["James Winter", "Killer Evans"] in [e["info"]["culprit_ids"] for e in examples]


def test_culprits_may_be_a_list_or_pythons_text_of_one(rollq, tmp_path):
    names = ["o'brien", 'the "duke" d\'or', "zoë\xa0b"]
    write_parquet(tmp_path / "hub/default/train/0000.parquet", [STORY | {"culprit_ids": names}])
    with (tmp_path / "train.csv").open("w") as file:
        csv.writer(file).writerows([["title", "text", "culprit_ids"], ["T", STORY["text"], names]])
    examples = show(rollq, "WhoDunItHolmes", data="hub")
    assert examples == show(rollq, "WhoDunItHolmes", data=".")
    assert examples[0]["info"]["culprit_ids"] == names
    assert "SECRET" not in json.dumps(examples)


def test_max_chars_counts_characters(rollq, tmp_path):
    (tmp_path / "s.jsonl").write_text(jsonl([STORY | {"title": "Long", "text": "e" * 11}, STORY]))
    examples = show(rollq, "WhoDunItHolmes", data="s.jsonl", max_chars=10, num_train_examples=1)
    assert [e["info"]["title"] for e in examples] == ["T"]


def test_a_training_file_never_stands_in_for_a_missing_test_file(rollq, tmp_path):
    (tmp_path / "train.jsonl").write_text(jsonl([STORY]))
    command = ["env", "show", "WhoDunItHolmes", "--split", "eval", "-a", '{"data": "."}']
    assert "test.jsonl" in rollq(*command, status=2).stderr
