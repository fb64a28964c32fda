"""The cost of a rollout, for each workload, contender and number in flight.

`text` is a multiple-choice question of 2 KB, and `tokens` the same with ids and logprobs. `bio` is
Bio-Search on PubMedQA; token input adds two requests to each later turn, which the floor does not
make. `hosted` is rollq with the environment that `verifiers` runs. Its hosts' CPU and memory count,
and so does the start of any that is added under load.

Contenders take turns against one `rollq sim` and one Redis, over loopback, with no TLS and no
persistence. CPU is user plus system time, read from outside once a contender is loaded and idle,
and again after its last result. So start-up is apart, and opening connections is included. Figures
are medians. verifiers is not run at 10,000 in flight, which would take minutes.

For rollq and the floor, rollouts a second are mostly the limit of the simulator's one thread. At 64
in flight, the time in which the broker gathers news holds rollq back too.
"""

import json
import re
import statistics
import sys
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import msgpack
import numpy as np

import with_rollq
from stage import GROUP, PROGRAMS, Verdict

CONTENDERS = ["floor", "rollq", "python", "hosted", "verifiers"]
ROLLOUTS_BY_IN_FLIGHT = {64: 2048, 1024: 10240, 10000: 20000}
VERIFIERS_ROLLOUTS_BY_IN_FLIGHT = {64: 256, 1024: 3072}
WITH_TOKENS = {"logprobs": True, "return_token_ids": True, "return_prompt_token_ids": True}

# A case on which no target rests is not repeated once it has taken this long.
ALLOWANCE_SECONDS = 6
TARGET_CASES = {
    *(("tokens", 1024, contender) for contender in CONTENDERS),
    ("tokens", 10000, "rollq"),
    *(("text", 1024, contender) for contender in ("floor", "rollq", "python")),
}


@dataclass
class Workload:
    reply_tokens: int
    with_tokens: bool
    turns: int = 1


WORKLOADS = {
    "text": Workload(200, False),
    "tokens": Workload(1000, True),
    "bio": Workload(64, True, turns=3),
}


def check(groups, workload, count):
    """Scores every reply again, and checks the simulator's tie between ids and logprobs."""
    rewards = []
    for group in groups:
        for rollout in group["rollouts"]:
            boxed = re.findall(r"\\boxed\{(.*?)\}", rollout["completion"][-1]["content"])
            assert rollout["reward"] == (boxed[-1] == group["answer"]), "a wrong reward"
            assert len(rollout["completion"]) == 2 * workload.turns - 1, "a missing turn"
            assert len(rollout["segments"]) == workload.with_tokens, "a missing segment"
            rewards.append(rollout["reward"])
            for segment in rollout["segments"]:
                mask = np.frombuffer(segment["mask"], np.bool_)
                ids = np.frombuffer(segment["token_ids"], "<u4")[mask]
                logprobs = np.frombuffer(segment["logprobs"], "<f4")[mask]
                assert len(ids) >= workload.reply_tokens * workload.turns, "missing tokens"
                assert (logprobs == ((ids % 1000 + 1) / -1000).astype("f4")).all(), "wrong logprobs"
    assert len(rewards) == count, f"{len(rewards)} rollouts, not {count}"
    assert set(rewards) == {0, 1}, "the rewards are all alike, so the check proves nothing"


