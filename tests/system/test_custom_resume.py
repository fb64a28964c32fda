"""What may change in an environment when its run is resumed."""

from custom_envs import ScriptedMcp, write_env
from pipeline import Run

CHANGED = "the data, the code or the arguments have changed"


def test_a_scorer_and_tools_may_be_reached_in_another_way(rollq, redis_server, start_model):
    routes = {"/old": lambda body, headers: 1, "/new": lambda body, headers: 2}
    routes |= {"/mcp/old": ScriptedMcp(None), "/mcp/new": ScriptedMcp(None)}
    model = start_model(lambda body, headers: "A", routes=routes)
    rollq.env["MY_KEY"] = "key-0123456789"

    def define(place, weight=1, **keys):
        url = f"http://127.0.0.1:{model.port}"
        reward = {"type": "http", "url": f"{url}/{place}", "weight": weight, **keys}
        return write_env(rollq.cwd, reward=[reward], tools=[{"url": f"{url}/mcp/{place}", **keys}])

    run = Run(rollq, redis_server.url, model.url, env=[{"id": define("old")}], max_steps=1)
    run.complete("--workers", 1)
    run.configure(max_steps=2)
    define("new", weight=3)
    assert CHANGED in run.complete(status=2).stderr
    define("new", timeout_seconds=99, max_reply_bytes=9999, max_concurrent=2, api_key_var="MY_KEY")
    run.complete("--workers", 1)
    assert [group["rewards"] for group in run.groups()] == [[1, 1]] * 4 + [[2, 2]] * 4


def test_the_classifier_may_move(rollq, redis_server, start_model):
    asked = []

    def classifier(name):
        def classify(body, headers):
            if body["inputs"] == "Hm.":
                asked.append(name)
            return {"labels": body["parameters"]["candidate_labels"], "scores": [0.5, 0.5]}

        return classify

    routes = {f"/{name}": classifier(name) for name in ("old", "new")}
    model = start_model(lambda body, headers: "<ponder>Hm.</ponder>", routes=routes)

    def holmes(place, **more):
        args = {"data": "sample", "classifier_url": f"http://127.0.0.1:{model.port}/{place}"}
        return [{"id": "WhoDunItHolmes", "args": args | more}]

    run = Run(rollq, redis_server.url, model.url, env=holmes("old"), max_steps=1)
    run.complete("--workers", 1)
    run.configure(env=holmes("new", strict=True), max_steps=2)
    assert CHANGED in run.complete(status=2).stderr
    run.configure(env=holmes("new"))
    run.complete("--workers", 1)
    assert asked == ["old"] * 8 + ["new"] * 8
