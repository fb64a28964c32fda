"""A server that takes prompts as ids and aborts, in vLLM's manner. tests/vllm has the real one.

A token is a byte. The model also samples "ab" as one token, which the tokenizer never gives, and
the template drops reasoning, so a history is never tokenized as it was sampled."""

import re

from mock_model import END_ID, ROLE_IDS, error, is_probe, logprob_of, message_ids, tool_call

MERGED_ID = 400
DERENDER = "/v1/chat/completions/derender"


def sample(text):
    ids = []
    for part in text.encode().split(b"ab"):
        ids += [*part, MERGED_ID]
    return [*ids[:-1], END_ID]


def decode(ids):
    parts = (b"ab" if id == MERGED_ID else bytes([id]) for id in ids if id != END_ID)
    return b"".join(parts).decode(errors="replace")


def render(messages, opens_reply=True):
    ids = [id for m in messages for id in (ROLE_IDS[m["role"]], *message_ids(m), ord("\n"))]
    return [*ids, ROLE_IDS["assistant"]] if opens_reply else ids


def parse(ids):
    thought, _, text = decode(ids).rpartition("</think>")
    call = re.fullmatch(r"<call>(\w+)(.*)</call>", text)
    message = tool_call(call[1], call[2]) if call else {"role": "assistant", "content": text}
    return message | {"reasoning": thought or None}


class TokenModel:
    """`say(messages)` gives a reply's text. Each number in `aborts` ends one request after so many
    tokens. `without` lists routes to refuse, or "ids"."""

    def __init__(self, start_model, say, aborts=(), without=()):
        self.say, self.aborts, self.without = say, list(aborts), without
        self.sampled = 0
        routes = {
            "/tokenize": self.tokenize,
            "/detokenize": self.detokenize,
            DERENDER: self.derender,
        }
        routes |= {path: lambda body, headers: error(403, "disabled") for path in without}
        self.server = start_model(self.chat, routes=routes)
        self.url = self.server.url

    def asked(self, path):
        return [request.body for request in self.server.all_requests if request.path == path]

    def tokenize(self, body, headers):
        return {"tokens": render(body["messages"], body["add_generation_prompt"])}

    def detokenize(self, body, headers):
        return {"prompt": decode(body["tokens"])}

    def derender(self, body, headers):
        (choice,) = body["generate_response"]["choices"]
        return {"choices": [{"message": parse(choice["token_ids"]), "finish_reason": "stop"}]}

    def chat(self, body, headers):
        if is_probe(body):
            return "Hello"
        given = "ids" not in self.without and body.get("kv_transfer_params")
        prompt = given["prompt_token_ids"] if given else render(body["messages"])
        ids = sample(self.say(body["messages"]))[prompt[::-1].index(ROLE_IDS["assistant"]) :]
        finish, limit = "stop", body.get("max_tokens", len(ids))
        if len(ids) > limit:
            finish, ids = "length", ids[:limit]
        if self.aborts and self.aborts[0] < len(ids):
            finish, ids = "abort", ids[: self.aborts.pop(0)]
        self.sampled += len(ids)
        choice = {"message": parse(ids), "finish_reason": finish, "token_ids": ids}
        choice["logprobs"] = {"content": [{"logprob": logprob_of(id)} for id in ids]}
        usage = {"prompt_tokens": len(prompt), "completion_tokens": len(ids)}
        return {"choices": [choice], "prompt_token_ids": prompt, "usage": usage}
