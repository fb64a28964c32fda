"""Environments of verifiers' classic API. `kind` names the function that makes one."""

import asyncio
import datetime
import json
import multiprocessing
import os
import random
import time

import verifiers as vf
from datasets import Dataset
from openai import AsyncOpenAI

INFO = {"z": 1.0, "a": 0.1 + 0.2, "big": 2**62 + 1, "text": "é\u2028🙂", "list": [1, None]}


def rows(*questions, answer="7", **columns):
    return Dataset.from_list([{"question": q, "answer": answer} | columns for q in questions])


def note(text):
    with open("events", "a") as events:
        events.write(f"{text}\n")


def says_answer(completion, answer):
    return float(any(m.role == "assistant" and m.content == answer for m in completion))


def single_turn():
    def sees_whole_row(info, level):
        return float(json.dumps({k: info[k] for k in INFO}) == json.dumps(INFO) and level == 3)

    def is_cut(state):
        return float(state["is_truncated"])

    def tokens(state):
        return state["usage"]["output_tokens"]

    return vf.SingleTurnEnv(
        dataset=rows("single", info=INFO, level=3),
        system_prompt="Be brief.",
        few_shot=[{"role": "user", "content": "1+1"}, {"role": "assistant", "content": "2"}],
        rubric=vf.Rubric([says_answer, sees_whole_row, is_cut, tokens], [1, 0.25, -0.5, 0]),
    )


class Guessing(vf.MultiTurnEnv):
    async def env_response(self, messages, state):
        guess = messages[-1].content
        if guess != state["answer"]:
            return [vf.UserMessage(content=f"not {guess}")]
        state["final_env_response"] = [vf.UserMessage(content="right")]
        return state["final_env_response"]


def multi_turn():
    def shortest(completions):
        return [float(len(c) == min(map(len, completions))) for c in completions]

    rubric = vf.Rubric([says_answer, shortest], [1, 0.5])
    return Guessing(dataset=rows("guess", info=INFO), rubric=rubric, max_turns=3)


class Forgetful(Guessing):
    async def get_prompt_messages(self, state):
        messages = await super().get_prompt_messages(state)
        turns = len(state["trajectory"])
        return [vf.UserMessage(content=f"{turns} gone, {messages[-1].content}")]


def rewriting():
    def turns_seen(completion):
        return len(completion)

    rubric = vf.Rubric([says_answer, turns_seen], [1, 0])
    return Forgetful(dataset=rows("forget", info=INFO), rubric=rubric, max_turns=3)


def divide(a: int, b: int) -> float:
    """Divides.

    Args:
        a: The dividend.
        b: The divisor.
    """
    return a / b


def tools():
    return vf.ToolEnv(
        dataset=rows("divide", info=INFO),
        rubric=vf.Rubric([says_answer]),
        tools=[divide],
        stop_errors=[json.JSONDecodeError],
    )


def push(item: str, stack: list) -> str:
    """Pushes an item."""
    stack.append(item)
    return f"stack: {' '.join(stack)}"


class Stacking(vf.StatefulToolEnv):
    async def setup_state(self, state):
        state["stack"] = []

    def update_tool_args(self, tool_name, tool_args, messages, state):
        return tool_args | {"stack": state["stack"]}


def stateful_tools():
    def height(state):
        return len(state["stack"])

    env = Stacking(dataset=rows("stack", info=INFO), rubric=vf.Rubric([height]))
    env.add_tool(push, args_to_skip=["stack"])
    return env


def judged(judge_url=None, questions=("judged",)):
    async def verdict(judge, prompt, completion, answer, state):
        return float(await judge(prompt, completion, answer, state))

    client = AsyncOpenAI(base_url=judge_url, api_key="none", max_retries=0)
    rubric = vf.JudgeRubric(judge_client=client, judge_prompt="{response} for {answer}")
    rubric.add_reward_func(verdict)
    return vf.SingleTurnEnv(dataset=rows(*questions, info=INFO), rubric=rubric)


