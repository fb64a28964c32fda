"""Environments in TOML files: their examples, their local rewards and their mistakes."""

import json
import subprocess

import pytest

from custom_envs import write_env
from env_commands import jsonl, refusal, score, score_rows, show
from harness import ROOT
from pipeline import write_run_file

ARC = ROOT / "configs/envs/ai2-arc.toml"
BIG = 15511210043330985984000000


def user_text(rollq, template, row):
    env = write_env(rollq.cwd, [row], prompt={"user": template, "answer": "fixed"})
    return show(rollq, env)[0]["prompt"][0]["content"]


def rewards(rollq, replies, answer, **tables):
    lines = score(rollq, write_env(rollq.cwd, **tables), replies, {"answer": answer})
    return [line["reward"] for line in lines]


def test_the_starter_works_and_is_never_overwritten(rollq):
    rollq("env", "init", "capitals")
    assert (
        "gold answer                      1.100"
        in rollq("env", "check", "capitals/env.toml").stdout
    )
    assert "capitals: 8 examples" in rollq("run", "capitals/run.toml", "--check").stdout
    assert len(show(rollq, "capitals/env.toml", "eval")) == 4

    (rollq.cwd / "capitals/env.toml").write_text("mine")
    assert "already exists" in rollq("env", "init", "capitals", status=2).stderr
    assert (rollq.cwd / "capitals/env.toml").read_text() == "mine"
    assert "cannot be a name" in rollq("env", "init", 'a"b', status=2).stderr


@pytest.mark.parametrize(
    "template, expected",
    [
        ("{{ a.b[1].c }} {{n}} {{x}} {{yes}} {{list}}", 'deep 7 0.1 true ["p","q"]'),
        ("{{text}}", "{{n}} %s {{#each list}}"),
        ("\\boxed{{{n}}} \\boxed{}", "\\boxed{7} \\boxed{}"),
        ('{{"{{"}}n}} {"a": {"b": 1}} {{n}}', '{{n}} {"a": {"b": 1}} 7'),
        ("a\tthen {{n}}", "a\tthen 7"),
        ("<{{absent?}}{{n?}}>", "<7>"),
        ("{{#each list}}{{list[i]}}={{n}};{{/each}}!", "p=7;q=7;!"),
    ],
)
def test_templates(rollq, template, expected):
    row = {"a": {"b": [0, {"c": "deep"}]}, "n": 7, "x": 0.1, "yes": True, "list": ["p", "q"]}
    assert user_text(rollq, template, row | {"text": "{{n}} %s {{#each list}}"}) == expected


def test_every_format_gives_the_same_examples(rollq):
    rows = [{"q": 'Say "hi",\nÅsa', "more": {"a": ["007"]}}, {"q": "2+2", "more": {"a": ["4"]}}]
    prompt = {"user": "{{q}}", "answer": "{{more.a[0]}}"}
    env = write_env(rollq.cwd, rows, prompt=prompt, data={"train": "train.jsonl", "info": []})
    (rollq.cwd / "d.json").write_text(json.dumps(rows))
    lines = ["\ufeffQ;More", '"Say ""hi"",\nÅsa";"{""a"": [""007""]}"', ";", '2+2;"{""a"": [4]}"']
    (rollq.cwd / "d.csv").write_bytes("\r\n".join(lines).encode())
    query = "COPY (FROM 'train.jsonl') TO 'd.parquet'"
    subprocess.run(["duckdb", "-c", query], cwd=rollq.cwd, check=True)
    expected = show(rollq, env)
    assert [example["answer"] for example in expected] == ["007", "4"]
    for name in ("d.json", "d.csv", "d.parquet"):
        assert show(rollq, env, data=name) == expected, name


def test_a_split_may_have_several_files_and_info_is_the_row(rollq):
    (rollq.cwd / "more.jsonl").write_text(jsonl([{"q": "Second?", "a": " B ", "level": 2}]))
    env = write_env(rollq.cwd, data={"train": ["train.jsonl", "more.jsonl"]})
    first, second = show(rollq, env)
    assert (first["answer"], second["answer"]) == ("A", "B")
    assert second["info"] == {"q": "Second?", "a": " B ", "level": 2}
    assert show(rollq, env, "eval", num_eval_examples=1) == [first]


