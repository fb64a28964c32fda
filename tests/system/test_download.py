"""Downloads, from a local server with the Hub's URL layout."""

import json
import subprocess
from hashlib import sha256
from pathlib import Path

import pytest

from env_commands import jsonl, refusal, show
from harness import free_port
from mock_hub import RESET, mock_hub
from pipeline import Run

BODY = b'{"n":1}\n{"n":2}\n'
FILE = ("owner/set", "main", "a b/rows.jsonl")
URL = "/datasets/owner/set/resolve/main/a%20b/rows.jsonl"
TOKEN = "hf_not_a_real_token"


@pytest.fixture
def hub(rollq):
    with mock_hub() as server:
        rollq.env |= {"HF_ENDPOINT": server.url + "/", "HF_TOKEN": TOKEN, "no_proxy": "*"}
        yield server


@pytest.fixture
def mirror():
    with mock_hub() as server:
        yield server


def fetch(rollq, *file, env=None):
    return rollq.start_program(rollq.binary.parent / "tests/programs/read_rows", *file, env=env)


def output(process):
    process.wait()
    return process.out.encode()


def cached(rollq):
    files = Path(rollq.env["XDG_CACHE_HOME"]).rglob("*")
    return [path.name for path in files if path.is_file() and path.suffix != ".lock"]


def test_a_file_is_downloaded_once_and_the_token_stays_with_its_server(rollq, hub, mirror):
    hub.routes[URL] = (307, {"Location": "/moved"}, b"")
    hub.routes["/moved"] = (302, {"Location": f"{mirror.url}/blob"}, b"")
    mirror.routes["/blob"] = (200, {}, BODY)
    for _ in range(2):
        assert output(fetch(rollq, *FILE, sha256(BODY).hexdigest())) == BODY
    assert hub.requests == [(URL, f"Bearer {TOKEN}"), ("/moved", f"Bearer {TOKEN}")]
    assert mirror.requests == [("/blob", None)]


def test_parquet_is_cached_as_json_lines(rollq, hub, tmp_path):
    sql = "COPY (SELECT range AS n FROM range(1, 3)) TO 'a.parquet'"
    subprocess.run(["duckdb", "-c", sql], cwd=tmp_path, check=True)
    url = "/datasets/owner/set/resolve/refs%2Fconvert%2Fparquet/train/0000.parquet"
    hub.routes[url] = (200, {}, (tmp_path / "a.parquet").read_bytes())
    assert output(fetch(rollq, "owner/set", "refs/convert/parquet", "train/0000.parquet")) == BODY
    assert cached(rollq) == ["0000.parquet.jsonl"]


@pytest.mark.parametrize(
    "reply, cause",
    [
        ((404, {}, b""), "HTTP 404"),
        ((401, {}, b""), "needs HF_TOKEN"),
        ((200, {}, BODY + b"\n"), "SHA-256"),
        ((200, {"Content-Length": 1 << 40}, BODY), "limit of 16 GiB"),
        ((200, {"Content-Type": "text/html"}, b"<p>"), "web page"),
        ((302, {"Location": URL}, b""), "redirects"),
    ],
)
def test_a_failed_download_names_data_and_caches_nothing(rollq, hub, reply, cause):
    hub.routes[URL] = reply
    process = fetch(rollq, *FILE, sha256(BODY).hexdigest())
    process.wait(status=1)
    assert cause in process.log and "`data`" in process.log and TOKEN not in process.log
    assert not process.out and not cached(rollq) and "trying again" not in process.log


CUT_SHORT = (200, {"Content-Length": 999}, b"x" * 99)


@pytest.mark.parametrize(
    "fault, pause",
    [
        ((503, {}, b"busy"), 0.25),
        ((429, {"Retry-After": 1}, b""), 1),
        ((429, {"RateLimit": '"api";r=0;t=0'}, b""), 1),
        ((429, {"RateLimit": '"api";r=9;t=55'}, b""), 0.25),
        (RESET, 0.25),
        (CUT_SHORT, 0.25),
    ],
)
def test_a_passing_failure_is_tried_again_from_the_start(rollq, hub, fault, pause):
    hub.faults, hub.routes[URL] = [fault], (200, {}, BODY)
    process = fetch(rollq, *FILE, sha256(BODY).hexdigest())
    assert output(process) == BODY
    assert f"trying again in {pause} s" in process.log and len(hub.requests) == 2