def every_kind(judge_url, others=()):
    plain = vf.EnvGroup([single_turn(), multi_turn(), rewriting(), judged(judge_url)])
    return vf.EnvGroup(
        [plain, vf.EnvGroup([tools(), stateful_tools(), *map(load_environment, others)])]
    )


class Faulty(vf.ToolEnv):
    """Each question names what goes wrong with it."""

    async def setup_state(self, state):
        state["fault"] = fault = state["prompt"][-1].content
        note(f"start {fault}")
        if fault == "sandbox at setup":
            raise vf.SandboxError("no sandbox is free")

    async def env_response(self, messages, state):
        fault = state["fault"]
        if fault == "exception":
            raise KeyError("no such door")
        if fault == "socket timeout":
            raise asyncio.TimeoutError("the door is stuck")
        if fault == "side call":
            await self.get_model_response(state, [vf.UserMessage(content="Play the user.")])
        if fault == "endless":
            await asyncio.Event().wait()
        return await super().env_response(messages, state)

    @vf.cleanup
    async def note_cleanup(self, state):
        note(f"cleanup {state['fault']}")


def work(fault: str) -> str:
    """Works."""
    if fault == "sandbox in tool":
        raise vf.SandboxError("the sandbox has gone")
    if fault == "bad arguments":
        raise ValueError("try other arguments")
    if fault == "child process":
        has_started = multiprocessing.Event()
        child = multiprocessing.Process(target=lambda: (has_started.set(), time.sleep(600)))
        child.start()
        has_started.wait(30)
        child.terminate()
        child.join(30)
        return f"ended by {child.exitcode}"
    return "done"


def faulty(faults):
    async def reward(state):
        fault = state["fault"]
        if fault == "reward raises" or (fault == "reward raises once" and not state.get("raised")):
            state["raised"] = True
            raise ZeroDivisionError("no reward today")
        if fault == "reward asks policy":
            await state["client"].get_response(state["prompt"], state["model"], {})
        if fault == "unnamed judge":
            client = AsyncOpenAI(base_url=os.environ["UNNAMED_URL"], api_key="none")
            try:
                await client.chat.completions.create(model="judge", messages=[])
            except Exception:
                return 0
        return {"reward is None": None, "reward is NaN": float("nan")}.get(fault, 1)

    def times_scored(state):
        state["times"] = state.get("times", 0) + 1
        return state["times"]

    rubric = vf.Rubric([times_scored, reward], [0, 1])
    return Faulty(dataset=rows(*faults), rubric=rubric, tools=[work])


def dated():
    """Its rows are drawn at random, and hold what JSON cannot."""

    def year(day):
        return day.year

    dataset = rows(f"draw {random.random()}", day=datetime.date(1999, 1, 2))
    unapplied = {"sampling_args": {"stop": "."}, "timeout_seconds": 1e-9}
    return vf.SingleTurnEnv(dataset=dataset, rubric=vf.Rubric([year]), **unapplied)


def mathematical():
    async def kills_checker():
        await asyncio.wrap_future(rubric.executor.submit(int))
        for process in list(rubric.executor._processes.values()):
            process.kill()
            process.join()
        return 0

    rubric = vf.MathRubric([kills_checker], [0])
    return vf.SingleTurnEnv(dataset=rows("half", answer="0.5"), rubric=rubric, parser=rubric.parser)


def troubles(faults):
    return vf.EnvGroup([mathematical(), faulty(faults)])


def sandboxed():
    return vf.SandboxEnv(dataset=rows("sandbox"))


def agent():
    return vf.CliAgentEnv(run_command="true", dataset=rows("agent"))


def in_group(member, **args):
    return vf.EnvGroup([tools(), load_environment(member, **args)])


def only_a_rubric():
    return vf.Rubric()


def load_environment(kind, **args):
    return globals()[kind](**args)