def test_a_row_may_carry_its_messages(rollq):
    user, own = {"role": "user", "content": "{{a}}"}, {"role": "system", "content": "Own."}
    rows = [
        {"chat": [user | {"role": "User", "name": None}], "a": "A"},
        {"chat": [own, user], "a": "A"},
    ]
    env = write_env(rollq.cwd, rows, prompt={"system": "S", "messages": "chat", "answer": "{{a}}"})
    assert [example["prompt"] for example in show(rollq, env)] == [
        [{"role": "system", "content": "S"}, user],
        [own, user],
    ]


@pytest.mark.parametrize(
    "parser, replies, expected",
    [
        ({"type": "boxed"}, ["\\boxed{A}", "A", "<think>\\boxed{A}</think>B"], [1.5, 1, 0]),
        ({"type": "boxed", "strict": True}, ["\\boxed{\\text{A}}", "A"], [1.5, 0]),
        ({"type": "boxed"}, ["\\boxed{ \\text{ A } }", "\\boxed{\\text{A. b}}"], [1.5, 0.5]),
        ({"type": "boxed", "unwrap_text": False}, ["\\boxed{\\text{A}}"], [0.5]),
        ({"type": "think"}, ["<think>B</think> A", "A", "<think>A"], [1.5, 0, 0]),
        ({"type": "xml"}, ["<answer>A</answer>", "A"], [1.5, 0.1]),
        (
            {"type": "xml", "fields": ["why", "pick"], "answer_field": "pick", "strict": True},
            ["<why>B</why><pick>A</pick>", "<pick>A</pick>"],
            [1.5, 1],
        ),
        ({"type": "last_line"}, ["B\r\n A \r\n\n", "A\nB", ""], [1.5, 0.5, 0]),
        (None, [" A\n", "B\nA"], [1.5, 0.5]),
    ],
)
def test_parsers(rollq, parser, replies, expected):
    both = [{"type": "format", "weight": 0.5}, {"type": "exact"}]
    assert rewards(rollq, replies, "A", parser=parser, reward=both) == pytest.approx(expected)


@pytest.mark.parametrize(
    "reward, answer, right, wrong",
    [
        ({"type": "exact"}, "Åre", ["Åre"], ["åre", ""]),
        ({"type": "exact", "ignore_case": True}, "Åre", ["åRE", "a\u030are"], ["Are"]),
        (
            {"type": "numeric"},
            "1250",
            ["1,250", "1250.0", "\\$1{,}250.", "+1.25e3", "2500/2", "\\frac{2500}{2}"],
            ["12,50", "1250 or 3", "-1250", "0x4E2", "nan", "1250/0", "1250.001", "1e99999"],
        ),
        ({"type": "numeric"}, "0", ["0", "-0.0"], [".", "-", "$", "zero", "e5"]),
        ({"type": "numeric"}, "9007199254740993", ["9007199254740993"], ["9007199254740992"]),
        ({"type": "numeric"}, "6.626e-34", ["66.26e-35"], ["0", "6.627e-34"]),
        ({"type": "numeric", "tolerance": 1e-9}, "6.626e-34", ["0"], ["1e-8"]),
        ({"type": "numeric"}, f"{BIG}", [f"{BIG:,}", f"+0{BIG}.0"], [f"{BIG + 1}", f"{BIG + 1}.0"]),
        ({"type": "numeric", "tolerance": 2}, "10", ["12"], ["13"]),
        ({"type": "numeric", "tolerance": 0.01}, "-1/3", ["−0.33"], ["-0.32"]),
        ({"type": "numeric", "relative_tolerance": 0.1}, "200", ["219"], ["221"]),
        ({"type": "one_of"}, '["NYC", "New York", 7]', ["NYC", "New York", "7"], ["York"]),
        ({"type": "one_of", "separator": "|"}, "a | b|", ["a", "b"], ["a | b", ""]),
    ],
)
def test_comparisons(rollq, reward, answer, right, wrong):
    got = rewards(rollq, right + wrong, answer, parser=None, reward=[reward])
    assert got == [1] * len(right) + [0] * len(wrong)


