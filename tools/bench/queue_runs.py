"""The brokers of the queue benchmarks, their backlogs, and one sample of a way to work them off."""

import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from confluent_kafka.admin import ResourceType

from integration.harness import Cluster, Holdfast, PortBlock, unique, wait_until
from tools.bench.queue_clients import Client, FranzGo, Sample, Task, measure
from tools.bench.results import Plan

LOCKS_MAX = 10000  # the most record locks that Kafka lets a partition have
KAFKA_SETTINGS = {
    # Bounds on what a group may ask for, which leave the defaults as they are.
    "group.share.max.partition.max.record.locks": LOCKS_MAX,
    "group.share.max.size": 1000,
    # So that all of a group's members have their partitions from the start of a sample.
    "group.share.min.heartbeat.interval.ms": 500,
    "group.share.heartbeat.interval.ms": 500,
    "group.share.assignment.interval.ms": 0,
    "group.initial.rebalance.delay.ms": 200,
}
# One broker has no replicas to make an ack durable, so it syncs, as holdfast and RabbitMQ do.
SYNCED = {"log.flush.interval.messages": 1}
UNSYNCED = {"flush.messages": 2**63 - 1}

WARMING_SAMPLES_MAX = 25
COMPILING_SHARE_MAX = 0.08  # of a sample's CPU time, once the brokers are warm

WORKERS = 4
TUNED_POLL = LOCKS_MAX // 2
DRAIN: Task = {"action": "drain", "workers": WORKERS}
TUNED_DRAIN: Task = {**DRAIN, "batch": TUNED_POLL}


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
OURS = {"share consumers": HOLDFAST_SHARE, "lanes": LANES}

Taken = Mapping[str, Sequence[Sample]]


def sized(plan: Plan, count: int) -> int:
    return max(round(count * plan.effort), 100)


def figures(taken: Taken, figure: Callable[[Sample], float]) -> dict[str, list[float]]:
    return {name: [figure(sample) for sample in samples] for name, samples in taken.items()}


def wanted_doors(plan: Plan, case: str) -> dict[str, QueueKind]:
    return {name: kind for name, kind in OURS.items() if plan.wants(f"{case}, {name}")}


@dataclass(frozen=True)
class Backlog:
    topic: str
    records: int
    size: int
    contents: Task = field(default_factory=dict)  # its codec, shape and extras


def check_counts(holdfast: Holdfast, counts: Mapping[str, int]) -> None:
    """By the names of its metrics, less `holdfast_queue_`."""

    def agrees() -> bool:
        metrics = holdfast.metrics()
        return all(metrics.value(f"holdfast_queue_{name}") == counts[name] for name in counts)

    # A young queue has no metrics yet.
    wait_until(agrees, f"holdfast to count {counts}", ignore=(AssertionError,))


