"""Later turns that are sent as token ids, and replies that go on after an abort."""

import shutil

import pytest

from custom_envs import write_env
from harness import ROOT
from mock_model import RESET, error, logprob_of
from token_model import DERENDER, TokenModel, render, sample
from trouble import one_step, reasons

BIO = {"id": "bio-search-l2", "args": {"data": "sample"}}
CALL = 'Perhaps about that.</think><call>search_abstracts{"query": "lab é"}</call>'
ANSWER = "That is about all: é \\boxed{yes}"

GAME = """
class Game:
    own_history = {}

    def reset(self, seed):
        self.turns = 0
        return "Go.", {{}}

    def step(self, reply):
        self.turns += 1
        return "Again.", 1, self.turns == 3, False, {{}}

load_environment = Game
"""


def search_twice(messages):
    return ANSWER if sum(m["role"] == "tool" for m in messages) == 2 else CALL


@pytest.fixture
def play(rollq, redis_server):
    """Returns the run, which has one rollout."""

    def play(model, env, status=0, **settings):
        run = one_step(rollq, redis_server.url, model.url, 1, 1, env=[env], **settings)
        run.log = run.complete("-w", 1, status=status).stderr
        return run

    return play


def rollout_of(run):
    (entry,) = run.groups()
    return entry["group"]["rollouts"][0]


def sampled_in(rollout):
    """The ids of each segment that are trained on. Their logprobs must be their own."""
    found = []
    for segment in rollout["segments"]:
        ids, logprobs = (
            memoryview(segment[k]).cast(t) for k, t in [("token_ids", "I"), ("logprobs", "f")]
        )
        kept = [at for at, is_sampled in enumerate(segment["mask"]) if is_sampled]
        assert [logprobs[at] for at in kept] == [logprob_of(ids[at]) for at in kept]
        found.append([ids[at] for at in kept])
    return found


def question(rollq):
    return {"id": write_env(rollq.cwd, [{"q": "Well?", "a": "yes"}])}


def test_a_history_that_the_template_would_change_is_one_segment(play, start_model):
    run = play(TokenModel(start_model, search_twice), BIO)
    rollout, group = rollout_of(run), run.groups()[0]["group"]
    expected = render(group["prompt"]) + sample(CALL)
    for result, reply in zip(rollout["completion"][1::2], [CALL, ANSWER], strict=True):
        expected += [ord("\n"), *render([result]), *sample(reply)]
    (segment,) = rollout["segments"]
    assert list(memoryview(segment["token_ids"]).cast("I")) == expected
    assert sampled_in(rollout) == [sample(CALL) * 2 + sample(ANSWER)]
    run.command("audit")


@pytest.mark.parametrize(
    "without, setting, tokenized",
    [([], False, 0), (["/tokenize"], "auto", 1), (["ids"], "auto", 2)],
    ids=["off", "no route", "ignored"],
)
def test_otherwise_each_turn_is_an_exact_segment(play, start_model, without, setting, tokenized):
    model = TokenModel(start_model, search_twice, without=without)
    run = play(model, BIO, inference={"token_input": setting})
    assert sampled_in(rollout_of(run)) == [sample(CALL), sample(CALL), sample(ANSWER)]
    assert (len(model.asked("/tokenize")), len(model.server.requests)) == (tokenized, 3)
    assert reasons(run) == [] and model.url not in run.log


@pytest.mark.parametrize("without", ["/tokenize", "ids"])
def test_a_run_that_needs_token_input_says_when_there_is_none(play, start_model, without):
    model = TokenModel(start_model, search_twice, without=[without])
    run = play(model, BIO, 1, inference={"token_input": True})
    assert "takes no prompt as token ids" in run.log and run.groups() == []


def test_a_run_of_the_first_release_goes_on_as_text(released, rollq, redis_server, start_model):
    model = TokenModel(start_model, search_twice)
    run = one_step(released, redis_server.url, model.url, 1, 1, env=[BIO])
    run.complete("-w", 1)
    run.rollq = rollq
    run.configure(max_steps=2)
    run.complete("-w", 1)
    assert [len(entry["group"]["rollouts"][0]["segments"]) for entry in run.groups()] == [3, 3]


