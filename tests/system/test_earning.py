"""Rewards that a right answer cannot earn, as `env check`, `eval` and `run` report them."""

import json

import pytest

from custom_envs import write_env
from pipeline import Run, write_run_file

ALARM = "a right answer earns nothing"
BOX = "What is it? Put it in \\boxed{}."
OPTIONS = "Which is largest?\nA. Mars\nB. Jupiter\nC. Venus\n"
SOLUTION = "She has 9 * 2 = 18 dollars.\n#### 18"
XML, LAST_LINE = {"parser": {"type": "xml"}}, {"parser": {"type": "last_line"}}
EXACT_THEN_NUMERIC = {"reward": [{"type": "exact", "weight": 0}, {"type": "numeric"}]}


def warnings(result):
    return "\n".join(line for line in result.stderr.splitlines() if "warning:" in line)


def check(rollq, question, gold, status, row=None, **tables):
    rows = [{"q": question, "a": gold} | (row or {})]
    return warnings(rollq("env", "check", write_env(rollq.cwd, rows, **tables), status=status))


def regex(pattern):
    return {"parser": {"type": "regex", "pattern": pattern}}


def with_keys(**keys):
    return {"prompt": {"user": "{{q}}", "answer": "{{a}}"} | keys}


@pytest.mark.parametrize(
    "question, gold, written, status, remedy",
    [
        (BOX, SOLUTION, "18", 1, with_keys(answer_after="####")),
        (BOX, "So the answer is 7.", "7", 1, {}),
        (BOX, "It is $\\boxed{\\frac{1}{2}}$.", "\\frac{1}{2}", 1, with_keys(answer_in_box=True)),
        (OPTIONS + BOX, 1, "B", 1, with_keys(answer_choices=["A", "B", "C"])),
        ("Pick: (A) Mars (B) Jupiter. Box the letter.", "Mars", "A", 1, {}),
        (OPTIONS + "Box the letter.", "B. Jupiter", "B", 1, {}),
        (OPTIONS + BOX, "Jupiter", "B", 0, {}),
        ("Is it? Say yes or no.", 1, "yes", 1, with_keys(answer_choices=["no", "yes"])),
        ("Is it? Say Yes or No.", False, "No", 1, {}),
        (BOX, 12.0, "12", 1, {"reward": [{"type": "numeric"}]}),
        (BOX, "1,250", "1250", 0, {"reward": [{"type": "numeric", "thousands_commas": True}]}),
        (BOX, "$x^2$", "x^2", 0, {}),
        (BOX, "['Lima']", "Lima", 0, {}),
        (BOX, "Lima.", "Lima", 0, {}),
        (BOX, "(B)", "B", 0, {"parser": {"type": "boxed", "strict": True}}),
        ("GOOD or BAD?", "bad", "BAD", 0, {"reward": [{"type": "exact", "ignore_case": True}]}),
        ("Use <answer></answer>.", "7", "<answer>7</answer>", 1, XML),
        ("End with #### and the number.", "7", "#### 7", 1, {}),
    ],
)
def test_a_gold_answer_that_no_model_would_write_is_named_with_a_remedy_that_works(
    rollq, question, gold, written, status, remedy
):
    log = check(rollq, question, gold, status)
    assert ALARM in log and f'a model would write "{written}"' in log
    if remedy:
        assert check(rollq, question, gold, 0, **remedy) == ""


def test_a_worked_solution_is_named_if_a_pattern_with_no_example_reads_its_result(rollq):
    case = (rollq, "End with #### and the number.", SOLUTION)
    assert 'would write "18"' in check(*case, 1, **regex("#### (.+)"))
    assert ALARM not in check(*case, 0, **regex("Result = (.+)"))


def test_a_second_comparison_counts_only_if_it_pays(rollq):
    unpaid = [{"type": "exact"}, {"type": "numeric", "weight": 0}, {"type": "format"}]
    assert ALARM in check(rollq, BOX, 12.0, 1, reward=unpaid)


