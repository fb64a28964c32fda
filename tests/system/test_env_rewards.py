"""What replies earn, through `rollq score` and `rollq env check`."""

import json
import re

import pytest

from env_commands import jsonl, lines_of, score, score_rows, show

NLI, SCIFACT, HOLMES = "contract-nli-env", "OpenMed_SciFact", "WhoDunItHolmes"


def rewards(results):
    return [result["reward"] for result in results]


def metric(results, name):
    return [result["metrics"][name] for result in results]


ARC_COLUMNS = {"correct_answer": "correct_answer_reward_func"}
NLI_COLUMNS = {
    "correct_label_reward_func": "correct_answer_reward_func",
    "format_reward_func": "format_reward_func",
}


@pytest.mark.parametrize(
    "run, env, columns",
    [
        ("aime2024--gpt-5--bf129a7b", "ai2-arc", ARC_COLUMNS),
        ("legalbench--gpt-4o-mini--4ab05f29", "ai2-arc", ARC_COLUMNS),
        ("legalbench--gpt-4o-mini--6ec5dc72", NLI, NLI_COLUMNS),
        ("math-python--gpt-4.1-mini--25f52552", "ai2-arc", ARC_COLUMNS),
        ("mmmu--gpt-4.1-mini--69203f4b", "ai2-arc", {"correct_answer": "correct_answer"}),
        ("vpct_1--gpt-4.1-mini--08031bd5", "ai2-arc", {"correct_answer": "correct_answer"}),
    ],
)
def test_recorded_runs_get_their_recorded_scores(rollq, shared, run, env, columns):
    path = shared / f"cases/recorded/{run}.jsonl"
    results = lines_of(rollq("score", env, path).stdout)
    for ours, theirs in columns.items():
        assert metric(results, ours) == [row[theirs] for row in lines_of(path.read_text())]


THOUGHT = "the evidence supports it"
FINISHED = [
    f"<think>{THOUGHT}</think>\\boxed{{B}}",
    {"reasoning_content": THOUGHT, "content": "\\boxed{B}"},
    {"reasoning": THOUGHT, "content": "\\boxed{B}"},
    f"{THOUGHT}</think>\\boxed{{B}}",
]
UNFINISHED = [
    {"reasoning_content": "\\boxed{B} <verdict>B</verdict>", "content": None},
    {"reasoning_content": "\\boxed{B} <verdict>B</verdict>"},
    "<think>maybe \\boxed{B} <verdict>B</verdict>",
]


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("env, reward", [("ai2-arc", 1), (NLI, 1), (SCIFACT, 0.88)])
def test_thinking_scores_the_same_wherever_the_server_puts_it(rollq, env, reward, strict):
    results = score(rollq, env, FINISHED, {"answer": "B"}, strict=strict)
    assert rewards(results) == pytest.approx([reward] * 4)
    if env == NLI and not strict:
        # As in verifiers, this unweighted metric wants the opening tag.
        assert results.pop()["metrics"]["format_reward_func"] == 0
    assert all(result == results[0] for result in results)


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("env", ["ai2-arc", NLI, SCIFACT, HOLMES])
def test_a_reply_cut_off_while_thinking_has_no_answer(rollq, env, strict):
    args = {"style": False} if env == HOLMES else {}
    for result in score(rollq, env, UNFINISHED, {"answer": "B"}, strict=strict, **args):
        assert not result["parsed"]
        assert next(iter(result["metrics"].values())) == 0


def test_the_last_box_counts_and_strict_normalises_it(rollq):
    boxes = ["\\text{D}}", "D: friction}", "A} no, \\boxed{D}", " D }", "A or D}", "D"]
    replies = ["\\boxed{" + box for box in boxes]
    assert rewards(score(rollq, "ai2-arc", replies, {"answer": "D"})) == [0, 0, 1, 1, 0, 0]
    strict = score(rollq, "ai2-arc", replies, {"answer": "D"}, strict=True)
    assert rewards(strict) == [1, 1, 1, 1, 0, 0]


def test_strict_needs_a_box_outside_the_think_block(rollq):
    replies = ["17", "could be 16, 18 or 17", "<think>\\boxed{17}</think>no idea"]
    lenient = score(rollq, "ai2-arc", replies, {"answer": 17})
    assert rewards(lenient) == [1, 0, 1] and metric(lenient, "format_reward") == [0, 0, 1]
    strict = score(rollq, "ai2-arc", replies, {"answer": 17}, strict=True)
    assert [(r["parsed"], r["reward"]) for r in strict] == [(None, 0)] * 3


