"""What run files may say, and what the settings do."""

import json
import re

import pytest

from harness import ROOT
from mock_model import completion, tool_call
from pipeline import NEUTRAL, SAMPLE, Run, numbered_env, write_run_file


@pytest.mark.parametrize("path", sorted(ROOT.glob("configs/rl/*.toml")), ids=lambda path: path.name)
def test_shipped_files_are_valid(rollq, path):
    assert "is valid" in rollq("run", path, "--check").stdout


def test_public_prime_files_pass_once_they_name_our_environments(rollq, shared):
    paths = sorted(shared.glob("cases/toml/*.toml"))
    assert len(paths) > 10
    for path in paths:
        text = re.sub(r'(?m)^id = ".*"', 'id = "primeintellect/ai2-arc@0.1.0"', path.read_text())
        ours = rollq.cwd / path.name
        ours.write_text(re.sub(r"(?m)^args = .*", "", text))
        foreign = path.name.startswith("security")
        result = rollq("broker", ours, "--check", "-b", "http://localhost:1/v1", status=2 * foreign)
        for key in ("trainer", "budget_group", "reward_source", "dataset") if foreign else ():
            assert f"`{key}`" in result.stderr


def test_keys_without_effect_are_named_in_one_notice(rollq):
    file = write_run_file(
        rollq.cwd / "run.toml",
        learning_rate=1e-5,
        wandb={"project": "p"},
        buffer={"skip_verification": True},
        sampling={"temp_scheduler": {"type": "linear"}},
        env=[SAMPLE | {"multiplex": 9}],
    )
    (notice,) = [
        line for line in rollq("run", file, "--check").stderr.splitlines() if "wandb" in line
    ]
    trainer, unapplied = notice.split("not applied")
    assert "learning_rate" in trainer
    for key in ("buffer.skip_verification", "sampling.temp_scheduler", "env[0].multiplex"):
        assert key in unapplied


def test_a_taskset_table_holds_a_python_environments_arguments(rollq):
    def check(status=0, **env):
        file = write_run_file(rollq.cwd / "run.toml", env=[env])
        return rollq("run", file, "--check", status=status).stderr

    (rollq.cwd / "told.py").write_text("def load_environment(**args): raise KeyError(args)")
    null = {"id": "null"}
    log = check(None, taskset={"id": "told.py", "size": 3}, harness=null, args={"seed": 1})
    assert "KeyError: {'seed': 1, 'size': 3, 'harness': {'id': 'null'}}" in log
    log = check(2, taskset={"id": "told.py", "size": 3}, args={"size": 4})
    assert "`env[0].taskset` sets `size`, and so does `args`" in log
    log = check(taskset={"id": "ai2-arc", "size": 3}, harness=null, args=SAMPLE["args"])
    assert "env[0].taskset" in log and "env[0].harness" in log


REFUSED = [
    ({"max_step": 3}, "run.toml:6: `max_step` is not a known key; did you mean `max_steps`?"),
    ({"model": None, "modle": "m"}, "did you mean `model`?"),
    ({"model": None}, "`model` is missing"),
    ({"env": None}, "`env` is missing"),
    ({"env": SAMPLE}, "write [[env]]"),
    ({"env": [{"id": "ai2-ark"}]}, "ai2-arc"),
    ({"env": [{"id": "ai2-arc", "args": {"subst": "x"}}]}, "run.toml:5: `env[0].args.subst`"),
    ({"env": [{"id": "ai2-arc", "args": {"data": "absent.jsonl"}}]}, "absent.jsonl"),
    ({"env": [SAMPLE | {"group_size": 4}]}, "same size"),
    ({"env": [SAMPLE | {"name": "a"}] * 2}, "used twice"),
    ({"env": [SAMPLE | {"ratio": 2}], "buffer": {"env_ratios": [1]}}, "keep one"),
    ({"buffer": {"env_ratios": [1, 2]}}, "2 numbers for 1 environments"),
    ({"max_steps": "3"}, "run.toml:2: `max_steps` must be a whole number, not a string"),
    ({"batch_size": 7}, "no multiple"),
    ({"max_async_level": 3, "max_off_policy_steps": 2}, "above max_off_policy_steps"),
    ({"max_inflight_rollouts": 8, "oversampling_factor": 2}, "keep one"),
    ({"max_inflight_rollouts": 1}, "cover one group"),
    ({"start_step": 3}, "below max_steps"),
    ({"seed": 1, "buffer": {"seed": 2}}, "keep one"),
    ({"loss": "opd"}, "rl, sft"),
    ({"name": "my run"}, "cannot name a run"),
    ({"sampling": {"enable_thinking": True, "reasoning_effort": "low"}}, "keep one"),
    ({"sampling": {"extra_body": {"stream": True}}}, "sets `stream`"),
    ({"sampling": {"max_tokens": 1, "max_completion_tokens": 1}}, "keep one"),
    ({"sampling": {"top_k": 5, "extra_body": {"top_k": 5}}}, "also set in `extra_body`"),
    ({"sampling": {"min_p": 2}}, "`sampling.min_p` must be from 0 to 1"),
    ({"sampling": {"stop": [1]}}, "`sampling.stop` must be"),
    ({"eval": {"eval_base_model": True, "skip_first_step": True}}, "contradicts"),
    ({"rollouts_per_example": 1, "buffer": {"online_difficulty_filtering": True}}, "every group"),
    ({"inference": {"base_url": "localhost:8000"}}, "is not a URL"),
    ({"inference": {"base_url": "http://me:hunter2@localhost/v1"}}, "environment variable"),
    ({"inference": {"base_url": "http://localhost/v1?api-key=hunter2"}}, "environment variable"),
    ({"inference": {"api_key_var": "sk-hunter2"}}, "not a key"),
    ({"inference": {"api_key_var": "hf_hunter2"}}, "not a key"),
    ({"broker": {"bind": "5570"}}, "write it like"),
    ({"broker": {"bind": "tcp://0.0.0.0:5570"}}, "--insecure"),
    ({"redis": {"url": "hunter2:6379"}}, "Redis URL is not valid"),
]


