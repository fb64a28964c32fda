"""Feed.load_weights, and the workers' check that each reply comes from the announced weights."""

import itertools
import threading

import pytest

import rollq as client
from harness import wait_until
from mock_model import error
from pipeline import Run
from trouble import reasons
from weights_model import WeightsModel, weights_folder


class Training:
    """An on-policy run, so that every reply of step N must come from version N - 1."""

    def __init__(self, rollq, redis_url, models, adapter=False, **settings):
        settings = {"max_steps": 4, "max_async_level": 0} | settings
        self.run = Run(rollq, redis_url, [model.url for model in models], **settings)
        self.process = self.run.start("-w", 1)
        self.feed = client.Feed(redis_url, self.run.name)
        self.folder = lambda version: weights_folder(rollq.cwd, version, adapter)

    def load(self, version, **options):
        self.feed.take(version)
        self.feed.load_weights(version, self.folder(version), **{"timeout": 60} | options)

    def assert_sampled_by(self, version):
        replies = {r.completion[0]["content"] for r in self.feed.take(version + 1).rollouts}
        assert replies == {str(self.folder(version))}

    def wait_until_aside(self, model, cause):
        def is_aside():
            aside = self.run.field("set_aside")
            return model.url in aside and cause in aside

        self.process.wait_for(is_aside, f"a replica set aside as {cause}")


@pytest.fixture
def replicas(start_model):
    return lambda *kinds: [start_model(kind, like=WeightsModel) for kind in kinds]


@pytest.fixture
def start_training(rollq, redis_server):
    trainings = []

    def start(models, **options):
        trainings.append(Training(rollq, redis_server.url, models, **options))
        return trainings[-1]

    yield start
    for training in trainings:
        training.feed.close()


@pytest.mark.parametrize("adapter", [False, True], ids=["checkpoint", "adapter"])
@pytest.mark.parametrize("kind", ["vllm", "sglang", "prime"])
def test_each_step_is_sampled_by_the_last_weights(replicas, start_training, kind, adapter):
    models = replicas(kind, kind)
    training = start_training(models, adapter=adapter, max_off_policy_steps=0)
    for version in (1, 2, 3):
        training.load(version)
        training.assert_sampled_by(version)
    training.load(4)
    training.process.wait()
    training.load(4)
    assert reasons(training.run) == []
    for model in models:
        kept = [str(training.folder(version)) for version in (3, 4)] if adapter else []
        assert list(model.adapters.values()) == kept and not model.is_paused


def test_nothing_is_announced_until_the_slowest_replica_has_them(replicas, start_training):
    quick, slow = models = replicas("vllm", "sglang")
    may_finish = threading.Event()
    slow.before_load = lambda path: may_finish.wait(60) and None
    training = start_training(models)
    with pytest.raises(client.Timeout, match=f"{slow.url} lacks .* still loading"):
        training.load(1, timeout=0.5)
    wait_until(lambda: quick.path != "base", "the quick replica's load")
    assert training.feed.info().version is None
    may_finish.set()
    training.load(1)
    training.assert_sampled_by(1)


def test_closing_leaves_no_server_paused(replicas, start_training, caplog):
    (model,) = replicas("vllm")
    is_loading = threading.Event()

    def load_slowly(path):
        is_loading.set()
        wait_until(lambda: "to finish loading" in caplog.text, "the feed's wait")

    model.before_load = load_slowly
    training = start_training([model])
    with pytest.raises(client.Timeout):
        training.load(1, timeout=0.1)
    assert is_loading.wait(60)
    training.feed.close()
    assert not model.is_paused and model.path == str(training.folder(1))


def test_a_replica_without_labels_is_waited_for_through_a_missed_check(replicas, start_training):
    _, blinking = models = replicas("prime", "prime")
    training = start_training(models)
    training.feed.take(1)
    listing, misses = blinking.routes["/v1/models"], [error(503, "busy")]
    blinking.routes["/v1/models"] = lambda *request: misses.pop() if misses else listing(*request)
    training.load(1)
    assert not misses and blinking.path == str(training.folder(1))


def test_servers_behind_one_address_are_refused(replicas, start_training):
    front, *behind = replicas("vllm", "vllm", "vllm")
    turns = itertools.cycle(behind)
    for path in set(front.routes) - {"/v1/models"}:
        front.routes[path] = lambda *request, path=path: next(turns).routes[path](*request)
    training = start_training([front])
    with pytest.raises(client.WeightsRefused, match="several servers answer there.*`urls`"):
        training.load(1)
    assert [(model.path, model.is_paused) for model in behind] == [("base", False)] * 2


def test_a_router_that_drops_labels_stalls_nothing(replicas, start_model, start_training, caplog):
    (model,) = replicas("vllm")
    router = start_model(
        lambda body, headers: model.handler(body | {"return_weight_versions": False}, headers)
    )
    training = start_training([router])
    training.load(1, urls=[model.url])
    training.assert_sampled_by(1)
    assert f"The replies of {router.url} do not say" in caplog.text


def test_an_adapter_is_not_added_to_another_runs_checkpoint(replicas, start_training):
    (model,) = replicas("vllm")
    model.label = "rollq-0123-1-500"
    with pytest.raises(client.WeightsRefused, match="checkpoint of another run"):
        start_training([model], adapter=True).load(1)