def test_strict_gives_broken_markup_no_format_reward(rollq):
    replies = [
        "",
        "<ponder>a</verdict><verdict>X</verdict>",
        "<ponder>a<verdict>X</verdict>",
        "<ponder></ponder><verdict></verdict>",
        "<ponder>a</ponder><verdict>X</verdict><verdict>B</verdict>",
        "<verdict>X</verdict><ponder>a</ponder>",
        "<think><verdict>B</verdict></think>\n<ponder>a</ponder>\n<verdict>X</verdict>",
    ]
    lenient = score(rollq, HOLMES, replies, {"answer": "X"}, style=False)
    assert metric(lenient, "format_reward") == pytest.approx([0.2, 1, 1, 1, 1, 0.6, 0.8])
    assert metric(lenient, "correct_answer") == [0, 1, 1, 0, 1, 1, 0]
    strict = score(rollq, HOLMES, replies, {"answer": "X"}, style=False, strict=True)
    assert metric(strict, "format_reward") == [0, 0, 0, 0, 0, 0, 1]
    assert metric(strict, "correct_answer") == [0, 0, 1, 0, 0, 1, 1]


@pytest.mark.parametrize(
    "example",
    [
        {"answer": "Ann", "info": {"culprit_ids": ["Ann", "Émile Strauß"]}},
        {"answer": "['Ann', 'Émile Strauß']"},
        {"answer": ["Ann", "Émile Strauß"]},
    ],
)
def test_any_one_culprit_is_right_in_any_letter_case(rollq, example):
    names = [" ann ", "ÉMILE STRAUSS", "Émile", "Ann or Bob", "Ann\0"]
    replies = [f"<ponder>a</ponder><verdict>{name}</verdict>" for name in names]
    results = score(rollq, HOLMES, replies, example, style=False)
    assert rewards(results) == pytest.approx([2.9, 2.9, 0.4, 0.4, 0.4])


@pytest.mark.parametrize(
    "thought, thinking",
    [
        ('Evidence: [1] "lowered the number of headache days" directly supports it; see [0].', 1),
        ("It says “Lowered the number of headache days.”", 0.4),
        ('A 5" mark, then "lowered the number" twice: "lowered the number"', 0.4),
        ('"reduces the frequency of migraine" is only the claim', 0),
        ('"the" "the number"', 0),
        ("Sentence 1, sentence 1 and [1]", 0.15),
        ("[3] [99] sentence 12", 0),
        ("evidence evidence evidence", 0.1),
        ("evidence confirms refutes supports contradicts therefore because", 0.3),
    ],
)
def test_thinking_pays_only_for_real_quotes_and_sentences(rollq, thought, thinking):
    example = show(rollq, SCIFACT, data="sample")[0]
    [result] = score(rollq, SCIFACT, [f"<think>{thought}</think>\\boxed{{SUPPORT}}"], example)
    assert result["metrics"] == {"accuracy": 1, "thinking": thinking, "format": 1}
    assert result["reward"] == pytest.approx(0.85 + 0.15 * thinking)


def test_a_saved_failure_stays_a_failure(rollq):
    rows = [{"completion": None, "error": {"error": "Timeout"}}, {"completion": "A", "answer": "A"}]
    failed, scored = score_rows(rollq, "ai2-arc", rows)
    assert failed["reward"] is None and failed["error"]
    assert scored["reward"] == 1


@pytest.mark.parametrize(
    "row, field",
    [
        ({"answer": "A"}, "completion"),
        ({"completion": "A"}, "answer"),
        ({"completion": [{"content": "A"}], "answer": "A"}, "completion[0].role"),
        ({"completion": [{"role": "user", "content": 1}], "answer": "A"}, "completion[0].content"),
    ],
)
def test_a_bad_transcript_is_named_by_line_and_field(rollq, row, field):
    rows = jsonl([{"completion": "A", "answer": "A"}, row])
    assert f":2: `{field}`" in rollq("score", "ai2-arc", "-", input=rows, status=2).stderr


def check(rollq, env, status=0, **args):
    result = rollq("env", "check", env, "-a", json.dumps(args), status=status)
    table = re.findall(r"^([a-z, ]+?) +(\d\.\d+) ", result.stdout, re.MULTILINE)
    return {name: float(reward) for name, reward in table}, result.stderr


def test_the_check_shows_what_knowing_nothing_earns(rollq):
    assert check(rollq, SCIFACT, data="sample")[0] == {
        "gold answer": 0.85,
        "gold answer, unformatted": 0.8,
        "empty reply": 0,
        "best constant answer": 0.45,
        "several answers at once": 0.05,
        "several answers in turn": 0.45,
        "keyword list and the constant": 0.495,
    }


def test_the_check_fails_when_a_gold_answer_cannot_be_given(rollq, tmp_path):
    row = {"id": "1", "question": "?", "choices": {"label": ["{"], "text": ["x"]}, "answerKey": "{"}
    (tmp_path / "odd.jsonl").write_text(jsonl([row]))
    assert "marked wrong on 1 of 1" in check(rollq, "ai2-arc", status=1, data="odd.jsonl")[1]
