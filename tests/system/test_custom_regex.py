"""The `regex` parser."""

import re

import pytest

from custom_envs import write_env
from env_commands import score


def regex_env(rollq, pattern, **keys):
    return write_env(rollq.cwd, parser={"type": "regex", "pattern": pattern, **keys})


@pytest.mark.parametrize(
    "pattern, group",
    [
        (r"####\s*(-?[\d,]+)", 1),
        (r"(?i)\b(answer|result):\s*(?P<answer>\w+)", "answer"),
        (r"(?s)<a>(.*?)</a>", 1),
        (r"(?m)(?<=^So )\S+", 0),
        (r"(?P<q>['\"])(?P<answer>.+?)(?P=q)", "answer"),
        (r"\u00e9(\w+)", 1),
    ],
)
def test_the_answer_is_pythons_last_match(rollq, pattern, group):
    replies = [
        "#### 1\n#### -1,200 apples",
        "ANSWER: one. Result:  Zürich!",
        "<a>x</a> <a>two\nlines</a>",
        "So 3\nAnd So 4\nSo ½ then",
        "'it\"s' écrit",
        "",
    ]
    matches = [list(re.finditer(pattern, reply)) for reply in replies]
    assert any(matches)
    lines = score(rollq, regex_env(rollq, pattern), replies, {"answer": "A"})
    assert [line["parsed"] for line in lines] == [m[-1][group] if m else None for m in matches]


def test_either_group_may_hold_the_answer_but_no_thought(rollq):
    replies = ["is A", "(A)", "<think>is A</think>no idea", "<think>is A, or"]
    lines = score(rollq, regex_env(rollq, r"is (\w)|\((\w)\)"), replies, {"answer": "A"})
    assert [line["reward"] for line in lines] == [1, 1, 0, 0]


@pytest.mark.parametrize("pattern", [r"^(\w+\s?)+$", r"(\w+)[.?]"], ids=["nested", "quadratic"])
def test_a_search_that_runs_away_is_a_failure(rollq, pattern):
    replies = ["a" * 200_000 + "!"]
    (line,) = score(rollq, regex_env(rollq, pattern), replies, {"answer": "A"}, status=1)
    assert line["reward"] is None and "reached its limit" in line["error"]


def test_so_is_one_whose_few_steps_each_read_far(rollq):
    replies = [("a" * 59_999 + "b") * 32]
    (line,) = score(rollq, regex_env(rollq, "a{60000}"), replies, {"answer": "A"}, status=1)
    assert line["reward"] is None and "reached its limit" in line["error"]


def test_check_writes_gold_replies_that_fit_the_pattern(rollq):
    def check(pattern, status=0, **keys):
        result = rollq("env", "check", regex_env(rollq, pattern, **keys), status=status)
        return re.sub(" +", " ", result.stdout + result.stderr)

    assert "gold answer 1.000" in check(r"#### (\w+)")
    assert "give [parser] an `example`" in check(r"=> (\w+)")
    assert "gold answer 1.000" in check(r"=> (\w+)", example="So => {{answer}}.")
    assert "marked wrong" in check(r"=> (\d+)", 1, example="=> {{answer}}")
    assert "`parser.pattern` is not a regular expression: missing closing" in check("(a", 2)
    assert "use single quotes" in check("\bword", 2)
