"""A real Kafka cluster, run by scripts/kafka, and what tests do on it directly."""

import functools
import string
import subprocess
from collections.abc import Mapping, Sequence
from concurrent import futures
from contextlib import closing
from pathlib import Path
from typing import Any, Self

from confluent_kafka import (
    OFFSET_BEGINNING,
    OFFSET_END,
    Consumer,
    KafkaException,
    Message,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    PartitionMetadata,
    ResourceType,
)
from confluent_kafka.cimpl import NewTopic

from integration.harness import messages, raw
from integration.harness.admin_requests import Admin
from integration.harness.api_keys import OFFSET_FETCH
from integration.harness.support import ROOT, is_own, run, unique, wait_until
from integration.harness.wire import Writer

SCRIPT = ROOT / "scripts" / "kafka"
VERSION = "4.4.0"
# The one old release that CI downloads. It runs with KRaft or with ZooKeeper.
OLD_VERSION = "3.1.2"
OFFSETS_PARTITIONS = 3
DELETED_TOPICS = "__holdfast_deleted_topics"

# Keywords of `Cluster.start` for a cluster whose topics have no ids.
WITHOUT_TOPIC_IDS: Mapping[str, Any] = {
    "version": OLD_VERSION,
    "options": ["--zookeeper"],
    "settings": {"inter.broker.protocol.version": "2.7"},
}

# These only take waiting and memory out of a test; none changes what a client may do.
QUICK_SETTINGS: Mapping[str, object] = {
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "offsets.topic.num.partitions": OFFSETS_PARTITIONS,
    "transaction.state.log.num.partitions": 3,
    "share.coordinator.state.topic.num.partitions": 3,
    "log.cleaner.dedupe.buffer.size": 8 << 20,
    "log.index.size.max.bytes": 1 << 20,
}


@functools.cache
def kafka_classpath(jars: str = "clients", version: str = VERSION) -> str:
    """`jars` is clients, streams, connect, mirror, spring, or broker (which has the tools)."""
    return run([SCRIPT, "classpath", "--version", version, jars], timeout=900).stdout.strip()


def kafka_tool(name: str, *arguments: object, version: str = VERSION) -> list[str]:
    """The command line of kafka-`name`.sh."""
    return [str(word) for word in (SCRIPT, "tool", "--version", version, name, *arguments)]


def run_kafka_tool(
    name: str, *arguments: object, version: str = VERSION, stdin: str = "", check: bool = True
) -> subprocess.CompletedProcess[str]:
    return run(kafka_tool(name, *arguments, version=version), stdin=stdin, check=check)


def assignments(settings: Mapping[str, object] | None) -> list[str]:
    return [
        f"{key}={str(value).lower() if isinstance(value, bool) else value}"
        for key, value in (settings or {}).items()
    ]


