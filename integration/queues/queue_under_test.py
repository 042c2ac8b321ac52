"""One queue under test: its topic, its workers, and what holdfast says about it."""

import json
import sqlite3
import subprocess
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from typing import Any
from urllib.parse import urlencode

from confluent_kafka import Message, Producer

from integration.harness import Cluster, Holdfast, unique, wait_until
from integration.queues.workers import Delivery, RawWorker


def record(value: object, key: object = None, **control: object) -> dict[str, Any]:
    """record("a", deliver_at=5) has the header holdfast-deliver-at."""
    headers = {f"holdfast-{name.replace('_', '-')}": str(v) for name, v in control.items()}
    return {"value": str(value), "key": None if key is None else str(key), "headers": headers}


def aged(value: str, days: float, **more: object) -> dict[str, Any]:
    """A record whose timestamp is that old."""
    return {"value": value, "timestamp": int((time.time() - days * 86400) * 1000), **more}


def orders(count: int) -> list[str]:
    """Values that compress to about a tenth."""
    address = {"street": "1 Long Street " * 20, "country": "NZ"}
    return [json.dumps({"order": n, "total": n * 7919 % 10007} | address) for n in range(count)]


def texts(deliveries: Iterable[Delivery]) -> list[str]:
    return [(delivery.value or b"").decode() for delivery in deliveries]


def causes(letters: Iterable[Message]) -> list[tuple[str, str]]:
    """The value and the cause of each, sorted."""

    def text(data: object) -> str:
        assert isinstance(data, bytes)
        return data.decode()

    return sorted(
        (text(letter.value()), text(dict(letter.headers() or ())["holdfast-cause"]))
        for letter in letters
    )


class Queue:
    def __init__(
        self,
        kafka: Cluster,
        holdfast: Holdfast,
        group: str | None = None,
        topic: str | None = None,
        **topic_options: Any,
    ) -> None:
        self.kafka, self.holdfast = kafka, holdfast
        self.group = group or unique("g")
        self.topic = topic or kafka.create_topic(**topic_options)

    def send(self, records: Iterable[Mapping[str, Any]], **config: object) -> None:
        """Each record holds the keywords of Producer.produce."""
        settings = {name.replace("_", "."): value for name, value in config.items()}
        usual = {"enable.idempotence": True, "queue.buffering.max.messages": 2_000_000}
        producer = Producer({**self.kafka.client_config(), **usual, **settings})
        errors: set[str] = set()
        for one in records:
            producer.produce(self.topic, on_delivery=lambda error, _: errors.add(str(error)), **one)
        assert (producer.flush(120), errors - {"None"}) == (0, set())

    def worker(self, **options: Any) -> RawWorker:
        return RawWorker(self.holdfast.bootstrap, self.group, self.topic, **options)

    def command(
        self, verb: str, *flags: object, check: bool = True
    ) -> subprocess.CompletedProcess[str]:
        names = [] if verb == "list" else [self.group, self.topic]
        return self.holdfast.cli("queue", verb, *names, *flags, check=check)

    def order(self, verb: str, *flags: object) -> Any:
        return json.loads(self.command(verb, *flags, "--json").stdout)

    def show(self) -> dict[str, Any]:
        """Its figures, with the totals among them; empty while there is no such queue."""
        names = urlencode({"group": self.group, "topic": self.topic})
        status, text = self.holdfast.http(f"/api/v1/queues/show?{names}")
        shown = json.loads(text)
        return {**shown, **shown["totals"]} if status == 200 else {}

    def wait_for(self, timeout: float = 60, **figures: object) -> dict[str, Any]:
        shown: dict[str, Any] = {}

        def matches() -> bool:
            shown.update(self.show())
            return all(shown.get(name) == value for name, value in figures.items())

        try:
            wait_until(matches, timeout=timeout)
        except AssertionError:
            raise AssertionError(f"waited for {figures}; last saw {shown}") from None
        return shown

    def warning(self, text: str) -> str:
        def find() -> list[str]:
            return [line for line in self.show().get("warnings", []) if text in line]

        return wait_until(find, f"a warning with {text!r}")[0]

    def metric(self, name: str) -> float:
        return self.holdfast.metric(f"holdfast_queue_{name}", group=self.group, topic=self.topic)

    def dead_letters(self, count: int) -> list[Message]:
        self.wait_for(dead_lettered=count)
        topic = f"{self.topic}.dlq"
        wait_until(lambda: self.kafka.partitions(topic), f"every broker to know {topic}")
        return self.kafka.read_all(topic)


def accept_cluster(holdfast: Holdfast) -> None:
    """Takes the cluster as it is now, once the recovery gate has closed, and opens the gate."""
    holdfast.wait_for_log("the recovery gate is closed")

    def opens() -> bool:
        holdfast.cli("gate", "adopt", "--drop-missing", "--reason", "a test", check=False)
        return holdfast.cli("gate", "open", "all", check=False).returncode == 0

    wait_until(opens, "the gate to open", interval=0.5)


def store_of(queue: Queue) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(queue.holdfast.state_dir / "store.db", 30, isolation_level=None))


def keep_working(worker: RawWorker, is_done: Callable[[list[Delivery]], bool]) -> list[Delivery]:
    """Accepts all that comes and, like a stock client, rejoins whenever it is told to."""
    taken: list[Delivery] = []

    def step() -> bool:
        if worker.heartbeat() != 0:
            if worker.join() != 0:
                worker.member = ""
            return False
        if worker.fetch(worker.position, max_wait_ms=200).records:
            batch = worker.poll()
            taken.extend(batch if worker.commit() == 0 else [])
        return is_done(taken)

    wait_until(step, "the worker to be done", interval=0.01, timeout=90)
    return taken
