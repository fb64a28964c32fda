"""prime-rl's rl.toml as a run file."""

import json

import pytest

from pipeline import NEUTRAL, Run

FILE = """\
max_steps = 2
seq_len = 512

[model]
name = "m"

[orchestrator]
batch_size = 4
group_size = 2

[orchestrator.train.sampling]
max_completion_tokens = 30
extra_body = { seed = 1 }

[[orchestrator.train.source]]
name = "first"
env.taskset = { id = "ai2-arc", data = "sample" }
env.agent = { harness.id = "null", runtime.type = "subprocess", max_output_tokens = 99 }

[trainer.optim]
lr = 1e-6

[inference]
vllm.max_model_len = 512
"""
SECOND = """
[[orchestrator.train.source]]
env.taskset = { id = "ai2-arc", data = "sample" }
"""
GATE = 'curriculum.gates.flat.type = "advantage_range"\n'


def check(rollq, text, *flags, status=0):
    (rollq.cwd / "rl.toml").write_text(text)
    return rollq("run", "rl.toml", "--check", *flags, status=status).stderr


def within(table, line):
    return FILE.replace(f"{table}\n", f"{table}\n{line}\n")


def test_its_keys_reach_the_run(rollq, redis_server, start_model):
    model = start_model(lambda body, headers: "A")
    run = Run(rollq, redis_server.url, model.url, name="named")
    run.file = rollq.cwd / "rl.toml"
    run.file.write_text(
        FILE
        + SECOND
        + """
        ratio = 3
        sampling = { temperature = 0.5, max_completion_tokens = "None", extra_body.user = "u" }
        [orchestrator.renderer]
        enable_thinking = false
        [orchestrator.concurrency]
        max_inflight = 6
        [orchestrator.eval]
        interval = 7
        skip_first_step = true
        [[orchestrator.eval.source]]
        env.taskset = { id = "ai2-arc", data = "sample" }
        num_examples = 2
        group_size = 3
        [run]
        name = "named"
        [rollq]
        seed = 5
        inference.logprob_mode = "processed"
        """
    )
    run.complete()
    assert len(run.groups()) == 4
    settings = json.loads(run.field("settings"))
    first, second, held_out = settings["sources"]
    template = {"chat_template_kwargs": {"enable_thinking": False}}
    assert first["sampling"] == NEUTRAL | template | {"max_completion_tokens": 30, "seed": 1}
    assert second["sampling"] == NEUTRAL | template | {"temperature": 0.5, "user": "u"}
    assert held_out["sampling"] == NEUTRAL
    assert (first["name"], first["max_output_tokens"], second["ratio"]) == ("first", 99, 3)
    assert (held_out["examples"], held_out["rollouts_per_example"]) == (2, 3)
    assert settings["eval"] == {"interval": 7, "at_start": False, "blocking": False}
    assert (settings["model"], settings["seed"], settings["logprob_mode"]) == ("m", 5, "processed")
    assert settings["tuning"]["max_inflight_rollouts"] == 6
    assert settings["tuning"]["api_key_var"] == "VLLM_API_KEY"


def test_keys_without_effect_are_named_once_as_the_file_spells_them(rollq):
    extra = '[orchestrator.renderer]\nname = "qwen3"\n[monitors.wandb]\nproject = "p"\n'
    log = check(rollq, FILE + SECOND + extra)
    (notice,) = [line for line in log.splitlines() if "left to the trainer" in line]
    trainer, unapplied = (part.split(": ")[-1].split(", ") for part in notice.split("; "))
    assert sorted(trainer) == ["inference", "monitors.wandb", "seq_len", "trainer"]
    assert sorted(unapplied) == [
        "orchestrator.renderer.name",
        "orchestrator.train.source[0].env.agent.runtime",
    ]
    assert "base_url under [rollq.inference]" in log


def test_a_python_taskset_gets_its_table_and_the_rest_of_env(rollq):
    (rollq.cwd / "told.py").write_text("def load_environment(**args): raise KeyError(args)")
    log = check(rollq, FILE.replace("ai2-arc", "told.py"), "-a", '{"data": 3}', status=None)
    agent = {"harness": {"id": "null"}, "runtime": {"type": "subprocess"}}
    assert f"KeyError: { {'data': 3, 'env': {'agent': agent}} }" in log


SOURCE = "[[orchestrator.train.source]]"
REFUSED = [
    (
        FILE.replace("batch_size", "batch_sise"),
        "rl.toml:8: `orchestrator.batch_sise` is not a known key; did you mean `batch_size`?",
    ),
    (
        FILE.replace("group_size = 2", "group_size = 0"),
        ":9: `orchestrator.group_size` must be from",
    ),
    (
        FILE.replace("batch_size = 4", "batch_size = 5"),
        ":8: `orchestrator.batch_size` counts rollouts, and 5 is no multiple of "
        "orchestrator.group_size (2)",
    ),
    (FILE.replace("= 30", "= 0"), ":12: `orchestrator.train.sampling.max_completion_tokens` must"),
    (
        FILE.replace("= 99", "= 0"),
        ":18: `orchestrator.train.source[0].env.agent.max_output_tokens`",
    ),
    (FILE.replace("data =", "dat ="), ":17: `orchestrator.train.source[0].env.taskset.dat` is not"),
    (FILE.replace('id = "ai2-arc",', ""), ":17: `orchestrator.train.source[0].env.taskset.id` is"),
    (FILE.replace('name = "m"', ""), ":4: `model.name` is missing"),
    (FILE.replace(SOURCE, SOURCE[1:-1]), f"write {SOURCE}"),
    (FILE.partition(SOURCE)[0], "`orchestrator.train.source` is missing"),
    (within("[orchestrator]", "max_steps = 3"), "contradicts `max_steps`"),
    (FILE + "[rollq]\nbatch_size = 8", ":26: `rollq.batch_size` contradicts `orchestrator.batch_s"),
    (
        FILE.replace(
            "extra_body = {", "extra_body = { chat_template_kwargs.enable_thinking = true,"
        )
        + "[orchestrator.renderer]\nenable_thinking = false",
        "contradicts `orchestrator.train.sampling.extra_body.chat_template_kwargs.enable_thinking`",
    ),
    (FILE + "[rollq.redis]\nkeep = 1", ":26: `rollq.redis.keep` is not a known key"),
    (within("[orchestrator]", 'algo.type = "opd"'), "`orchestrator.algo.type` cannot be honoured"),
    (within(SOURCE, "algo.length_penalty = {}"), "source[0].algo.length_penalty` cannot be"),
    (within("[orchestrator]", "token_batch_size = 9"), "`orchestrator.token_batch_size` cannot"),
    (within("[model]", "vlm = {}"), "`model.vlm` cannot be honoured"),
    (FILE + "[trainer]\nenable_router_replay = true", "`trainer.enable_router_replay` cannot"),
    (FILE.replace('"null"', '"bash"'), "source[0].env.agent.harness.id` cannot be honoured"),
    (FILE + SECOND + GATE, "source[1].curriculum.gates` differs from the first source's"),
    (
        within(SOURCE, GATE).replace("group_size = 2", ""),
        "gates` would drop every group of one rollout; raise orchestrator.group_size",
    ),
]


@pytest.mark.parametrize("text, message", REFUSED, ids=range(len(REFUSED)))
def test_errors_name_the_files_own_keys_and_lines(rollq, text, message):
    assert message in check(rollq, text, status=2)
