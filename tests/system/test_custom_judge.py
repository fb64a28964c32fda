"""The `judge` reward."""

import pytest

from custom_envs import write_env
from env_commands import score_rows
from mock_model import completion, error
from trouble import one_step

KEY = "key-0123456789"


def judge_env(rollq, judge, rows=({"q": "Question?", "a": "A"},), **keys):
    table = {"type": "judge", "url": judge.url, "model": "wise", "prompt": "{{completion}}"}
    return write_env(rollq.cwd, rows, reward=[table | keys])


def question(body):
    return body["messages"][-1]["content"]


def echo(body, headers):
    return question(body)


@pytest.mark.parametrize(
    "keys, readings",
    [
        (
            {},
            {
                "Yes": 1,
                "**INCORRECT**.": 0,
                "No, it says yes.": 0,
                "It is close.\nFinal verdict: no": 0,
                "No, it is not correct.": 0,
                "It names Lima, so the verdict is **yes**.": 1,
                "It names Cusco. No.": 0,
                "Yes, it names a city, but the wrong one. So the verdict is no.": None,
                "Verdict: no\n\nThe gold answer was:\nyes": None,
                "No.\nThe correct value is\n$$1$$": None,
                "Score: 0.25\nIt misses much.": 0.25,
                '{"score": 0.5}': 0.5,
                "<verdict>true</verdict>": 1,
                "\\boxed{3/4}": 0.75,
                "It is not correct": None,
                "Correct: no": None,
                "The gold answer is: 1": None,
                "yes or no": None,
                "7": None,
                "-1": None,
                "": None,
            },
        ),
        ({"scale": [2, 10]}, {"Rating: [[8]]": 0.75, "6/10": 0.5, "4/5": None, "yes": None}),
        ({"verdicts": {"A": 1, "B": -0.5}}, {"a": 1, "(B)": -0.5, "1": None, "A fine try": None}),
        ({"pattern": r"GRADE=(\w+)"}, {"GRADE=no, or GRADE=yes then": 1, "yes": None}),
    ],
    ids=["usual", "scale", "verdicts", "pattern"],
)
def test_a_reply_is_read_or_fails_but_is_never_guessed_at(rollq, start_model, keys, readings):
    rows = [{"completion": reply, "answer": ""} for reply in readings]
    lines = score_rows(rollq, judge_env(rollq, start_model(echo), **keys), rows, status=1)
    assert dict(zip(readings, [line["reward"] for line in lines], strict=True)) == readings
    assert all("cannot be read" in line["error"] for line in lines if line["reward"] is None)


def test_the_judge_sees_the_rollout_without_its_thinking(rollq, start_model):
    judge = start_model(lambda body, headers: f"<think>no</think>Sent {KEY}.\nyes")
    rollq.env["MY_KEY"] = KEY
    prompt = (
        "{{prompt}}|{{completion}}|{{parsed}}|{{answer}}|{{hint}}|{{info.answer}}\n{{transcript}}"
    )
    keys = {"system": "Be fair.", "sampling": {"temperature": 0}, "api_key_var": "MY_KEY"}
    row = {
        "prompt": [{"role": "system", "content": "Box it."}, {"role": "user", "content": "Which?"}],
        "completion": "<think>Hm.</think>\\boxed{{{answer}}}",
        "answer": "A",
        "info": {"hint": "first", "answer": 0},
    }
    rows = [row, row | {"completion": ""}, row | {"info": {}}]
    env = judge_env(rollq, judge, prompt=prompt, **keys)
    judged, unanswered, unfit = score_rows(rollq, env, rows, status=1)
    assert (judged["reward"], judged["notes"]) == (1, {"judge": f"Sent {'*' * len(KEY)}.\nyes"})
    assert unanswered["reward"] == 0 and "`hint`" in unfit["error"]
    _, request = judge.requests
    text = "Which?|\\boxed{{{answer}}}|{{answer}}|A|first|0\n"
    text += "system: Box it.\n\nuser: Which?\n\nassistant: \\boxed{{{answer}}}"
    messages = [{"role": "system", "content": "Be fair."}, {"role": "user", "content": text}]
    assert request.body == {"model": "wise", "temperature": 0, "messages": messages}
    assert request.headers["Authorization"] == f"Bearer {KEY}"


@pytest.mark.parametrize("finish", ["length", "abort", "content_filter"])
def test_a_reply_that_was_cut_off_is_no_verdict(rollq, start_model, finish):
    judge = start_model(lambda body, headers: completion(body, "Yes, but", finish))
    (line,) = score_rows(rollq, judge_env(rollq, judge), [{"completion": "A", "answer": ""}], 1)
    assert "token limit" in line["error"]


def test_check_asks_about_few_examples_and_names_what_is_wrong(rollq, start_model):
    judge = start_model(lambda body, headers: "no")

    def check(status, **keys):
        env = judge_env(rollq, judge, [{"q": f"{n}?", "a": "A"} for n in range(50)], **keys)
        return rollq("env", "check", env, status=status)

    assert "means over 5 of " in check(0).stdout
    assert "nothing that the model wrote" in check(2, prompt="{{answer}}").stderr
    assert "train.jsonl:1: `hint`" in check(2, prompt="{{parsed}} {{hint}}").stderr
    assert "such as [1, 10]" in check(2, scale=[10, 1]).stderr
    judge.handler = lambda body, headers: error(404, "no model wise")
    assert "check `url` and `model`" in check(1).stderr


def test_a_run_asks_again_without_generating_again(rollq, redis_server, start_model):
    faults = [error(429, "slow down"), "Let me see"]
    judge = start_model(lambda b, h: faults.pop() if faults and question(b) == "A" else "0.5")
    model = start_model(lambda body, headers: "A")
    env = judge_env(rollq, judge, max_concurrent=1)
    run = one_step(rollq, redis_server.url, model.url, groups=1, env=[{"id": env}])
    run.complete("--workers", 1)
    assert not faults and [group["rewards"] for group in run.groups()] == [[0.5, 0.5]]
    assert len(model.requests) == 2


def test_a_stop_string_does_not_hide_the_judges_closing_tag(rollq, start_model):
    judge = start_model(lambda body, headers: "<score>0.5")
    env = judge_env(rollq, judge, pattern="<score>(.*)</score>", sampling={"stop": "</score>"})
    (line,) = score_rows(rollq, env, [{"completion": "A", "answer": ""}])
    assert line["reward"] == 0.5