@pytest.mark.parametrize("seconds, pause", [(55, 56), (10**30, 301)])
def test_the_wait_for_the_hubs_quota_is_honoured_up_to_a_limit(rollq, hub, seconds, pause):
    hub.routes[URL] = (429, {"ratelimit": f'"resolvers"; r=0; t={seconds}'}, b"")
    process = fetch(rollq, *FILE)
    process.wait_for_log(f"trying again in {pause} s")
    process.kill()


def test_a_login_is_found_where_the_hubs_client_keeps_it(rollq, hub, tmp_path):
    cache = Path(rollq.env["XDG_CACHE_HOME"])
    files = {
        "cache": cache / "huggingface/token",
        "home": tmp_path / "token",
        "own": tmp_path / "t",
    }
    for token, path in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{token}\n")
    for variables, sent in [
        ({"HF_TOKEN": ""}, "Bearer cache"),
        ({"HF_HOME": str(tmp_path)}, "Bearer home"),
        ({"HF_TOKEN_PATH": "~/t", "HOME": str(tmp_path)}, "Bearer own"),
        ({"HF_HUB_DISABLE_IMPLICIT_TOKEN": "1"}, None),
        ({"HF_TOKEN": TOKEN, "HF_HUB_DISABLE_IMPLICIT_TOKEN": "0"}, f"Bearer {TOKEN}"),
    ]:
        rollq.env |= variables
        fetch(rollq, *FILE).wait(status=1)
        assert hub.requests.pop() == (URL, sent)


@pytest.mark.parametrize("status", [401, 403])
def test_an_expired_login_does_not_block_public_data(rollq, hub, tmp_path, status):
    (tmp_path / "token").write_text("old")
    hub.faults, hub.routes[URL] = [(status, {}, b"")], (200, {}, BODY)
    assert output(fetch(rollq, *FILE, env={"HF_TOKEN": "", "HF_HOME": str(tmp_path)})) == BODY
    assert hub.requests == [(URL, "Bearer old"), (URL, None)]


def story(number):
    return {"title": f"{number}", "text": "A tale.", "culprit_ids": [f"Ann {number}"]}


def culprits(rollq, **args):
    return [example["answer"] for example in show(rollq, "WhoDunItHolmes", **args)]


def write_story(path, number):
    path.parent.mkdir(parents=True, exist_ok=True)
    copy = f"COPY (FROM read_json('/dev/stdin')) TO '{path}'"
    subprocess.run(["duckdb", "-c", copy], input=jsonl([story(number)]), text=True, check=True)
    return path


def serve_two_shards(hub, folder):
    """Returns the reply for the first."""
    url = "/datasets/kjgpta/WhoDunIt/resolve/refs%2Fconvert%2Fparquet/default/train"
    for n in range(2):
        body = write_story(folder / "a.parquet", n).read_bytes()
        hub.routes[f"{url}/000{n}.parquet"] = (200, {}, body)
    return hub.routes[f"{url}/0000.parquet"]


def shards_asked(hub):
    return [int(path[-12:-8]) for path, _ in hub.requests]


def test_every_converted_shard_is_downloaded_once_even_after_a_failure(rollq, hub, tmp_path):
    statuses = (400, 401, 403)
    hub.faults = [serve_two_shards(hub, tmp_path), *((status, {}, b"") for status in statuses)]
    for status in statuses:
        log = rollq("env", "show", "WhoDunItHolmes", status=1).stderr
        assert f"0001.parquet: HTTP {status}" in log
    for _ in range(2):
        assert culprits(rollq) == ["Ann 0", "Ann 1"]
    assert shards_asked(hub) == [0, 1, 1, 1, 1, 2]


def test_a_released_cache_serves_offline_and_is_completed_later(rollq, released, hub, tmp_path):
    serve_two_shards(hub, tmp_path)
    released.env |= rollq.env
    assert culprits(released) == ["Ann 0"]
    rollq.env["HF_ENDPOINT"] = f"http://127.0.0.1:{free_port()}"
    offline = rollq("env", "show", "WhoDunItHolmes")
    assert "Ann 0" in offline.stdout and "may not be all" in offline.stderr
    rollq.env["HF_ENDPOINT"] = hub.url
    for _ in range(2):
        assert culprits(rollq) == ["Ann 0", "Ann 1"]
    assert shards_asked(hub) == [0, 1, 2]


