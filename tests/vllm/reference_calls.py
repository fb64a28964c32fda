"""Asks reference.py, in vLLM's Python."""

import json
import os
import subprocess
from pathlib import Path

TOLERANCE = 1e-3


def reference(function, *arguments):
    script = [os.environ["ROLLQ_VLLM_PYTHON"], Path(__file__).with_name("reference.py"), function]
    return json.loads(subprocess.check_output([*script, json.dumps(arguments, default=str)]))


def ids_of(segment):
    return list(memoryview(segment["token_ids"]).cast("I"))


def errors(weights, segments):
    """For each segment, how far each sampled token's logprob is from transformers'."""
    expected = reference("logprobs", weights, list(map(ids_of, segments)))
    return [
        [
            abs(ours - theirs)
            for ours, theirs, is_sampled in zip(
                memoryview(s["logprobs"]).cast("f")[1:], row, s["mask"][1:], strict=True
            )
            if is_sampled
        ]
        for s, row in zip(segments, expected, strict=True)
    ]
