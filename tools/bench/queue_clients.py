"""The worker programs of the queue benchmarks, and one measured run of any of them.

Each prints `ready` when the measured work begins, and then an outcome in JSON once its last ack is
confirmed. queue_load/ does one task of any kind. The stock share consumers only drain, and live
through a part so that Java's JIT warms once. They take a command a line:

    ADDRESS TOPIC GROUP WORKERS RECORDS
"""

import json
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from integration.harness import run
from tools.bench.peers import Peer, cpu_seconds
from tools.bench.producers import PATIENCE_S, SOURCES
from tools.bench.workspace import java

STOCK_CLIENTS = ("Java", "librdkafka")

Task = Mapping[str, Any]  # queue_load/main.go lists the fields
Client = Callable[[Task], AbstractContextManager[subprocess.Popen[str]]]


@dataclass(frozen=True)
class Sample:
    records: int  # that were done, over all groups
    unfinished: int  # only a task with a time limit can leave any
    rate: float
    steady_rate: float
    latencies_ms: Sequence[float]
    cpu_seconds: Mapping[str, float]  # of "client", "broker" and "holdfast"
    grown_bytes: int  # holdfast's private memory, over what it had before the first worker
    fetched_bytes: int  # by franz-go's workers
    read_bytes: int  # from the brokers
    log_bytes: int

    def cpu_us(self, *processes: str) -> float:
        """For each record."""
        seconds = sum(self.cpu_seconds.get(name, 0) for name in processes)
        return seconds * 1e6 / max(self.records, 1)


def start(command: Sequence[object]) -> subprocess.Popen[str]:
    words = [str(word) for word in command]
    return subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


class FranzGo:
    """queue_load/, which also fills topics and speaks AMQP."""

    def __init__(self, folder: Path) -> None:
        self.program = folder / "queue_load"
        source = Path(__file__).with_name("queue_load")
        run(["go", "build", "-buildvcs=false", "-o", self.program], cwd=source, timeout=1200)

    def fill(self, **task: object) -> None:
        run([self.program, json.dumps({"action": "fill", **task})])

    def __call__(self, task: Task) -> subprocess.Popen[str]:
        return start([self.program, json.dumps(task)])


@contextmanager
def stock_client(name: str) -> Iterator[Client]:
    command: Sequence[object] = [sys.executable, "-P", SOURCES / "librdkafka_share_workers.py"]
    if name == "Java":
        command = java(SOURCES / "JavaShareWorkers.java")

    @contextmanager
    def drain(task: Task) -> Iterator[subprocess.Popen[str]]:
        words = task["address"], task["topic"], *task["groups"], task["workers"], task["records"]
        print(*words, file=process.stdin, flush=True)
        watchdog = threading.Timer(PATIENCE_S, process.kill)
        watchdog.start()
        try:
            yield process
        finally:
            watchdog.cancel()

    with start(command) as process:
        try:
            yield drain
        finally:
            process.kill()


def written_bytes(pid: int) -> int:
    """To sockets and files, also by sendfile. Unlike a socket's count, it outlasts connections."""
    return int(Path(f"/proc/{pid}/io").read_text().split("wchar:")[1].split()[0])


def measure(
    client: Client,
    servers: Mapping[str, Sequence[int]],
    task: Task,
    begin: Callable[[], object] | None = None,
) -> Sample:
    """Fails unless every record came once, and its ack was confirmed.

    `servers` has the process ids of "broker" and "holdfast". What `begin` makes them do counts.
    """

    def counters() -> dict[str, float]:
        cpu = {name: sum(map(cpu_seconds, pids)) for name, pids in servers.items()}
        return {**cpu, "read": sum(map(written_bytes, servers["broker"]))}

    def private_bytes() -> int:
        return sum(Peer(0, pid).private_bytes() for pid in servers.get("holdfast", ()))

    idle_bytes, before = private_bytes(), counters()
    if begin:
        begin()
    with client(task) as process:
        assert process.stdout
        assert process.stdout.readline(), f"the workers did not start: {task}"
        if task["action"] != "drain":  # they have been joining
            before = counters()
        before["client"] = cpu_seconds(process.pid)
        line = process.stdout.readline()
        assert line, f"the workers did not finish: {task}"
        after = {**counters(), "client": cpu_seconds(process.pid)}
        grown_bytes = private_bytes() - idle_bytes
    spent = {name: after[name] - before[name] for name in after}
    read_bytes, outcome = int(spent.pop("read")), json.loads(line)
    assert outcome["repeats"] == 0, f"{outcome['repeats']} records came twice: {task}"
    unfinished = task["records"] * len(task["groups"]) - outcome["done"]
    assert unfinished == 0 or "limit_ms" in task, f"{unfinished} records never came: {task}"
    return Sample(
        outcome["done"],
        unfinished,
        outcome["rate"],
        outcome["steady_rate"],
        outcome.get("latencies_ms") or (),
        spent,
        grown_bytes,
        outcome.get("fetched_bytes", 0),
        read_bytes,
        task.get("log_bytes", 0),
    )
