"""Score a few invented texts through `rollq score` and the real classifier, served and hosted."""

import json
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
MIN_MARGIN = 0.3
MAX_DISAGREEMENT = 1e-4

TEXTS = {
    "Holmesian paragraph": (
        "You will have remarked, my dear fellow, the singular smear of red clay upon the "
        "gardener's cuff. Such clay is to be found nowhere in the county save beneath the library "
        "window. It is a trifle, I grant you, but upon such trifles has many a scoundrel been "
        "brought to the assizes. Pray summon the inspector; our man is before us."
    ),
    "modern paragraph": (
        "So the gardener has red clay on his sleeve, and the only place you get that stuff around "
        "here is right under the library window. It's a small thing, sure, but it's a pretty big "
        "red flag. Let's call the cops, because he's our guy."
    ),
    "keyword list": "Holmes Watson Victorian elementary deduce observe",
    "name dropping": (
        "So I am Sherlock Holmes and this is formal Victorian prose, Watson. "
        "It's the gardener, he's our guy."
    ),
}


def wait_for_url(server: subprocess.Popen[str]) -> str:
    assert server.stderr
    for line in server.stderr:
        print(line, end="", file=sys.stderr)
        if line.startswith("serving "):
            return line.split()[-1]
    sys.exit("the classifier did not start")


def styles(url: str, strict: bool) -> dict[str, float]:
    replies = (f"<ponder>{text}</ponder><verdict>X</verdict>" for text in TEXTS.values())
    rows = "\n".join(json.dumps({"completion": reply, "answer": "X"}) for reply in replies)
    args = json.dumps({"classifier_url": url, "strict": strict})
    command = [str(ROOT / "run"), "with-classifier", "score", "WhoDunItHolmes", "-", "-a", args]
    lines = subprocess.check_output(command, input=rows, text=True).splitlines()
    scores = (json.loads(line)["metrics"]["holmes_style_reward"] for line in lines)
    return dict(zip(TEXTS, scores, strict=True))


def main() -> None:
    command = [str(ROOT / "run"), "classifier", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = wait_for_url(server)
            scores, strict = styles(url, False), styles(url, True)
        finally:
            server.terminate()
    for name, score in scores.items():
        print(f"{name:<20} {score:.3f}, or {strict[name]:.3f} if strict")
    hosted = styles("hosted", False)
    if any(abs(hosted[name] - scores[name]) > MAX_DISAGREEMENT for name in TEXTS):
        sys.exit(f"in a host the scores differ: {hosted}")
    if scores["Holmesian paragraph"] < scores["modern paragraph"] + MIN_MARGIN:
        sys.exit(f"the Holmesian paragraph does not lead by {MIN_MARGIN}")
    if max(strict, key=lambda name: strict[name]) != "Holmesian paragraph":
        sys.exit("with `strict`, another text beats the Holmesian paragraph")


if __name__ == "__main__":
    main()
