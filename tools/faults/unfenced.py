"""A negative control: holdfast built from a copy of the source, with its fencing cut out."""

import shutil
from pathlib import Path

from integration.harness import ROOT, run

# The file, the text that it has once, and what replaces that.
CUTS = [
    # The store takes a queue's commit from anyone.
    (
        "shadow/store/redis.lua",
        "claim ~= s.claim then",
        "claim ~= s.claim and not name:find('^queue/') then",
    ),
    # An owner goes on past its lease, until the store tells it otherwise.
    (
        "proxy/fleet/membership.c",
        "now_ms + fleet->lease_ms - fleet->lease_ms / LEASE_MARGIN_SHARE",
        "now_ms + UINT32_MAX",
    ),
]


def cut(file: str, source: str) -> str:
    for name, old, new in CUTS:
        if name == file:
            assert source.count(old) == 1, f"{file} has changed; bring {__file__} up to date"
            source = source.replace(old, new)
    return source


def build_unfenced(folder: Path) -> Path:
    copy = folder / "unfenced"
    for name in run(["git", "ls-files"], cwd=ROOT).stdout.splitlines():
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(ROOT / name, copy / name)
    for name, _, _ in CUTS:
        (copy / name).write_text(cut(name, (ROOT / name).read_text()))
    run([copy / "scripts" / "build", "holdfast"], timeout=1800)
    return copy / "build" / "holdfast"
