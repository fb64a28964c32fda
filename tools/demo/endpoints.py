"""The three things that can answer the demo's questions."""

import json
import os
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from children import Command, Failed, free_port, is_listening, is_serving, server

from .stages import announce, complete

ROOT = Path(__file__).resolve().parents[2]
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROGRAMS = ROOT / ".pixi/envs/llama/bin"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rollq"
WEIGHTS = CACHE / f"{Path(MODEL).name}-q8_0.gguf"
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
    model = model or first_model(url)
    announce("model", f"{model}, on your server")
    # Not every server supplies token ids, and the demo should work with all of them.
    return Endpoint(url, model, tokens=False)


@contextmanager
def simulator(rollq: Path, logs: Path) -> Iterator[Endpoint]:
    port = free_port()
    command: Command = [rollq, "sim", "--port", str(port), "--model", "sim"]
    with server(command, logs / "sim.log", lambda: is_listening(port)):
        caveat = "The simulator calls the real tools, and then guesses."
        yield Endpoint(f"http://127.0.0.1:{port}/v1", "sim", caveat)


def install_llama_cpp(logs: Path) -> None:
    pixi, manifest = os.environ.get("ROLLQ_PIXI", "pixi"), ROOT / "pixi.toml"
    command: Command = [pixi, "install", "--manifest-path", manifest, "--environment", "llama"]
    complete(command, logs / "install.log", INSTALL_TIMEOUT_S, "llama.cpp could not be installed")


def fetch_weights(logs: Path) -> None:
    CACHE.mkdir(parents=True, exist_ok=True)
    exact, quantized = WEIGHTS.with_suffix(".f32"), WEIGHTS.with_suffix(".new")
    log = logs / "model.log"
    try:
        convert: Command = [PROGRAMS / "python", ROOT / "tools/demo/to_gguf.py", MODEL, exact]
        complete(convert, log, INSTALL_TIMEOUT_S, "The model could not be downloaded")
        quantize: Command = [PROGRAMS / "llama-quantize", exact, quantized, "q8_0"]
        complete(quantize, log, INSTALL_TIMEOUT_S, "The model could not be converted")
    finally:
        exact.unlink(missing_ok=True)
    quantized.replace(WEIGHTS)


@contextmanager
def small_model(logs: Path) -> Iterator[Endpoint]:
    missing_mb = (0 if PROGRAMS.exists() else 1000) + (0 if WEIGHTS.exists() else 270)
    fetching = f" (fetching about {missing_mb:,} MB, once)" if missing_mb else ""
    announce("model", f"{MODEL} under llama.cpp{fetching}")
    install_llama_cpp(logs)
    if not WEIGHTS.exists():
        fetch_weights(logs)
    port = free_port()
    url = f"http://127.0.0.1:{port}/v1"
    command: Command = [PROGRAMS / "llama-server", "--model", WEIGHTS]
    command += ["--host", "127.0.0.1", "--port", str(port), "--ctx-size", "4096"]
    command += ["--chat-template-file", Path(__file__).with_name("chat_template.jinja")]
    command += ["--parallel", "1"]  # Slots do not share cached prompts, which are the main cost.
    # conda-forge's build uses no AVX, and so decodes twice as fast without 16-bit floats.
    command += ["--flash-attn", "off", "--cache-type-k", "f32", "--cache-type-v", "f32"]
    with server(command, logs / "llama-server.log", lambda: is_serving(url)):
        caveat = "A model this small imitates the tool calls that it was shown, and mostly guesses."
        yield Endpoint(url, MODEL, caveat, max_tokens=64, max_turns=3)