@pytest.mark.parametrize(("settings", "message"), REFUSED)
def test_wrong_settings_are_refused_with_their_cause(rollq, settings, message):
    result = rollq("run", write_run_file(rollq.cwd / "run.toml", **settings), "--check", status=2)
    assert message in result.stderr and len(result.stderr.splitlines()) == 1
    assert "hunter2" not in result.stderr


TWINS = [SAMPLE | {"name": "ai2-arc-2"}, SAMPLE, SAMPLE, SAMPLE, SAMPLE | {"name": "ai2-arc-4"}]


def twin_names(*numbers):
    return [f"ai2-arc-{number}" if number > 1 else "ai2-arc" for number in numbers]


def test_an_unnamed_twin_gets_a_number_that_is_free(rollq):
    out = rollq("run", write_run_file(rollq.cwd / "run.toml", env=TWINS), "--check").stdout
    assert re.findall(r"train +(\S+):", out) == twin_names(2, 1, 3, 5, 4)


def test_a_run_stored_with_clashing_names_goes_on_under_them(rollq, redis_server, start_sim):
    run = Run(rollq, redis_server.url, start_sim().url, env=TWINS, max_steps=10)
    broker = run.start_broker("--no-trainer")
    broker.wait_for_log("serving the run")
    broker.stop()

    def store_names(names):
        settings = json.loads(run.field("settings"))
        for index, name in enumerate(names):
            settings["sources"][index]["name"] = name
            run.redis.hset(run.key("run"), f"source:{index}", f"train {name}")
        run.redis.hset(run.key("run"), "settings", json.dumps(settings))

    store_names(twin_names(2, 1, 3, 6, 4))
    assert "ai2-arc-5 has been added" in run.complete(status=2).stderr
    store_names(twin_names(2, 1, 2, 3, 4))
    run.complete()
    assert {group["env"] for group in run.groups()} == set(twin_names(1, 2, 3, 4))
    assert "The audit is clean" in run.command("audit").stdout


def test_a_missing_file_broken_toml_and_no_endpoint_are_usage_errors(rollq):
    assert "absent.toml" in rollq("run", "absent.toml", status=2).stderr
    (rollq.cwd / "broken.toml").write_text('model = "m"\nmax_steps = = 3\n')
    assert "broken.toml:2" in rollq("broker", "broken.toml", status=2).stderr
    assert "pass -b URL" in rollq("run", write_run_file(rollq.cwd / "a.toml"), status=2).stderr


def test_a_file_saved_on_windows_finds_its_data_beside_it(rollq):
    folder = rollq.cwd / "elsewhere"
    folder.mkdir()
    env = numbered_env(folder, 5)
    env["args"]["data"] = env["args"]["data"].name
    file = write_run_file(folder / "run.toml", env=[env])
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    assert "5 examples" in rollq("run", file, "--check").stdout


