"""Applications that keep running through a recovery, and what the cluster holds of their work."""

import re
import subprocess
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from confluent_kafka import Consumer, Message, Producer

from integration.harness import (
    ROOT,
    Cluster,
    Holdfast,
    java_command,
    messages,
    raw,
    wait_until,
    wire,
)
from integration.harness.api_keys import OFFSET_COMMIT, OFFSET_FETCH
from integration.harness.operator import PATIENCE

PRODUCERS = ("java", "rdkafka")
GROUPS = ("java-classic", "java-consumer", "rdkafka")
QUEUE = "workers"


@dataclass(frozen=True)
class Event:
    verb: str  # "acked" or "read"
    who: str
    topic: str
    key: str
    partition: str
    value: str


class Applications:
    """Java's and librdkafka's producers and consumers, and a queue worker on the first topic."""

    def __init__(self, holdfast: Holdfast, topics: Sequence[str]) -> None:
        self.topics = list(topics)
        self.events: list[Event] = []
        self.deaths: list[str] = []
        self._config = {"bootstrap.servers": holdfast.bootstrap, "log_level": 0}
        self._stop = threading.Event()
        with (holdfast.folder / "java.log").open("w") as log:
            self._java = subprocess.Popen(
                java_command(
                    Path(__file__).with_name("ProducerAndConsumers.java"),
                    holdfast.bootstrap,
                    *topics,
                ),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        works: list[Callable[[], None]] = [
            self._follow_java,
            self._produce,
            partial(self._consume, "rdkafka", self.topics),
            partial(self._consume, QUEUE, [f"{topics[0]}.queue"]),
        ]
        self._threads = [threading.Thread(target=work, daemon=True) for work in works]
        for thread in self._threads:
            thread.start()

    def _follow_java(self) -> None:
        assert self._java.stdout
        for line in self._java.stdout:
            if line.startswith("died"):
                self.deaths.append(line)
            else:
                self.events.append(Event(*line.split()))

    def _note(self, verb: str, who: str, message: Message) -> None:
        topic = str(message.topic()).removesuffix(".queue")
        key, value = (bytes(part or b"").decode() for part in (message.key(), message.value()))
        self.events.append(Event(verb, who, topic, key, str(message.partition()), value))

    def _produce(self) -> None:
        producer = Producer({**self._config, "topic.metadata.refresh.interval.ms": 5000})

        def on_delivery(error: object, message: Message) -> None:
            if error is None:
                self._note("acked", "rdkafka", message)

        number = 0
        while not self._stop.wait(0.2):
            for topic in self.topics:
                try:
                    value = f"{topic}-rdkafka-{number}"
                    producer.produce(topic, value, f"k{number % 7}", on_delivery=on_delivery)
                except Exception as error:
                    if "UNKNOWN_" not in str(error):  # the topic is missing, for now
                        self.deaths.append(str(error))
            number += 1
            producer.poll(0)
        producer.purge()

    def _consume(self, group: str, topics: list[str]) -> None:
        consumer = Consumer(
            {
                **self._config,
                "group.id": group,
                "auto.offset.reset": "earliest",
                "auto.commit.interval.ms": 500,
                "topic.metadata.refresh.interval.ms": 5000,
            }
        )
        consumer.subscribe(topics)
        while not self._stop.is_set():
            message = consumer.poll(0.2)
            if message is not None and message.error() is None:
                self._note("read", group, message)
        consumer.close()

    def close(self) -> None:
        self._stop.set()
        self._java.kill()
        for thread in self._threads:
            thread.join(60)
        self._java.communicate()

    def mark(self) -> int:
        return len(self.events)

    def seen(self, verb: str, who: str = "", topic: str = "", since: int = 0) -> list[Event]:
        assert not self.deaths
        return [
            event
            for event in self.events[since:]
            if event.verb == verb and who in ("", event.who) and topic in ("", event.topic)
        ]

    def values(self, verb: str, who: str = "", topic: str = "", since: int = 0) -> set[str]:
        return {event.value for event in self.seen(verb, who, topic, since)}

    def wait_to_read(self, who: str, values: set[str], since: int = 0) -> None:
        assert values
        wait_until(
            lambda: values <= self.values("read", who, since=since),
            f"{who} to read {len(values)} records",
            timeout=PATIENCE,
            interval=0.2,
        )

    def wait_to_write(self, topic: str, since: int, count: int = 7) -> set[str]:
        wait_until(
            lambda: all(len(self.seen("acked", who, topic, since)) >= count for who in PRODUCERS),
            f"every producer to write to {topic}",
            timeout=PATIENCE,
            interval=0.2,
        )
        return self.values("acked", topic=topic, since=since)

    def wait_to_flow(self, *topics: str, since: int | None = None) -> None:
        """Until each producer has written, and each consumer has read all of that."""
        since = self.mark() if since is None else since
        for topic in topics or self.topics:
            written = self.wait_to_write(topic, since)
            for who in (*GROUPS, QUEUE) if topic == self.topics[0] else GROUPS:
                self.wait_to_read(who, written)


class Reader:
    """One librdkafka consumer on a thread of its own."""

    def __init__(self, holdfast: Holdfast, group: str, topic: str, **config: object) -> None:
        self.values: list[str] = []
        self._stop = threading.Event()
        settings = {"bootstrap.servers": holdfast.bootstrap, "group.id": group, "log_level": 0}
        settings |= {"auto.offset.reset": "earliest", "auto.commit.interval.ms": 200}
        self._consumer = Consumer(settings | {k.replace("_", "."): v for k, v in config.items()})
        self._consumer.subscribe([topic])
        self._thread = threading.Thread(target=self._read, daemon=True)
        self._thread.start()

    def _read(self) -> None:
        while not self._stop.is_set():
            message = self._consumer.poll(0.2)
            if message is not None and message.error() is None:
                self.values.append(bytes(message.value() or b"").decode())
        self._consumer.close()

    def wait_for(self, value: str, times: int = 1) -> None:
        wait_until(
            lambda: self.values.count(value) >= times, f"{value} to be read", timeout=PATIENCE
        )

    def close(self) -> None:
        self._stop.set()
        self._thread.join(60)


def runbook(heading: str, name: str = "recovery.md") -> list[str]:
    """The commands of one section."""
    page = (ROOT / "docs" / name).read_text()
    section = page.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    commands = "".join(re.findall(r"```sh\n(.*?)```", section, re.DOTALL)).splitlines()
    assert commands
    return commands


def stored_values(cluster: Cluster, topic: str) -> set[str]:
    return {bytes(message.value() or b"").decode() for message in cluster.read_all(topic)}


def ask_coordinator(cluster: Cluster, group: str, request: messages.Request) -> wire.Reader:
    """On a cluster of one broker. librdkafka's admin client can abort while there is none yet."""
    with raw.Connection(cluster.bootstrap) as broker:
        wait_until(lambda: broker.find_coordinator(group), "a coordinator", timeout=PATIENCE)
        return broker.call(request)


def committed(cluster: Cluster, group: str) -> dict[tuple[str, int], int]:
    request = messages.request(OFFSET_FETCH, 2, wire.Writer().string(group).int32(-1))
    offsets = {}

    def is_answered() -> bool:
        answer = ask_coordinator(cluster, group, request)
        for _ in range(answer.count()):
            topic = answer.string() or ""
            for _ in range(answer.count()):
                partition = answer.int32()
                offsets[topic, partition], _, _ = answer.int64(), answer.string(), answer.int16()
        return answer.int16() == 0

    wait_until(is_answered, f"the offsets of {group}", timeout=PATIENCE, interval=0.3)
    return offsets


def commit_request(group: str, topic: str, offset: int) -> messages.Request:
    """From no member, for partition 0. Its answer ends with the error."""
    body = wire.Writer().string(group).int32(-1).string("").int64(-1).count(1).string(topic)
    return messages.request(OFFSET_COMMIT, 2, body.count(1).int32(0).int64(offset).string(""))


def commit(cluster: Cluster, group: str, topic: str, offset: int) -> None:
    """Behind holdfast's back."""

    def lands() -> bool:
        ask_coordinator(cluster, group, commit_request(group, topic, offset))
        return committed(cluster, group).get((topic, 0)) == offset

    wait_until(lands, "a commit", timeout=PATIENCE, interval=0.3)
