"""docs/failover.md, typed while clients write and read through a fleet. None is restarted."""

import json
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, closing
from pathlib import Path
from typing import Any

from confluent_kafka import Consumer, Producer, TopicPartition

from integration.clients.catalog import CLIENTS
from integration.fleet.instances import Fleet
from integration.harness import ROOT, Cluster, Operator, unique, wait_until
from integration.harness.mirror_maker import mirror_maker
from integration.harness.operator import PATIENCE
from integration.manual.pages import blocks
from integration.recovery.applications import committed, runbook, stored_values
from integration.recovery.client_load import ClientLoad

PAGE = "failover.md"
TOPIC = "orders"
PARTITIONS = 3
HISTORY = 500  # records of each partition that all groups have read before the drill
IDLE_AT = HISTORY - 123  # where a group stands that has no members
SETTINGS = {
    f"group.{protocol}.{bound}heartbeat.interval.ms": 1000
    for protocol in ("consumer", "share")
    for bound in ("", "min.")
}
MIRROR_SETTINGS = {
    # In a burst of over ten offset syncs, MirrorMaker drops some. Without a partition's first one,
    # it makes no checkpoint of the idle group.
    "offset.lag.max": 5000,
    "refresh.groups.interval.seconds": 1,
    "emit.checkpoints.interval.seconds": 1,
    "standby.scheduled.rebalance.max.delay.ms": 0,
    **{
        f"{topic}.replication.factor": 1
        for topic in ("checkpoints.topic", "offset-syncs.topic")
        + ("offset.storage", "status.storage", "config.storage")
    },
}


def commit_all(cluster: Cluster, group: str, offset: int) -> None:
    with closing(Consumer({**cluster.client_config(), "group.id": group})) as consumer:
        offsets = [TopicPartition(TOPIC, index, offset) for index in range(PARTITIONS)]
        consumer.commit(offsets=offsets, asynchronous=False)


def delete_before(cluster: Cluster, offset: int) -> None:
    """A copy that is made afterwards has other offsets."""
    cuts = [TopicPartition(TOPIC, index, offset) for index in range(PARTITIONS)]
    for done in cluster.admin.delete_records(cuts, request_timeout=60).values():
        done.result()


def write_aborted(cluster: Cluster) -> None:
    producer = Producer({**cluster.client_config(), "transactional.id": unique()})
    producer.init_transactions(PATIENCE)
    producer.begin_transaction()
    producer.produce(TOPIC, b"aborted", partition=0)
    producer.flush()
    producer.abort_transaction(PATIENCE)


def unread_by(cluster: Cluster, group: str) -> set[str]:
    offsets = committed(cluster, group)
    return {
        bytes(record.value() or b"").decode()
        for record in cluster.read_all(TOPIC)
        if (record.offset() or 0) >= offsets[TOPIC, record.partition() or 0]
    }