def test_sampling_and_turn_limits_reach_each_environment(rollq, redis_server, start_model):
    model = start_model(lambda body, headers: tool_call("search_abstracts", {"query": "x"}))
    extra = {"top_k": 20, "chat_template_kwargs": {"style": "plain"}}
    bio = {"id": "bio-search-l2", "args": {"data": "sample"}, "max_turns": 2}
    run = Run(
        rollq,
        redis_server.url,
        model.url,
        sampling={"max_tokens": 99, "temperature": 0.7, "extra_body": extra},
        env=[
            SAMPLE | {"name": "effort", "sampling": {"reasoning_effort": "low"}},
            bio | {"sampling": {"max_tokens": 5, "enable_thinking": False}},
        ],
        inference={"logprob_mode": "processed"},
    )
    run.complete("-m", "other")

    common = NEUTRAL | {"max_tokens": 99, "temperature": 0.7} | extra
    thinking = {"style": "plain", "enable_thinking": False}
    expected = {
        "effort": common | {"reasoning_effort": "low"},
        "bio-search-l2": common | {"max_tokens": 5, "chat_template_kwargs": thinking},
    }
    for request in model.requests:
        sampling = expected["bio-search-l2" if "tools" in request.body else "effort"]
        assert request.body | sampling | {"model": "other"} == request.body
    for entry in run.groups():
        group = entry["group"]
        assert group["sampling"] == expected[entry["env"]]
        assert (group["model"], group["logprob_mode"]) == ("other", "processed")
        if entry["env"] == "bio-search-l2":
            rollout = group["rollouts"][0]
            assert (rollout["stop"], rollout["truncated"]) == ("max_turns", False)
            assert [m["role"] for m in rollout["completion"]] == ["assistant", "tool", "assistant"]


def test_advantages_can_be_scaled_and_truncation_can_have_its_own_reward(
    rollq, redis_server, start_model
):
    reasons = ["stop", "stop", "stop", "length"]
    model = start_model(lambda body, headers: completion(body, r"\boxed{A}", reasons.pop()))
    env = numbered_env(rollq.cwd, 1) | {"truncation_reward": -1}
    run = Run(rollq, redis_server.url, model.url, env=[env], scale_advantages=True)
    run.configure(max_steps=1, batch_size=4, rollouts_per_example=4)
    run.complete()
    rollouts = sorted(run.groups()[0]["group"]["rollouts"], key=lambda r: r["reward"])
    assert [(r["reward"], r["truncated"]) for r in rollouts] == [(-1, True)] + [(1, False)] * 3
    assert [r["advantage"] for r in rollouts] == pytest.approx([-(3**0.5)] + [3**-0.5] * 3)


def test_resuming_takes_more_steps_but_refuses_other_data_or_batches(
    rollq, redis_server, start_sim
):
    env = numbered_env(rollq.cwd, 40)
    run = Run(rollq, redis_server.url, start_sim().url, env=[env])
    run.complete()
    run.configure(batch_size=4)
    assert "batch_size was 8 and is now 4" in run.complete(status=2).stderr
    run.configure(batch_size=8, sampling={"temperature": 0.5})
    assert "temperature was 1.0 and is now 0.5" in run.complete(status=2).stderr

    run.configure(sampling=None, max_steps=5)
    run.complete()
    assert len({g["example"] for g in run.groups()}) == 20
    run.configure(max_steps=2)
    assert "rollq rewind test 2" in run.complete(status=2).stderr
    data = env["args"]["data"]
    data.write_text(data.read_text().replace("Question 7?", "Question seven?"))
    assert "the data, the code or the arguments have changed" in run.complete(status=2).stderr
    assert json.loads(run.command("status", "--json").stdout)["state"] == "complete"


def test_evaluating_on_the_training_examples_gets_a_warning(rollq):
    file = write_run_file(rollq.cwd / "run.toml", env=[numbered_env(rollq.cwd, 30)], val={})
    assert "[val] scores ai2-arc on its training examples" in rollq("run", file, "--check").stderr


def test_an_environments_way_of_reasoning_replaces_the_inherited_one(
    rollq, redis_server, start_sim
):
    env = SAMPLE | {"sampling": {"enable_thinking": False}}
    run = Run(
        rollq, redis_server.url, start_sim().url, env=[env], sampling={"reasoning_effort": "low"}
    )
    run.complete()
    assert run.groups()[0]["group"]["sampling"] == NEUTRAL | {
        "chat_template_kwargs": {"enable_thinking": False}
    }