def test_a_released_run_keeps_its_one_shard_until_it_is_amended(
    rollq, released, redis_server, start_model
):
    first, second = (write_story(rollq.cwd / f"d/default/train/000{n}.parquet", n) for n in (0, 1))
    model = start_model(lambda body, headers: "Ann")
    env = {"id": "WhoDunItHolmes", "args": {"data": "d", "style": False}}

    def complete(program, steps, *flags, status=0):
        run = Run(program, redis_server.url, model.url, env=[env], batch_size=4, max_steps=steps)
        log = run.complete(*flags, status=status).stderr
        return log, {entry["group"]["example"] for entry in run.groups(steps)}

    assert complete(released, 1)[1] == {0}
    log, examples = complete(rollq, 2)
    assert examples == {0} and "pass --amend to use all" in log
    second.write_text("not Parquet")
    assert complete(rollq, 3)[1] == {0}
    write_story(second, 1)
    write_story(first, 2)
    assert "cannot be resumed" in complete(rollq, 4, status=2)[0]
    assert complete(rollq, 4, "--amend")[1] == {0, 1}


@pytest.mark.parametrize("name", ["train.jsonl", "stories.jsonl"])
def test_a_shard_with_a_hash_in_its_name_is_the_last_choice(rollq, name):
    write_story(rollq.cwd / "d/data/train-00000-of-00001-f0.parquet", 0)
    (rollq.cwd / "d" / name).write_text(jsonl([story(1)]))
    assert culprits(rollq, data="d") == ["Ann 1"]


@pytest.mark.parametrize(
    "name", ["data/train-0000%d-of-00003-f%d.parquet", "default/train/000%d.parquet"]
)
def test_every_shard_in_a_folder_is_read_in_order(rollq, name):
    paths = [rollq.cwd / "a[1]" / name.replace("%d", str(n)) for n in range(3)]
    paths[0].parent.mkdir(parents=True)
    select = "SELECT 't' AS title, 'A tale.' AS text, 'Ann %d' AS culprit_ids"
    sql = ";".join(f"COPY ({select % n}) TO '{path}'" for n, path in enumerate(paths))
    subprocess.run(["duckdb", "-c", sql], check=True)
    assert culprits(rollq, data="a[1]") == ["Ann 0", "Ann 1", "Ann 2"]
    assert culprits(rollq, data=paths[0]) == ["Ann 0"]
    if "-of-" in name:
        paths[1].unlink()
        assert "train-00001-of-00003 is missing" in refusal(rollq, "WhoDunItHolmes", data="a[1]")


def test_the_fourth_failure_is_final(rollq, hub):
    hub.routes[URL] = CUT_SHORT
    process = fetch(rollq, *FILE)
    process.wait(status=1)
    assert "partial file; try again, or set the argument `data`" in process.log
    assert len(hub.requests) == 4 and not cached(rollq)


def test_a_waiting_process_takes_over_from_a_killed_one_and_serves_the_rest(rollq, hub):
    hub.routes[URL] = (200, {}, BODY)
    hub.may_finish.clear()
    first = fetch(rollq, *FILE)
    first.wait_for_log("[#####...............]")
    others = [fetch(rollq, *FILE) for _ in range(3)]
    for process in others:
        process.wait_for_log("waiting for another process")
    first.kill()
    hub.may_finish.set()
    assert [output(process) for process in others] == [BODY] * 3
    assert len(hub.requests) == 2 and cached(rollq) == ["rows.jsonl"]


def test_bad_names_and_variables_are_refused_before_any_request(rollq, hub):
    for file, env, cause in [
        (("owner/set", "main", "../rows.jsonl"), {}, "not a name on the Hub"),
        (FILE, {"HF_TOKEN": "a\nb"}, "HF_TOKEN"),
        (FILE, {"HF_ENDPOINT": "not a url"}, "HF_ENDPOINT"),
    ]:
        process = fetch(rollq, *file, env=env)
        process.wait(status=2)
        assert cause in process.log
    assert not hub.requests


def test_bio_search_downloads_its_pinned_file(rollq, hub, shared):
    path = "pqa_labeled/train-00000-of-00001.parquet"
    local = shared / "data/pubmedqa/hub-parquet" / path
    assert "`data`" in rollq("env", "show", "bio-search-l2", status=1).stderr
    hub.routes[f"/datasets/qiaojin/PubMedQA/resolve/main/{path}"] = (200, {}, local.read_bytes())
    expected = rollq("env", "show", "bio-search-l2", "-a", json.dumps({"data": str(local)})).stdout
    assert rollq("env", "show", "bio-search-l2").stdout == expected