@pytest.mark.parametrize(
    "kind, gold, text",
    [("exact", "Lima", "Lima"), ("numeric", "12", "12"), ("exact", "\\text{Eve}", "Eve")],
)
def test_a_text_macro_is_unwrapped(rollq, kind, gold, text):
    replies = ["\\boxed{\\text{" + text + "}}", "\\boxed{" + text + "}", "\\boxed{\\text{3}}"]
    assert rewards(rollq, replies, gold, reward=[{"type": kind}]) == [1, 1, 0]


@pytest.mark.parametrize(
    "kind, gold, message",
    [
        ("one_of", "[NYC, New York]", "starts like a list but is not JSON"),
        ("one_of", "['NYC', \"it's\"]", "in double quotes"),
        ("exact", ["NYC"], 'use the reward type "one_of"'),
        ("exact", [1, 2], 'use the reward type "one_of"'),
    ],
)
def test_a_list_that_no_answer_could_match_is_refused(rollq, kind, gold, message):
    env = write_env(rollq.cwd, [{"q": "?", "a": gold}], reward=[{"type": kind}])
    assert message in refusal(rollq, env)


def test_exact_takes_an_interval_but_no_list_in_a_cell(rollq):
    env = write_env(rollq.cwd)
    (rollq.cwd / "interval.csv").write_text('q,a\n?,"[0, 1]"\n')
    (rollq.cwd / "list.csv").write_text("q,a\n?,['x']\n")
    assert show(rollq, env, data="interval.csv")[0]["answer"] == "[0, 1]"
    assert "has a list as its answer" in refusal(rollq, env, data="list.csv")


def test_a_list_of_answers_is_kept_beside_its_first(rollq):
    env = write_env(rollq.cwd, [{"q": "?", "a": ["x", "y"]}], reward=[{"type": "one_of"}])
    (example,) = show(rollq, env)
    assert example["answer"] == "x"
    assert [line["reward"] for line in score(rollq, env, ["x", "y", "z"], example)] == [1, 1, 0]
    rollq("env", "check", env)


def test_a_strict_box_takes_the_gold_answer_in_any_form_that_it_takes_a_reply(rollq):
    cases = {
        "(B)": {"(B)": 1, "B": 1, "B) text": 1, "(C)": 0},
        "\\text{B}": {"B": 1, "\\text{(B)}": 1, "C": 0},
        "J. K. Rowling": {"J. K. Rowling": 1, "J. R. R. Tolkien": 0, "J": 0},
    }
    rows = [{"answer": a, "completion": f"\\boxed{{{r}}}"} for a in cases for r in cases[a]]
    expected = [reward for case in cases.values() for reward in case.values()]
    for env in (write_env(rollq.cwd), ARC, "ai2-arc", "bio-search-l2"):
        assert [line["reward"] for line in score_rows(rollq, env, rows, strict=True)] == expected


ANSWER = {"user": "{{q}}", "answer": "{{a}}"}


@pytest.mark.parametrize(
    "keys, stored, gold",
    [
        ({"answer_after": "####"}, "#### Steps\n2 + 2\n####  4 \n", "4"),
        ({"answer_in_box": True}, "So $\\boxed{\\frac{1}{2}}$.", "\\frac{1}{2}"),
        ({"answer_choices": "{{c.text}}"}, 1, "y"),
        ({"answer_choices": "c.text", "answer_first_index": 1}, "1", "x"),
        ({"answer_choices": ["A", "B", "C"]}, 2.0, "C"),
    ],
)
def test_the_gold_answer_is_taken_from_the_form_that_it_is_stored_in(rollq, keys, stored, gold):
    rows = [{"q": "?", "a": stored, "c": {"text": ["x", "y"]}}]
    assert show(rollq, write_env(rollq.cwd, rows, prompt=ANSWER | keys))[0]["answer"] == gold


