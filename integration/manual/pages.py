"""The README and docs/, as fenced blocks and the commands in them.

The line before a fence may say who answers for the block: `<!-- run by PATH -->` or
`<!-- not run: REASON -->`. A block that only builds, tests or measures holdfast is not run from
within a test either: its paths and flags are checked. The tests here run every other one.
"""

import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

from integration.harness import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"(?:^ *<!-- ([^\n]*) -->\n\s*?)?^ *```(\w*)\n(.*?)^ *```$", re.M | re.S)
CONTRIBUTES = re.compile(
    r"(\w+=\S+ )*(scripts/(build|test|lint|pytest|fuzz|bench|faults)\b|build-\w+/tests/)"
)
GENERATED = "<!-- Written from"


@dataclass(frozen=True)
class Block:
    page: Path
    line: int
    language: str
    text: str
    note: str
    is_generated: bool

    def __str__(self) -> str:
        return f"{self.page.relative_to(ROOT)}:{self.line}"

    def commands(self) -> list[str]:
        """In a console block, the lines without a prompt are output."""
        lines = self.text.replace("\\\n", "").splitlines()
        if self.language == "console":
            return [line.removeprefix("$ ") for line in lines if line.startswith("$ ")]
        return [line for line in lines if self.language == "sh" and line[:1] not in ("", "#")]


def blocks(*pages: Path) -> list[Block]:
    found = []
    for page in pages or PAGES:
        text = page.read_text()
        for match in FENCE.finditer(text):
            before = text[: match.start(2)]
            body, note = textwrap.dedent(match[3]), match[1] or ""
            found.append(
                Block(page, before.count("\n") + 1, match[2], body, note, GENERATED in before)
            )
    return found


def prose(page: Path) -> str:
    return FENCE.sub("", page.read_text())


def commands_to_run(page: Path) -> list[str]:
    ours = (block.commands() for block in blocks(page) if not (block.note or block.is_generated))
    return [line for lines in ours if not all(map(CONTRIBUTES.match, lines)) for line in lines]
