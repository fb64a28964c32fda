"""`rollq eval`: its flags, its requests, its figures and its files."""

import collections
import json
import re
import shlex
import threading

import pytest

from env_commands import stand_in_classifier
from evaluating import (
    RIGHT,
    WRONG,
    always_right,
    evaluate,
    example_of,
    saved_folder,
    saved_metadata,
    saved_rows,
)
from harness import free_port
from mock_model import completion, error, is_probe


@pytest.fixture
def model(start_model):
    return start_model(always_right)


def test_the_figures_leave_errors_out(rollq, model):
    script = {
        0: [RIGHT, RIGHT, RIGHT, RIGHT],
        1: [RIGHT, WRONG, WRONG, "cut"],
        2: [error(400, "refused"), error(400, "over the maximum context length"), RIGHT, WRONG],
    }

    def handler(body, headers):
        answer = RIGHT if is_probe(body) else script[example_of(body)].pop()
        return completion(body, "So the", "length") if answer == "cut" else answer

    model.handler = handler
    out = evaluate(rollq, model, "-n", 3, "-r", 4, "-s").stdout
    assert re.search(r"reward +0\.600 +0\.490 +-?\d\.\d+ to ", out)
    assert "Truncated: 1 (10.0%)" in out and "Errors:    2" in out and "HTTP 400: refused" in out
    metadata = saved_metadata(rollq)
    assert metadata["avg_reward"] == pytest.approx(0.6)
    assert metadata["avg_error"] == pytest.approx(2 / 12)
    assert metadata["pass_at_k"] == pytest.approx({"1": 1.75 / 3, "2": 2.5 / 3, "4": 1})
    assert metadata["pass_all_k"] == pytest.approx({"1": 1.75 / 3, "2": 1 / 3, "4": 0.5})
    failed = [row for row in saved_rows(rollq) if row["error"]]
    assert [(row["example_id"], row["reward"]) for row in failed] == [(2, None)] * 2
    assert len(model.requests) == 12


def test_the_summary_counts_the_ways_of_ending_only_where_there_are_tools(rollq, model):
    assert "max_turns_reached" not in evaluate(rollq, model).stdout
    out = rollq("eval", "bio-search-l2", "-a", '{"data": "sample"}', "-b", model.url).stdout
    assert " 15  no_tools_called\n" in out


def test_it_fails_when_nothing_was_scored(rollq, model):
    model.handler = lambda body, headers: error(400, "unknown field top_q")
    result = evaluate(rollq, model, status=1)
    assert "every rollout failed" in result.stderr and "unknown field top_q" in result.stdout
    assert "Rewards" not in result.stdout


def test_the_defaults_are_five_examples_three_times_and_nothing_saved(rollq, model):
    evaluate(rollq, None, env={"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "sk-1234\n"})
    asked = collections.Counter(example_of(r.body) for r in model.requests)
    assert asked == dict.fromkeys(range(5), 3)
    request = model.requests[0]
    assert set(request.body) == {"messages", "model"} and request.body["model"] == "mock"
    assert request.headers["Authorization"] == "Bearer sk-1234"
    assert not (rollq.cwd / "outputs").exists()


def test_the_token_limit_keeps_its_spelling(rollq, model):
    evaluate(rollq, model, "-t", 9, "-S", '{"max_completion_tokens": 7}')
    body = model.requests[-1].body
    assert (body["max_completion_tokens"], "max_tokens" in body) == (7, False)


def test_sampling_arguments_win_and_extra_body_is_merged(rollq, model):
    sampling = {"temperature": 0.1, "seed": None, "extra_body": {"top_k": 20}}
    evaluate(rollq, model, "-m", "o/m", "-t", 9, "-T", 0.7, "-S", json.dumps(sampling), "-s")
    sent = {k: v for k, v in model.requests[0].body.items() if k != "messages"}
    assert sent == {"model": "o/m", "max_tokens": 9, "temperature": 0.1, "top_k": 20}
    assert re.fullmatch(r".*/ai2-arc--o--m/[0-9a-f]{8}", str(saved_folder(rollq)))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["-S", '{"extra_body": {"n": 2}}'], "sets `n`"),
        (["-S", '{"stream": true}'], "sets `stream`"),
        (["-S", "[]"], "-S takes a JSON object"),
        (["-S", '{"extra_body": 1}'], "`extra_body` is"),
        (["-n", 0], "selects no examples"),
        (["-c", 0], "would run nothing"),
        (["--header", "no colon"], "Name: value"),
        (["--ca-file", "absent.pem"], "absent.pem"),
        (["-e", "absent.toml"], "absent.toml"),
        (["-R", "absent"], "cannot open absent"),
    ],
)
def test_a_mistake_is_named_before_any_rollout(rollq, model, flags, message):
    assert message in evaluate(rollq, model, *flags, status=2).stderr
    assert not model.requests


def test_exactly_c_rollouts_run_at_once(rollq, model):
    together, active, peaks = threading.Barrier(4, timeout=30), [], []

    def handler(body, headers):
        active.append(1)
        peaks.append(len(active))
        together.wait()
        active.pop()
        return RIGHT

    model.handler = handler
    evaluate(rollq, model, "-n", -1, "-r", 2, "-c", 4)
    assert max(peaks) == 4 and len(peaks) == 12


def test_a_reply_cannot_drive_the_terminal(rollq, model):
    model.handler = lambda body, headers: "\x1b[2J" + "é" * 3000 + RIGHT
    out = evaluate(rollq, model, "-n", 1).stdout
    assert "\x1b" not in out and "\ufffd" not in out and "bytes left out" in out and RIGHT in out