@pytest.mark.parametrize(
    ("kind", "adapter", "cause"),
    [("vllm", False, "old_weights"), ("sglang", False, "old_weights"), ("vllm", True, "not_found")],
)
def test_a_replica_that_lost_its_weights_gives_no_data(
    replicas, start_training, kind, adapter, cause
):
    """Its requests are held until the trainer is gone, so that only the workers can notice."""
    well, restarted = models = replicas(kind, kind)
    training = start_training(models, adapter=adapter)
    may_answer, answer = threading.Event(), restarted.handler
    training.feed.take(1)
    restarted.handler = lambda body, headers: (
        (body.get("max_tokens") == 1 or may_answer.wait(60)) and answer(body, headers)
    )
    asked = len(restarted.requests)
    training.load(1)
    training.feed.close()
    wait_until(lambda: len(restarted.requests) > asked, "work for the replica")
    restarted.forget()
    may_answer.set()
    training.assert_sampled_by(1)
    training.wait_until_aside(restarted, cause)
    assert reasons(training.run) == []

    training.load(2)
    training.process.wait_for(lambda: not training.run.field("set_aside"), "its return")
    training.assert_sampled_by(2)


@pytest.mark.parametrize("kind", ["vllm", "prime"])
def test_a_dead_replica_holds_nothing_up_and_gets_the_weights_on_its_return(
    replicas, start_training, kind
):
    _, dead = models = replicas(kind, kind)
    training = start_training(models)
    training.feed.take(1)
    dead.stop()
    training.load(1)
    training.assert_sampled_by(1)
    dead.start()
    wait_until(lambda: dead.path == str(training.folder(1)) and not dead.is_paused, "its weights")


def test_a_restart_between_two_checks_is_made_good(replicas, start_training):
    (model,) = replicas("vllm")
    training = start_training([model])
    training.load(1)
    model.forget()
    training.assert_sampled_by(1)
    wait_until(lambda: model.path == str(training.folder(1)), "its weights")


def test_a_refusal_names_the_replica_and_announces_nothing(replicas, start_training, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sesame")
    _, blind = models = replicas("vllm", "vllm")
    blind.before_load = lambda path: error(500, "no such folder, sesame")
    training = start_training(models)
    with pytest.raises(client.WeightsRefused, match=rf"{blind.url} lacks .*no such folder, \*\*\*"):
        training.load(1)
    assert training.feed.info().version is None and blind.is_paused
    assert blind.all_requests[-1].headers["Authorization"] == "Bearer sesame"

    blind.before_load = lambda path: None
    training.load(1)
    training.assert_sampled_by(1)


def test_a_server_that_takes_no_weights_is_told_its_remedy(replicas, start_model, start_training):
    (model,) = replicas("vllm")
    router = start_model(lambda body, headers: model.handler(body, headers))
    training = start_training([router])
    with pytest.raises(client.WeightsRefused, match="neither vLLM nor SGLang.*`urls`"):
        training.load(1)
    pause = model.routes.pop("/pause")
    with pytest.raises(client.WeightsRefused, match="VLLM_SERVER_DEV_MODE=1"):
        training.load(1, urls=[model.url])
    model.routes["/pause"] = pause
    training.load(1, urls=[model.url])
    training.assert_sampled_by(1)
    assert training.run.redis.hget(training.run.key("policy"), "labelled") == b"1"


def test_an_older_run_checks_labels_once_it_is_resumed(replicas, start_training, caplog):
    training = start_training(replicas("vllm"))
    run = training.run
    training.feed.take(1)
    run.redis.hdel(run.key("scripts"), "take_labels")
    training.load(1)
    assert "is of an earlier release" in caplog.text
    run.start_broker().wait_for_log("goes on from where it stands")
    assert run.redis.hexists(run.key("scripts"), "take_labels")


def test_a_bad_version_or_folder_touches_no_replica(replicas, start_training, tmp_path):
    (model,) = replicas("vllm")
    training = start_training([model])
    training.feed.take(1)
    with pytest.raises(client.BadVersion, match="from 0 to the last full step, 1, not 2"):
        training.feed.load_weights(2, training.folder(2))
    with pytest.raises(FileNotFoundError, match="neither config.json nor adapter_config.json"):
        training.feed.load_weights(1, tmp_path / "missing")
    assert model.label == "default"
    training.feed.load_weights(1, "on/the/servers", adapter=False)
    assert model.path == "on/the/servers"


def test_a_replaced_trainer_leaves_the_replicas_to_the_next(
    replicas, start_training, redis_server, caplog
):
    (model,) = replicas("vllm")
    training = start_training([model])
    training.load(1)
    loaded = []
    model.before_load = lambda path: loaded.append(path)
    with client.Feed(redis_server.url, training.run.name) as successor:
        successor.rewind(0)
        successor.load_weights(0, training.folder(0))
        assert {r.completion[0]["content"] for r in successor.take(1).rollouts} == {model.path}
        wait_until(lambda: "has lost version 1" in caplog.text, "the first trainer's check")
        successor.load_weights(1, training.folder(7))
    assert loaded == [str(training.folder(0)), str(training.folder(7))]


def test_a_plain_announcement_ends_the_check_of_labels(replicas, start_training):
    (model,) = replicas("vllm")
    training = start_training([model])
    training.load(1)
    training.feed.take(2)
    training.feed.close()
    model.path, model.label = str(training.folder(2)), "the user's own"
    training.run.announce(2)
    training.assert_sampled_by(2)


def test_discovered_replicas_get_the_weights(replicas, start_training):
    (model,) = replicas("vllm")
    model.url = model.url.replace("127.0.0.1", "localhost")
    training = start_training([model], inference={"discover": True})
    training.load(1)
    training.assert_sampled_by(1)
    assert {r.headers["Host"] for r in model.all_requests} == {f"localhost:{model.port}"}
