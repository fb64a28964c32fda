"""The manual's commands work as they are written, and its tables agree with the program."""

import inspect
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import tomllib

from harness import BINARY, ROOT, free_port, made_python, wait_until
from help_pages import commands_in, flags_in, pages, section
from manual import DOCS, PAGES, anchors, blocks, code_spans, prose, table
from pipeline import Run
from rollq import Feed
from watching import Site

MAX_PAGES, MAX_WORDS = 21, 21_000

# By how a command begins: why it is not run here.
NOT_RUN = {
    "./run ": "a task of its own, whose name is checked below",
    "pip install ": "`./run install-test` installs",
    "apt-get ": "it changes the machine",
    "buildah ": "`./run k8s-test` builds the images",
    "kubectl ": "`./run k8s-test` has a cluster",
    "helm ": "`./run k8s-test` has a cluster",
    "CUDA_VISIBLE_DEVICES=": "it needs a GPU",
    "rl @ ": "it is prime-rl's",
    "python -m rollq.prime_rl ": "it needs a trainer, as in test_prime_rl_bridge.py",
}
# These would wait for a real trainer.
ONLY_CHECKED = ("rollq run arc.toml ", "rollq run rl.toml ")

# What a page expects its reader to have.
GIVEN_FILES = {
    "run.toml": 'model = "sim"\nmax_steps = 1\nbatch_size = 8\n'
    'env = [{ id = "ai2-arc", args.data = "sample" }]\n',
    "rl.toml": 'model.name = "sim"\n'
    'orchestrator.train.source = [{ env.taskset = { id = "ai2-arc", data = "sample" } }]\n',
}


class Reader:
    """Follows a page in an empty folder, with its addresses moved to servers of our own."""

    def __init__(self, rollq, redis_server):
        self.rollq, self.redis, self.jobs = rollq, redis_server, []
        self.ports = {port: free_port() for port in ("8000", "8080", "5570", "6379", "6380")}
        rollq.env["PATH"] = f"{BINARY.parent}:{Path(sys.executable).parent}:{os.environ['PATH']}"
        for name, text in GIVEN_FILES.items():
            (rollq.cwd / name).write_text(text)

    def localize(self, text):
        text = re.sub(rf"\b({'|'.join(self.ports)})\b", lambda m: str(self.ports[m[0]]), text)
        text = re.sub(r"redis://localhost(?!:)", self.redis.url, text)
        text = text.replace("redis-cli ", f"redis-cli -e -p {self.redis.port} ")
        return text.replace("0.0.0.0", "127.0.0.1")

    def type(self, command):
        if command.startswith(ONLY_CHECKED):
            command = re.sub(r"\s*(#.*|&)?$", " --check", command, count=1)
        line = self.localize(command).removesuffix("&")
        process = self.rollq.start_program("bash", "-eo", "pipefail", "-c", line)
        if command.startswith("rollq sim "):
            process.wait_for(lambda: process.out, "base URL")
        elif command.endswith("&"):
            self.jobs.append(process)
        else:
            process.wait()

    def follow(self, page):
        for block in blocks(page):
            if block.file_name:
                path = self.rollq.cwd / block.file_name
                path.parent.mkdir(exist_ok=True)
                path.write_text(self.localize(block.text))
            for command in runnable(block):
                self.type(command)
        for job in self.jobs:
            job.wait()


def runnable(block):
    return [command for command in block.commands if not command.startswith(tuple(NOT_RUN))]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if any(map(runnable, blocks(page)))], ids=lambda page: page.stem
)
def test_the_commands_of_a_page_work(rollq, redis_server, page):
    reader, text = Reader(rollq, redis_server), page.read_text()
    if "rollq sim --port 8000" not in text:
        reader.type("rollq sim --port 8000 &")
    if "With `rollq run run.toml` under way" in text:
        reader.type("rollq run run.toml -b http://localhost:8000/v1 --redis redis://localhost &")
        wait_until(lambda: redis_server.client.xlen("rollq:{run}:groups"), "step 1")
    if "--tensorboard" in text:
        rollq.env["ROLLQ_PYTHON"] = made_python("track")
    reader.follow(page)


