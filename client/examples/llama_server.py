"""llama.cpp's server as a child process. It cannot swap weights, so loading them restarts it."""

import subprocess
import time
import urllib.request
from pathlib import Path

START_TIMEOUT_S = 120


def is_serving(url: str) -> bool:
    """llama.cpp listens at once, and answers 503 until the model is loaded."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(f"{url}/health", timeout=5):
            return True
    except OSError:
        return False


class LlamaServer:
    def __init__(self, port: int, options: list[str], log: Path) -> None:
        self.url = f"http://127.0.0.1:{port}"
        self._command = ["llama-server", "--host", "127.0.0.1", "--port", str(port), *options]
        self._log = log
        self._process: subprocess.Popen[bytes] | None = None

    def load(self, weights: Path) -> None:
        """Returns once `weights` are being served."""
        self.stop()
        if is_serving(self.url):
            raise SystemExit(f"Another server is already at {self.url}. Choose another port.")
        with self._log.open("wb") as log:
            command = [*self._command, "--model", str(weights)]
            self._process = subprocess.Popen(command, stdout=log, stderr=log)
        deadline = time.monotonic() + START_TIMEOUT_S
        while not is_serving(self.url):
            if self._process.poll() is not None or time.monotonic() > deadline:
                raise SystemExit(f"llama-server did not start. See {self._log}.")
            time.sleep(0.05)

    def stop(self) -> None:
        if self._process:
            self._process.kill()  # It holds nothing worth saving.
            self._process.wait()
