"""Replies for verifiers' own clients, which want all of OpenAI's fields, or a stream."""

import json

from mock_model import Status, completion


def strictly(handler):
    """Wraps a MockModel handler."""

    def answer(body, headers):
        reply = handler(body, headers)
        if isinstance(reply, Status):
            return reply
        whole = completion(body, reply)
        whole |= {"id": "scripted", "created": 0, "object": "chat.completion"}
        whole["usage"]["total_tokens"] = sum(whole["usage"].values())
        if not body.get("stream"):
            return whole
        (choice,) = whole["choices"]
        choice["delta"] = choice.pop("message")
        for index, call in enumerate(choice["delta"].get("tool_calls", ())):
            call["index"] = index
        chunk = json.dumps(whole | {"object": "chat.completion.chunk"})
        events = f"data: {chunk}\n\ndata: [DONE]\n\n"
        return Status(200, events, {"Content-Type": "text/event-stream"})

    return answer