def test_every_block_of_toml_or_python_can_be_read():
    found = [block for page in PAGES for block in blocks(page)]
    assert {"toml", "python"} <= {block.language for block in found}
    for block in found:
        if block.language == "toml":
            tomllib.loads(block.text)
        elif block.language == "python":
            compile(block.text, "the manual", "exec")


def commands_in_help():
    """Yields the name, the summary and the long flags of each command."""
    for words, page in pages().items():
        if not commands_in(page):
            listed = section(pages()[words[:-1]], "Commands")
            summary = re.search(rf"^  {words[-1]} +(.*)", listed, re.MULTILINE)[1]
            yield " ".join(words), summary, list(flags_in(page))


def test_the_table_of_commands_is_that_of_the_program():
    rows = "".join(
        f"| `{name}` | {summary} | {' '.join(f'`{flag}`' for flag in flags)} |\n"
        for name, summary, flags in commands_in_help()
    )
    page = (ROOT / "docs/commands.md").read_text()
    assert f"|---|\n{rows}\n" in page, f"the rows in docs/commands.md should be:\n{rows}"


def test_the_commands_flags_and_tasks_that_the_text_names_exist():
    flags_of = {name: {*flags, "--help"} for name, _, flags in commands_in_help()}
    for page in PAGES:
        typed = [command for block in blocks(page) for command in block.commands]
        for span in typed + code_spans(prose(page)):
            if task := re.match(r"\./run ([a-z][\w-]*)", span):
                assert (ROOT / "tools/tasks" / task[1]).exists(), f"{page.name}: {span}"
            elif command := re.match(r"rollq ((?:env )?[a-z]+)", span):
                assert command[1] in flags_of, f"{page.name}: {span}"
                used = set(re.findall(r" (--[\w-]+)", span))
                assert used <= flags_of[command[1]], f"{page.name}: {span}"


def test_the_table_of_calls_is_that_of_the_feed():
    def signature(name, function):
        parameters = list(inspect.signature(function).parameters.values())[1:]
        words = [p.name if p.default is p.empty else f"{p.name}={p.default}" for p in parameters]
        return f"`{name}({', '.join(word.removesuffix('.0') for word in words)})`"

    calls = {name: call for name, call in vars(Feed).items() if not name.startswith("_")}
    calls["Feed"] = Feed.__init__
    listed = {row[0] for row in table("trainer.md", "| Call |")}
    assert listed == {signature(*call) for call in calls.items()}


def test_the_table_of_metrics_is_what_is_served(rollq, redis_server, start_sim):
    run = Run(rollq, redis_server.url, start_sim().url, buffer={"easy_threshold": 1})
    sites = {"A broker": Site(), "A worker": Site()}
    run.start_broker(*sites["A broker"].flags)
    run.start_worker(*sites["A worker"].flags)
    sites["A broker"].wait_until_ready()
    wait_until(lambda: "run_tokens_total" in sites["A broker"].get("/metrics").text, "the totals")
    rows = table("monitoring.md", "| From |")
    for process, site in sites.items():
        site.wait_until_ready()
        served = re.findall(r"^# TYPE rollq_(\w+)", site.get("/metrics").text, re.MULTILINE)
        cells = [names for source, names in rows if source.startswith((process, "Both"))]
        assert set(code_spans(" ".join(cells))) == set(served)


def test_every_link_leads_somewhere():
    for page in PAGES:
        for link in re.findall(r"\]\((?!https:)([^)]+)\)", prose(page)):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {link}"
            assert not anchor or anchor in anchors(target), f"{page.name}: {link}"


def test_the_pages_that_the_code_names_exist():
    folders = ["base", "broker", "cli", "client", "configs", "deploy", "envs", "proto", "sim"]
    command = ["grep", "-rIohE", r"docs/[a-z-]+\.md", *folders, "tests", "tools", "worker"]
    named = subprocess.check_output(command, cwd=ROOT, text=True).split()
    assert {ROOT / name for name in named} <= set(DOCS)


def test_the_manual_is_short_and_the_readme_lists_all_of_it():
    assert len(DOCS) <= MAX_PAGES
    assert sum(len(page.read_text().split()) for page in DOCS) <= MAX_WORDS
    contents = (ROOT / "README.md").read_text().partition("## The manual")[2]
    assert [page.name for page in DOCS if f"(docs/{page.name})" not in contents] == []
