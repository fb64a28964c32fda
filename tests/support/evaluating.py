"""`rollq eval` on a tiny data set whose answers are all A, and the files that it saves."""

import json

RIGHT, WRONG = r"\boxed{A}", r"\boxed{B}"


def always_right(body, headers):
    return RIGHT


def write_questions(folder, count=6, word="Question"):
    choices = {"text": ["this", "that"], "label": ["A", "B"]}
    rows = [
        {"id": f"q{i}", "question": f"{word} #{i}#", "choices": choices, "answerKey": "A"}
        for i in range(count)
    ]
    (folder / "questions.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def example_of(body):
    """None for the health probe."""
    parts = body["messages"][-1]["content"].split("#")
    return int(parts[1]) if len(parts) > 1 else None


def eval_command(rollq, model, *flags):
    """With `model` None, the flags or the environment must name the server."""
    if not (rollq.cwd / "questions.jsonl").exists():
        write_questions(rollq.cwd)
    server = ["-b", model.url] if model else []
    return ["eval", "ai2-arc", "-a", '{"data": "questions.jsonl"}', *server, *flags]


def evaluate(rollq, model, *flags, **options):
    return rollq(*eval_command(rollq, model, *flags), **options)


def saved_folder(rollq):
    (folder,) = rollq.cwd.glob("outputs/evals/*/*")
    return folder


def saved_rows(rollq):
    text = (saved_folder(rollq) / "results.jsonl").read_text()
    return [json.loads(line) for line in text.splitlines()]


def saved_metadata(rollq):
    return json.loads((saved_folder(rollq) / "metadata.json").read_text())


def count_saved(rollq):
    return sum(p.read_text().count("\n") for p in rollq.cwd.glob("outputs/*/*/*/results.jsonl"))
