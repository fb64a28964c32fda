"""Real OpenEnv servers on one port: python openenv_server.py PORT, in a folder for its files.

/limit/N has room for N sessions, /tools has only tools, and /both has tools beside its action.
Once killed it starts again, unless the file `down` exists. `events` records the sessions."""

import os
import sys
import time
from pathlib import Path

import uvicorn
from fastapi import FastAPI
from fastapi.responses import JSONResponse
from fastmcp import FastMCP
from openenv.core.env_server import Action, Environment, Observation, State, create_fastapi_app
from openenv.core.env_server.mcp_environment import MCPEnvironment
from openenv.core.env_server.mcp_types import CallToolAction, CallToolObservation

KEY = "open-sesame-1234"


def note(event):
    with open("events", "a") as events:
        events.write(f"{event}\n")


class Move(Action):
    """Walk some way."""

    by: int


class Place(Observation):
    left: int


class Walk(Environment):
    """The goal is `seed + 2` away. A step earns 0.25, and the last a further 0.5."""

    SUPPORTS_CONCURRENT_SESSIONS = True
    state = State()
    left = None

    def reset(self, seed=None, further=0, fault=None):
        note("start")
        self.left = seed + 2 + further
        self.fault = fault if seed == 1 else None
        return Place(left=self.left)

    def step(self, action):
        if self.fault == "raise":
            raise KeyError("the road is out")
        if self.fault == "garble":
            return Place(left="far")
        while self.fault == "hang" and not Path("go on").exists():
            time.sleep(0.01)
        self.left -= action.by
        return Place(left=self.left, reward=0.25 if self.left else 0.75, done=not self.left)

    def close(self):
        if self.left is not None:
            note("close")


class Notebook(MCPEnvironment):
    SUPPORTS_CONCURRENT_SESSIONS = True
    state = State()

    def __init__(self):
        tools, self.words = FastMCP("notebook"), []

        @tools.tool
        def write(word: str) -> str:
            """Adds a word."""
            if not word:
                raise ValueError("that is no word")
            self.words.append(word)
            return " ".join(self.words)

        super().__init__(tools)

    def reset(self, seed=None):
        return Observation(metadata={"task": "Write two words."})

    def _step_impl(self, action, **options):
        return Place(left=0, reward=action.by * len(self.words), done=True)

    async def step_async(self, action, **options):
        observation = await super().step_async(action, **options)
        if isinstance(action, CallToolAction) and len(self.words) == 2:
            observation.reward, observation.done = 1, True
        return observation


def with_key(inner):
    async def app(scope, receive, send):
        is_known = (b"authorization", f"Bearer {KEY}".encode()) in scope["headers"]
        await (inner if is_known else JSONResponse({}, 401))(scope, receive, send)

    return app


def make_app():
    app = FastAPI()
    for limit in (1, 2, 64):
        walk = create_fastapi_app(Walk, Move, Place, max_concurrent_envs=limit)
        app.mount(f"/limit/{limit}", walk)
    app.mount("/locked", with_key(walk))
    app.mount("/tools", create_fastapi_app(Notebook, CallToolAction, CallToolObservation, 8))
    app.mount("/both", create_fastapi_app(Notebook, Move, Place, 8))
    return app


if __name__ == "__main__":
    served = make_app()
    # Forking spares each restart the slow imports.
    while child := os.fork():
        Path("pid").write_text(str(child))
        os.waitpid(child, 0)
        while Path("down").exists():
            time.sleep(0.01)
    uvicorn.run(served, host="127.0.0.1", port=int(sys.argv[1]), log_level="critical")
