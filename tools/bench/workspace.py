"""What every measurement shares: a scratch folder, the C tools, certificates and the cores."""

import functools
import os
import socket
import ssl
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from integration.harness import ROOT, Authority, raw, run, unique, wait_until

TRANSPORTS = ("plain", "tls")


class Workspace:
    def __init__(self, scratch: Path) -> None:
        self.folder = folder = scratch / unique("relays")
        folder.mkdir()
        self.authority = Authority(folder / "authority")
        self.certificate = self.authority.issue("bench")
        self._client_tls = ssl.create_default_context(cafile=self.authority.cert)
        self.generator = self._compile("generator")
        self.sink = self._compile("sink")
        self.on_relay_core: list[str] = []

    @functools.cached_property
    def stock_client(self) -> Path:
        program = self.folder / "stock_client"
        source = Path(__file__).with_name("stock_client")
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

    def _compile(self, name: str) -> Path:
        sources = [Path(__file__).with_name(f"{stem}.c") for stem in (name, "link")]
        run(
            ["cc", "-std=gnu17", "-O2", "-Wall", "-Wextra", "-Wconversion", "-Wshadow", "-Werror"]
            + ["-D_GNU_SOURCE", "-I", ROOT, "-o", self.folder / name, *sources]
            + [ROOT / "build" / "libholdfast_core.a", "-lssl", "-lcrypto", "-pthread"]
        )
        return self.folder / name

    def connect(self, port: int, transport: str) -> raw.Connection:
        tls = self._client_tls if transport == "tls" else None
        return raw.Connection(f"127.0.0.1:{port}", tls=tls)


@contextmanager
def server(command: Sequence[object], port: int) -> Iterator[int]:
    """Yields the process id once `port` accepts connections."""
    words = [str(word) for word in command]
    with subprocess.Popen(words, stdin=subprocess.DEVNULL) as process:

        def listens() -> bool:
            assert process.poll() is None, f"{' '.join(words)} exited with {process.returncode}"
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        try:
            wait_until(listens, f"port {port}")
            yield process.pid
        finally:
            process.kill()
