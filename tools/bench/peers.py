"""The relays that are compared. Each runs in front of one port of a backend."""

import functools
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from integration.harness import Holdfast, PortBlock, raw, run, unique
from tools.bench.backends import NODE_ID
from tools.bench.workspace import Workspace, server

CONNECTIONS_MAX = 5000
RULES = "holdfast, 100 rules"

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


def cpu_seconds(pid: int) -> float:
    """User and system time of every thread, to the nanosecond."""
    # This is what clock_getcpuclockid(3) computes; Python has no binding for it.
    return time.clock_gettime(~pid << 3 | 2)


@dataclass(frozen=True)
class Peer:
    port: int
    pid: int | None  # None when there is no relay, or it is not on this machine
    host: str = "127.0.0.1"

    def cpu_seconds(self) -> float:
        return cpu_seconds(self.pid) if self.pid else 0

    def _memory(self, kind: str) -> int:
        rollup = Path(f"/proc/{self.pid}/smaps_rollup").read_text()
        return int(rollup.split(f"{kind}:")[1].split()[0]) * 1024

    def private_bytes(self) -> int:
        return self._memory("Anonymous")

    def resident_bytes(self) -> int:
        return self._memory("Rss")


Launcher = Callable[[Workspace, int, str], AbstractContextManager[Peer]]


@contextmanager
def direct(_workspace: Workspace, upstream: int, _transport: str) -> Iterator[Peer]:
    yield Peer(upstream, None)


def hundred_rules() -> list[dict[str, object]]:
    """Of every kind that looks at a write. The benchmark's topics match only the last."""
    kinds: list[dict[str, object]] = [
        {"acks": "keep"},
        {"acks": "reject"},
        {"mode": "observe"},
        {"min_in_sync": 2, "refuse_writes_below_floor": True},
    ]
    others = [{"topics": f"team-{number}.*", **kinds[number % 4]} for number in range(99)]
    return [*others, {"topics": "bench*", "acks": "force"}]


@contextmanager
def serving(
    workspace: Workspace, upstream: str, config: Mapping[str, object] | None = None
) -> Iterator[Holdfast]:
    with Holdfast(
        workspace.folder / unique("holdfast"), upstream, config, prefix=workspace.on_relay_core
    ) as process:
        yield process.start()


def as_peer(process: Holdfast) -> Peer:
    return Peer(int(process.broker_address(NODE_ID).rpartition(":")[2]), process.pid)


@contextmanager
def holdfast(
    workspace: Workspace, upstream: int, transport: str, **config: object
) -> Iterator[Peer]:
    """Every other setting has its default, so the default policy is on."""
    if transport == "tls":
        config["tls"] = {
            "certificate": workspace.certificate.cert,
            "key": workspace.certificate.key,
        }
        config["upstream"] = {"tls": {"enabled": True, "ca": workspace.authority.cert}}
    with serving(workspace, f"127.0.0.1:{upstream}", config or None) as process:
        yield as_peer(process)


@contextmanager
def foreign(
    _workspace: Workspace, upstream: int, _transport: str, *, address: str
) -> Iterator[Peer]:
    """One that the user runs. If it speaks Kafka, its Metadata says where it serves the broker."""
    with raw.Connection(address) as connection:
        broker = connection.metadata().brokers[NODE_ID]
    host, _, port = (address if broker == f"127.0.0.1:{upstream}" else broker).rpartition(":")
    is_local = host in ("localhost", "127.0.0.1")
    owner = is_local and re.search(r"pid=(\d+)", run(["ss", "-Hltnp", f"sport = :{port}"]).stdout)
    yield Peer(int(port), int(owner[1]) if owner else None, host)


@contextmanager
def haproxy(
    workspace: Workspace,
    upstream: int,
    transport: str,
    *,
    tuning: str = "",
    options: Sequence[str] = (),
) -> Iterator[Peer]:
    tls = transport == "tls"
    with PortBlock() as ports:
        config = workspace.folder / unique("haproxy")
        config.write_text(
            HAPROXY_CONFIG.format(
                connections=CONNECTIONS_MAX,
                tuning=tuning,
                options="\n    ".join(f"option {option}" for option in options),
                port=ports[0],
                bind=f"ssl crt '{workspace.certificate.bundle}'" if tls else "",
                upstream=upstream,
                server=f"ssl verify required ca-file '{workspace.authority.cert}'" if tls else "",
            )
        )
        with server([*workspace.on_relay_core, "haproxy", "-db", "-f", config], ports[0]) as pid:
            yield Peer(ports[0], pid)


def launchers(transport: str, others: Mapping[str, str]) -> dict[str, Launcher]:
    """By name. Those of one product share the name's first word, and compete for its best."""
    found: dict[str, Launcher] = {
        "direct": direct,
        "holdfast": holdfast,
        RULES: functools.partial(holdfast, policy={"rules": hundred_rules()}),
        "HAProxy default": haproxy,
        "HAProxy 64k": functools.partial(haproxy, tuning="tune.bufsize 65536"),
        "HAProxy 256k": functools.partial(haproxy, tuning="tune.bufsize 262144"),
    }
    if transport == "plain":
        spliced = functools.partial(haproxy, options=["splice-request", "splice-response"])
        found["HAProxy splice"] = spliced
        found["HAProxy splice-1m"] = functools.partial(spliced, tuning="tune.pipesize 1048576")
        found |= {name: functools.partial(foreign, address=at) for name, at in others.items()}
    return found


@contextmanager
def all_peers(
    workspace: Workspace, upstream: int, transport: str, others: Mapping[str, str]
) -> Iterator[dict[str, Peer]]:
    with ExitStack() as stack:
        yield {
            name: stack.enter_context(launch(workspace, upstream, transport))
            for name, launch in launchers(transport, others).items()
        }