def test_rows_may_lie_under_a_key(rollq):
    rows = [{"q": "1?", "a": "A"}, {"q": "2?", "a": "B"}]
    around = {"n": -1.5e3, "ok": True, "text": 'a "}', "examples2": [{}], "more": {"examples": []}}
    expected = show(rollq, write_env(rollq.cwd, rows))

    def env(document, **keys):
        (rollq.cwd / "d.json").write_text(document)
        return write_env(rollq.cwd, rows, data={"train": "d.json"} | keys)

    flat = json.dumps(around | {"examples": rows, "last": None}, indent=1)
    assert show(rollq, env(flat, rows="examples")) == expected
    assert show(rollq, env(flat, rows="examples"), data="train.jsonl") == expected
    nested = json.dumps({"data": around | {"examples": dict(enumerate(rows))}})
    assert show(rollq, env(nested, rows="data.examples")) == expected
    assert "d.json has no key `exampels`" in refusal(rollq, env(flat, rows="exampels"))
    assert "expected a list of rows" in refusal(rollq, env(flat, rows="n"))
    assert "expected nothing after" in refusal(rollq, env(flat + flat, rows="examples"))
    assert "cut short" in refusal(rollq, env(flat[:-3], rows="examples"))
    assert 'add rows = "examples"' in refusal(rollq, env(json.dumps({"examples": rows})))


def test_rows_with_a_blank_answer_may_be_skipped_and_are_then_named(rollq):
    rows = [{"q": "?", "a": a} for a in ("A", " ", None, 0)] + [{"q": "?"}] * 10
    assert "skip_blank_answers = true" in refusal(rollq, write_env(rollq.cwd, rows))
    assert "skip_blank_answers = true" in refusal(rollq, write_env(rollq.cwd, rows[::2]))
    data = {"train": "train.jsonl", "skip_blank_answers": True}
    env = write_env(rollq.cwd, rows, data=data)
    assert [example["answer"] for example in show(rollq, env)] == ["A", "0"]
    log = rollq("env", "show", env).stderr
    assert "skipped 12 rows with a blank answer: train.jsonl:2, train.jsonl:3, train.jsonl:5" in log
    assert "train.jsonl:12, ..." in log
    assert "`q` is missing" in refusal(rollq, write_env(rollq.cwd, [{"a": "A"}], data=data))


def test_a_star_stands_for_every_shard_and_a_number_for_one(rollq):
    for n in range(3):
        (rollq.cwd / f"t-0000{n}-of-00003.jsonl").write_text(jsonl([{"q": "?", "a": n}]))
    for name, answers in [("*", "012"), ("00000", "0")]:
        env = write_env(rollq.cwd, data={"train": f"t-{name}-of-00003.jsonl"})
        for args in ({}, {"data": "."}):
            assert [example["answer"] for example in show(rollq, env, **args)] == list(answers)


def test_a_constant_prompt_is_allowed(rollq):
    text = 'Pick a number, as {"n": 1} or in \\boxed{q}.'
    assert user_text(rollq, text, {"q": "?"}) == text


def test_turns_that_cannot_be_taken_get_a_notice(rollq):
    notice = "ends with its first reply although max_turns is 3"
    assert notice in rollq("env", "check", write_env(rollq.cwd, max_turns=3)).stderr
    env = write_env(rollq.cwd)
    assert "max_turns" not in rollq("env", "check", env).stderr
    with_tools = {"id": "bio-search-l2", "args": {"data": "sample"}, "max_turns": 3}
    write_run_file(rollq.cwd / "run.toml", env=[{"id": env, "max_turns": 3}, with_tools])
    assert rollq("run", "run.toml", "--check").stderr.count(notice) == 1


def test_an_image_is_stored_once_when_info_leaves_the_messages_out(rollq):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,iVBORw0K"}}
    rows = [{"chat": [{"role": "user", "content": [image]}], "a": "A"}] * 2
    prompt = {"messages": "chat", "answer": "{{a}}"}
    whole = rollq("env", "show", write_env(rollq.cwd, rows, prompt=prompt))
    assert whole.stderr.count("stores each image or sound twice") == 1
    env = write_env(rollq.cwd, rows, prompt=prompt, data={"train": "train.jsonl", "info": ["a"]})
    lean = rollq("env", "show", env)
    assert lean.stdout.count("iVBORw0K") == len(rows) and not lean.stderr


