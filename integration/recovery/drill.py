"""Applications that run through a whole drill, and the operator who works the gate."""

import json
import subprocess
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from confluent_kafka import Consumer, Message, Producer

from harness import Cluster, Holdfast, java_command, run_holdfast, wait_until

PRODUCERS = ("java", "rdkafka")
GROUPS = ("java-classic", "java-consumer", "rdkafka")
QUEUE = "workers"
PATIENCE = 180
AS_SHIPPED = {"HOLDFAST_GATE_AUTO_HOLD": ""}  # undoes the harness's own setting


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
                java_command(Path(__file__).with_name("Shop.java"), holdfast.bootstrap, *topics),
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


class Operator:
    def __init__(self, holdfast: Holdfast) -> None:
        self.holdfast = holdfast

    def run(self, *words: object, check: bool = True) -> subprocess.CompletedProcess[str]:
        flags = ["--admin", self.holdfast.admin, "--state-dir", self.holdfast.state_dir]
        return run_holdfast(*words, *flags, check=check)

    def refused(self, *words: object) -> str:
        result = self.run(*words, check=False)
        assert result.returncode == 1, result
        return result.stdout + result.stderr

    def get(self, path: str) -> Any:
        status, body = self.holdfast.http(f"/api/v1/{path}")
        assert status == 200, body
        return json.loads(body)

    def scan(self) -> None:
        self.get("topics?fresh=true&match=none")

    def status(self) -> Any:
        return self.get("status")["gate"]

    def problems(self, *flags: object) -> dict[str, Any]:
        """The verdicts that do not pass, by kind and name, each with a set of `codes`."""
        result = self.run("gate", "check", "--json", *flags, check=False)
        found = {
            f"{verdict['kind']} {verdict['name']}": verdict
            | {"codes": {problem["code"] for problem in verdict["problems"]}}
            for verdict in json.loads(result.stdout)["verdicts"]
            if verdict["verdict"] != "pass"
        }
        assert result.returncode == (1 if found else 0)
        return found

    def wait_to_pass(self) -> None:
        wait_until(lambda: not self.problems(), "the check to pass", timeout=PATIENCE, interval=1)

    def wait_to_turn_away(self, *apis: str) -> None:
        """Until clients have tried each of these again, and have been held."""
        for api in apis:
            count = partial(self.holdfast.metric, "holdfast_gate_held_requests_total", api=api)
            enough = count() + 3
            wait_until(lambda: count() >= enough, api, timeout=PATIENCE, interval=0.2)  # noqa: B023


def stored_values(cluster: Cluster, topic: str) -> set[str]:
    return {bytes(message.value() or b"").decode() for message in cluster.read_all(topic)}