class QueueBench:
    """Each sample has new groups and a new holdfast, so it inherits no queue."""

    def __init__(self, folder: Path, cluster: Cluster) -> None:
        self.folder = folder
        self.cluster = cluster
        self.load = FranzGo(folder)
        self.broker_pids = [int(file.read_text()) for file in folder.glob("kafka/broker-*/pid")]
        self.partitions = WORKERS if len(self.broker_pids) == 1 else 2 * len(self.broker_pids)
        self.is_warm = False

    def warm_up(self, plan: Plan) -> None:
        """A round has too few share fetches to have the JVM compile the broker's code for them."""
        if not self.is_warm:
            self.sample(SHARE_GROUP, self.fill(sized(plan, 80_000), 1000), batch=10, **DRAIN)
            self.is_warm = True

    def _compiling_seconds(self) -> float:
        """Of the JIT's threads. With few cores, the JVM never ends one."""
        threads = (each for pid in self.broker_pids for each in Path(f"/proc/{pid}/task").iterdir())
        nanoseconds = 0
        for thread in threads:
            with suppress(FileNotFoundError, ProcessLookupError):
                if "Compiler" in (thread / "comm").read_text():
                    nanoseconds += int((thread / "schedstat").read_text().split()[0])
        return nanoseconds / 1e9

    def await_compiler(self, plan: Plan, peers: Mapping[str, Callable[[], Sample]]) -> None:
        """Repeats each peer's sample until the brokers' JIT has little left to do for it. Until
        then, a share group runs at as little as half of its rate."""
        for take in peers.values():
            calm = 0
            for _ in range(round(WARMING_SAMPLES_MAX * min(plan.effort, 1))):
                before = self._compiling_seconds()
                allowed = sum(take().cpu_seconds.values()) * COMPILING_SHARE_MAX
                calm = calm + 1 if self._compiling_seconds() - before < allowed else 0
                if calm == 2:
                    break

    def promise(self, records: int, size: int, partitions: int = 1) -> Backlog:
        """An empty topic, for a run that produces its own records."""
        replicas = len(self.broker_pids)
        topic = self.cluster.create_topic(partitions=partitions, replicas=replicas, config=UNSYNCED)
        return Backlog(topic, records, size)

    def fill(self, records: int, size: int, partitions: int = 0, **contents: object) -> Backlog:
        """Every broker has a replica of every partition."""
        topic = self.cluster.create_topic(
            partitions=partitions or self.partitions,
            replicas=len(self.broker_pids),
            config=UNSYNCED,
        )
        address = self.cluster.bootstrap.split(",")[0]
        self.load.fill(address=address, topic=topic, records=records, size=size, **contents)
        for segment in self._segments(topic):
            with segment.open("rb") as file:
                os.fsync(file.fileno())  # or the samples' syncs would queue behind its write-back
        return Backlog(topic, records, size, contents)

    def _segments(self, topic: str) -> list[Path]:
        return list(self.folder.glob(f"kafka/broker-*/data/{topic}-*/*.log"))

    def _cache(self, topic: str) -> int:
        """The kernel may have dropped the log's pages, and the disk is not what is measured.

        Returns the bytes of one copy of the log.
        """
        scratch, total = bytearray(1 << 20), 0
        for segment in self._segments(topic):
            with segment.open("rb", buffering=0) as file:
                while count := file.readinto(scratch):
                    total += count
        return total // len(self.broker_pids)

    def task(self, kind: QueueKind, backlog: Backlog, *, queues: int = 1, **terms: Any) -> Task:
        return {
            "protocol": kind.protocol,
            "address": self.cluster.bootstrap.split(",")[0],
            "topic": backlog.topic,
            "subscribe": backlog.topic + kind.suffix,
            "groups": [unique("g") for _ in range(queues)],
            "records": backlog.records,
            "size": backlog.size,
            "log_bytes": self._cache(backlog.topic),
            **backlog.contents,
            **terms,
        }

    @contextmanager
    def holdfast(self, **config: object) -> Iterator[Holdfast]:
        folder = self.folder / unique("holdfast")
        with Holdfast(folder, self.cluster.bootstrap, {"share": "serve", **config}) as holdfast:
            yield holdfast.start()
        shutil.rmtree(folder)

    def through(
        self,
        instances: Sequence[Holdfast],
        task: Task,
        client: Client | None = None,
        begin: Callable[[], object] | None = None,
    ) -> Sample:
        """Workers connect to the last of the instances."""
        servers = {"broker": self.broker_pids, "holdfast": [each.pid for each in instances]}
        task = {**task, "address": instances[-1].bootstrap}
        return measure(client or self.load, servers, task, begin)

    def _direct(self, kind: QueueKind, task: Task, client: Client | None) -> Sample:
        for group in task["groups"] if kind == SHARE_GROUP else ():
            if client is None:  # stock clients meet the broker's default
                locks = "share.partition.max.record.locks"
                self.cluster.set_config(group, locks, LOCKS_MAX, ResourceType.GROUP)
            self.cluster.share_from_start(group)
        return measure(client or self.load, {"broker": self.broker_pids}, task)

    def sample(
        self, kind: QueueKind, backlog: Backlog, client: Client | None = None, **terms: Any
    ) -> Sample:
        """A rival's failure is shown, and it gets one more try. holdfast's ends the run."""
        task = self.task(kind, backlog, **terms)
        if kind.by_holdfast:
            with self.holdfast() as holdfast:
                sample = self.through([holdfast], task, client)
                delayed = backlog.contents.get("extras", 0)
                counts = {"accepted_total": sample.records, "delayed_records": delayed}
                check_counts(holdfast, counts)
            return sample
        try:
            return self._direct(kind, task, client)
        except AssertionError as error:
            print(f"bench: trying again, since {error}", file=sys.stderr)
        if terms["action"] != "drain":
            partitions = len(self.cluster.partitions(backlog.topic))
            backlog = self.promise(backlog.records, backlog.size, partitions)
        return self._direct(kind, self.task(kind, backlog, **terms), client)


@contextmanager
def start_bench(brokers: int) -> Iterator[QueueBench]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="holdfast-bench.")))
        ports = stack.enter_context(PortBlock())
        stack.callback(Cluster("", folder / "kafka").kill)
        settings = {**KAFKA_SETTINGS, **(SYNCED if brokers == 1 else {})}
        cluster = Cluster.start(
            folder / "kafka", ports[0], brokers=brokers, settings=settings, options=["--full-jit"]
        )
        stack.callback(cluster.close)
        cluster.wait_for_coordinators()
        yield QueueBench(folder, cluster)


def queue_bench(plan: Plan, brokers: int = 1) -> QueueBench:
    """The one that the last part used, if that had as many brokers."""
    return plan.kept.use(f"queues on {brokers}", partial(start_bench, brokers))
