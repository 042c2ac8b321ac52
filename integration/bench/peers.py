"""The relays that are compared. Each runs in front of one port of a backend."""

import functools
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from backends import NODE_ID
from harness import Holdfast, PortBlock, unique
from rig import Rig, server

CONNECTIONS_MAX = 5000

HAPROXY_CONFIG = """\
global
    maxconn {connections}
    {tuning}
listen kafka
    mode tcp
    timeout connect 10s
    timeout client 1h
    timeout server 1h
    {options}
    bind 127.0.0.1:{port} {bind}
    server broker 127.0.0.1:{upstream} {server}
"""


@dataclass(frozen=True)
class Peer:
    port: int
    pid: int | None  # None when there is no relay

    def cpu_seconds(self) -> float:
        """User and system time of every thread, to the nanosecond."""
        # This is what clock_getcpuclockid(3) computes; Python has no binding for it.
        return time.clock_gettime(~self.pid << 3 | 2) if self.pid else 0

    def private_bytes(self) -> int:
        rollup = Path(f"/proc/{self.pid}/smaps_rollup").read_text()
        return int(rollup.split("Anonymous:")[1].split()[0]) * 1024


Launcher = Callable[[Rig, int, str], AbstractContextManager[Peer]]


@contextmanager
def direct(_rig: Rig, upstream: int, _transport: str) -> Iterator[Peer]:
    yield Peer(upstream, None)


@contextmanager
def holdfast(rig: Rig, upstream: int, transport: str) -> Iterator[Peer]:
    """Every setting but TLS has its default, so the default policy is on."""
    config = None
    if transport == "tls":
        config = {
            "tls": {"certificate": rig.certificate.cert, "key": rig.certificate.key},
            "upstream": {"tls": {"enabled": True, "ca": rig.authority.cert}},
        }
    folder = rig.folder / unique("holdfast")
    with Holdfast(folder, f"127.0.0.1:{upstream}", config, prefix=rig.on_relay_core) as process:
        process.start()
        yield Peer(int(process.broker_address(NODE_ID).rpartition(":")[2]), process.pid)


@contextmanager
def haproxy(
    rig: Rig, upstream: int, transport: str, *, tuning: str = "", options: Sequence[str] = ()
) -> Iterator[Peer]:
    tls = transport == "tls"
    with PortBlock() as ports:
        config = rig.folder / unique("haproxy")
        config.write_text(
            HAPROXY_CONFIG.format(
                connections=CONNECTIONS_MAX,
                tuning=tuning,
                options="\n    ".join(f"option {option}" for option in options),
                port=ports[0],
                bind=f"ssl crt '{rig.certificate.bundle}'" if tls else "",
                upstream=upstream,
                server=f"ssl verify required ca-file '{rig.authority.cert}'" if tls else "",
            )
        )
        with server([*rig.on_relay_core, "haproxy", "-db", "-f", config], ports[0]) as pid:
            yield Peer(ports[0], pid)


def launchers(transport: str) -> dict[str, Launcher]:
    """By name. Those of one product share the name's first word, and compete for its best."""
    found: dict[str, Launcher] = {
        "direct": direct,
        "holdfast": holdfast,
        "HAProxy default": haproxy,
        "HAProxy 64k": functools.partial(haproxy, tuning="tune.bufsize 65536"),
        "HAProxy 256k": functools.partial(haproxy, tuning="tune.bufsize 262144"),
    }
    if transport == "plain":
        spliced = functools.partial(haproxy, options=["splice-request", "splice-response"])
        found["HAProxy splice"] = spliced
        found["HAProxy splice-1m"] = functools.partial(spliced, tuning="tune.pipesize 1048576")
    return found