class Cluster:
    """Everything here goes straight to the brokers, never through holdfast."""

    def __init__(self, bootstrap: str, folder: Path | None = None) -> None:
        self.bootstrap = bootstrap
        self.folder = folder

    @classmethod
    def start(
        cls,
        folder: Path,
        port: int,
        *,
        brokers: int = 1,
        ids: Sequence[int] = (),
        version: str = VERSION,
        settings: Mapping[str, object] | None = None,
        options: Sequence[str] = (),
    ) -> Self:
        nodes = ",".join(str(node) for node in ids or range(1, brokers + 1))
        run(
            [SCRIPT, "start", "--dir", folder, "--port", port, "--ids", nodes, "--version", version]
            + [*options, *assignments({**QUICK_SETTINGS, **(settings or {})})],
            timeout=900,
        )
        cluster = cls.attach(str(folder))
        if "--zookeeper" in options:
            # librdkafka waits in vain for a controller that its first answer did not name.
            for address in cluster.bootstrap.split(","):
                with raw.Connection(address) as broker:
                    wait_until(lambda: broker.metadata(version=1).controller >= 0, "a controller")
        cluster.wait_for_brokers(nodes.count(",") + 1)
        return cluster

    @classmethod
    def attach(cls, where: str) -> Self:
        """A cluster that already runs, by its folder or as HOST:PORT."""
        if not Path(where).is_dir():
            return cls(where)
        ports = sorted(int(file.read_text()) for file in Path(where).glob("broker-*/port"))
        return cls(",".join(f"127.0.0.1:{port}" for port in ports), Path(where))

    def _script(self, command: str, *arguments: object) -> None:
        assert self.folder, "a cluster that is known only by its address cannot be controlled"
        run([SCRIPT, command, "--dir", self.folder, *arguments], timeout=300)

    def stop_broker(self, node: int) -> None:
        self._script("stop", "--broker", node)

    def kill_broker(self, node: int) -> None:
        self._script("kill", "--broker", node)

    def start_broker(
        self, node: int, port: int | None = None, settings: Mapping[str, object] | None = None
    ) -> None:
        """Starts a stopped broker, moves it to `port`, or adds one with a new id."""
        moved = ["--port", port] if port else []
        self._script("start", "--broker", node, *moved, *assignments(settings))

    def kill(self) -> None:
        self.close()
        self._script("kill")

    def close(self) -> None:
        """Drops the admin client, which would otherwise keep dialling the cluster's ports."""
        self.__dict__.pop("admin", None)

    def client_config(self) -> dict[str, Any]:
        """librdkafka properties for a client that may do everything."""
        return {"bootstrap.servers": self.bootstrap}

    @functools.cached_property
    def admin(self) -> AdminClient:
        return AdminClient(
            {**self.client_config(), "allow.auto.create.topics": False, "log_level": 0}
        )

    def brokers(self) -> dict[int, str]:
        """HOST:PORT by node id, of the brokers that are alive."""
        nodes = self.admin.describe_cluster(request_timeout=30).result().nodes
        return {node.id: f"{node.host}:{node.port}" for node in nodes}

    def wait_for_brokers(self, count: int) -> None:
        wait_until(lambda: len(self.brokers()) == count, f"{count} brokers")

    def wait_for_coordinators(self) -> None:
        """The first group makes the offsets topic, and is turned away until that is loaded."""

        def is_served(group: str) -> bool:
            with raw.Connection(self.bootstrap) as connection:
                address = connection.find_coordinator(group)
            if address is None:
                return False
            request = messages.request(OFFSET_FETCH, 2, Writer().string(group).count(-1))
            with raw.Connection(address) as coordinator:
                answer = coordinator.call(request)
            return answer.count() == 0 and answer.int16() == 0

        # Consecutive letters hash to consecutive partitions.
        for group in string.ascii_lowercase[:OFFSETS_PARTITIONS]:
            wait_until(functools.partial(is_served, group), "the group coordinators", timeout=120)

    def _every_broker(self, topic: str) -> list[messages.TopicMetadata]:
        """Brokers learn of a change one by one, and a test may ask any of them next."""
        views = []
        for address in self.brokers().values():
            with raw.Connection(address) as connection:
                views.append(connection.metadata([topic], version=7).topics[0])
        return views

    def create_topic(
        self,
        name: str | None = None,
        *,
        partitions: int = 1,
        replicas: int = -1,
        config: Mapping[str, object] | None = None,
        assignment: Sequence[Sequence[int]] = (),
    ) -> str:
        """Returns the name once every broker knows the topic's leaders, and they serve.

        `assignment` lists each partition's brokers, leader first.
        """
        name = name or unique()
        settings = dict(setting.split("=", 1) for setting in assignments(config))
        if assignment:
            layout = [list(nodes) for nodes in assignment]
            topic = NewTopic(name, len(layout), replica_assignment=layout, config=settings)
        else:
            topic = NewTopic(name, partitions, replicas, config=settings)
        self.admin.create_topics([topic], request_timeout=60)[name].result()
        wait_until(
            lambda: all(
                view.partitions and all(partition.leader >= 0 for partition in view.partitions)
                for view in self._every_broker(topic.topic)
            ),
            f"leaders for {name}",
            ignore=(OSError,),
        )
        wait_until(
            lambda: self._leaders_serve(topic.topic), f"{name} to serve", ignore=(OSError, KeyError)
        )
        return name

    def grow_to(self, count: int) -> None:
        """Adds topic-N, of one partition each, until the cluster has `count` topics."""
        present = len(self.admin.list_topics(timeout=60).topics)
        names = [f"topic-{number:05}" for number in range(present, count)]
        for start in range(0, len(names), 500):
            topics = [NewTopic(name, 1, 1) for name in names[start : start + 500]]
            for made in self.admin.create_topics(topics, request_timeout=300).values():
                made.result()

        def last_is_served() -> bool:
            with raw.Connection(self.bootstrap) as connection:
                return connection.produce(names[-1], [b"x"]).error == 0

        wait_until(last_is_served, "the topics", timeout=900, interval=1)

    def _leaders_serve(self, topic: str) -> bool:
        """A broker names itself as leader a moment before it acts as one."""
        addresses = self.brokers()
        last_led = {found.leader: found.id for found in self.partitions(topic).values()}
        for leader, partition in last_led.items():
            with raw.Connection(addresses[leader]) as connection:
                if connection.fetch(topic, partition=partition, version=11, max_bytes=1).error:
                    return False
        return True

    def delete_topic(self, name: str) -> None:
        self.admin.delete_topics([name], request_timeout=60)[name].result()
        wait_until(
            lambda: not any(view.partitions for view in self._every_broker(name)),
            f"{name} to go",
            ignore=(OSError,),
        )

    def delete_own_topics(self) -> None:
        """Those that this process named with `unique`. One that cannot be deleted is left."""
        if names := list(filter(is_own, self.admin.list_topics(timeout=60).topics)):
            futures.wait(self.admin.delete_topics(names, request_timeout=60).values())

    def forget_deleted_topics(self) -> None:
        """Or each new holdfast on a shared cluster would read the records of all earlier tests."""
        if DELETED_TOPICS in self.admin.list_topics(timeout=60).topics:
            everything = TopicPartition(DELETED_TOPICS, 0, OFFSET_END)
            futures.wait(self.admin.delete_records([everything], request_timeout=60).values())

    def partitions(self, topic: str) -> dict[int, PartitionMetadata]:
        """Each has `leader`, `replicas` and `isrs`."""
        return dict(self.admin.list_topics(topic, timeout=30).topics[topic].partitions)

    def set_config(
        self, name: str, key: str, value: object, kind: ResourceType = ResourceType.TOPIC
    ) -> None:
        """Some brokers may not know of the change yet when this returns."""
        entry = ConfigEntry(key, str(value), incremental_operation=AlterConfigOpType.SET)
        resource = ConfigResource(kind, name, incremental_configs=[entry])
        self.admin.incremental_alter_configs([resource])[resource].result()

    def share_from_start(self, group: str, start: str = "earliest") -> None:
        """Returns once every broker knows, since any may lead the group's partitions."""
        key, resource = "share.auto.offset.reset", ConfigResource(ResourceType.GROUP, group)
        self.set_config(group, key, start, ResourceType.GROUP)

        def known_to(node: int) -> bool:
            answer = self.admin.describe_configs([resource], broker=node)[resource]
            return bool(answer.result()[key].value == start)

        wait_until(lambda: all(map(known_to, self.brokers())), f"{key} of {group}")

    def move_leader(self, topic: str, replicas: Sequence[int] = ()) -> None:
        """Gives partition 0 these replicas, or by default puts its next replica first.

        Returns once the old leader knows that the first of them leads.
        """
        before = self.partitions(topic)[0]
        order = list(replicas or [*before.replicas[1:], before.replicas[0]])
        with Admin(self.brokers()[before.leader]) as old_leader:
            assert old_leader.reassign({(topic, 0): order}, version=0)[topic, 0].error == 0

            def elected() -> bool:
                old_leader.elect((topic, 0), unclean=False)
                return old_leader.metadata([topic]).topics[0].partitions[0].leader == order[0]

            wait_until(elected, f"broker {order[0]} to lead {topic}")

        def is_shown() -> bool:
            now = self.partitions(topic)[0]
            return (now.leader, now.replicas) == (order[0], order)

        wait_until(is_shown, "the new order")

    def committed(self, group: str, topic: str, partition: int = 0) -> int:
        """The group's offset once no transaction on it is open; negative if it has none."""
        with closing(Consumer({**self.client_config(), "group.id": group})) as consumer:
            (found,) = consumer.committed([TopicPartition(topic, partition)], timeout=60)
        return int(found.offset)

    def produce(self, topic: str, values: Sequence[bytes], partition: int = -1) -> None:
        """Returns once every value is acknowledged."""
        producer = Producer(
            {
                **self.client_config(),
                "enable.idempotence": True,
                "queue.buffering.max.messages": max(len(values), 1),
            }
        )
        errors: list[object] = []
        for value in values:
            producer.produce(
                topic, value, partition=partition, on_delivery=lambda error, _: errors.append(error)
            )
        assert producer.flush(120) == 0, f"records for {topic} were not acknowledged in time"
        assert not any(errors), next(error for error in errors if error)

    def read_all(self, topic: str) -> list[Message]:
        """Every committed record that the topic holds now."""
        consumer = Consumer(
            {
                **self.client_config(),
                "group.id": unique("reader"),
                "enable.auto.commit": False,
                "enable.partition.eof": True,
                "auto.offset.reset": "earliest",
                "fetch.wait.max.ms": 10,
            }
        )
        # The broker that responds may not know of a new topic yet, though another does.
        unread = set(wait_until(lambda: self.partitions(topic), f"the topic {topic}"))
        records: list[Message] = []

        def finished() -> bool:
            while batch := consumer.consume(10000, 0.02):
                for message in batch:
                    error = message.error()
                    if error is None:
                        records.append(message)
                    elif error.name() == "_PARTITION_EOF":
                        unread.difference_update({message.partition()})
                    else:
                        raise KafkaException(error)
                if not unread:
                    break
            return not unread

        try:
            consumer.assign([TopicPartition(topic, index, OFFSET_BEGINNING) for index in unread])
            wait_until(finished, f"the end of {topic}", timeout=120, interval=0)
        finally:
            consumer.close()
        return records
