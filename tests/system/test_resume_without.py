"""Resuming a run while a service is down or its data is gone."""

import shutil

import pytest

from custom_envs import ScriptedMcp, text_result, write_env
from env_commands import jsonl
from harness import ROOT
from mock_hub import mock_hub
from mock_model import tool_call
from pipeline import Run, numbered_env, question_number

CHANGED = "the data, the code or the arguments have changed"
WAITS = "has a service that its rollouts will wait for"
FROM_REDIS = "goes on with the data in Redis"
PAPERS = ROOT / "envs/bio_search/sample.jsonl"


def classify(body, headers):
    return {"labels": body["parameters"]["candidate_labels"], "scores": [0.5, 0.5]}


def call_then_answer(body, headers):
    if body.get("tools") and body["messages"][-1]["role"] == "user":
        return tool_call("echo", {})
    return "<ponder>Hm.</ponder>"


def refusal(run, **options):
    broker = run.start_broker("--no-trainer", **options)
    broker.wait(2)
    return broker.log


@pytest.fixture
def services(start_model):
    mcp = ScriptedMcp(lambda name, arguments: text_result("heard"))
    routes = {"/scorer": lambda body, headers: 1, "/mcp": mcp, "/classifier": classify}
    server = start_model(None, routes=routes)
    server.root = f"http://127.0.0.1:{server.port}"
    return server


@pytest.mark.parametrize("kind", ["scorer", "mcp", "classifier"])
def test_a_run_resumes_while_a_service_is_down(rollq, redis_server, start_model, services, kind):
    url = f"{services.root}/{kind}"
    if kind == "classifier":
        env = {"id": "WhoDunItHolmes", "args": {"data": "sample", "classifier_url": url}}
    elif kind == "scorer":
        env = {"id": write_env(rollq.cwd, reward=[{"type": "http", "url": url}])}
    else:
        env = {"id": write_env(rollq.cwd, tools=[{"url": url}])}
    model = start_model(call_then_answer)
    run = Run(rollq, redis_server.url, model.url, env=[env], max_steps=1, val={"num_examples": 1})
    run.complete()
    services.stop()
    assert url in run.complete("--name", "new", status=None).stderr
    assert not run.redis.keys("rollq:{new}:*")

    run.configure(max_steps=2)
    broker = run.start_broker("--no-trainer")
    broker.wait_for_log("serving")
    assert broker.log.count(WAITS) == 1 and url in broker.log
    services.all_requests.clear()
    services.start()
    run.start_worker()
    broker.wait()
    assert services.all_requests
    assert [g["rewards"] for g in run.groups(2)] == [g["rewards"] for g in run.groups(1)]


def test_what_is_there_is_still_compared(rollq, redis_server, start_model, services):
    def define(question="Question?", papers=None, **more):
        (rollq.cwd / "papers.jsonl").write_text(papers or PAPERS.read_text())
        mcp = {"url": f"{services.root}/mcp", "api_key_var": "MY_KEY"}
        tools = [{"type": "bio_search", "data": "papers.jsonl"}, mcp]
        return write_env(rollq.cwd, [{"q": question, "a": "A"}], tools=tools, **more)

    rollq.env["MY_KEY"] = "key-0123456789"
    model = start_model(call_then_answer)
    run = Run(rollq, redis_server.url, model.url, env=[{"id": define()}], max_steps=1)
    run.complete()

    (rollq.cwd / "papers.jsonl").unlink()
    assert FROM_REDIS in run.complete().stderr
    services.routes["/mcp"].names = ["renamed"]
    assert CHANGED in refusal(run)

    services.stop()
    fewer_papers = PAPERS.read_text().split("\n", 1)[1]
    for change in [{"question": "Other?"}, {"papers": fewer_papers}, {"parser": {"type": "text"}}]:
        define(**change)
        assert CHANGED in refusal(run)
    define()
    assert "set MY_KEY" in refusal(run, env={"MY_KEY": None})
    assert WAITS in run.complete().stderr