def test_a_route_that_has_worked_is_tried_again(play, start_model):
    model, faults = TokenModel(start_model, search_twice), [None, error(503, "busy"), None]
    model.server.routes["/tokenize"] = lambda *request: (
        (faults and faults.pop()) or model.tokenize(*request)
    )
    assert len(rollout_of(play(model, BIO))["segments"]) == 1 and not faults


@pytest.mark.parametrize("fault", [RESET, error(500, "no")], ids=["reset", "500"])
@pytest.mark.parametrize("is_second", [False, True])
def test_a_broken_route_costs_no_attempt(play, start_model, fault, is_second):
    def tokenize(body, headers):
        return (
            fault if body["add_generation_prompt"] == is_second else model.tokenize(body, headers)
        )

    model = TokenModel(start_model, search_twice, aborts=[5])
    model.server.routes |= {"/tokenize": tokenize, DERENDER: lambda body, headers: fault}
    run = play(model, BIO, inference={"max_retries": 1})
    assert sampled_in(rollout_of(run)) == [sample(CALL), sample(CALL), sample(ANSWER)]
    assert reasons(run) == []


def test_a_passing_404_does_not_end_a_run_that_needs_ids(play, start_model):
    model, faults = TokenModel(start_model, search_twice), [error(404, "`m` does not exist")]
    model.server.routes["/tokenize"] = lambda *r: faults.pop() if faults else model.tokenize(*r)
    assert len(rollout_of(play(model, BIO, inference={"token_input": True}))["segments"]) == 1


def test_a_cut_reply_stands_although_its_witness_is_aborted(rollq, redis_server, start_model):
    texts = iter(["x" * 100, ANSWER, ANSWER])
    model = TokenModel(start_model, lambda messages: next(texts))

    def chat(body, headers):
        reply = model.chat(body | {"max_tokens": 40}, headers)
        model.aborts = [3] if model.sampled == 40 else []
        return reply

    urls = [start_model(chat, routes=model.server.routes).url for _ in range(2)]
    run = one_step(rollq, redis_server.url, urls, 1, 1, env=[question(rollq)])
    run.complete("-w", 1)
    assert model.sampled == 40 + len(sample(ANSWER))
    assert (rollout_of(run)["stop"], rollout_of(run)["reward"]) == ("max_tokens", 0)


@pytest.mark.parametrize(
    "change",
    [lambda ids: [*ids, 7], lambda ids: [id for id in ids if id != sample("")[0]]],
    ids=["opens a reply otherwise", "ends a turn otherwise"],
)
def test_a_template_that_does_not_fit_gets_text(play, start_model, change):
    model = TokenModel(start_model, search_twice)
    model.server.routes["/tokenize"] = lambda *request: {
        "tokens": change(model.tokenize(*request)["tokens"])
    }
    assert len(rollout_of(play(model, BIO))["segments"]) == 3
    assert not any("kv_transfer_params" in request.body for request in model.server.requests)


@pytest.mark.parametrize("rewrites, segments", [(False, 1), (True, 3)])
def test_only_a_rewritten_history_starts_a_segment(rollq, play, start_model, rewrites, segments):
    (rollq.cwd / "game.py").write_text(GAME.format(rewrites))
    run = play(TokenModel(start_model, lambda messages: "Hm.</think>A cab."), {"id": "game.py"})
    assert len(rollout_of(run)["segments"]) == segments


def test_a_tasksets_tool_results_extend_the_segment(rollq, play, start_model, use_python):
    def say(messages):
        return "about done" if len(messages) > 2 else 'ab</think><call>vault_add{"coins": 1}</call>'

    use_python("verifiers-0.4")
    shutil.copy(ROOT / "tests/support/vault_taskset.py", rollq.cwd)
    rollout = rollout_of(play(TokenModel(start_model, say), {"id": "vault_taskset.py"}))
    assert len(rollout["segments"]) == 1 and rollout["completion"][1]["role"] == "tool"


def test_a_reply_that_is_aborted_after_every_few_tokens_loses_none(play, start_model):
    whole = rollout_of(play(TokenModel(start_model, search_twice), BIO, name="whole"))
    model = TokenModel(start_model, search_twice, aborts=[1, 0, *[3] * 60])
    run = play(model, BIO, inference={"max_retries": 1})
    assert rollout_of(run) == whole and reasons(run) == []
    assert model.sampled == len(sample(CALL) * 2 + sample(ANSWER)) and len(model.aborts) < 20


def test_a_continued_reply_has_both_versions_and_is_as_old_as_the_first(
    rollq, redis_server, start_model
):
    model = TokenModel(start_model, lambda messages: ANSWER, aborts=[5])

    def pause_until_renamed(body, headers):
        is_paused = "kv_transfer_params" in body and body["model"] != "next"
        return error(503, "Generation is paused.") if is_paused else model.chat(body, headers)

    model.server.handler = pause_until_renamed
    settings = {"max_steps": 2, "inference": {"max_retries": 50}}
    run = one_step(rollq, redis_server.url, model.url, 1, 1, env=[question(rollq)], **settings)
    process = run.start("-w", 1)
    run.take(1)
    process.wait_for(lambda: model.asked(DERENDER), "the abort")
    run.announce(1, "next")
    (entry,) = run.take(2)
    (rollout,) = entry["group"]["rollouts"]
    assert (entry["version"], rollout["versions"]) == (0, [0, 1])
    assert sampled_in(rollout) == [sample(ANSWER)] and model.sampled == 2 * len(sample(ANSWER))


def test_plain_text_goes_on_with_default_flags_from_inside_a_character(rollq, play, start_model):
    model = TokenModel(start_model, lambda m: ANSWER, [sample(ANSWER).index(0xA9)], [DERENDER])
    rollout = rollout_of(play(model, question(rollq)))
    assert (rollout["completion"][0]["content"], rollout["reward"]) == (ANSWER, 1)
    assert sampled_in(rollout) == [sample(ANSWER)] and model.sampled == len(sample(ANSWER))


def test_the_token_limit_is_for_the_whole_reply(rollq, play, start_model):
    model = TokenModel(start_model, lambda messages: ANSWER, aborts=[4])
    rollout = rollout_of(play(model, question(rollq), sampling={"max_tokens": 10}))
    assert [request.body["max_tokens"] for request in model.server.requests] == [10, 6]
    assert (sampled_in(rollout), rollout["stop"]) == ([sample(ANSWER)[:10]], "max_tokens")
    assert rollout["usage"]["output_tokens"] == 10


@pytest.mark.parametrize(
    "has_tools, text, without, sampling",
    [
        (True, ANSWER, [DERENDER], {}),
        (False, f"Hm.</think>{ANSWER}", [DERENDER], {}),
        (False, f"Let me think about it.</think>{ANSWER}", [DERENDER], {}),
        (False, ANSWER, [DERENDER, "/detokenize"], {}),
        (False, ANSWER, ["ids"], {}),
        (False, ANSWER, [], {"stop": "\n"}),
        (False, ANSWER, [], {"extra_body": {"presence_penalty": 0.5}}),
    ],
    ids=["tools", "reasoning", "later reasoning", "no routes", "ids ignored", "stop", "penalty"],
)
def test_what_cannot_go_on_exactly_is_sampled_again(
    rollq, play, start_model, has_tools, text, without, sampling
):
    model = TokenModel(start_model, lambda messages: text, [14], without)
    run = play(model, BIO if has_tools else question(rollq), sampling=sampling)
    rollout = rollout_of(run)
    assert (sampled_in(rollout), rollout["completion"][0]["content"]) == ([sample(text)], ANSWER)
    assert model.sampled >= 14 + len(sample(text)) and reasons(run) == []


def test_a_replica_that_aborts_everything_gives_no_reward(rollq, play, start_model):
    model = TokenModel(start_model, lambda messages: "x" * 100, aborts=[1] * 66)
    run = play(model, question(rollq), inference={"max_retries": 1})
    assert "the server aborted the reply" in reasons(run)[0]
    assert sampled_in(rollout_of(run)) == [sample("x" * 100)]


def test_doctor_says_how_turn_two_is_sent(rollq, start_model):
    model = TokenModel(start_model, lambda messages: "about five")
    assert "it is sent as token ids" in rollq("doctor", "-b", model.url).stdout
