"""Host names whose meaning a test decides, and an address that never answers."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from integration.harness.holdfast import SANITIZER_OPTIONS
from integration.harness.support import run


class Names:
    """What the resolver of a holdfast started with `env` says of names under .test; see names.c."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        library, source = folder / "names.so", Path(__file__).with_name("names.c")
        run(["cc", "-shared", "-fPIC", "-D_GNU_SOURCE", "-o", library, source])
        self.env = {
            "LD_PRELOAD": str(library),
            "TEST_NAMES": str(folder),
            "ASAN_OPTIONS": SANITIZER_OPTIONS["ASAN_OPTIONS"] + ":verify_asan_link_order=0",
        }

    def set(self, name: str, answer: str) -> None:
        (self.folder / "next").write_text(answer)
        (self.folder / "next").rename(self.folder / name)


@contextmanager
def black_hole(host: str = "127.0.0.1", port: int = 0) -> Iterator[tuple[str, int]]:
    """A listener whose backlog is full, so that connecting neither ends nor fails."""
    with (
        socket.create_server((host, port), backlog=0) as listener,
        socket.create_connection(listener.getsockname()),
    ):
        yield listener.getsockname()
