"""The status page, in Chromium."""

import itertools

import pytest

from browser import CHROMIUM, Browser
from mock_model import completion, error, tool_call
from pipeline import SAMPLE, Run, numbered_env, question_number
from trouble import RIGHT, WRONG
from watching import Site

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")

HOSTILE = '"></div><img src=x onerror="window.hit=1"><script>window.hit=1</script>\0\u202e&amp;'


@pytest.fixture
def browser(tmp_path_factory):
    tab = Browser(tmp_path_factory.mktemp("chromium"))
    yield tab
    tab.close()
    assert tab.problems == []


def visit(browser, run, *flags, **options):
    site = Site()
    broker = run.start_broker("--stay", *site.flags, *flags, **options)
    site.wait_until_ready()
    browser.open(site.url)
    return site, broker


def test_the_page_follows_a_run_and_names_each_wait(browser, rollq, redis_server, start_sim):
    sim = start_sim()
    run = Run(rollq, redis_server.url, sim.url, max_steps=9, eval={"interval": 2})
    site, broker = visit(browser, run)
    browser.wait_for(
        "#state", f"Waiting for workersStart one with rollq worker --broker {run.address}"
    )

    worker = run.start_worker("-c", 32)
    browser.wait_for("#state", "HSET rollq:{test}:policy version 1")
    browser.wait_for("#position", "2 of 9 steps")
    browser.wait_for("#workers tbody tr", f"/{worker.pid}/")
    browser.wait_for("#endpoints tbody tr", " ms")
    browser.wait_for("#endpoints tbody tr:has(.meter)", "0 / ")
    browser.wait_for("#evaluation-reward circle")
    mean = sum(sum(entry["rewards"]) for entry in run.groups(2)) / 8
    browser.wait_for("#training-reward .legend", f"ai2-arc{mean:.3f}")
    for width in (1360, 360):
        browser.resize(width, 800)
        assert browser.evaluate("document.documentElement.scrollWidth") <= width

    sim.kill()
    run.announce(1)
    browser.wait_for("#state", "Waiting for inference")
    browser.wait_for("#endpoints .badge", "unreachable")
    redis_server.kill()
    browser.wait_for("#state", "Waiting for Redis")
    broker.stop()
    browser.wait_for("#link", "Disconnected")
    assert all(url.startswith(site.url) for url in browser.requests)


def test_the_page_shows_how_full_each_replica_is_and_what_sets_the_pace(
    browser, rollq, redis_server, start_sim
):
    sim = start_sim("--tokens", 500_000, "--slots", 8)
    run = Run(rollq, redis_server.url, sim.url, max_steps=100)
    visit(browser, run, "--no-trainer")
    run.start_worker("-c", 4)
    browser.wait_for("#state", "The workers set the pace")
    run.start_worker()
    browser.wait_for("#state", "The inference servers are full")
    browser.wait_for("#endpoints tbody tr", " / 100%")
    browser.wait_for("#endpoints td[title^='8 running']")


def test_hostile_text_stays_text_in_transcripts_behind_the_token(
    browser, rollq, redis_server, start_model
):
    refusals = [error(400, HOSTILE)]

    def answer(body, headers):
        if body["messages"][-1]["role"] != "tool":
            return tool_call(HOSTILE, HOSTILE) | {"reasoning_content": HOSTILE}
        return refusals.pop() if refusals else HOSTILE

    name = "<b>env</b>"
    env = SAMPLE | {"id": "bio-search-l2", "name": name}
    run = Run(rollq, redis_server.url, start_model(answer).url, env=[env], model="<i>m</i>")
    _, broker = visit(browser, run, "--no-trainer", env={"ROLLQ_HTTP_TOKEN": "sésame"})
    run.start_worker("-c", 1).wait()
    browser.wait_for("#state", "The run is complete")
    browser.wait_for("#failures p", "needs the token")

    browser.click("#groups a[href='#groups/3-3']")
    browser.wait_for("#viewer", "Transcripts need a token")
    browser.enter("wrong")
    browser.wait_for("#viewer", "That is not the token")
    browser.enter("sésame")
    browser.wait_for("#viewer .note", name)
    for part in (".reasoning .text", ".call b", ".call .text", ".speech .text"):
        assert browser.texts(f".rollout {part}") == [HOSTILE, HOSTILE]
    rollouts = run.groups(3)[3]["group"]["rollouts"]
    assert browser.texts(".result .text") == [r["completion"][1]["content"] for r in rollouts]
    assert browser.texts(".components span[title]") == [m for r in rollouts for m in r["metrics"]]
    left, right = browser.evaluate(
        "[...document.querySelectorAll('.rollout')].map((e) => [e.offsetLeft, e.offsetTop])"
    )
    assert (left[0] < right[0], left[1]) == (True, right[1])

    browser.wait_for("#failures p", "<script>window.hit=1</script>")
    assert browser.texts("#model") == ["<i>m</i>"]
    assert browser.texts("main img, dialog img, body script") == []
    assert browser.evaluate("window.hit") is None
    assert not any("same" in url for url in browser.requests)
    broker.stop()


def test_the_page_shows_findings_and_series_and_finds_transcripts(
    browser, rollq, redis_server, start_model
):
    turns = itertools.count()

    def answer(body, headers):
        number, turn = question_number(body["messages"]), next(turns)
        if number == 3 and turn % 2:
            return error(400, HOSTILE)
        if number is not None and number % 2 == 0:
            return completion(body, f"{HOSTILE} cut {number}", "length") if turn % 2 else RIGHT
        return WRONG

    run = Run(rollq, redis_server.url, start_model(answer).url, env=[numbered_env(rollq.cwd, 8)])
    run.configure(max_steps=20, buffer={"online_difficulty_filtering": True})
    visit(browser, run, "--no-trainer")
    run.start_worker("-c", 1)
    browser.wait_for("#state", "The run is complete")
    browser.wait_for("#findings li", "rollouts are cut off")
    browser.wait_for("#series option", "truncated")
    browser.wait_for("#series .legend", "ai2-arc")
    assert browser.evaluate("document.querySelector('#search [name=env]').value") == ""

    def search(**fields):
        settings = "".join(
            f"form.elements.{name}.value = {value!r};" for name, value in fields.items()
        )
        form = "const form = document.querySelector('#search form'); form.reset();"
        browser.evaluate(f"{{{form} {settings} form.requestSubmit()}}")

    search(step="2", stop="max_tokens", env="ai2-arc")
    browser.wait_for("#search .note", "4 groups")
    assert set(browser.texts("#search tbody a")) == {"train 2"}
    search(stop="timeout")
    browser.wait_for("#search .rows", "No group fits")
    search(lowest="1")
    browser.wait_for("#search .note", "32 groups")
    browser.click("#search button[name=older]")
    browser.wait_for("#search .note", "64 groups")
    search(stream="filtered")
    browser.wait_for("#search tbody", "all wrong")
    browser.click("#search tbody a")
    browser.wait_for("#viewer-title", "Filtered group")
    browser.wait_for("#viewer .rollout", WRONG)
    browser.click("#viewer form button")
    search(stream="failures")
    browser.wait_for("#search tbody", "HTTP 400")
    browser.click("#search tbody a")
    browser.wait_for("#viewer .note", "failed")
    assert browser.evaluate("window.hit") is None
