"""Bio-Search's questions, tools and reward."""

import hashlib
import json
from collections import Counter, defaultdict

import pytest

import env_commands
from bio_solver import next_message
from env_commands import lines_of, refusal, score_rows
from harness import ROOT

ENV = "bio-search-l2"
TYPES = {"section_exists", "mesh_overlap", "decision_match", "context_count", "search_section"}
SAMPLE = ROOT / "envs/bio_search/sample.jsonl"


def show(rollq, split, data, **args):
    return env_commands.show(rollq, ENV, split, data=data, **args)


def call_tools(rollq, calls, data="sample", **args):
    """Each call is a tool's name, a space and the arguments. Gives the replies as text."""
    program = rollq.binary.parent / "tests/programs/call_tools"
    args = json.dumps({"data": str(data), **args})
    process = rollq.start_program(program, ENV, args, input="".join(f"{c}\n" for c in calls))
    process.wait()
    replies = process.out.split("\n")[:-1]
    assert len(replies) == len(calls)
    return replies


def solve(rollq, examples, data):
    """Plays every conversation to its end, a turn of all of them at a time."""
    chats = [list(example["prompt"]) for example in examples]
    for _ in range(3):
        calls = []
        for chat in chats:
            if chat[-1]["role"] != "assistant":
                chat.append(next_message(chat))
                calls += [(chat, call) for call in chat[-1].get("tool_calls", [])]
        lines = ["{name} {arguments}".format(**call["function"]) for _, call in calls]
        for (chat, call), reply in zip(
            calls, calls and call_tools(rollq, lines, data), strict=True
        ):
            chat.append({"role": "tool", "tool_call_id": call["id"], "content": reply})
    return [
        e | {"completion": chat[len(e["prompt"]) :]}
        for e, chat in zip(examples, chats, strict=True)
    ]


def best_constant(examples, key):
    """The most that one answer scores on any group of examples with the same key."""
    groups = defaultdict(Counter)
    for example in examples:
        groups[key(example["info"])][example["answer"]] += 1
    return max(max(answers.values()) / answers.total() for answers in groups.values())


@pytest.fixture
def pubmedqa(shared):
    return shared / "data/pubmedqa/ori_pqal.json"


@pytest.fixture(params=["sample", "pubmedqa"])
def data(request):
    return "sample" if request.param == "sample" else request.getfixturevalue("pubmedqa")


def test_a_solver_that_sees_only_the_chat_is_always_right(rollq, data):
    examples = show(rollq, "train", data) + show(rollq, "eval", data)
    scores = score_rows(rollq, ENV, solve(rollq, examples, data))
    assert [s["reward"] for s in scores] == [1] * len(examples)


@pytest.mark.parametrize("split", ["train", "eval"])
def test_no_constant_answer_wins_on_any_type_or_section(rollq, data, split):
    examples = show(rollq, split, data)
    assert {e["info"]["type"] for e in examples} == TYPES
    assert best_constant(examples, lambda info: (info["type"], info.get("section"))) <= 0.55
    assert best_constant(examples, lambda info: info["type"]) <= 0.55


@pytest.mark.parametrize("seed", [42, 0, 7])
def test_the_splits_have_their_sizes_and_share_no_paper(rollq, pubmedqa, seed):
    train, held_out = (show(rollq, split, pubmedqa, seed=seed) for split in ("train", "eval"))
    assert (len(train), len(held_out)) == (880, 230)
    papers = [{p for e in split for p in e["info"]["pmids"]} for split in (train, held_out)]
    assert not papers[0] & papers[1]
    asked = {(e["info"]["type"], frozenset(e["info"]["pmids"])) for e in train + held_out}
    assert len(asked) == 1110


def test_the_humans_tag_says_nothing_about_an_overlap(rollq, pubmedqa):
    papers = json.loads(pubmedqa.read_text())
    pairs = [e for e in show(rollq, "train", pubmedqa) if e["info"]["type"] == "mesh_overlap"]

    def tags(info):
        return tuple("Humans" in papers[pmid]["MESHES"] for pmid in info["pmids"])

    assert best_constant(pairs, tags) == 0.5


def test_sections_vary_and_are_never_arguable(rollq, pubmedqa):
    papers = json.loads(pubmedqa.read_text())
    infos = [e["info"] for e in show(rollq, "train", pubmedqa) if "section" in e["info"]]
    assert len({i["section"] for i in infos if i["type"] == "search_section"}) >= 8
    for info in infos:
        for label in papers[info["pmids"][0]]["LABELS"]:
            assert label == info["section"] or info["section"].rstrip("S") not in label


def test_json_and_parquet_give_the_same_questions_and_replies(rollq, pubmedqa):
    parquet = pubmedqa.parent / "hub-parquet"
    assert show(rollq, "train", parquet) == show(rollq, "train", pubmedqa.parent)
    calls = [f'get_abstract {{"pmid": {pmid}}}' for pmid in json.loads(pubmedqa.read_text())]
    assert call_tools(rollq, calls, parquet) == call_tools(rollq, calls, pubmedqa)


