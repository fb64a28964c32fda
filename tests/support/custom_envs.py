"""Writes environments as TOML files, and plays an MCP server that a test can script."""

import json
import secrets
import socket

from env_commands import jsonl
from mock_model import Status, tool_call
from pipeline import toml_value

DEFINITION = {
    "data": {"train": "train.jsonl"},
    "prompt": {"user": "{{q}}", "answer": "{{a}}"},
    "parser": {"type": "boxed"},
    "reward": [{"type": "exact"}],
}

# A whole environment, by file name. Reading its CSV file needs duckdb.
PARITY_FILES = {
    "parity.toml": """
name = "parity"
data = { train = "parity.csv" }
prompt = { user = 'Is {{n}} even? Put yes or no in \\boxed{}.', answer = "{{even}}" }
parser = { type = "boxed" }
reward = [{ type = "exact" }]
""",
    "parity.csv": "n,even\n" + "".join(f"{n},{'no' if n % 2 else 'yes'}\n" for n in range(100)),
}


def write_env(folder, rows=({"q": "Question?", "a": "A"},), **tables):
    """Each top-level key has a line of its own, in the order of DEFINITION. None leaves one out."""
    (folder / "train.jsonl").write_text(jsonl(rows))
    tables = DEFINITION | tables
    lines = [f"{key} = {toml_value(value)}" for key, value in tables.items() if value is not None]
    (folder / "env.toml").write_text("\n".join(lines) + "\n")
    return "env.toml"


def calling(*calls):
    """A model that makes each call in turn, and then answers A."""

    def handler(body, headers):
        turn = sum(message["role"] == "assistant" for message in body["messages"])
        return tool_call(*calls[turn]) if body.get("tools") and turn < len(calls) else "\\boxed{A}"

    return handler


def tool_results(completion):
    return [message["content"] for message in completion if message["role"] == "tool"]


def evaluate(rollq, env, model, *flags, status=0):
    """The saved rollouts."""
    flags = ("-b", model.url, "-m", "mock", "-n", 1, "-r", 1, "--max-retries", 0, "-s", *flags)
    rollq("eval", env, *flags, status=status)
    (path,) = rollq.cwd.glob("**/results.jsonl")
    return [json.loads(line) for line in path.read_text().splitlines()]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def text_result(text, **more):
    return {"result": {"content": [{"type": "text", "text": text}], **more}}


class ScriptedMcp:
    """A route for MockModel. `on_call(name, arguments)` gives `result` or `error` in a dict, or
    anything that a MockModel handler may give. Tools are listed one to a page."""

    VERSION = "2025-03-26"

    def __init__(self, on_call, names=("echo",), events=False, stateless=False):
        self.on_call, self.names, self.events, self.stateless = on_call, names, events, stateless
        self.opened = 0
        self.sessions = {}  # Whether each has been initialised.
        self.calls = []

    def __call__(self, body, headers):
        assert headers["Accept"] == "application/json, text/event-stream"
        session = headers["Mcp-Session-Id"]
        if not body:  # A DELETE.
            self.sessions.pop(session, None)
            return Status(200)
        if body["method"] == "initialize":
            assert session is None
            self.opened += 1
            # Random, or after a restart a client's old session could pass for another's new one.
            session = None if self.stateless else f"session-{secrets.token_hex(8)}"
            self.sessions[session] = False
            return self.reply(body, {"result": {"protocolVersion": self.VERSION}}, session)
        assert headers["MCP-Protocol-Version"] == self.VERSION
        if session not in self.sessions:
            return Status(404)
        if body["method"] == "notifications/initialized":
            assert "id" not in body
            self.sessions[session] = True
            return Status(202)
        assert self.sessions.get(session, True)
        if body["method"] == "tools/list":
            return self.reply(body, {"result": self.page(int(body["params"].get("cursor", 0)))})
        self.calls.append(body["params"])
        outcome = self.on_call(**body["params"])
        return self.reply(body, outcome) if isinstance(outcome, dict) else outcome

    def page(self, index):
        tool = {"name": self.names[index], "inputSchema": {"type": "object"}}
        more = {"nextCursor": str(index + 1)} if index + 1 < len(self.names) else {}
        return {"tools": [tool], **more}

    def reply(self, request, outcome, session=None):
        headers = {"Mcp-Session-Id": session} if session else {}
        message = {"jsonrpc": "2.0", "id": request["id"], **outcome}
        if not self.events:
            return Status(200, message, headers)
        others = [
            ": a comment",
            "id: 1\r\ndata:",
            'data: {"jsonrpc": "2.0", "method": "notifications/progress"}',
            f'data: {{"jsonrpc": "2.0", "id": {request["id"]}, "method": "ping"}}',
        ]
        lines = "".join(f"data: {line}\r\n" for line in json.dumps(message, indent=1).split("\n"))
        stream = "".join(f"{event}\r\n\r\n" for event in others) + f"event: message\r\n{lines}\r\n"
        return Status(200, stream, headers | {"Content-Type": "text/event-stream"})
