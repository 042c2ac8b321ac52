"""What the client tests do straight on a cluster, to set a scene or to see the outcome."""

import struct
from concurrent.futures import wait
from contextlib import closing
from dataclasses import dataclass
from typing import Any, Self

from confluent_kafka import Consumer, ConsumerGroupTopicPartitions, TopicPartition
from confluent_kafka.admin import (
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    ResourceType,
)

from integration.harness import Cluster, messages, raw, unique, wait_until
from integration.harness.wire import Reader, Writer

ELECT_LEADERS = 43
ALTER_PARTITION_REASSIGNMENTS = 45


@dataclass(frozen=True)
class Batch:
    codec: int
    idempotent: bool


class Topics:
    """Makes topics, and deletes them in the end: hundreds would slow every later test."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.names: list[str] = []

    def create(self, name: str, **options: Any) -> str:
        self.names.append(name)
        return self.cluster.create_topic(name, **options)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.names:
            wait(self.cluster.admin.delete_topics(self.names, request_timeout=60).values())


def batches(cluster: Cluster, topic: str, partition: int) -> set[Batch]:
    """The kinds of batch at the start of a partition's log."""
    with raw.connect_to_leader(cluster.bootstrap, topic, partition) as connection:
        log = Reader(connection.fetch(topic, partition=partition).records)
    found = set()
    while log.left:
        log.int64()
        attributes, producer_id = struct.unpack_from(">9xh20xq", log.raw(log.int32()))
        found.add(Batch(attributes & 7, producer_id >= 0))
    return found


def values(cluster: Cluster, topic: str) -> list[str]:
    return [(message.value() or b"").decode() for message in cluster.read_all(topic)]


def log_start(cluster: Cluster, topic: str) -> int:
    consumer = Consumer({**cluster.client_config(), "group.id": unique("reader")})
    with closing(consumer):
        return consumer.get_watermark_offsets(TopicPartition(topic, 0), timeout=60)[0]


def committed(cluster: Cluster, group: str, topic: str) -> int:
    wanted = ConsumerGroupTopicPartitions(group, [TopicPartition(topic, 0)])
    answer = cluster.admin.list_consumer_group_offsets([wanted], require_stable=True)[group]
    return int(answer.result().topic_partitions[0].offset)


def share_from_start(cluster: Cluster, group: str) -> None:
    """Returns once every broker knows, since any may lead the group's partitions."""
    key = "share.auto.offset.reset"
    resource = ConfigResource(ResourceType.GROUP, group)
    resource.add_incremental_config(
        ConfigEntry(key, "earliest", incremental_operation=AlterConfigOpType.SET)
    )
    cluster.admin.incremental_alter_configs([resource])[resource].result()

    def known_to(node: int) -> bool:
        answer = cluster.admin.describe_configs([resource], broker=node)[resource]
        return bool(answer.result()[key].value == "earliest")

    wait_until(lambda: all(map(known_to, cluster.brokers())), f"{key} of {group}")


def move_leader(cluster: Cluster, topic: str) -> None:
    """Hands partition 0 to its next replica. Returns once the old leader has heard."""
    before = cluster.partitions(topic)[0]
    replicas = [*before.replicas[1:], before.replicas[0]]
    order = Writer(flexible=True).int32(60_000).count(1).string(topic).count(1).int32(0)
    order.array(replicas, order.int32).tags().tags().tags()
    election = Writer().count(1).string(topic).count(1).int32(0).int32(60_000)
    with raw.Connection(cluster.brokers()[before.replicas[0]]) as connection:
        connection.call(messages.request(ALTER_PARTITION_REASSIGNMENTS, 0, order))

        def elected() -> bool:
            connection.call(messages.request(ELECT_LEADERS, 0, election))
            return connection.metadata([topic]).topics[0].partitions[0].leader == replicas[0]

        wait_until(elected, f"broker {replicas[0]} to lead {topic}")
    wait_until(lambda: cluster.partitions(topic)[0].replicas == replicas, "the new order")