HTTP = {"type": "http", "url": "http://127.0.0.1:1"}


@pytest.mark.parametrize(
    "tables, message",
    [
        ({"promt": {}}, "env.toml:5: `promt` is not a known key; did you mean `prompt`?"),
        ({"reward": [{"type": "exact", "wieght": 1}]}, "env.toml:4: `reward[0].wieght` is not"),
        ({"reward": [{"type": "exakt"}]}, "env.toml:4: `reward[0].type` must be one of exact,"),
        ({"reward": {"type": "exact"}}, "write [[reward]]"),
        ({"reward": None}, "`reward` is missing"),
        ({"reward": [{"type": "exact"}] * 2}, "give it another `name`"),
        ({"reward": [HTTP | {"api_key_var": "sk-123456"}]}, "must name an environment variable"),
        ({"reward": [HTTP | {"url": "localhost"}]}, "env.toml:4: `reward[0].url` cannot be used"),
        ({"data": {"train": "train.jsonl", "eval": "no.csv"}}, "env.toml:1: `data.eval` names no."),
        ({"prompt": {"user": "{{q}}"}}, "env.toml:2: `prompt.answer` is missing"),
        ({"prompt": {"user": "{{q", "answer": "A"}}, "env.toml:2: `prompt.user` has {{ with no }}"),
        ({"prompt": {"user": "\\boxed{{}}", "answer": "A"}}, "hold no field's name"),
        ({"prompt": {"user": "{{#each q}}", "answer": "A"}}, "no {{/each}}"),
        ({"prompt": {"user": "\boxed{}", "answer": "A"}}, "write \\\\boxed"),
        ({"prompt": {"user": "{{q}} \frac{1}{2}", "answer": "A"}}, "write \\\\frac"),
        ({"prompt": {"user": "{{q}} \times", "answer": "A"}}, "write \\\\times"),
        ({"prompt": {"user": "{{q}} \theta", "answer": "A"}}, "write \\\\theta"),
        ({"prompt": {"user": "{{q}}", "answer": "\text{A}"}}, "write \\\\text"),
        ({"prompt": {"user": "What is {q}?", "answer": "A"}}, "its name; write {{q}}"),
        ({"prompt": {"user": "q", "answer": "A"}}, "its name; write {{q}}"),
        ({"prompt": ANSWER | {"answer_after": "####"}}, "train.jsonl:1: the row has no ####"),
        ({"prompt": ANSWER | {"answer_in_box": True}}, "train.jsonl:1: the row has no \\boxed"),
        ({"prompt": ANSWER | {"answer_choices": ["x", "y"]}}, "choices are numbered 0 to 1"),
        ({"prompt": ANSWER | {"answer_choices": "q"}}, "`q` must be a list"),
        ({"prompt": ANSWER | {"answer_first_index": 1}}, "needs `answer_choices`"),
        ({"prompt": {"user": "{{q}}", "answer": "{a}"}}, "write {{a}}"),
        ({"prompt": {"user": "{{q}}", "answer": "a"}}, "write {{a}}"),
        (
            {"parser": {"type": "xml", "fields": ["a"]}},
            'env.toml:3: `parser.fields` lacks "answer"',
        ),
        ({"tools": [{"uri": "x"}]}, "env.toml:5: `tools[0].uri` is not a known key"),
        ({"tools": [{"type": "bio_search", "data": "no"}]}, "env.toml:5: `tools[0].data` cannot"),
        ({"reward": [{"type": "numeric"}]}, 'train.jsonl:1: the row has the answer "A", but'),
    ],
)
def test_a_mistake_in_the_file_names_its_line(rollq, tables, message):
    text = refusal(rollq, write_env(rollq.cwd, **tables))
    assert message in text and "sk-123456" not in text


