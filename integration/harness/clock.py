"""A wall clock that a test can step, for one process."""

import hashlib
import struct
from pathlib import Path

from integration.harness.holdfast import SANITIZER_OPTIONS
from integration.harness.support import cache_folder, locked, run


def library() -> Path:
    source = Path(__file__).with_suffix(".c")
    built = cache_folder() / f"clock-{hashlib.sha256(source.read_bytes()).hexdigest()[:20]}.so"
    with locked("clock"):
        if not built.exists():
            partial = built.with_suffix(".partial")
            run(["gcc", "-O2", "-D_GNU_SOURCE", "-shared", "-fPIC", "-o", partial, source])
            partial.rename(built)
    return built


class Clock:
    """Give `env` to the process."""

    def __init__(self, file: Path) -> None:
        self.file = file
        file.write_bytes(bytes(8))
        self.env = {
            "LD_PRELOAD": str(library()),
            "TEST_CLOCK_STEP": str(file),
            "ASAN_OPTIONS": SANITIZER_OPTIONS["ASAN_OPTIONS"] + ":verify_asan_link_order=0",
        }

    def set(self, ahead_s: int) -> None:
        with self.file.open("r+b") as file:
            file.write(struct.pack("q", ahead_s))