class Contest:
    """One workload. The peers' prompts and the floor's requests come from a short run of rollq."""

    def __init__(self, stage, name):
        self.stage, self.workload = stage, WORKLOADS[name]
        self.env = stage.questions(64, words=440)
        if name == "bio":
            self.env = {"id": "bio-search-l2", "args": {"data": stage.data("pubmedqa") or "sample"}}
        self.sampling = WITH_TOKENS if self.workload.with_tokens else {}
        with stage.sim(self.workload.reply_tokens, 64) as url:
            _, groups = with_rollq.measure(stage, url, self.env, False, 64, 64 * GROUP)
        self.examples = [{"prompt": g["prompt"], "answer": g["answer"]} for g in groups]
        self.requests = stage.folder / "requests.jsonl"
        self.requests.write_text("".join(line for g in groups for line in self._requests_of(g)))

    def _requests_of(self, group):
        tools = {"tools": group["tools"]} if group["tools"] else {}
        for turn in range(self.workload.turns):
            messages = group["prompt"] + group["rollouts"][0]["completion"][: 2 * turn]
            request = {"model": "m", "messages": messages, **tools, **self.sampling}
            yield json.dumps(request, separators=(",", ":"), ensure_ascii=False) + "\n"

    def measure(self, contender, url, in_flight, count):
        if contender == "floor":
            return self._floor(url, in_flight, count * self.workload.turns)
        if contender in ("rollq", "hosted"):
            env = self.env if contender == "rollq" else self.hosted_env()
            cost, groups = with_rollq.measure(
                self.stage, url, env, self.workload.with_tokens, in_flight, count
            )
        else:
            cost, groups = self._script(contender, url, in_flight, count)
        check(groups, self.workload, count)
        return cost

    def hosted_env(self):
        path = self.stage.folder / "examples.json"
        path.write_text(json.dumps({"examples": self.examples}))
        return {"id": Path(__file__).with_name("boxed_env.py"), "args": {"job": path}}

    def _floor(self, url, in_flight, count):
        cost, output = self.stage.measure_peer(
            PROGRAMS / "bench/floor", url + "/chat/completions", in_flight, count, self.requests
        )
        tokens, ids, logprobs = map(int, output.split())
        assert tokens >= count * self.workload.reply_tokens, "missing replies"
        assert ids == logprobs == tokens * self.workload.with_tokens, "missing tokens"
        return cost

    def _script(self, contender, url, in_flight, count):
        job = {"url": url, "redis": self.stage.redis.url, "in_flight": in_flight}
        job |= {"examples": self.examples, "sampling": self.sampling}
        job |= {"groups": count // GROUP, "group_size": GROUP}
        path = self.stage.folder / "job.json"
        path.write_text(json.dumps(job))
        script = Path(__file__).with_name(f"with_{contender}.py")
        cost, _ = self.stage.measure_peer(sys.executable, script, path)
        entries = self.stage.redis.client.xrange("groups")
        return cost, [msgpack.unpackb(fields[b"group"]) for _, fields in entries]


def rollout_count(name, in_flight, contender):
    """None where the contender does not take part."""
    if name == "bio" and contender in ("python", "hosted", "verifiers"):
        return None
    counts = VERIFIERS_ROLLOUTS_BY_IN_FLIGHT if contender == "verifiers" else ROLLOUTS_BY_IN_FLIGHT
    return counts.get(in_flight)


def summarise(costs, count):
    def median(field):
        return statistics.median(getattr(cost, field, 0) for cost in costs)

    return {
        "runs": len(costs),
        "cpu_us": median("cpu") / count * 1e6,
        "cpu_us_range": [f(cost.cpu for cost in costs) / count * 1e6 for f in (min, max)],
        "redis_us": median("redis_cpu") / count * 1e6,
        "per_second": count / median("seconds"),
        "peak_mb": median("peak_mb"),
        "worker_mb": median("worker_mb"),
        "startup_s": median("startup_cpu"),
        "missed_beats": sum(getattr(cost, "missed_beats", 0) for cost in costs),
    }


def measure(stage, name, options):
    """Returns figures by (workload, in flight, contender). Contenders take turns."""
    contest = Contest(stage, name)
    costs, spent = defaultdict(list), defaultdict(float)
    for in_flight in options.in_flight:
        cases = [
            (name, in_flight, contender)
            for contender in options.contenders
            if contender in CONTENDERS
        ]
        with stage.sim(contest.workload.reply_tokens, in_flight) as url:
            for case in cases * options.runs:
                count = rollout_count(*case)
                if count and (case in TARGET_CASES or spent[case] < ALLOWANCE_SECONDS):
                    print("Measuring", *case, file=sys.stderr)
                    start = time.monotonic()
                    costs[case].append(contest.measure(case[2], url, in_flight, count))
                    spent[case] += time.monotonic() - start
    return {case: summarise(each, rollout_count(*case)) for case, each in costs.items()}


def verdicts(figures):
    def ratio(name, peer, ours="rollq"):
        cases = [(name, 1024, contender) for contender in (ours, peer)]
        if all(case in figures for case in cases):
            yield figures[cases[0]]["cpu_us"] / figures[cases[1]]["cpu_us"]

    for name, peer, times in [
        ("tokens", "python", 3.5),
        ("tokens", "verifiers", 30),
        ("text", "python", 2.5),
    ]:
        for share in ratio(name, peer):
            measure = f"CPU, {name}, against {peer}"
            yield Verdict(measure, f"at most 1/{times}", f"1/{1 / share:.2f}", share <= 1 / times)
    for share in ratio("tokens", "verifiers", "hosted"):
        measure = "CPU, tokens, hosted against verifiers"
        yield Verdict(measure, "at most 1/5", f"1/{1 / share:.2f}", share <= 1 / 5)
    for times in ratio("tokens", "floor"):
        yield Verdict("CPU, tokens, against floor", "at most 1.15x", f"{times:.2f}x", times <= 1.15)

    usual, crowded = (figures.get(("tokens", in_flight, "rollq")) for in_flight in (1024, 10000))
    if usual and crowded:
        size, missed_beats = crowded["worker_mb"], crowded["missed_beats"]
        times = crowded["cpu_us"] / usual["cpu_us"]
        yield Verdict("10,000 in flight: worker", "under 350 MB", f"{size:.0f} MB", size < 350)
        yield Verdict("10,000 against 1,024: CPU", "at most 1.5x", f"{times:.2f}x", times <= 1.5)
        yield Verdict(
            "10,000 in flight: missed heartbeats", "none", str(missed_beats), not missed_beats
        )
