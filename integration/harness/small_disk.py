"""A disk that a test can fill."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from integration.harness.support import run


class SmallDisk:
    """A file system of 4 MiB at `folder`, seen only by commands that run under `prefix`."""

    def __init__(self, folder: Path, holder: int) -> None:
        self.prefix = ["nsenter", "--target", holder, "--user", "--mount", "--preserve-credentials"]
        self.seen_from_outside = Path(f"/proc/{holder}/root") / folder.relative_to("/")
        self._filler = folder / "filler"

    def fill(self) -> None:
        result = run(
            [*self.prefix, "dd", "if=/dev/zero", f"of={self._filler}", "bs=4k", "count=2048"],
            check=False,
            env={"LC_ALL": "C"},
        )
        assert "No space left" in result.stderr, result.stderr

    def free(self) -> None:
        run([*self.prefix, "rm", self._filler])


@contextmanager
def small_disk(folder: Path) -> Iterator[SmallDisk]:
    folder.mkdir()
    script = 'mount -t tmpfs -o size=4m,mode=700 none "$0" && echo mounted && exec cat'
    with subprocess.Popen(
        ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c", script, folder],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as holder:
        assert holder.stdout and holder.stdout.readline() == b"mounted\n", "no user namespaces"
        yield SmallDisk(folder, holder.pid)
