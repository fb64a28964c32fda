"""Rows and word lists in the layouts of those that public environments would download."""

import json

NAMES = ["AdaZuse", "KurtBoole", "EmmyChurch", "AlanDedekind", "SofiaEuler", "NielsFermat"]
WORDS = ["apple", "river", "stone", "cloud", "plant", "grape"]
ROWS = 1000  # math_group takes as many.


def write_rows(folder, name, rows, splits=("train",), config="default"):
    """`datasets` reads a folder of the data set's name in place of the Hub."""
    (folder / name).mkdir(parents=True)
    (folder / name / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    files = [{"split": split, "path": "rows.jsonl"} for split in splits]
    card = json.dumps({"configs": [{"config_name": config, "data_files": files}]})
    (folder / name / "README.md").write_text(f"---\n{card}\n---\n")


def write_word_lists(folder):
    tagger = "averaged_perceptron_tagger_eng"
    files = dict.fromkeys(["corpora/words/en", "corpora/words/en-basic"], "\n".join(WORDS))
    parts = {"weights": {}, "tagdict": dict.fromkeys(WORDS, "NN"), "classes": ["NN"]}
    files |= {f"taggers/{tagger}/{tagger}.{part}.json": json.dumps(v) for part, v in parts.items()}
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)


def write_data(folder):
    """Returns the variables for programs that run in `folder`."""
    sums = [(f"What is {n} + {n}?", 2 * n) for n in range(ROWS)]
    rows = [{"question": question, "answer": f"#### {total}"} for question, total in sums]
    write_rows(folder, "openai/gsm8k", rows, ("train", "test"), "main")
    rows = [{"problem": question, "solution": f"\\boxed{{{total}}}"} for question, total in sums]
    write_rows(folder, "chiayewken/competition_math", rows)
    rows = [{"names": (NAMES[n:] + NAMES[:n]) + [f"{name}s" for name in NAMES]} for n in range(6)]
    write_rows(folder, "kalomaze/alphabetic-arxiv-authors-it1", rows * 8)
    write_rows(
        folder, "PrimeIntellect/Reverse-Text-RL", [{"prompt": f"The {w} is here"} for w in WORDS]
    )
    rows = [{"text": f"You {word}!", "toxicity": len(set(word)) % 2} for word in WORDS * 10]
    write_rows(folder, "google/civil_comments", rows)
    write_word_lists(folder / "nltk_data")
    (folder / "site").mkdir()
    offline = dict.fromkeys(["HF_HUB_OFFLINE", "HF_DATASETS_OFFLINE"], 1)
    return offline | {"HF_HOME": folder / "hf", "NLTK_DATA": folder / "nltk_data"}


def keep_nltk_offline(folder):
    """NLTK asks for its index even when it has the data. `folder`/site must be on PYTHONPATH."""
    code = "import nltk; nltk.download = lambda *names, **options: True"
    (folder / "site/sitecustomize.py").write_text(code)
