"""Checks what an OpenEnv server sends, so that nothing of another shape becomes a reward.

A shape is a type, a dict of the shapes of fields, a list of the shape of every item, or a tuple of
choices. A field that is missing counts as None."""

import json
import sys
from typing import Any

from ...interface import HostError, Json

MAX_DEPTH = 100
NONE = type(None)

_TEXT, _TABLE = (str, NONE), (dict, NONE)
_TOOL = {"name": str, "description": _TEXT, "inputSchema": _TABLE, "input_schema": _TABLE}
_DATA_BY_TYPE: dict[str, Json] = {
    "observation": {"observation": dict, "reward": (int, float, NONE), "done": (int, NONE)},
    "error": {"errors": ([{"loc": [(str, int)], "msg": str}], NONE)},
    "mcp": {"error": _TABLE},
}
TOOL_LIST: Json = {"result": ({"tools": ([_TOOL], NONE)}, NONE)}
SCHEMA: Json = {"action": {"description": _TEXT, "properties": _TABLE}}


def _fits(value: Any, shape: Any) -> bool:
    if isinstance(shape, dict):
        return isinstance(value, dict) and all(_fits(value.get(k), shape[k]) for k in shape)
    if isinstance(shape, list):
        return isinstance(value, list) and all(_fits(item, shape[0]) for item in value)
    if isinstance(shape, tuple):
        return any(_fits(value, choice) for choice in shape)
    return isinstance(value, shape)


def require_fields(data: Json, shapes: Json) -> None:
    for name, shape in shapes.items():
        if not _fits(data.get(name), shape):
            raise HostError(f"the server's `{name}` is not in OpenEnv's form; check its version")


def read_object(text: str | bytes, shapes: Json) -> Json:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict) or not _fits(value, shapes):
        raise HostError("the server's reply is not OpenEnv's; check `url`")
    level: list[Any] = [value]
    for _ in range(MAX_DEPTH):
        items = (i for held in level for i in (held.values() if isinstance(held, dict) else held))
        level = [item for item in items if isinstance(item, dict | list)]
        if not level:
            return value
    raise HostError(f"the OpenEnv server's reply is nested more than {MAX_DEPTH} deep")


def read_frame(text: str | bytes) -> tuple[str, Json]:
    """Returns its type and data."""
    frame = read_object(text, {"data": dict})
    kind = str(frame.get("type"))
    require_fields(frame["data"], _DATA_BY_TYPE.get(kind, {}))
    return kind, frame["data"]


def reward_of(observation: Json) -> float:
    """From the data of a frame of that type."""
    reward = observation.get("reward") or 0
    if not abs(reward) <= sys.float_info.max:
        raise HostError("the OpenEnv server gave a reward that is not a finite number")
    return float(reward)
