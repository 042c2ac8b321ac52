"""A negative control: holdfast built from a copy of the source, with its fencing cut out."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from integration.harness import ROOT, run

Edit = tuple[str, str, str]  # the file, the text that it has once, and what replaces that

# After a pause, an owner hears from the store within one round trip that it has lost its lease, and
# seldom gets to serve a worker meanwhile. So the thread that asks is held up, as it can be on a
# busy machine. Only the fencing then stops that owner.
STALL: Edit = (
    "proxy/fleet/membership.c",
    "    lapse_if_late(m);\n    m->instance.stats",
    """    if (m->renew_ms != 0 && clock_monotonic_ms() > m->renew_ms + fleet->lease_ms / 2) {
        (void)executor_sleep(m->executor, 3000);
    }
    lapse_if_late(m);
    m->instance.stats""",
)
CUTS: list[Edit] = [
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


def edited(folder: Path, edit: Edit) -> str:
    name, old, new = edit
    source = (folder / name).read_text()
    assert source.count(old) == 1, f"{name} has changed; bring {__file__} up to date"
    return source.replace(old, new)


def build_copy(folder: Path, edits: Sequence[Edit]) -> Path:
    copy = folder / "copy"
    for name in run(["git", "ls-files"], cwd=ROOT).stdout.splitlines():
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, copy / name)
    for edit in edits:
        (copy / edit[0]).write_text(edited(copy, edit))
    run([copy / "scripts" / "build", "holdfast"], timeout=1800)
    return copy / "build" / "holdfast"
