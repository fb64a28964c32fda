"""What the replica's and the services' programs share. Each is given a port and a sickness file."""

import time
from pathlib import Path

from mock_model import MockModel


def sickness_in(file):
    return Path(file).read_text()


def serve(port, chat, routes):
    server = MockModel(chat, routes=routes, port=int(port))
    server.start()
    print("listening", flush=True)
    while not server.failures:
        server.all_requests.clear()
        time.sleep(0.1)
    raise server.failures[0]
