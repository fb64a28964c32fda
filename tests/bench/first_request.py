"""`rollq eval`, from the start of the process to its first chat request.

It has the default -n and -r, and each figure is the median of three times --runs. "Cached" data was
downloaded earlier, from a stand-in for the Hub. WhoDunIt's rows are generated to its sizes.
"""

import contextlib
import http.server
import json
import random
import statistics
import subprocess
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from harness import Rollq
from mock_hub import mock_hub
from stage import Verdict

CONVERTED = "refs%2Fconvert%2Fparquet"
HOLMESIAN = "formal Victorian prose, like Sherlock Holmes"


@dataclass
class DataSet:
    env: str
    json: Path
    parquet: Path  # A folder in the Hub's layout.
    on_hub: str
    note: str = ""


class Model(http.server.BaseHTTPRequestHandler):
    """Lists a model and classifies at once, and never answers a chat request."""

    def reply(self, body):
        self.send_response(200)
        self.end_headers()
        with contextlib.suppress(ConnectionError):  # The program is ended at its first request.
            self.wfile.write(json.dumps(body).encode())

    def do_GET(self):
        self.reply({"data": [{"id": "m"}]})

    def do_POST(self):
        if self.path == "/classify":
            self.rfile.read(int(self.headers["Content-Length"]))
            self.reply({"labels": [HOLMESIAN], "scores": [1]})
        else:
            self.server.arrivals.append(time.monotonic())
            with contextlib.suppress(ConnectionError):
                self.rfile.read()

    def log_message(self, *_):
        pass


def time_to_first_request(rollq, env, args):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Model) as server:
        server.arrivals = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        if env == "WhoDunItHolmes":
            args = args | {"classifier_url": f"{url}/classify"}
        start = time.monotonic()
        process = rollq.start("eval", env, "-a", json.dumps(args), "-b", f"{url}/v1", "-m", "m")
        process.wait_for(lambda: server.arrivals, "chat request")
        process.kill()
        server.shutdown()
        return min(server.arrivals) - start


def write_rows(rows, folder, parquet_path):
    """As test.jsonl, and as Parquet under hub/."""
    lines, parquet = folder / "test.jsonl", folder / "hub" / parquet_path
    parquet.parent.mkdir(parents=True)
    lines.write_text("".join(json.dumps(row) + "\n" for row in rows))
    subprocess.run(["duckdb", "-c", f"COPY (FROM '{lines}') TO '{parquet}'"], check=True)
    return lines, folder / "hub"


def stories():
    """WhoDunIt's test split has 80 stories. Over half are short, and the rest are novels of up to
    1.1 million characters. The first five are near the mean. As in its short stories, a line has
    about 50 characters, and one character in 100 is a quotation mark."""
    rng = random.Random(0)
    ends = [*" " * 17, "\n", "\n", "” "]
    words = [f"{rng.getrandbits(16):x}{end}" for end in ends for _ in range(250)]
    for n, size in enumerate([45_000, 400_000] * 35 + [45_000] * 9 + [1_120_000]):
        text = "".join(rng.choices(words, k=size // 4))[:size]
        yield {"title": f"Case {n}", "author": "-", "culprit_ids": "['a b']", "text": text}


def data_sets(stage):
    """The Hub's files of ContractNLI and WhoDunIt are not among the test data, and are made."""
    made = write_rows(stories(), stage.folder / "whodunit", "default/test/0000.parquet")
    yield DataSet("WhoDunItHolmes", *made, f"kjgpta/WhoDunIt/resolve/{CONVERTED}", "generated rows")
    if not (arc := stage.data("arc")):
        return
    revision = "210d026faf9955653af8916fad021475a3f00453"
    yield DataSet("ai2-arc", arc, arc / "hub-parquet", f"allenai/ai2_arc/resolve/{revision}")

    nli = stage.data("contract-nli")
    args = json.dumps({"data": str(nli)})
    shown = stage.rollq("env", "show", "contract-nli-env", "--split", "eval", "-a", args).stdout
    pairs = (json.loads(line)["info"] | {"label": 1} for line in shown.split("\n") if line)
    _, hub = write_rows(pairs, stage.folder / "nli", "contractnli_a/test/0000.parquet")
    yield DataSet("contract-nli-env", nli, hub, f"kiddothe2b/contract-nli/resolve/{CONVERTED}")

    scifact, papers = stage.data("scifact"), stage.data("pubmedqa")
    hub = scifact / "parquet-converted"
    yield DataSet("OpenMed_SciFact", scifact, hub, f"allenai/scifact/resolve/{CONVERTED}")
    yield DataSet("bio-search-l2", papers, papers / "hub-parquet", "qiaojin/PubMedQA/resolve/main")


def measure(rollq, hub, data, runs):
    def median_ms(args):
        times = [time_to_first_request(rollq, data.env, args) for _ in range(3 * runs)]
        return 1000 * statistics.median(times)

    for file in data.parquet.rglob("*.parquet"):
        path = f"/datasets/{data.on_hub}/{file.relative_to(data.parquet)}"
        hub.routes[path] = (200, {}, file.read_bytes())
    time_to_first_request(rollq, data.env, {})
    hub.routes.clear()

    cached = median_ms({})
    local, parquet = (median_ms({"data": str(path)}) for path in (data.json, data.parquet))
    return Verdict(
        f"rollq eval {data.env}{f' ({data.note})' if data.note else ''}: first request",
        "under 100 ms",
        f"{cached:.0f} ms cached, {local:.0f} from JSON ({parquet:.0f} from Parquet)",
        max(cached, local) < 100,
    )


def verdicts(stage, runs):
    """A local Parquet file goes through duckdb at every start, so it is shown but not judged."""
    scratch = stage.folder / "first-request"
    scratch.mkdir()
    with mock_hub() as hub, contextlib.closing(Rollq(scratch, scratch)) as rollq:
        rollq.env |= {"HF_ENDPOINT": hub.url, "no_proxy": "*"}
        for data in data_sets(stage):
            yield measure(rollq, hub, data, runs)
    if not stage.data("arc"):
        yield Verdict("rollq eval, the others", "under 100 ms", "ROLLQ_TEST_DATA is not set", None)
