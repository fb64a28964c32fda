"""llama.cpp's server as a child process. It cannot swap weights, so loading them restarts it."""

import subprocess
import time
import urllib.request
from pathlib import Path

START_TIMEOUT_S = 120


class LlamaServer:
    def __init__(self, port: int, options: list[str], log: Path) -> None:
        self.url = f"http://127.0.0.1:{port}"
        self._command = ["llama-server", "--host", "127.0.0.1", "--port", str(port), *options]
        self._log = log
        self._process: subprocess.Popen[bytes] | None = None

    def load(self, weights: Path) -> None:
        """Returns once `weights` are being served."""
        self.stop()
        if self._is_healthy():
            raise SystemExit(f"Another server is already at {self.url}. Choose another port.")
        with self._log.open("wb") as log:
            command = [*self._command, "--model", str(weights)]
            self._process = subprocess.Popen(command, stdout=log, stderr=log)
        deadline = time.monotonic() + START_TIMEOUT_S
        while not self._is_healthy():
            if self._process.poll() is not None or time.monotonic() > deadline:
                raise SystemExit(f"llama-server did not start. See {self._log}.")
            time.sleep(0.05)

    def stop(self) -> None:
        if self._process:
            self._process.kill()  # It holds nothing worth saving.
            self._process.wait()

    def _is_healthy(self) -> bool:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(f"{self.url}/health", timeout=5):
                return True
        except OSError:
            return False
