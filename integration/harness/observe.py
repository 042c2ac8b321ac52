"""What a running holdfast can be seen to do from outside: what it uses, and why it closes."""

import os
import re
import ssl
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from integration.harness.certificates import Authority, Certificate
from integration.harness.holdfast import SANITIZER_OPTIONS, Holdfast
from integration.harness.support import wait_until
from integration.harness.telemetry import LogLine

MIB = 1 << 20

# ASan keeps 256 MiB of freed memory out of use, which would hide what holdfast itself holds.
MEASURABLE = {"ASAN_OPTIONS": SANITIZER_OPTIONS["ASAN_OPTIONS"] + ":quarantine_size_mb=2"}


def resident_bytes(holdfast: Holdfast, *, peak: bool = False) -> int:
    status = Path(f"/proc/{holdfast.pid}/status").read_text()
    return int(status.split("VmHWM:" if peak else "VmRSS:")[1].split()[0]) * 1024


def thread_names(holdfast: Holdfast) -> list[str]:
    names = []
    for task in Path(f"/proc/{holdfast.pid}/task").iterdir():
        with suppress(OSError):  # the thread has ended
            names.append((task / "comm").read_text().strip())
    return names


def cpu_seconds(holdfast: Holdfast) -> float:
    fields = Path(f"/proc/{holdfast.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def wait_for_metric(holdfast: Holdfast, name: str, value: float, **labels: object) -> None:
    seen = None

    def reached() -> bool:
        nonlocal seen
        seen = holdfast.metric(name, **labels)
        return seen == value

    try:
        wait_until(reached)
    except AssertionError:
        raise AssertionError(f"{name} {labels} stayed at {seen}, not {value}") from None


@contextmanager
def closing_for(holdfast: Holdfast, reason: str, cause: str = "") -> Iterator[LogLine]:
    """The block must make holdfast close one connection, count it, and log it once.

    `cause` is a regular expression. What is yielded has the line's fields after the block.
    """
    counter = "holdfast_connections_closed_total"
    before, since = holdfast.metric(counter, reason=reason), len(holdfast.logs())
    line = LogLine("")
    yield line
    line.update(holdfast.wait_for_log("closed a connection", since=since, timeout=30))
    assert line["reason"] == reason, line
    assert line["cause"] and re.search(cause, line["cause"]), line
    wait_for_metric(holdfast, counter, before + 1, reason=reason)
    assert len(holdfast.logs("closed a connection", since=since)) == 1


def reload(holdfast: Holdfast, config: Mapping[str, Any] | str | None = None) -> LogLine:
    """Sends SIGHUP, and returns the line that says whether the configuration was taken."""
    since = len(holdfast.logs())
    holdfast.reload(config)
    return wait_until(
        lambda: (
            holdfast.logs("reloaded the configuration", since=since)
            + holdfast.logs("kept the old configuration", since=since)
        ),
        "the outcome of a reload",
    )[0]


def serving(certificate: Certificate) -> dict[str, Path]:
    """The settings that name a certificate."""
    return {"certificate": certificate.cert, "key": certificate.key}


def client_tls(authority: Authority, own: Certificate | None = None) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(authority.cert)
    if own:
        context.load_cert_chain(own.bundle)
    return context


def server_tls(certificate: Certificate) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate.bundle)
    return context
