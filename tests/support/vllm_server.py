"""A real vLLM, as `./run vllm` starts it."""

import contextlib
import json
import os
import re
import shutil
import urllib.request

from harness import ROOT, Process, free_port

PATIENCE = 600


class Vllm:
    def __init__(self, scratch, weights, *flags, **variables):
        port = free_port()
        self.root = f"http://127.0.0.1:{port}"
        self.url = f"{self.root}/v1"
        command = [ROOT / "run", "vllm", "--port", port, "--served-model-name", "m", *flags]
        if weights:
            self.folder = shutil.copytree(weights, scratch / "model")
            variables |= {"ROLLQ_VLLM_MODEL": str(self.folder)}
        self._start = lambda: Process(command, scratch / "vllm", os.environ | variables)

    def __enter__(self):
        self.process = self._start()
        self.process.wait_for(lambda: "startup complete" in self.process.log, "a start", PATIENCE)
        return self

    def __exit__(self, *error):
        self.process.kill()

    def restart(self):
        self.process.kill()
        self.__enter__()

    def ask(self, path, body=None):
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(
            self.root + path, data, {"Content-Type": "application/json"}
        )
        with urllib.request.urlopen(request, timeout=PATIENCE) as reply:
            return reply.read().decode()

    def generated(self):
        totals = re.findall(r"^vllm:generation_tokens_total\S* (\S+)", self.ask("/metrics"), re.M)
        return sum(map(float, totals))

    @contextlib.contextmanager
    def paused_after(self, process, tokens):
        """Aborts what is under way, once so many tokens have been sampled in all."""
        process.wait_for(lambda: self.generated() >= tokens, f"{tokens} tokens", PATIENCE)
        self.ask("/pause?mode=abort", {})
        yield
        self.ask("/resume", {})

    def load(self, weights):
        shutil.copy(weights / "model.safetensors", self.folder / "next")
        (self.folder / "next").replace(self.folder / "model.safetensors")
        self.ask("/collective_rpc", {"method": "reload_weights"})
