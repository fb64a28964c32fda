"""Turns what environments hand over into the JSON that rollq reads."""

import json
import math
from collections.abc import Mapping
from typing import Any

from .interface import Json

MAX_DEPTH = 20  # rollq reads 28 levels, of which a message takes some.


def plain(value: Any, depth: int = 0) -> Any:
    """NaN becomes null, and whatever else JSON cannot hold becomes text."""
    if value is None or isinstance(value, str | bool):
        return value
    if isinstance(value, int):
        return value if -(2**63) <= value < 2**63 else str(value)
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if depth < MAX_DEPTH and isinstance(value, Mapping):
        return {str(key): plain(item, depth + 1) for key, item in value.items()}
    if depth < MAX_DEPTH and isinstance(value, list | tuple):
        return [plain(item, depth + 1) for item in value]
    return (
        plain(value.tolist(), depth)
        if depth < MAX_DEPTH and hasattr(value, "tolist")
        else str(value)
    )


def text_message(message: Json) -> Json:
    """As a transcript records it, which holds only text."""
    content = message.get("content") or ""
    if isinstance(content, list):
        content = "\n".join(
            part.get("text") or f"[{part.get('type')} left out]" for part in content
        )
    text = {
        "role": message.get("role"),
        "content": content if isinstance(content, str) else json.dumps(plain(content)),
    }
    return text | {"tool_call_id": message["tool_call_id"]} if message.get("tool_call_id") else text
