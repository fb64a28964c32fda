#!/usr/bin/env python3
"""Write a C header that holds files as NUL-terminated arrays.

Usage: embed.py OUTPUT.h FILE...

The file `commit.lua` becomes `static const char commit_lua[]`.
"""

import re
import sys
from pathlib import Path


def declare(path: Path) -> str:
    name = re.sub(r"\W", "_", path.name)
    lines = path.read_bytes().splitlines(keepends=True)
    literals = ('"' + "".join(f"\\{byte:03o}" for byte in line) + '"' for line in lines)
    return f"static const char {name}[] =\n" + "\n".join(literals) + ";\n"


if __name__ == "__main__":
    output, *inputs = map(Path, sys.argv[1:])
    output.write_text("#pragma once\n" + "".join(map(declare, inputs)))
