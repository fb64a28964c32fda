"""A data set's rows as rollq's examples, and back. A worker need not load the data set."""

import contextlib
import functools
import json
from collections.abc import Iterator
from typing import Any

from ...interface import Json, Refused, Split
from ...seeding import same_each_time
from ...values import plain, text_message

BATCH_ROWS = 256
FIELDS = ("prompt", "answer", "info")


def _dataset(env: Any, split: Split) -> Any:
    builders = [env.build_dataset, env.build_eval_dataset]
    first, second = builders if split == "train" else reversed(builders)
    with same_each_time():
        dataset = first()
        # As in verifiers, the training rows stand in for the others, but not the reverse.
        dataset = second() if dataset is None and split == "eval" else dataset
    if dataset is None:
        raise Refused("it has only an eval_dataset, so use it with `rollq eval` or [[eval.env]]")
    return dataset


def _fields(row: Json) -> Json:
    prompt, answer, info = (plain(row.get(name)) for name in FIELDS)
    info = json.loads(info) if isinstance(info, str) and info else info
    if isinstance(prompt, str):
        prompt = [{"role": "user", "content": prompt}]
    return {
        # A column gives each message the keys of all the others.
        "prompt": [{k: v for k, v in m.items() if v is not None} for m in prompt or ()],
        "answer": ""
        if answer is None
        else answer
        if isinstance(answer, str)
        else json.dumps(answer),
        "info": info if isinstance(info, dict) else {},
    }


def _example(row: Json, split: Split, index: int) -> Json:
    example = _fields(row)
    same = [name for name in FIELDS if name in row and _is_same(row[name], example[name])]
    rest = {name: value for name, value in row.items() if name not in same}
    try:
        packed = json.dumps({"same": same, "rest": rest})
    except TypeError:  # It holds such a thing as a date or a picture.
        packed = json.dumps({"split": split, "index": index})
    return example | {"row": packed}


def _is_same(value: Any, shown: Any) -> bool:
    return type(value) is type(shown) and value == shown


def examples(env: Any, split: Split) -> Iterator[Json]:
    index = 0
    for columns in _dataset(env, split).iter(BATCH_ROWS):
        for values in zip(*columns.values(), strict=True):
            yield _example(dict(zip(columns, values, strict=True)), split, index)
            index += 1


def _key(example: Json) -> str:
    prompt = list(map(text_message, example["prompt"]))
    return json.dumps([prompt, example["answer"], example["info"]], sort_keys=True)


@functools.cache
def _packed_rows(env: Any) -> dict[str, str]:
    """A saved transcript has only FIELDS, and a reward may read any column."""
    rows: dict[str, str] = {}
    with contextlib.suppress(Refused):  # It has only an eval_dataset.
        rows |= {_key(example): example["row"] for example in examples(env, "train")}
    return rows | {_key(example): example["row"] for example in examples(env, "eval")}


def row_of(env: Any, example: Json) -> Json:
    text = example.get("row") or _packed_rows(env).get(_key(_fields(example)))
    if not text:
        return {name: example[name] for name in FIELDS} | {"example_id": 0}
    packed = json.loads(text)
    if "rest" in packed:
        return {**packed["rest"], **{name: example[name] for name in packed["same"]}}
    row: Json = _dataset(env, packed["split"])[packed["index"]]
    found = _fields(row)
    if (found["prompt"], found["answer"]) != (example["prompt"], example["answer"]):
        raise Refused(
            f"row {packed['index']} of the data set is not the one that the run was made with; "
            "give every worker the same data, and seed whatever shuffles it"
        )
    return row
