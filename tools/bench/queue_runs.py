"""The broker of the queue benchmarks, and one measured run of queue_load/."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from integration.harness import Cluster, Holdfast, PortBlock, run, unique, wait_until
from tools.bench.peers import Peer

KAFKA_SETTINGS = {
    # One broker has no replicas to make an ack durable, so it syncs, as holdfast and RabbitMQ do.
    "log.flush.interval.messages": 1,
    "group.share.max.partition.max.record.locks": 10000,
    "group.share.partition.max.record.locks": 10000,
    "group.share.max.size": 1000,
    # So that all of a group's members have their partitions from the start of a sample.
    "group.share.min.heartbeat.interval.ms": 500,
    "group.share.heartbeat.interval.ms": 500,
    "group.share.assignment.interval.ms": 0,
    "group.initial.rebalance.delay.ms": 200,
}
UNSYNCED = {"flush.messages": 2**63 - 1}


@dataclass(frozen=True)
class QueueKind:
    """A way to work off a Kafka topic."""

    protocol: str
    by_holdfast: bool
    suffix: str = ""


HOLDFAST_SHARE = QueueKind("share", by_holdfast=True)
LANES = QueueKind("group", by_holdfast=True, suffix=".queue")
SHARE_GROUP = QueueKind("share", by_holdfast=False)
PLAIN_GROUP = QueueKind("group", by_holdfast=False)


@dataclass(frozen=True)
class Sample:
    records: int
    rate: float
    steady_rate: float
    latencies_ms: Sequence[float]
    cpu_seconds: Mapping[str, float]  # of "client", "broker" and "holdfast"
    grown_bytes: int  # holdfast's private memory, over what it had before the first worker

    def cpu_us(self, *processes: str) -> float:
        """For each record."""
        return sum(self.cpu_seconds.get(name, 0) for name in processes) * 1e6 / self.records


class Load:
    def __init__(self, folder: Path) -> None:
        self.program = folder / "queue_load"
        source = Path(__file__).with_name("queue_load")
        run(["go", "build", "-buildvcs=false", "-o", self.program], cwd=source, timeout=1200)

    def fill(self, **task: object) -> None:
        run([self.program, json.dumps({"action": "fill", **task})])

    def measure(self, pids: Mapping[str, int], task: Mapping[str, Any]) -> Sample:
        """The program fails unless every record was delivered, and its ack confirmed."""
        command = [str(self.program), json.dumps(task)]
        holdfast = Peer(0, pids["holdfast"]) if "holdfast" in pids else None
        idle_bytes = holdfast.private_bytes() if holdfast else 0
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as client:
            assert client.stdout
            processes = {name: Peer(0, pid) for name, pid in {**pids, "client": client.pid}.items()}
            assert client.stdout.readline(), f"the workers did not start: {task}"
            before = {name: process.cpu_seconds() for name, process in processes.items()}
            line = client.stdout.readline()
            assert line, f"the workers did not finish: {task}"
            spent = {name: each.cpu_seconds() - before[name] for name, each in processes.items()}
            grown_bytes = holdfast.private_bytes() - idle_bytes if holdfast else 0
        outcome = json.loads(line)
        assert outcome["repeats"] == 0, f"{outcome['repeats']} records came twice: {task}"
        return Sample(
            task["records"] * len(task["groups"]),
            outcome["rate"],
            outcome["steady_rate"],
            outcome["latencies_ms"] or (),
            spent,
            grown_bytes,
        )


@dataclass(frozen=True)
class Backlog:
    topic: str
    records: int
    size: int
    parked: bool = False  # it has as many records again, which are not due


class QueueBench:
    """One broker. Each sample has new groups and a new holdfast, so it inherits no queue."""

    def __init__(self, folder: Path, cluster: Cluster) -> None:
        self.folder = folder
        self.cluster = cluster
        self.load = Load(folder)
        assert cluster.folder
        self.broker_pid = int((cluster.folder / "broker-1" / "pid").read_text())

    def promise(self, records: int, size: int) -> Backlog:
        """An empty topic of one partition, for a run that produces its own records."""
        return Backlog(self.cluster.create_topic(config=UNSYNCED), records, size)

    def fill(self, records: int, size: int, partitions: int, *, parked: bool = False) -> Backlog:
        topic = self.cluster.create_topic(partitions=partitions, config=UNSYNCED)
        address = self.cluster.bootstrap
        self.load.fill(address=address, topic=topic, records=records, size=size, parked=parked)
        os.sync()  # or the samples' own syncs would queue behind its write-back
        return Backlog(topic, records, size, parked)

    def _cache(self, topic: str) -> None:
        """The kernel may have dropped the log's pages, and the disk is not what is measured."""
        scratch = bytearray(1 << 20)
        for segment in self.folder.glob(f"kafka/broker-1/data/{topic}-*/*.log"):
            with segment.open("rb", buffering=0) as file:
                while file.readinto(scratch):
                    pass

    def sample(self, kind: QueueKind, backlog: Backlog, **terms: Any) -> Sample:
        """A rival's failure is shown, and it gets one more try. holdfast's ends the run."""
        try:
            return self._sample(kind, backlog, **terms)
        except AssertionError as error:
            if kind.by_holdfast:
                raise
            print(f"bench: trying again, since {error}", file=sys.stderr)
        if terms["action"] != "drain":
            backlog = self.promise(backlog.records, backlog.size)
        return self._sample(kind, backlog, **terms)

    def _sample(
        self, kind: QueueKind, backlog: Backlog, *, queues: int = 1, **terms: Any
    ) -> Sample:
        task = {
            "protocol": kind.protocol,
            "native": kind == SHARE_GROUP,
            "address": self.cluster.bootstrap,
            "topic": backlog.topic,
            "subscribe": backlog.topic + kind.suffix,
            "groups": [unique("g") for _ in range(queues)],
            "records": backlog.records,
            "size": backlog.size,
            **terms,
        }
        self._cache(backlog.topic)
        pids = {"broker": self.broker_pid}
        if not kind.by_holdfast:
            return self.load.measure(pids, task)
        folder = self.folder / unique("holdfast")
        with Holdfast(folder, self.cluster.bootstrap, {"share": "serve"}) as holdfast:
            holdfast.start()
            sample = self.load.measure(
                {**pids, "holdfast": holdfast.pid}, {**task, "address": holdfast.bootstrap}
            )
            counts = (sample.records, sample.records if backlog.parked else 0)
            names = ("holdfast_queue_accepted_total", "holdfast_queue_delayed_records")
            wait_until(
                lambda: tuple(holdfast.metric(name) for name in names) == counts,
                f"holdfast to count {counts} records as accepted and delayed",
                ignore=(AssertionError,),  # a young queue has no metrics yet
            )
        shutil.rmtree(folder)
        return sample


@contextmanager
def queue_bench(scratch: Path) -> Iterator[QueueBench]:
    folder = scratch / unique("queues")
    folder.mkdir()
    with ExitStack() as stack:
        ports = stack.enter_context(PortBlock())
        stack.callback(shutil.rmtree, folder)
        stack.callback(Cluster("", folder / "kafka").kill)
        cluster = Cluster.start(
            folder / "kafka", ports[0], settings=KAFKA_SETTINGS, options=["--full-jit"]
        )
        stack.callback(cluster.close)
        yield QueueBench(folder, cluster)