@pytest.mark.parametrize(
    "name, text, message",
    [
        ("t.jsonl", '{"q": "?", "a": 1}\n\n{"a": 1}', "`prompt.user` does not fit t.jsonl:3: `q`"),
        ("t.jsonl", '{"q": "?", "a": " "}', "`prompt.answer` does not fit t.jsonl:1: the row"),
        ("t.csv", "q,a\n?,1\n,2\n", "t.csv, row 2: `q` is empty"),
        ("t.csv", "q;a\n?;1,250\n", "may mark thousands or decimals"),
    ],
)
def test_check_finds_a_bad_row_in_either_split(rollq, name, text, message):
    (rollq.cwd / name).write_text(text)
    data, reward = {"train": "train.jsonl", "eval": name}, [{"type": "numeric"}]
    env = write_env(rollq.cwd, [{"q": "?", "a": 1}], data=data, reward=reward)
    assert message in rollq("env", "check", env, status=2).stderr


@pytest.mark.parametrize(
    "chat, message",
    [
        ("Hello", "`chat` must be a list"),
        ([], "`chat` holds no message"),
        ([{"from": "human"}], "`chat[0].role` is missing"),
        ([{"role": "human", "content": ""}], "`chat[0].role` must be one of"),
        ([{"role": "user"}], "`chat[0].content` must be a string"),
        ([{"role": "assistant", "content": "A"}], "`chat` ends with an assistant message"),
    ],
)
def test_bad_ready_messages_are_refused(rollq, chat, message):
    env = write_env(rollq.cwd, [{"chat": chat}], prompt={"messages": "{{chat}}", "answer": "A"})
    assert f"train.jsonl:1: {message}" in refusal(rollq, env)


def test_a_missing_definition_is_placed_in_the_run_file(rollq):
    write_run_file(rollq.cwd / "run.toml", env=[{"id": "none.toml"}])
    text = rollq("run", "run.toml", "--check", status=2).stderr
    assert "run.toml:5:" in text and "there is no file none.toml" in text


def test_hub_data_is_downloaded_for_use_but_not_for_a_check(rollq, start_model):
    path = "/datasets/some/set/resolve/v1/data/a.jsonl"
    hub = start_model(None, routes={path: lambda body, headers: {"q": "From the Hub?", "a": "A"}})
    rollq.env["HF_ENDPOINT"] = f"http://127.0.0.1:{hub.port}"
    env = write_env(rollq.cwd, data={"hub": "some/set", "revision": "v1", "train": "data/a.jsonl"})
    (rollq.cwd / "bio").mkdir()
    write_env(rollq.cwd / "bio", tools=[{"type": "bio_search"}])
    write_run_file(rollq.cwd / "run.toml", env=[{"id": env}, {"id": "bio/env.toml"}])
    assert rollq("run", "run.toml", "--check").stdout.count("downloaded on first use") == 2
    assert not hub.all_requests
    assert show(rollq, env)[0]["prompt"][0]["content"] == "From the Hub?"


def assert_same_as_built_in(rollq, data, part="train", **args):
    examples = show(rollq, ARC, part, data=data)
    assert examples == show(rollq, "ai2-arc", part, data=data, **args)
    forms = [
        "\\boxed{%s}",
        "%s",
        "\\boxed{ %s }",
        "\\boxed{\\text{%s}}",
        "\\boxed{%s",
        "\\boxed{}%s",
    ]
    forms += ["<think>\\boxed{%s}</think>", "<think>\\boxed{%s}", "\\boxed{%s} \\boxed{C}"]
    rows = [
        {"answer": example["answer"], "completion": form % pick}
        for example in examples[:40]
        for form in forms
        for pick in ("A", example["answer"])
    ]
    for strict in (False, True):
        scores = score_rows(rollq, ARC, rows, strict=strict)
        assert scores == score_rows(rollq, "ai2-arc", rows, strict=strict)
        assert {line["reward"] for line in scores} == {0, 1}


def test_arc_as_a_file_equals_the_built_in_on_the_sample(rollq):
    assert_same_as_built_in(rollq, ROOT / "envs/arc/sample.jsonl")


def test_arc_as_a_file_equals_the_built_in_on_the_real_data(rollq, shared):
    assert_same_as_built_in(rollq, shared / "data/arc/hub-parquet")
    assert_same_as_built_in(rollq, shared / "data/arc/hub-parquet", "eval", split="validation")