def test_questions_depend_on_the_seed_and_not_on_the_order_of_rows(rollq, tmp_path):
    backwards = tmp_path / "backwards.jsonl"
    backwards.write_text("\n".join(reversed(SAMPLE.read_text().splitlines())))
    examples = show(rollq, "train", SAMPLE)
    assert show(rollq, "train", backwards) == examples
    assert show(rollq, "train", SAMPLE, seed=1) != examples
    assert show(rollq, "train", SAMPLE, num_train_examples=3) == examples[:3]
    # A change here makes runs with the same seed incomparable.
    drawn = json.dumps([e["info"]["pmids"] for e in examples]).encode()
    assert hashlib.sha256(drawn).hexdigest()[:16] == "ba19cebff1c4bacd"


def test_tools_return_the_described_fields(rollq):
    paper = lines_of(SAMPLE.read_text())[1]
    pmid = str(paper["pubid"])
    spellings = [f'"{pmid}"', pmid, f"{pmid}.0", f'" PMID: {pmid}"']
    calls = [
        'search_abstracts {"query": "GINGER for passenger in a trial, with humans"}',
        'search_abstracts {"query": "the xyzzy"}',
        f'get_mesh_terms {{"pmid": {pmid}}}',
        *(f'get_abstract {{"pmid": {spelling}}}' for spelling in spellings),
    ]
    hits, nothing, terms, *abstracts = map(json.loads, call_tools(rollq, calls))
    scores = [hit.pop("relevance_score") for hit in hits]
    assert len(scores) == 5 and scores == sorted(scores, reverse=True)
    assert hits[0] == {"pmid": pmid, "question_stub": paper["QUESTION"]}
    assert nothing == []
    assert terms == {"pmid": pmid, "mesh_terms": paper["MESHES"]}
    expected = terms | {
        "abstract": "\n\n".join(paper["CONTEXTS"]),
        "section_labels": paper["LABELS"],
        "num_paragraphs": 4,
    }
    assert abstracts == [expected | {"final_decision": "no"}] * len(spellings)
    assert json.loads(call_tools(rollq, calls[-1:], expose_decision=False)[0]) == expected


def test_every_bad_call_gets_a_short_error(rollq):
    causes = {
        'search_abstracts {"query": "statin': "valid JSON object",
        "search_abstracts null": "valid JSON object",
        "search_abstracts []": "valid JSON object",
        "search_abstracts ": "valid JSON object",
        "search_abstracts " + "[" * 50000: "valid JSON object",
        'search_abstracts {"query": 7}': "must be a string",
        'search_abstracts {"query": " "}': "must be a string",
        f'search_abstracts {{"query": "{"a" * 5000}"}}': "4096 bytes",
        'get_abstract {"id": 990000001}': "the key `pmid`",
        'get_abstract {"pmid": [990000001]}': "one PubMed ID",
        'get_abstract {"pmid": 1e300}': "one PubMed ID",
        'get_abstract {"pmid": 990000001.5}': "one PubMed ID",
        'get_mesh_terms {"pmid": "12"}': "No paper has the PMID 12",
        "x" * 5000 + " {}": "Unknown tool",
    }
    for cause, reply in zip(causes.values(), call_tools(rollq, list(causes)), strict=True):
        assert cause in json.loads(reply)["error"] and len(reply) < 120


def test_the_reward_is_binary_and_tool_use_has_no_weight(rollq):
    cases = [
        ("yes", "\\boxed{ YES }", 1),
        ("yes", "\\boxed{no}", 0),
        ("no", "\\boxed{not sure}", 0),
        ("no", "I say no.", 0),
        ("3", "\\boxed{3}", 1),
        ("3", "\\boxed{33}", 0),
    ]
    calls = [
        {"id": name, "type": "function", "function": {"name": name, "arguments": "{}"}}
        for name in ("get_abstract", "search_abstracts", "unknown")
    ]
    first = {"role": "assistant", "content": "", "tool_calls": calls}
    rows = [
        {"answer": gold, "completion": [first, {"role": "assistant", "content": reply}]}
        for gold, reply, _ in cases
    ]
    scores = score_rows(rollq, ENV, rows)
    assert [s["reward"] for s in scores] == [reward for *_, reward in cases]
    assert scores[0]["metrics"] == {
        "correct_answer": 1,
        "num_turns": 2,
        "total_tool_calls": 3,
        "search_abstracts_calls": 1,
        "get_abstract_calls": 1,
        "get_mesh_terms_calls": 0,
    }


@pytest.mark.parametrize(
    "change, problem",
    [
        ({"QUESTION": None}, "`QUESTION` is missing"),
        ({"MESHES": ["Humans", 3]}, "`MESHES` must hold only strings, but item 2"),
        ({"LABELS": ["A"]}, "`LABELS` must have a label for each of the 4 paragraphs"),
        (
            {"final_decision": "often"},
            '`final_decision` must be one of yes, no, maybe, not "often"',
        ),
        ({"pubid": "x"}, "`pubid` must be a whole number"),
        ({"pubid": 990000001.0}, "the row repeats the PMID 990000001"),
    ],
)
def test_a_bad_paper_is_named_by_file_line_and_field(rollq, tmp_path, change, problem):
    first, second = lines_of(SAMPLE.read_text())[:2]
    (tmp_path / "p.jsonl").write_text(f"{json.dumps(first)}\n\n{json.dumps(second | change)}\n")
    log = refusal(rollq, ENV, data="p.jsonl")
    assert f"p.jsonl:3: {problem}" in log


def test_a_folder_without_the_data_lists_what_was_looked_for(rollq):
    log = refusal(rollq, ENV, data=".")
    assert "ori_pqal.json" in log and "pqa_labeled/train-00000-of-00001.parquet" in log
