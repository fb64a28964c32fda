"""The `python` and `math` rewards, which run in hosts."""

import gc
import json
import re
import textwrap

import pytest

from custom_envs import write_env
from env_commands import lines_of, score_rows
from mock_model import completion, is_probe
from trouble import one_step

ROW = {"completion": "So \\boxed{B}", "answer": "A", "info": {"level": 3}}
ROWS = [{"q": f"{n}?", "a": "A"} for n in range(4)]


def python_env(rollq, source, *names, file="rewards.py", **keys):
    (rollq.cwd / file).write_text(textwrap.dedent(source))
    rewards = [{"type": "python", "name": n, "function": f"{file}:{n}", **keys} for n in names]
    return write_env(rollq.cwd, ROWS, reward=rewards)


def run_of(rollq, redis_server, model, env, **settings):
    return one_step(rollq, redis_server.url, model.url, env=[{"id": env}], **settings)


def test_functions_share_a_host_and_run_on_its_main_thread(rollq):
    source = """
        import asyncio, signal, rollq
        seen = []

        def first(parsed, answer, info, **others):
            signal.signal(signal.SIGALRM, signal.SIG_IGN)
            seen.append(asyncio.run(asyncio.sleep(0, parsed)))
            print("no part of the protocol")
            return {"score": parsed != answer, "level": info["level"], "why": " ".join(others)}

        @rollq.scorer
        async def second():
            return {"score": len(seen) / 4, "why": "é" * 5000}

        second.serve(port=0)
    """
    (line,) = score_rows(rollq, python_env(rollq, source, "first", "second"), [ROW])
    assert (line["reward"], line["metrics"]) == (1.25, {"level": 3, "first": 1, "second": 0.25})
    assert line["notes"] == {"why": "prompt completion", "second.why": "é" * 2048}


@pytest.mark.parametrize("own", [None, 123])
def test_a_loaded_host_collects_garbage_as_usual_or_as_its_code_says(rollq, own):
    source = f"""
        import gc
        if {own}:
            gc.set_threshold({own})

        def reward():
            return gc.get_threshold()[0]
    """
    (line,) = score_rows(rollq, python_env(rollq, source, "reward"), [ROW])
    assert line["reward"] == (own or gc.get_threshold()[0])


def test_a_fault_costs_only_its_own_row(rollq):
    source = """
        import os

        def reward(parsed):
            return os._exit(3) if parsed == "exits" else eval(parsed)
    """
    replies = ["1 / 0", "None", "exits", "float('nan')", "dict(other=1)", "0.5"]
    rows = [{"completion": f"\\boxed{{{reply}}}", "answer": ""} for reply in replies]
    *failed, last = score_rows(rollq, python_env(rollq, source, "reward"), rows, status=1)
    messages = ["rewards.py:5 in reward", "returned None", "status 3", "returned nan", "left out"]
    for line, message in zip(failed, messages, strict=True):
        assert line["reward"] is None and message in line["error"]
    assert last["reward"] == 0.5


def test_a_pool_that_forks_does_not_hold_up_a_command_in_another_thread(rollq):
    source = """
        import subprocess, threading
        from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

        starting, forked = threading.Event(), threading.Event()
        processes, threads = ProcessPoolExecutor(1), ThreadPoolExecutor(1)

        class Folder:
            def __fspath__(self):
                # Popen has made its pipes by now. The host may keep the fork from coming.
                starting.set()
                forked.wait(0.3)
                return "/"

        def reward():
            command = threads.submit(subprocess.check_output, ["echo", "0.5"], cwd=Folder())
            starting.wait()
            with processes:
                product = processes.submit(pow, 2, 2)
                forked.set()
                return product.result() * float(command.result(10))
    """
    (line,) = score_rows(rollq, python_env(rollq, source, "reward"), [ROW])
    assert line["reward"] == 2


