"""The five built-in environments and a TOML one with a scorer and tools, and one scripted server
that plays the model and the services for them all."""

import itertools
import json
import threading
from collections import defaultdict

import bio_solver
from custom_envs import ScriptedMcp, text_result, write_env
from env_commands import jsonl, show
from mock_model import completion, error, is_probe, tool_call

BUILT_IN = ["ai2-arc", "contract-nli-env", "OpenMed_SciFact", "WhoDunItHolmes", "bio-search-l2"]
CUSTOM = "env.toml"
ENV_IDS = [*BUILT_IN, CUSTOM]
MAX_TOKENS = 600
FIRST_EVAL_QUESTION = 1000
THOUGHT = 'The evidence in [1] says "one, two, three", so I deduce the rest.'
OVERFLOW = "This model's maximum context length is 9000 tokens. However, your prompt is longer."


def question_of(messages):
    return next(m["content"] for m in reversed(messages) if m["role"] == "user")


def custom_rows(numbers):
    return [{"q": f"Question {n}?", "a": str(n * n)} for n in numbers]


def score(body, headers):
    if not body:  # The check that it is there.
        return {}
    return {"score": len(body["completion"][-1]["content"] or "") / 1000, "n": len(body["answer"])}


def classify(body, headers):
    share = len(body["inputs"]) % 100 / 100
    return {"labels": body["parameters"]["candidate_labels"], "scores": [share, 1 - share]}


def look_up(name, arguments):
    return text_result(f"{name} of {arguments}: é", isError=arguments["turn"] == 1)


class EveryEnv:
    """The Nth time that the model sees a conversation, it replies in the Nth of its manners. So a
    group's rollouts differ, and are the same from run to run but for their order.

    `intercept(body)` may give a reply in the model's place."""

    def __init__(self, rollq, start_model):
        routes = {"/score": score, "/classify": classify}
        routes["/mcp"] = ScriptedMcp(look_up, ["find", "read"])
        self.model = start_model(self._answer, models=["m"], routes=routes)
        self.intercept = lambda body: None
        self._lock = threading.Lock()
        self.start_over()

        host = self.model.url.removesuffix("/v1")
        held_out = custom_rows(range(FIRST_EVAL_QUESTION, FIRST_EVAL_QUESTION + 4))
        (rollq.cwd / "eval.jsonl").write_text(jsonl(held_out))
        write_env(
            rollq.cwd,
            custom_rows(range(60)),
            data={"train": "train.jsonl", "eval": "eval.jsonl"},
            max_turns=3,
            reward=[{"type": "exact"}, {"type": "http", "url": f"{host}/score", "weight": 0.5}],
            tools=[{"url": f"{host}/mcp"}],
        )
        self.args = {id: {"data": "sample"} for id in BUILT_IN} | {CUSTOM: {}}
        self.args["WhoDunItHolmes"]["classifier_url"] = f"{host}/classify"
        self._examples = {
            question_of(example["prompt"]): (id, example["answer"])
            for id in ENV_IDS
            for split in ("train", "eval")
            for example in show(rollq, id, split, **self.args[id])
        }

    def table(self, id, **keys):
        """An [[env]]."""
        return {"id": id, "args": self.args[id], **keys}

    def env_of(self, body):
        return self._examples[question_of(body["messages"])][0]

    def start_over(self):
        self._times_seen = defaultdict(itertools.count)
        self.model.all_requests.clear()

    def _answer(self, body, headers):
        if is_probe(body):
            return "Hi"
        if reply := self.intercept(body):
            return reply
        with self._lock:
            time = next(self._times_seen[json.dumps(body["messages"], sort_keys=True)])
        return self._use_tools(body, time) or self._conclude(body, time)

    def _use_tools(self, body, time):
        messages, env = body["messages"], self.env_of(body)
        turn = sum(message["role"] == "assistant" for message in messages)
        if not body.get("tools"):
            return None
        if turn == 0 and time % 12 in (10, 11):
            name = body["tools"][0]["function"]["name"]
            return tool_call(name, "{", "broken") if time % 2 else tool_call("absent", {}, "broken")
        if messages[-1].get("tool_call_id") == "broken":
            return None
        if turn == 1 and time % 12 == 9:
            return error(400, OVERFLOW)
        if env != CUSTOM:
            message = bio_solver.next_message(messages)
            return message if message.get("tool_calls") else None
        if turn < 2 or time % 12 == 8:
            return tool_call(("find", "read")[turn % 2], {"turn": turn}, f"call_{turn}")
        return None

    def _conclude(self, body, time):
        env, right = self._examples[question_of(body["messages"])]
        deduction = "<ponder>It is he, é.</ponder><verdict>%s</verdict>"
        form = deduction if "Holmes" in env else r"\boxed{%s}"
        if time % 8 == 3:
            return completion(body, "<think>".ljust(body["max_tokens"] - 1, "z"), "length")
        manners = {
            0: {"content": form % right, "reasoning_content": THOUGHT},
            1: f"<think>{THOUGHT}</think>\n{form % 'nobody'}",
            2: f"<think>Easy.</think>\n{form % right}",
            4: form % right,
            5: right,
            6: f"Unopened.</think>{form % right} or {form % 'nobody'}",
            7: "",
        }
        return completion(body, manners[time % 8])