@pytest.mark.parametrize(
    "think, enabled, warns",
    [("required", False, True), ("required", True, False), ("optional", False, False)],
)
def test_run_warns_if_thinking_is_off_and_required(rollq, think, enabled, warns):
    env = write_env(rollq.cwd, parser={"type": "boxed", "think": think})
    write_run_file(rollq.cwd / "run.toml", env=[{"id": env}], sampling={"enable_thinking": enabled})
    assert ("only after a think block" in rollq("run", "run.toml", "--check").stderr) == warns


def test_an_index_into_unlabelled_choices_is_named(rollq):
    case = (rollq, "Mars or Jupiter?", 1)
    row = {"choices": ["Mars", "Jupiter"]}
    assert 'would write "Jupiter"' in check(*case, 1, row)
    assert check(*case, 0, row, **with_keys(answer_choices="choices")) == ""


@pytest.mark.parametrize(
    "question, tables, status, cause",
    [
        (BOX, LAST_LINE, 1, "a form that the parser does not read"),
        (BOX + " Use <answer> tags.", XML, 1, "a form that the parser does not read"),
        ("What is it?", XML, 0, "that the prompt never names"),
        (BOX, {"reward": [{"type": "exact", "weight": 0}]}, 0, "no more than an empty reply"),
    ],
)
def test_a_prompt_and_rewards_that_disagree_are_named(rollq, question, tables, status, cause):
    assert cause in check(rollq, question, "7", status, **tables)


@pytest.mark.parametrize(
    "question, gold, tables",
    [
        (OPTIONS + BOX, "B", {}),
        (OPTIONS + "Give the index, from 0.", 1, {}),
        (OPTIONS + "Give the text of the option, not the letter.", "Mars", {}),
        ("1. Mars\n2. Jupiter\n" + BOX, 2, {}),
        ("Say 1 for yes and 0 for no.", 1, {}),
        ("A: It rains.\nB: It pours.\nAre they alike? Say 0 or 1.", 1, {}),
        ("Give one decimal place.", 12.0, {}),
        ("Which did Ann quote: Lima. Or not?", "Lima.", {}),
        ("Write hello in upper case.", "HELLO", {}),
        ("Is it a cat?", "A", {}),
        ("Translate: Il pleut.", "It is raining.", {"parser": None}),
        ("#### Task\nWhat is it?", "7", LAST_LINE),
        ("End with the number. Do not use \\boxed.", "7", LAST_LINE),
        ("End with Answer: X", "Answer: B", LAST_LINE),
        (BOX, "\\boxed{7}", LAST_LINE),
        (BOX + " Put that in <answer> tags.", "7", {}),
        (BOX, ["12.0", "twelve"], {"reward": [{"type": "one_of"}]}),
        ("End with #### 5", "7", regex("#### (.+)")),
        ('End with "Answer: <answer>"', "7", regex("Answer: (.+)")),
        ("Use <Answer> tags.", "7", {"parser": {"type": "xml", "answer_field": "Answer"}}),
        ("The question is delimited by ####", "7", LAST_LINE),
        ("Use the text delimited by ####.", "7", LAST_LINE),
        ("Give a number\n#### 1. Task\n#### **Task**", "7", LAST_LINE),
        ("Do not wrap your final answer in \\boxed{}", "7", LAST_LINE),
        ("No \\boxed. Avoid \\boxed. Write it plainly instead of \\boxed.", "7", LAST_LINE),
        ("End with Final Answer: X", "Final Answer: B", LAST_LINE),
        ("Square x, and wrap it in $...$", "$x^2$", LAST_LINE),
        ("Put it between double asterisks.", "**Lima**", LAST_LINE),
        (OPTIONS + "Write the option's text rather than its letter", "Mars", LAST_LINE),
        (BOX, 12.0, EXACT_THEN_NUMERIC),
    ],
)
def test_an_ordinary_environment_raises_no_alarm(rollq, question, gold, tables):
    assert check(rollq, question, gold, 0, **tables) == ""