@pytest.mark.parametrize("kind", ["file", "folder", "corpus", "toml"])
def test_a_run_resumes_without_its_data(rollq, redis_server, start_model, kind):
    folder = rollq.cwd / "data"
    folder.mkdir()
    if kind == "file":
        env = numbered_env(folder, 8)
    elif kind == "folder":
        shutil.copy(ROOT / "envs/holmes/sample.jsonl", folder / "train.jsonl")
        env = {"id": "WhoDunItHolmes", "args": {"data": folder, "style": False}}
    elif kind == "corpus":
        env = {"id": "bio-search-l2", "args": {"data": shutil.copy(PAPERS, folder)}}
    else:
        rows = [{"q": f"Question {n}?", "a": "A"} for n in range(8)]
        env = {"id": folder / write_env(folder, rows)}
    model = start_model(lambda body, headers: "A")
    run = Run(rollq, redis_server.url, model.url, env=[env], max_steps=2)
    run.complete("--name", "whole")
    run.configure(max_steps=1)
    run.complete()
    for path in folder.glob("*.jsonl"):
        path.unlink()
    run.complete("--name", "new", status=2)

    run.configure(max_steps=2, env=[env | {"args": env.get("args", {}) | {"strict": True}}])
    assert CHANGED in refusal(run)
    run.configure(env=[env])
    assert FROM_REDIS in run.complete().stderr

    def shown(groups):
        return sorted((g["example"], str(g["group"]["prompt"])) for g in groups)

    whole = Run(rollq, redis_server.url, model.url, name="whole")
    assert len(run.groups()) == 8 and shown(run.groups()) == shown(whole.groups())


def test_missing_data_excuses_no_other_environment(rollq, redis_server, start_model):
    envs = [numbered_env(rollq.cwd, count) for count in (3, 4)]
    run = Run(rollq, redis_server.url, start_model(lambda body, headers: "A").url, env=envs)
    run.complete()
    gone, kept = (env["args"]["data"] for env in envs)
    gone.unlink()
    kept.write_text(kept.read_text().replace("right", "correct"))
    assert f"{CHANGED}, in the environment ai2-arc-2" in refusal(run)
    kept.write_text("not JSON\n")
    assert kept.name in refusal(run)
    run.configure(env=[*envs, envs[0]])
    assert "ai2-arc-3 has been added" in refusal(run)


def test_a_service_may_move_while_the_data_is_gone(rollq, redis_server, start_model, services):
    services.routes["/new"] = lambda body, headers: 2

    def define(place):
        return write_env(rollq.cwd, reward=[{"type": "http", "url": f"{services.root}/{place}"}])

    model = start_model(lambda body, headers: "A")
    run = Run(rollq, redis_server.url, model.url, env=[{"id": define("scorer")}], max_steps=1)
    run.complete()
    define("new")
    (rollq.cwd / "train.jsonl").unlink()
    run.configure(max_steps=2)
    run.complete()
    assert [group["rewards"] for group in run.groups()] == [[1, 1]] * 4 + [[2, 2]] * 4


def test_a_run_resumes_when_its_download_fails(rollq, redis_server, start_model):
    rows = jsonl({"q": f"Question {n}?", "a": "A"} for n in range(8))
    env = write_env(rollq.cwd, data={"hub": "some/set", "train": "rows.jsonl"})
    model = start_model(lambda body, headers: "A")
    run = Run(rollq, redis_server.url, model.url, env=[{"id": env}], max_steps=1)
    with mock_hub() as hub:
        rollq.env["HF_ENDPOINT"] = hub.url
        hub.routes["/datasets/some/set/resolve/main/rows.jsonl"] = (200, {}, rows.encode())
        run.complete()
        hub.routes.clear()
        shutil.rmtree(rollq.env["XDG_CACHE_HOME"])
        run.configure(max_steps=2)
        assert FROM_REDIS in run.complete().stderr
    assert {question_number(g["group"]["prompt"]) for g in run.groups()} == set(range(8))