@pytest.mark.parametrize(
    "function, message",
    [
        ("rewards.py", 'must be like "rewards.py:name"'),
        ("rewards.py:os.getcwd", 'must be like "rewards.py:name"'),
        ("missing.py:reward", "missing.py"),
        ("rewards.py:rewrad", "has no function `rewrad`; it has: reward"),
        ("rewards.py:reward", "cannot take `row`"),
        ("no_such_package.rewards:reward", "pip install no-such-package"),
    ],
)
def test_check_names_the_line_and_the_remedy(rollq, function, message):
    (rollq.cwd / "rewards.py").write_text("import os\ndef reward(row): return 1\n")
    env = write_env(rollq.cwd, reward=[{"type": "python", "function": function}])
    log = rollq("env", "check", env, status=2).stderr
    assert "env.toml:4: `reward[0]" in log and message in log


def test_a_function_may_take_token_counts_the_stop_and_the_group(rollq, start_model):
    source = """
        def own(input_tokens, output_tokens, is_truncated, stop):
            return {"score": output_tokens, "read": input_tokens, "cut": is_truncated, "how": stop}

        def shortest(group, answer):
            least = min(member["output_tokens"] for member in group)
            return [m["output_tokens"] == least and m["parsed"] == answer for m in group]
    """
    replies = [("A", "stop"), ("AAA", "stop"), ("AAAAA", "length")]

    def answer(body, headers):
        return "Hi" if is_probe(body) else completion(body, *replies.pop())

    env, model = python_env(rollq, source, "shortest", "own"), start_model(answer)
    rollq("eval", env, "-b", model.url, "-m", "mock", "-n", 1, "-r", 3, "-s")
    (path,) = rollq.cwd.glob("**/results.jsonl")
    saved = sorted(lines_of(path.read_text()), key=lambda line: line["own"])
    assert [
        (s["reward"], s["shortest"], s["read"], s["cut"], s["notes"]["how"]) for s in saved
    ] == [
        (3, 1, 5, 0, "answered"),
        (4, 0, 5, 0, "answered"),
        (6, 0, 5, 1, "max_tokens"),
    ]
    *again, bare = score_rows(rollq, python_env(rollq, source, "own"), [*saved, ROW], status=1)
    assert [(a["metrics"]["own"], a["notes"]) for a in again] == [
        (s["own"], s["notes"]) for s in saved
    ]
    assert "returned None" in bare["error"]


def test_a_run_generates_nothing_again_for_an_exception_or_a_dead_host(
    rollq, redis_server, start_model
):
    source = """
        import os, pathlib, signal

        def reward(info):
            if not pathlib.Path("killed").exists():
                pathlib.Path("killed").touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return 1 / int(info["q"][0])
    """
    model = start_model(lambda body, headers: "my reply")
    run = run_of(rollq, redis_server, model, python_env(rollq, source, "reward"), groups=3)
    run.complete("--workers", 1)
    assert (rollq.cwd / "killed").exists()
    assert {group["rewards"][0] for group in run.groups()} <= {1, 1 / 2, 1 / 3}
    failed = run.ledger("failed")
    assert failed and set(run.outcomes()) <= {"delivered", "failed", "cancelled"}
    assert len(model.requests) <= 2 * len(run.ledger())
    kept = lines_of(run.command("export", "--failures").stdout)[0]
    assert "ZeroDivisionError" in kept["reason"] and "rewards.py:8" in kept["reason"]
    assert "my reply" in json.dumps(kept)
    run.command("audit")


def test_a_worker_imports_only_the_same_code_and_only_if_allowed(rollq, redis_server, start_model):
    folder = rollq.cwd / "private-folder"
    folder.mkdir()
    (folder / "helper.py").write_text("WORTH = 0.5\n")
    source = "import helper\nopen('imported', 'w').close()\ndef reward(): return helper.WORTH\n"
    env = python_env(rollq, source, "reward", file="private-folder/rewards.py")
    run = run_of(rollq, redis_server, start_model(lambda body, headers: "A"), env)
    broker = run.start_broker("--no-trainer")
    broker.wait_for(lambda: run.field("state"), "run")
    (rollq.cwd / "imported").unlink()
    (frozen,) = [run.redis.get(key) for key in run.redis.keys(run.key("env*"))]
    assert not re.search(rb"private-folder|WORTH", frozen)

    def refusal(*flags):
        worker = run.start_worker(*flags)
        assert worker.wait(None) != 0
        return worker.log

    assert "--allow PATH/TO/rewards.py" in refusal("--allow", "rewards")
    assert not (rollq.cwd / "imported").exists()
    (folder / "helper.py").write_text("WORTH = 0.75\n")
    assert "not the code that the run was made with" in refusal("--allow", folder)
    (folder / "helper.py").write_text("WORTH = 0.5\n")
    run.start_worker("--allow", folder).wait()
    broker.wait()
    assert [group["rewards"] for group in run.groups()] == [[0.5, 0.5]] * 4

    run.configure(max_steps=2)
    (folder / "helper.py").write_text("WORTH = 0.75\n")
    assert "have changed" in run.complete(status=2).stderr