def write_endpoints(rollq, *urls, extra=""):
    tables = [
        f'[[endpoint]]\nendpoint_id = "mine"\nmodel = "real"\nurl = "{url}"\nkey = "MY_KEY"\n'
        'headers = { X-Team = "red", X-Zone = "north" }\n'
        for url in urls
    ]
    (rollq.cwd / "configs").mkdir(exist_ok=True)
    (rollq.cwd / "configs/endpoints.toml").write_text("".join(tables) + extra)
    rollq.env["OPENAI_BASE_URL"] = f"http://127.0.0.1:{free_port()}/v1"


@pytest.mark.parametrize("flag", ["--endpoint", "-m"])
def test_an_endpoint_gives_model_key_headers_and_replicas(rollq, start_model, flag):
    replicas = [start_model(always_right) for _ in range(2)]
    other = '[[endpoint]]\nendpoint_id = "other"\ntype = "anthropic_messages"\n'
    write_endpoints(rollq, *(r.url for r in replicas), extra=other)
    evaluate(rollq, None, flag, "mine", "--header", "x-zone: south", env={"MY_KEY": "k"})
    for request in (replica.requests[0] for replica in replicas):
        assert request.body["model"] == "real" and request.headers["Authorization"] == "Bearer k"
        assert request.headers["X-Team"] == "red" and request.headers.get_all("X-Zone") == ["south"]
    assert 'mean "mine"' in evaluate(rollq, None, "--endpoint", "mime", status=2).stderr
    assert "endpoints.toml:" in evaluate(rollq, None, "--endpoint", "other", status=2).stderr


def test_saved_tool_rollouts_score_the_same_again(rollq, start_sim):
    rollq("eval", "bio-search-l2", "-a", '{"data": "sample"}', "-b", start_sim().url, "-s")
    rows = saved_rows(rollq)
    call = json.loads(rows[0]["completion"][0]["tool_calls"][0])
    assert set(call) == {"id", "name", "arguments"}
    assert call["name"] in [tool["name"] for tool in rows[0]["tool_defs"]]
    assert rows[0]["num_turns"] == rows[0]["metrics"]["num_turns"] == 3
    again = rollq("score", "bio-search-l2", saved_folder(rollq) / "results.jsonl").stdout
    assert [json.loads(line)["metrics"] for line in again.splitlines()] == [
        row["metrics"] for row in rows
    ]


def described_commands(shared):
    for page in sorted(shared.glob("environments/*.md")):
        text = page.read_text().replace("\\\n", " ")
        for line in re.findall(r"^(?:uv run )?(?:vf-eval|prime eval run) (.*)", text, re.M):
            yield shlex.split(line)


def test_the_command_lines_in_the_environments_descriptions_work(rollq, start_sim, shared):
    folders = {
        "WhoDunItHolmes": "whodunit/short_stories_joined.jsonl",
        "ai2-arc": "arc",
        "d42me/bio-search-l2": "pubmedqa",
        "contract-nli-env": "contract-nli",
    }
    commands = list(described_commands(shared))
    if not commands:
        pytest.skip("the test data has no descriptions")
    rollq.env["OPENAI_BASE_URL"] = start_sim().url

    def classify(query):
        return {"labels": query.labels, "scores": [0.5, 0.5]}

    with stand_in_classifier(classify) as url:
        for words in commands:
            # Only where the data and the classifier are is added.
            args = json.loads(words[words.index("-a") + 1]) if "-a" in words else {}
            args["data"] = str(shared / "data" / folders[words[0]])
            if words[0] == "WhoDunItHolmes":
                args["classifier_url"] = url
            out = rollq("eval", *words, "-a", json.dumps(args)).stdout
            assert re.search(r"Scored: +(\d+) of \1 ", out), words


LOAD_SAVED = """
import json, math, sys
from pathlib import Path
from verifiers.types import GenerateMetadata, Tool, ToolCall
from verifiers.utils import save_utils
from verifiers.utils.eval_utils import print_results
from verifiers.utils.metric_utils import PassAtKMetric

folder = Path(sys.argv[1])
metadata = json.loads((folder / "metadata.json").read_text())
outputs = save_utils.load_outputs(folder)
save_utils.validate_resume_metadata(folder, "bio-search-l2", "sim", 5, 3)
assert len(outputs) == 15
del metadata["pass_metric"]
assert set(metadata) == GenerateMetadata.__required_keys__ - {"date", "path_to_save"}
assert Tool(**metadata["tools"][0]).name == "search_abstracts"
assert ToolCall.model_validate_json(outputs[0]["completion"][0]["tool_calls"][0]).name
passing = PassAtKMetric(3)
passing.add_outputs(outputs)
for name, theirs in zip(["pass_at_k", "pass_all_k"], passing.compute()):
    assert metadata[name].keys() == theirs.keys()
    assert all(math.isclose(metadata[name][k], theirs[k]) for k in theirs)
print_results({"outputs": outputs, "metadata": metadata})
"""


def test_verifiers_loads_what_was_saved(rollq, start_sim, use_python):
    rollq("eval", "bio-search-l2", "-a", '{"data": "sample"}', "-b", start_sim().url, "-s")
    reader = rollq.start_program(use_python("verifiers-0.3"), "-c", LOAD_SAVED, saved_folder(rollq))
    reader.wait()
    assert "reward: avg" in reader.out
