"""Reading what --http serves."""

import http.client
import json
import re

from harness import free_port, wait_until

SAMPLE_LINE = re.compile(r"(\w+)(?:\{(.*)\})? (\S+)")
LABEL = re.compile(r'(\w+)=("(?:[^"\\]|\\.)*")')


class Site:
    """A free port, the flags that put a process on it, and requests to it."""

    def __init__(self, host="127.0.0.1"):
        self.port = free_port()
        self.flags = ("--http", f"{host}:{self.port}")
        self.url = f"http://127.0.0.1:{self.port}"

    def get(self, path, method="GET", **headers):
        """A response with `text`, or None if nothing answers."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)
        try:
            connection.request(method, path, headers=headers)
            response = connection.getresponse()
            response.text = response.read().decode()
        except ConnectionError:
            return None
        finally:
            connection.close()
        return response

    def readiness(self):
        response = self.get("/readyz")
        return response and (response.status, response.text.strip())

    def wait_for_readiness(self, status, text):
        wait_until(lambda: self.readiness() == (status, text), f"/readyz to say {text!r}")

    def wait_until_ready(self):
        self.wait_for_readiness(200, "ready")

    def metric(self, name, **labels):
        """The sum of the samples of rollq_NAME that have these labels, or None."""
        values = []
        for line in self.get("/metrics").text.split("\n"):
            sample = SAMPLE_LINE.fullmatch(line)
            if sample and sample[1] == f"rollq_{name}":
                found = {key: json.loads(text) for key, text in LABEL.findall(sample[2] or "")}
                if labels.items() <= found.items():
                    values.append(float(sample[3]))
        return sum(values) if values else None

    def wait_for_metric(self, name, value, **labels):
        wait_until(
            lambda: self.metric(name, **labels) == value,
            lambda: f"{name} {labels} to be {value}, not {self.metric(name, **labels)}",
        )

    def json(self, path, **headers):
        response = self.get(path, **headers)
        assert response.status == 200, response.text
        return json.loads(response.text)

    def wait_for_status(self, condition, what, **headers):
        """Returns what the page polls, once that is up to date and meets the condition."""

        def check():
            status = self.json("/api/status", **headers)
            return status["caught_up"] and condition(status) and status

        return wait_until(check, what)
