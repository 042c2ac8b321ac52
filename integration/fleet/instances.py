"""Instances that share a Redis, and stock workers that note what they do."""

import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from confluent_kafka import (
    AcknowledgeType,
    Consumer,
    KafkaException,
    ShareConsumer,
    TopicPartition,
)

from integration.harness import Cluster, Holdfast, unique, wait_until
from integration.harness.redis import Redis
from integration.queues.queue_under_test import Queue
from integration.queues.workers import AckWatch

# No test that counts on an owner's staying may lose it to a loaded machine.
LONG_LEASE = "60s"
SHORT_LEASE = "3s"
PROTOCOLS = ("classic", "consumer", "share")


def name_of(instance: Holdfast) -> str:
    return str(instance.api("fleet")["instance"])


class Fleet:
    def __init__(
        self,
        kafka: Cluster,
        redis: Redis,
        start: Callable[..., Holdfast],
        lease: str = LONG_LEASE,
        **shared: Any,
    ) -> None:
        self.kafka, self.redis, self.start, self.lease = kafka, redis, start, lease
        self.shared = {"share": "serve", "queue_defaults": {"backoff": {"first": "0"}}, **shared}
        self.upstream = kafka.bootstrap

    def config(self, fleet: Mapping[str, Any] | None = None, **more: Any) -> dict[str, Any]:
        own = {"lease": self.lease, **(fleet or {})}
        return {"store": self.redis.settings, "fleet": own, **self.shared, **more}

    def add(self, fleet: Mapping[str, Any] | None = None, **more: Any) -> Holdfast:
        """Returns once the instance can be given groups."""
        instance = self.start(self.upstream, self.config(fleet, **more))
        name = name_of(instance)
        wait_until(
            lambda: name in [row["id"] for row in instance.api("fleet")["instances"]],
            "the instance's lease",
        )
        return instance

    def add_sidecar(self, fleet: Mapping[str, Any] | None = None, **more: Any) -> Holdfast:
        config = self.config({"own_queues": False, **(fleet or {})}, **more)
        return self.start(self.upstream, config)

    def queue(self, through: Holdfast, **options: Any) -> Queue:
        return Queue(self.kafka, through, **options)


def runs_queues(instance: Holdfast) -> bool:
    return any(name == "holdfast_queue_up" for name, _, _ in instance.metrics().samples)


def owners(instance: Holdfast) -> dict[str, str | None]:
    """Each group's owner, as that instance knows them."""
    return {row["group"]: row["owner"] for row in instance.api("fleet")["groups"]}


def wait_for_owner(group: str, *candidates: Holdfast) -> Holdfast:
    """The one of these that says it owns the group."""

    def find() -> list[Holdfast]:
        return [one for one in candidates if owners(one).get(group) == name_of(one)]

    return wait_until(find, f"an owner of {group}")[0]


@dataclass(frozen=True)
class Event:
    kind: str  # "received" or "confirmed"
    value: bytes
    offset: int
    time: float


class StockWorker:
    """librdkafka with its default timing, on a thread. It accepts all that it gets."""

    def __init__(
        self, protocol: str, bootstrap: str, group: str, topic: str, events: list[Event]
    ) -> None:
        self.protocol, self.topic, self.events = protocol, topic, events
        self.config: dict[str, Any] = {
            "bootstrap.servers": bootstrap,
            "group.id": group,
            "client.id": unique("worker"),
            "log_level": 0,
        }
        self.failure: Exception | None = None
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run)

    def _note(self, kind: str, batch: list[Any]) -> None:
        self.events.extend([Event(kind, m.value(), m.offset(), time.monotonic()) for m in batch])

    def _run(self) -> None:
        try:
            self._share() if self.protocol == "share" else self._lanes()
        except Exception as error:
            self.failure = error

    def _lanes(self) -> None:
        own = {"group.protocol": self.protocol, "enable.auto.commit": False}
        consumer = Consumer({**self.config, **own})
        consumer.subscribe([f"{self.topic}.queue"])
        while not self._stop.is_set():
            batch = [message for message in consumer.consume(50, 0.02) if not message.error()]
            self._note("received", batch)
            for lane in {message.partition() or 0 for message in batch}:
                own_lane = [message for message in batch if message.partition() == lane]
                end = TopicPartition(f"{self.topic}.queue", lane, (own_lane[-1].offset() or 0) + 1)
                try:
                    if consumer.commit(offsets=[end], asynchronous=False)[0].error is None:
                        self._note("confirmed", own_lane)
                except KafkaException:
                    pass  # the lane is lost, and its records will come again
        consumer.close()

    def _share(self) -> None:
        consumer = ShareConsumer({**self.config, "share.acknowledgement.mode": "explicit"})
        consumer.subscribe([self.topic])
        while not self._stop.is_set():
            batch = [message for message in consumer.poll(0.05) if not message.error()]
            self._note("received", batch)
            for message in batch:
                consumer.acknowledge(message, AcknowledgeType.ACCEPT)
            if batch and not any(consumer.commit_sync().values()):
                self._note("confirmed", batch)
        consumer.close()

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join()
        if self.failure:
            raise self.failure


class Trickle:
    """Keeps writing numbered records to a topic, straight to the brokers."""

    def __init__(self, queue: Queue, per_second: int = 100) -> None:
        self.queue, self.per_second, self.count = queue, per_second, 0
        self._stop = threading.Event()
        self._thread = threading.Thread(target=lambda: queue.send(self._records()))

    def _records(self) -> Any:
        while not self._stop.wait(1 / self.per_second):
            self.count += 1
            yield {"value": str(self.count - 1)}

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join()


def wait_for_flow(events: list[Event], since: float) -> float:
    """When a record that was delivered after `since` was first confirmed."""

    def first() -> list[float]:
        late = [event for event in events[:] if event.time > since]
        received = {event.value for event in late if event.kind == "received"}
        return [e.time for e in late if e.kind == "confirmed" and e.value in received]

    return wait_until(first, "the queue to flow", timeout=120)[0]


def check_history(events: list[Event], count: int) -> None:
    """Every record ran, and none came again once its ack had been confirmed."""
    acks = AckWatch()
    for event in events:
        (acks.confirmed if event.kind == "confirmed" else acks.received)(event.value, event.offset)
    assert acks.came_back == []
    assert {event.value for event in events} == {b"%d" % number for number in range(count)}
