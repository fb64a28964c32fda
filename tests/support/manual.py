"""The manual's pages, as their blocks, commands and tables."""

import re
from typing import NamedTuple

from harness import ROOT

DOCS = sorted(ROOT.glob("docs/*.md"))
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *DOCS]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^[^#\n](?:[^\n]*<<'EOF'\n(?s:.*?)\nEOF$|(?:.*\\\n)*.*)", re.MULTILINE)


class Block(NamedTuple):
    language: str
    text: str

    @property
    def file_name(self):
        found = re.match(r"# (\S+\.(?:py|toml))\n", self.text)
        return found and found[1]

    @property
    def commands(self):
        return COMMAND.findall(self.text) if self.language == "sh" else []


def blocks(page):
    return [Block(*found) for found in BLOCK.findall(page.read_text())]


def prose(page):
    return BLOCK.sub("", page.read_text())


def code_spans(text):
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", text)]


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def table(name, header):
    """The rows of cells under the header line that begins so."""
    lines = (ROOT / "docs" / name).read_text().partition(f"\n{header}")[2].partition("\n\n")[0]
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines.splitlines()[2:]]
    assert rows, f"{name} has no table {header}"
    return rows
