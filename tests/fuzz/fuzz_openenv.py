"""Whatever an OpenEnv server sends, an episode fails with a message of ours, or earns exactly the
rewards that were sent. Either way its session is closed. No socket is opened."""

import asyncio
import contextlib
import io
import json
from types import SimpleNamespace
from unittest import mock

from mutation import fuzz
from websockets.exceptions import ConnectionClosed

from rollq.host.episodes import Episodes
from rollq.host.interface import HostError
from rollq.host.kinds import openenv

STATE = {"type": "state", "data": {"step_count": 0}}
INVALID = {"code": "VALIDATION_ERROR", "message": "no", "errors": [{"loc": ["by"], "msg": "no"}]}
RESULT = {"content": [{"type": "text", "text": "4"}]}
TOOL = {"name": "look", "description": "Looks.", "inputSchema": {"type": "object"}}
LISTING = {"type": "mcp", "data": {"result": {"tools": [TOOL]}}}


def schema(field):
    return {"action": {"description": "Moves.", "properties": {field: {"type": "string"}}}}


def observed(reward=None, done=False, **observation):
    data = {"observation": observation, "reward": reward, "done": done}
    return {"type": "observation", "data": data}


# The schema, and then the frames.
CONVERSATIONS = [
    [
        *(schema("by"), STATE, observed(left=2, metadata={}), LISTING),
        {"type": "mcp", "data": {"result": RESULT, "error": None}},
        {"type": "error", "data": INVALID},
        {"type": "mcp", "data": {"error": {"message": "no"}}},
        observed(0.5, True, left=0),
    ],
    [
        *(schema("tool_name"), STATE, observed(), LISTING, observed(1, result=RESULT)),
        observed(0.25, True, error={"error_type": "invalid_args", "message": "no"}),
    ],
]


class Socket:
    def __init__(self, frames):
        self.frames, self.open = iter(frames), 0
        self.transport = SimpleNamespace(abort=self.abort)
        self.request, self.steps = None, []

    async def connect(self, url, **options):
        self.open += 1
        return self

    def abort(self):
        self.open -= 1

    async def send(self, text):
        self.request = json.loads(text)["type"]

    async def recv(self):
        frame = next(self.frames, None)
        if frame is None:
            raise ConnectionClosed(None, None)
        if self.request == "step":
            self.steps.append(frame)
        return frame

    async def wait_closed(self):
        pass


def calling(name):
    call = {"id": "c", "function": {"name": name, "arguments": "{}"}}
    return {"role": "assistant", "content": "", "tool_calls": [call]}


async def play(episodes):
    opening = await episodes.start(1, {"prompt": [], "info": {"seed": 0}})
    json.dumps(opening, allow_nan=False)
    names = [tool["function"]["name"] for tool in opening["tools"]]
    assert all(isinstance(name, str) for name in names)
    for turn in range(8):
        step = await episodes.step(1, calling(names[turn % len(names)]))
        assert all(isinstance(message["content"], str) for message in step["messages"])
        if "stop" in step:
            break
    (score,) = await episodes.score([1], ["max_turns"])
    return score


async def play_and_close():
    episodes = Episodes(openenv.connect({"url": "http://127.0.0.1:1"}))
    try:
        with contextlib.suppress(HostError):
            return await play(episodes)
    finally:
        await episodes.close(1)


def check_score(score, frames):
    steps = [f["data"] for f in map(json.loads, frames) if f["type"] == "observation"]
    rewards = [step["reward"] for step in steps if step.get("reward") is not None]
    assert all(isinstance(reward, int | float) for reward in rewards)
    assert score["reward"] == sum(map(float, rewards))
    assert score["metrics"]["terminated"] == any(step.get("done") for step in steps)
    assert not any(isinstance(step.get("done"), str) for step in steps)


def check(lines):
    socket = Socket(lines[1:])
    with (
        mock.patch.object(openenv.sessions, "connect", socket.connect),
        mock.patch("urllib.request.urlopen", lambda *_, **__: io.BytesIO(lines[0])),
    ):
        score = LOOP.run_until_complete(play_and_close())
    assert socket.open == 0
    if score:
        check_score(score, socket.steps)
    return bool(score)


LOOP = asyncio.new_event_loop()
fuzz(check, CONVERSATIONS)