class Drill:
    def __init__(
        self, east: Cluster, west: Cluster, fleet: Fleet, load: ClientLoad, folder: Path
    ) -> None:
        self.east, self.west, self.fleet, self.load, self.folder = east, west, fleet, load, folder
        self.live, self.standby = east, west
        east.create_topic(TOPIC, partitions=PARTITIONS)
        east.wait_for_coordinators()
        for index in range(PARTITIONS):
            east.produce(TOPIC, [f"old-{index}-{n}".encode() for n in range(HISTORY)], index)
        write_aborted(east)
        delete_before(east, 200)
        commit_all(east, "idle", IDLE_AT)
        self.instances = [fleet.add(), fleet.add()]
        self.operator = Operator(self.instances[0])

    def start_clients(self, libraries: Sequence[str]) -> None:
        """Each writes, reads in each kind of group that it has, and works on a queue."""
        for number, library in enumerate(libraries):
            driver = self.load.start_driver(library, self.instances[number % 2].bootstrap)
            kinds = [("classic", ""), ("classic", ".queue"), ("consumer", ""), ("share", "")]
            for protocol, suffix in kinds:
                if CLIENTS[library].has(protocol):
                    group = f"{library}-{protocol}{suffix}"
                    is_queue = suffix or protocol == "share"
                    commit_all(self.east, f"holdfast.{group}" if is_queue else group, HISTORY)
                    self.load.add_consumer(driver, group, protocol, suffix)
            self.load.add_producer(driver)
        self.flow()

    def flow(self, lost: frozenset[str] = frozenset()) -> None:
        self.load.wait_to_write()
        self.load.wait_to_read(self.load.all_acked() - lost)

    def mirror(self) -> AbstractContextManager[None]:
        (text,) = (one.text for one in blocks(ROOT / "docs" / PAGE) if one.language == "text")
        text = text.replace("east-1:9092", self.live.bootstrap)
        text = text.replace("west-1:9092", self.standby.bootstrap)
        settings = dict(line.split(" = ") for line in text.splitlines() if " = " in line)
        return mirror_maker(self.folder / unique("mirror"), {**settings, **MIRROR_SETTINGS})

    def commands(self, heading: str) -> list[str]:
        return [
            line.replace("east-1:9092", self.east.bootstrap).replace(
                "west-1:9092", self.west.bootstrap
            )
            for line in runbook(heading, PAGE)
        ]

    def wait_for_standby(self) -> None:
        problems: dict[str, Any] = {}

        def passes() -> bool:
            problems.clear()
            problems.update(self.operator.problems("--against", self.standby.bootstrap))
            return not problems

        try:
            wait_until(passes, "the standby to pass", timeout=PATIENCE, interval=2)
        except AssertionError as failure:
            failure.add_note(str(problems))
            raise

    def move(self, command: str) -> Any:
        began = time.monotonic()
        report = json.loads(self.operator.type(f"{command} --json"))
        assert report["moved"] and report["stage"] == "held"
        self.live, self.standby = self.standby, self.live
        print(f"\nmoved in {time.monotonic() - began:.1f} s; reported", end=" ")
        print(f"{report['lost_records']} lost and {report['repeated_records']} to be repeated")
        return report

    def reopen(self, lost: frozenset[str] = frozenset()) -> None:
        began = time.monotonic()
        self.load.resumed.clear()
        self.load.is_reading = True
        for command in self.commands("Fail over")[1:]:
            self.operator.type(command)
        self.flow(lost)
        acked = self.load.all_acked() - lost
        print(f"all flow after {time.monotonic() - began:.1f} s; {len(acked)} records so far")
        print("resumed after:", {who: round(at - began) for who, at in self.load.resumed.items()})
        print(f"repeats so far: {self.load.repeats()}\nerrors: {dict(self.load.errors)}")
        stored = stored_values(self.live, TOPIC)
        assert acked <= stored and "aborted" not in stored
        # A group that had begun anew would pass all of the above.
        for group, read in self.load.read.items():
            assert not [value for value in read if value.startswith("old-")] or lost, group

    def planned_move(self, checks: Sequence[str], command: str) -> None:
        with self.mirror():
            self.wait_for_standby()
            for check in checks:
                self.operator.type(check)
            assert self.operator.gate_status()["stage"] == "all"
            self.load.fall_behind()
            report = self.move(command)
        assert (report["lost_records"], report["is_loss_exact"]) == (0, True)
        left = stored_values(self.standby, TOPIC)
        assert left == stored_values(self.live, TOPIC)
        for group in "idle", *(group for group in self.load.read if group.endswith("-classic")):
            assert committed(self.live, group) != committed(self.standby, group)
            assert unread_by(self.live, group) == unread_by(self.standby, group), group
        self.reopen()
        assert stored_values(self.standby, TOPIC) == left
        assert not any(instance.logs("records are gone") for instance in self.instances)

    def fail_over(self) -> None:
        self.planned_move(self.commands("Check the standby"), self.commands("Fail over")[0])

    def empty_standby(self) -> None:
        for topic in self.standby.admin.list_topics(timeout=60).topics:
            if topic not in ("__consumer_offsets", "__transaction_state", "__share_group_state"):
                self.standby.delete_topic(topic)
