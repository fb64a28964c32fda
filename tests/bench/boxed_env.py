"""The verifiers environment that both verifiers and rollq's hosts run."""

import json
from pathlib import Path

import verifiers as vf
from datasets import Dataset

parser = vf.Parser(extract_fn=vf.extract_boxed_answer)


def correct(completion, answer):
    return float(parser.parse_answer(completion) == answer)


def load_environment(job):
    examples = json.loads(Path(job).read_text())["examples"]
    rubric = vf.Rubric([correct], parser=parser)
    return vf.SingleTurnEnv(dataset=Dataset.from_list(examples), parser=parser, rubric=rubric)
