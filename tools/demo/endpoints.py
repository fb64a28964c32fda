"""The three things that can answer the demo's questions."""

import json
import os
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from children import Command, Failed, complete, free_port, is_listening, is_serving, say, server

ROOT = Path(__file__).resolve().parents[2]
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
INSTALL_TIMEOUT_S = 1800


@dataclass(frozen=True)
class Endpoint:
    url: str
    model: str
    caveat: str = ""
    tokens: bool = True
    max_tokens: int = 1024
    max_turns: int = 10


def first_model(url: str) -> str:
    try:
        request = urllib.request.Request(f"{url.rstrip('/')}/models")
        if key := os.environ.get("OPENAI_API_KEY", "").strip():
            request.add_unredirected_header("Authorization", f"Bearer {key}")
        with urllib.request.urlopen(request, timeout=30) as reply:
            return str(json.load(reply)["data"][0]["id"])
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise Failed(
            f"Cannot list the server's models ({error}). Check -b, which should look like "
            "http://localhost:8000/v1, or name the model with -m."
        ) from None


def users_own(url: str, model: str | None) -> Endpoint:
    # Not every server supplies token ids, and the demo should work with all of them.
    return Endpoint(url, model or first_model(url), tokens=False)


@contextmanager
def simulator(rollq: Path, logs: Path) -> Iterator[Endpoint]:
    port = free_port()
    command: Command = [rollq, "sim", "--port", str(port), "--model", "sim"]
    with server(command, logs / "sim.log", lambda: is_listening(port)):
        caveat = "The simulator calls the real tools, and then guesses."
        yield Endpoint(f"http://127.0.0.1:{port}/v1", "sim", caveat)


def install_llama_cpp(logs: Path) -> Path:
    """Returns the folder of its programs."""
    pixi, manifest = os.environ.get("ROLLQ_PIXI", "pixi"), ROOT / "pixi.toml"
    programs = ROOT / ".pixi/envs/llama/bin"
    if not programs.exists():
        say("Installing llama.cpp (about 1 GB, once)")
    try:
        command: Command = [pixi, "install", "--manifest-path", manifest, "--environment", "llama"]
        complete(command, logs / "install.log", INSTALL_TIMEOUT_S)
    except Failed as error:
        raise Failed(f"llama.cpp could not be installed ({error})") from None
    return programs


def fetch_weights(programs: Path, logs: Path) -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rollq"
    weights = cache / f"{Path(MODEL).name}-q8_0.gguf"
    if weights.exists():
        return weights
    say(f"Downloading {MODEL} (270 MB, once)")
    cache.mkdir(parents=True, exist_ok=True)
    exact, quantized = weights.with_suffix(".f32"), weights.with_suffix(".new")
    try:
        convert: Command = [programs / "python", ROOT / "tools/demo/to_gguf.py", MODEL, exact]
        complete(convert, logs / "model.log", INSTALL_TIMEOUT_S)
        quantize: Command = [programs / "llama-quantize", exact, quantized, "q8_0"]
        complete(quantize, logs / "model.log", INSTALL_TIMEOUT_S)
    except Failed as error:
        raise Failed(f"{MODEL} could not be downloaded and converted ({error})") from None
    finally:
        exact.unlink(missing_ok=True)
    return quantized.replace(weights)


@contextmanager
def small_model(logs: Path) -> Iterator[Endpoint]:
    programs = install_llama_cpp(logs)
    port = free_port()
    url = f"http://127.0.0.1:{port}/v1"
    command: Command = [programs / "llama-server", "--model", fetch_weights(programs, logs)]
    command += ["--host", "127.0.0.1", "--port", str(port), "--ctx-size", "4096"]
    command += ["--chat-template-file", Path(__file__).with_name("chat_template.jinja")]
    command += ["--parallel", "1"]  # Slots do not share cached prompts, which are the main cost.
    # conda-forge's build uses no AVX, and so decodes twice as fast without 16-bit floats.
    command += ["--flash-attn", "off", "--cache-type-k", "f32", "--cache-type-v", "f32"]
    with server(command, logs / "llama-server.log", lambda: is_serving(url)):
        caveat = (
            "A model this small imitates the tool calls that it was shown, and mostly guesses the "
            "answer.\nTo try a stronger one: ./run demo -b http://localhost:8000/v1"
        )
        yield Endpoint(url, MODEL, caveat, max_tokens=64, max_turns=3)