def test_a_function_may_come_from_a_package(rollq, redis_server, start_model):
    package = rollq.cwd / "site" / "graders"
    package.mkdir(parents=True)
    (package / "__init__.py").touch()
    (package / "text.py").write_text("def rank(group): return range(len(group))\n")
    rollq.env["PYTHONPATH"] += f":{package.parent}"
    env = write_env(rollq.cwd, ROWS, reward=[{"type": "python", "function": "graders.text:rank"}])
    run = run_of(rollq, redis_server, start_model(lambda body, headers: "A"), env)
    run.complete("--workers", 1)
    assert [group["rewards"] for group in run.groups()] == [[0, 1]] * 4


def test_a_note_keeps_no_secret_and_an_optional_group_is_left_out(rollq):
    source = """
        import os

        def leaky(completion, group=None):
            return {"score": len(completion), "why": "401 for " + os.environ["MY_KEY"]}
    """
    rollq.env["MY_KEY"] = "key-0123456789"
    (line,) = score_rows(
        rollq, python_env(rollq, source, "leaky"), [{"completion": "A", "answer": ""}]
    )
    assert (line["reward"], line["notes"]) == (1, {"why": "401 for ***"})


def test_math_finds_answers_equal_in_any_form(rollq, use_python):
    use_python("verifiers-0.3")
    cases = [
        ("\\boxed{0.5}", "\\frac{1}{2}", 1),
        ("\\boxed{1+x^2}", "x^2 + 1", 1),
        ("\\boxed{x^2+1}", "1", 0),
        ("\\boxed{(1, 2)}", "(2, 1)", 0),
        ("The total is $\\sqrt{8}$.", "2\\sqrt2", 1),
        ("\\boxed{0.00001}", 1e-05, 1),
        ("\\boxed{10^{-5}}", 1e-05, 1),
        ("\\boxed{e-5}", 1e-05, 0),
        *((reply, "42", 1) for reply in ("Well, the answer is 42", "42 is the answer", "42.")),
        ("**42**", "42", 1),
        ("\\boxed{\\text{no real roots}}", "\\text{no real roots}", 1),
        ("<think>It is \\boxed{3}", "3", 0),
        ("\\boxed{3}", "}{", None),
    ]
    rows = [{"completion": reply, "answer": gold} for reply, gold, _ in cases]
    lines = score_rows(rollq, write_env(rollq.cwd, reward=[{"type": "math"}]), rows, status=1)
    assert [line["reward"] for line in lines] == [reward for _, _, reward in cases]
    assert "cannot read the gold answer" in lines[-1]["error"]


def test_math_needs_no_allowance_on_a_worker(rollq, redis_server, start_model, use_python):
    use_python("verifiers-0.3")
    model = start_model(lambda body, headers: "\\boxed{\\frac42}")
    rows = [{"q": "?", "a": n} for n in range(4)]
    run = run_of(rollq, redis_server, model, write_env(rollq.cwd, rows, reward=[{"type": "math"}]))
    run.complete("--workers", 1)
    rewards = {entry["group"]["answer"]: entry["rewards"] for entry in run.groups()}
    assert rewards and all(r == [int(gold == "2")] * 2 for gold, r in rewards.items())


def test_math_says_what_it_lacks(rollq):
    env = write_env(rollq.cwd, reward=[{"type": "math"}])
    assert "pip install math-verify" in rollq("env", "check", env, status=2).stderr
    env = write_env(rollq.cwd, prompt={"user": "{{q}}"}, reward=[{"type": "math"}])
    assert "`prompt.answer` is missing" in rollq("env", "check", env, status=2).stderr
