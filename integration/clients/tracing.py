"""Records every address that a program dials. The kernel is asked, so no client can hide one."""

import os
import re
import signal
import subprocess
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from integration.harness import Cluster, Holdfast

# With the filter, a thread stops only at the calls that are traced, but at every call until it has
# made one of them. So the list has one that each new thread makes at once, under glibc and Go.
TRACED = "connect,set_robust_list,sigaltstack"
STRACE = ("strace", "--follow-forks", "--seccomp-bpf", "-qq", f"--trace={TRACED}", "--signal=none")
DIALLED = re.compile(r'sin6?_port=htons\((\d+)\).*?"(?:::ffff:)?([^"]+)"')


def holdfast_addresses(holdfast: Holdfast, cluster: Cluster) -> set[str]:
    return {holdfast.bootstrap, *map(holdfast.broker_address, cluster.brokers())}


class Traced:
    """A program under strace. `folder` gets its standard error and the trace."""

    def __init__(self, command: Sequence[object], folder: Path, **options: Any) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._trace = folder / "trace"
        self._log = folder / "stderr"
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [*STRACE, f"--output={self._trace}", *map(str, command)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                encoding="utf-8",
                process_group=0,
                **options,
            )

    def log_text(self) -> str:
        return self._log.read_text(errors="replace")

    def log_tail(self) -> str:
        return self.log_text()[-4000:]

    def dialled(self) -> set[str]:
        return {f"{host}:{port}" for port, host in DIALLED.findall(self._trace.read_text())}

    def assert_dialled_only(self, addresses: Collection[str]) -> None:
        dialled = self.dialled()
        assert dialled, "the trace shows no connection at all"
        assert dialled <= set(addresses), f"went around holdfast, to {dialled - set(addresses)}"

    def finish(self, stdin: str = "", status: int = 0) -> str:
        """Waits for the program's end, and returns what it printed."""
        output: str = self.process.communicate(stdin, timeout=240)[0]
        assert self.process.returncode == status, f"{output}\n{self.log_tail()}"
        return output

    def kill(self) -> None:
        if self.process.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
