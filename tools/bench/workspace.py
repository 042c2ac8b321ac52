"""What every measurement shares: a scratch folder, the C tools, certificates and the cores."""

import functools
import os
import socket
import ssl
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from integration.harness import ROOT, Authority, java_command, raw, run, unique, wait_until
from integration.harness.java import QUICK_JVM

TRANSPORTS = ("plain", "tls")


class Workspace:
    def __init__(self, scratch: Path) -> None:
        self.folder = folder = scratch / unique("relays")
        folder.mkdir()
        self.authority = Authority(folder / "authority")
        self.certificate = self.authority.issue("bench")
        self._client_tls = ssl.create_default_context(cafile=self.authority.cert)
        self.generator = self.compile("generator")
        self.sink = self.compile("sink")
        self.on_relay_core: list[str] = []

    @functools.cached_property
    def stock_client(self) -> Path:
        return self.build_go(Path(__file__).with_name("stock_client"))

    def build_go(self, source: Path) -> Path:
        program = self.folder / source.name
        run(["go", "build", "-buildvcs=false", "-o", program], cwd=source, timeout=1200)
        return program

    @contextmanager
    def pinned(self) -> Iterator[None]:
        """Relays get the last core to themselves. This process and all else take the others."""
        *others, last = cores = sorted(os.sched_getaffinity(0))
        self.on_relay_core = ["taskset", "--cpu-list", str(last)]
        os.sched_setaffinity(0, others or [last])
        try:
            yield
        finally:
            os.sched_setaffinity(0, cores)
            self.on_relay_core = []

    def compile(self, name: str, *libraries: str) -> Path:
        program = self.folder / Path(name).name
        sources = [Path(__file__).parent / f"{stem}.c" for stem in (name, "link")]
        run(
            ["cc", "-std=gnu17", "-O2", "-Wall", "-Wextra", "-Wconversion", "-Wshadow", "-Werror"]
            + ["-D_GNU_SOURCE", "-I", ROOT, "-o", program, *sources]
            + [ROOT / "build" / "libholdfast_core.a", *libraries, "-lssl", "-lcrypto", "-pthread"]
        )
        return program

    def connect(self, port: int, transport: str) -> raw.Connection:
        tls = self._client_tls if transport == "tls" else None
        return raw.Connection(f"127.0.0.1:{port}", tls=tls)


def java(source: Path, jars: str = "clients") -> list[str]:
    """The JVM as in production, not the tests' one that starts fast."""
    return [word for word in java_command(source, jars=jars) if word not in QUICK_JVM]


@contextmanager
def server(command: Sequence[object], port: int, host: str = "127.0.0.1") -> Iterator[int]:
    """Yields the process id once `port` accepts connections."""
    words = [str(word) for word in command]
    with subprocess.Popen(words, stdin=subprocess.DEVNULL) as process:

        def listens() -> bool:
            assert process.poll() is None, f"{' '.join(words)} exited with {process.returncode}"
            with socket.socket() as probe:
                return probe.connect_ex((host, port)) == 0

        try:
            wait_until(listens, f"port {port}")
            yield process.pid
        finally:
            process.kill()