def test_a_few_odd_rows_are_a_warning_unless_they_may_be_chance(rollq):
    rows = [{"q": BOX, "a": gold} for gold in ("1", "2", "Jr.", "3", SOLUTION)]
    (line,) = warnings(rollq("env", "check", write_env(rollq.cwd, rows))).splitlines()
    assert "on 1 of the 5 examples" in line and "Example 4 has" in line


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize(
    "env, args",
    [
        ("ai2-arc", {}),
        ("contract-nli-env", {"use_few_shot": True}),
        ("OpenMed_SciFact", {}),
        ("WhoDunItHolmes", {"style": False}),
        ("bio-search-l2", {}),
    ],
)
def test_the_shipped_environments_raise_no_alarm(rollq, env, args, strict):
    args = json.dumps(args | {"data": "sample", "strict": strict})
    assert "warning" not in rollq("env", "check", env, "-a", args).stderr


def test_check_tries_a_scorer_of_ones_own_too(rollq, start_model):
    routes = {"/": lambda body, headers: {"score": bool(body) and body["parsed"] == body["answer"]}}
    reward = {"type": "http", "url": f"http://127.0.0.1:{start_model(None, routes=routes).port}/"}
    assert 'would write "18"' in check(rollq, BOX, SOLUTION, 0, reward=[reward])


def test_eval_and_run_warn_before_the_first_request_and_ask_no_judge(
    rollq, redis_server, start_model
):
    judge = start_model(lambda body, headers: "yes")
    judged = {"type": "judge", "url": judge.url, "model": "wise", "prompt": "{{completion}}"}
    rows = [{"q": BOX, "a": SOLUTION}] * 100
    env = write_env(rollq.cwd, rows, reward=[{"type": "exact"}, judged])
    processes, seen = [], []

    def answer(body, headers):
        seen.append(processes[-1].log)
        return "from the model"

    model = start_model(answer)
    processes.append(rollq.start("eval", env, "-b", model.url, "-m", "mock", "-n", 1, "-r", 1))
    processes[-1].wait()
    settings = {"max_steps": 1, "batch_size": 2, "rollouts_per_example": 2, "env": [{"id": env}]}
    run = Run(rollq, redis_server.url, model.url, **settings)
    processes.append(run.start("--no-trainer", "--workers", 1))
    processes[-1].wait()
    assert f"{ALARM} on 1 of the 1 " in seen[0] and f"{ALARM} on 32 of the 32 " in seen[-1]
    assert all(ALARM in log for log in seen)
    assert not [request for request in judge.requests if "18" in json.dumps(request.body)]


def test_a_sample_is_never_sent_to_a_scorer(rollq, start_model):
    judge = start_model(lambda body, headers: "yes")
    judged = {"type": "judge", "url": judge.url, "model": "wise", "prompt": "{{completion}}"}
    env = write_env(rollq.cwd, [{"q": BOX, "a": SOLUTION}], reward=[judged])
    model = start_model(lambda body, headers: "from the model")
    rollq("eval", env, "-b", model.url, "-m", "mock", "-r", 1)
    assert judge.requests and not [r for r in judge.requests if "18" in json.dumps(r.body)]


def test_eval_warns_of_a_gold_answer_that_math_cannot_match(rollq, start_model, use_python):
    use_python("verifiers-0.3")
    rows = [{"q": BOX, "a": 12.0}, {"q": BOX, "a": "}^{"}]
    env = write_env(rollq.cwd, rows, reward=[{"type": "math"}])
    model = start_model(lambda body, headers: "\\boxed{12}")
    log = rollq("eval", env, "-b", model.url, "-m", "mock", "-r", 1).stderr
    assert f"{ALARM} on 1 of the 2 examples" in log and "Example 1 has" in log


def test_a_sample_comes_from_the_whole_file_and_has_the_stored_answer_too(rollq):
    rows = [{"q": BOX, "a": "7"}] * 100 + [{"q": BOX, "a": "{"}] * 100
    write_run_file(rollq.cwd / "run.toml", env=[{"id": write_env(rollq.cwd, rows)}])
    assert "the gold answer itself is marked wrong" in rollq("run", "run.toml", "--check").stderr
