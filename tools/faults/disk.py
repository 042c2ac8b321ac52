"""The disk of a store: it can be filled, and can lose what was not synced."""

import os
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from integration.harness import run

# `struct undo_header` of disk.c.
UNDO_HEADER = struct.Struct("qqq")


def build_library(library: Path) -> None:
    source = Path(__file__).with_suffix(".c")
    run(["gcc", "-O2", "-D_GNU_SOURCE", "-shared", "-fPIC", "-o", library, source])


def undo(file: Path, log: bytes) -> None:
    """An entry that a kill cut short is of a write that never began."""
    entries = []
    start = 0
    while start + UNDO_HEADER.size <= len(log):
        size, offset, count = UNDO_HEADER.unpack_from(log, start)
        start += UNDO_HEADER.size + count
        if start <= len(log):
            entries.append((size, offset, log[start - count : start]))
    size = min([file.stat().st_size, *(size for size, _, _ in entries)])
    with file.open("r+b") as out:
        out.truncate(size)
        for _, offset, old in reversed(entries):
            os.pwrite(out.fileno(), old[: max(0, size - offset)], offset)


class Disk:
    """Whoever writes to `folder` needs `env`. `undo_folder` must not fill up with it."""

    def __init__(self, folder: Path, undo_folder: Path, library: Path) -> None:
        self.folder, self.undo_folder = folder, undo_folder
        for each in (folder, undo_folder):
            each.mkdir(parents=True, exist_ok=True)
        self.env = {
            "LD_PRELOAD": str(library),
            "DISK_FOLDER": str(folder),
            "DISK_UNDO_FOLDER": str(undo_folder),
        }
        self.lock = threading.Lock()

    def mount(self) -> None:
        """holdfast's payload cache leaves 256 MiB free."""
        run(["mount", "-t", "tmpfs", "-o", "size=384m,mode=0700", "tmpfs", self.folder])

    def ignore_syncs(self) -> None:
        (self.undo_folder / "ignore-syncs").touch()

    def lose_unsynced(self) -> list[str]:
        """Names the files that lost something. Their writer must be dead."""
        logs = {log.name: log for log in self.undo_folder.glob("[0-9]*")}
        names = []
        for file in list(self.folder.rglob("*")):
            try:
                if log := logs.get(str(file.stat().st_ino)):
                    undo(file, log.read_bytes())
                    names.append(file.name)
            except FileNotFoundError:
                continue  # the ballast, or a file of a child that has outlived Redis
        for log in logs.values():
            log.unlink(missing_ok=True)
        # SQLite never syncs its index, and builds it anew.
        return [name for name in names if not name.endswith("-shm")]

    @contextmanager
    def full(self) -> Iterator[None]:
        ballast = self.folder / "ballast"
        with self.lock:
            with ballast.open("wb") as file:
                size = 0
                while free := os.statvfs(self.folder).f_bavail * os.statvfs(self.folder).f_frsize:
                    try:
                        os.posix_fallocate(file.fileno(), size, free)
                        size += free
                    except OSError:
                        continue  # the store took some meanwhile
            yield
            ballast.unlink()
