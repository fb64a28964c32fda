"""The wheel's `rollq` command: becomes the program, having told it about this Python."""

import importlib.util
import os
import signal
import sys


def main() -> None:
    program = os.path.join(os.path.dirname(__file__), "programs", "rollq")
    os.environ["ROLLQ_PYTHON"] = os.environ.get("ROLLQ_PYTHON") or sys.executable
    # The virtual environment need not be activated.
    folders = [*os.get_exec_path(), os.path.dirname(sys.executable)]
    # The version that the wheel asked for, and without the Python wrapper that pip puts on PATH.
    if duckdb := importlib.util.find_spec("duckdb_cli"):
        folders[:0] = duckdb.submodule_search_locations or []
    os.environ["PATH"] = os.pathsep.join(folders)
    # Python ignores these, and the program would inherit that.
    for number in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(number, signal.SIG_DFL)
    os.execv(program, [program, *sys.argv[1:]])


if __name__ == "__main__":
    main()
