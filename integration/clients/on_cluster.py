"""What the client tests do straight on a cluster, to prepare or to see the outcome."""

import struct
from concurrent.futures import wait
from contextlib import closing
from dataclasses import dataclass
from typing import Any, Self

from confluent_kafka import Consumer, TopicPartition

from integration.harness import Cluster, raw, unique
from integration.harness.wire import Reader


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
