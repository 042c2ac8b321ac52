"""Waiting, naming and running commands."""

import fcntl
import os
import re
import secrets
import shlex
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

ROOT = Path(__file__).resolve().parents[2]

HOUR = 3_600_000  # in milliseconds, as Kafka's settings are
DAY = 24 * HOUR

T = TypeVar("T")

_suffixes: set[str] = set()


def wait_until(
    condition: Callable[[], T | None],
    what: str = "",
    *,
    timeout: float = 60,
    interval: float = 0.05,
    ignore: tuple[type[Exception], ...] = (),
) -> T:
    """Returns the first true value of `condition`. An exception in `ignore` means "not yet"."""
    deadline = time.monotonic() + timeout
    while True:
        last: object
        try:
            last = value = condition()
            if value:
                return value
        except ignore as error:
            last = error
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout} s for {what or condition}; last saw {last!r}")
        time.sleep(interval)


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def unique(prefix: str = "t") -> str:
    """A topic or group name that no other test, in any run, has."""
    suffix = secrets.token_hex(5)
    _suffixes.add(suffix)
    return f"{prefix}-{suffix}"


def is_own(name: str) -> bool:
    """Whether `name` is built on one that `unique` gave to this process."""
    return not _suffixes.isdisjoint(re.findall(r"-([0-9a-f]{10})", name))


def run(
    command: Sequence[object],
    *,
    stdin: str = "",
    check: bool = True,
    timeout: float = 240,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
) -> subprocess.CompletedProcess[str]:
    """Runs a command with `env` added. A failure shows what the command printed."""
    words = [str(word) for word in command]
    result = subprocess.run(
        words,
        input=stdin,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=timeout,
        env={**os.environ, **(env or {})},
        cwd=cwd,
    )
    if check and result.returncode != 0:
        shown = shlex.join(word if len(word) < 300 else word[:60] + "..." for word in words)
        raise AssertionError(
            f"{shown} exited with {result.returncode}\n{result.stdout}\n{result.stderr}"
        )
    return result


def cache_folder() -> Path:
    """Where scripts and tests keep what they download or compile."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "holdfast"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@contextmanager
def locked(name: str) -> Iterator[None]:
    """Excludes other test processes, and scripts, that take the same name."""
    with open(cache_folder() / f"{name}.lock", "w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield
