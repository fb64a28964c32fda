"""Holmes's style reward, against the real server with a stand-in for the model."""

import json
import urllib.error
import urllib.request

import pytest

from env_commands import classifier_server, score, stand_in_classifier
from harness import free_port


def pondering(*texts):
    return [f"<ponder>{text}</ponder><verdict>X</verdict>" for text in texts]


def in_columns(query, confidence):
    return {"labels": query.labels[::-1], "scores": [1 - confidence, confidence]}


def in_rows(query, confidence):
    return [{"label": query.labels[1], "score": 0}, {"label": query.labels[0], "score": confidence}]


@pytest.mark.parametrize("form", [in_columns, in_rows])
def test_style_is_the_confidence_in_the_pondering(rollq, form):
    texts = []

    def classify(query):
        assert "Holmes" in query.labels[0]
        texts.append(query.text)
        return form(query, 0.75)

    with stand_in_classifier(classify) as url:
        replies = pondering('"Ha!"\n{}', "", "é" * 200_000)
        results = score(rollq, "WhoDunItHolmes", replies, {"answer": "X"}, classifier_url=url)
    assert [r["metrics"]["holmes_style_reward"] for r in results] == [0.75, 0, 0.75]
    assert results[0]["reward"] == pytest.approx(2.5 + 0.4 + 0.6 * 0.75)
    assert texts[1:] == ['"Ha!"\n{}', "é" * 4096]


def test_strict_style_pays_for_neither_a_list_of_words_nor_a_famous_name(rollq):
    texts = []

    def classify(query):
        texts.append(query.text)
        return in_columns(query, 0.75)

    keywords = "Holmes Watson Victorian elementary deduce observe"
    sentence = "I am SherlockHolmes, and in formal prose I formally accuse the café's owner."
    replies = pondering(keywords, f"{keywords} the the the the", sentence)
    with stand_in_classifier(classify) as url:

        def styles(**args):
            lines = score(rollq, "WhoDunItHolmes", replies, {"answer": "X"}, **args)
            return [line["metrics"]["holmes_style_reward"] for line in lines]

        assert styles(classifier_url=url) == [0.75] * 3 and texts[-1] == sentence
        assert styles(classifier_url=url, strict=True) == [0, 0, 0.75]
    assert texts[-1] == "I am , and in   I formally accuse the café's owner."


def test_a_failing_classifier_is_retried_and_never_scores_zero(rollq):
    texts = []

    def classify(query):
        texts.append(query.text)
        if query.text == "down" or (query.text == "flaky" and texts.count("flaky") == 1):
            raise classifier_server.Refusal("busy", classifier_server.HTTPStatus(503))
        return in_columns(query, {"nan": float("nan"), "high": 1.5}.get(query.text, 0.5))

    with stand_in_classifier(classify) as url:
        replies = pondering("down", "nan", "high", "flaky")
        *failed, recovered = score(
            rollq, "WhoDunItHolmes", replies, {"answer": "X"}, status=1, classifier_url=url
        )
    assert [(r["reward"], url in r["error"]) for r in failed] == [(None, True)] * 3
    assert recovered["metrics"]["holmes_style_reward"] == 0.5
    assert (texts.count("down"), texts.count("nan")) == (4, 2)


def test_with_no_classifier_the_environment_says_how_to_start_one(rollq):
    args = json.dumps({"data": "sample", "classifier_url": f"http://127.0.0.1:{free_port()}"})
    result = rollq("env", "check", "WhoDunItHolmes", "-a", args, status=2)
    assert "./run classifier" in result.stderr and "`style`" in result.stderr


@pytest.mark.parametrize(
    "text, parameters, message",
    [
        ("", {}, "`inputs`"),
        ("x", {"candidate_labels": ["a"] * 11}, "1 to 10"),
        ("x", {"candidate_labels": ["a" * 201]}, "1 to 200"),
        ("x", {"hypothesis_template": "{} {:>99}"}, "no other braces"),
    ],
)
def test_the_server_refuses_a_query_out_of_bounds(text, parameters, message):
    body = json.dumps({"inputs": text, "parameters": {"candidate_labels": ["a"]} | parameters})
    with stand_in_classifier(lambda query: {}) as url, pytest.raises(urllib.error.HTTPError) as e:
        urllib.request.urlopen(url, body.encode())
    assert e.value.status == 400 and message in json.load(e.value)["error"]


def test_the_server_refuses_a_large_body_unread():
    with stand_in_classifier(lambda query: {}) as url, pytest.raises(urllib.error.HTTPError) as e:
        urllib.request.urlopen(urllib.request.Request(url, b"", {"Content-Length": "999999"}))
    assert e.value.status == 413
