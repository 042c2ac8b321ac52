"""A steady stream of numbered records, to run while something else is disturbed."""

import json
import threading
from collections.abc import Mapping
from typing import Any, Self

from confluent_kafka import KafkaError, Message, Producer

from integration.harness.cluster import Cluster
from integration.harness.support import wait_until


class Load:
    """An idempotent producer. `dialled` holds every address that it has had for a broker."""

    def __init__(self, bootstrap: str, topic: str, config: Mapping[str, Any] | None = None) -> None:
        self.topic = topic
        self.sent = self.confirmed = 0
        self.failures: list[KafkaError] = []
        self.complaints: list[str] = []
        self.dialled: set[str] = set()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run)
        self._producer = Producer(
            {
                "bootstrap.servers": bootstrap,
                "enable.idempotence": True,
                "reconnect.backoff.max.ms": 500,
                "sticky.partitioning.linger.ms": 0,
                "statistics.interval.ms": 200,
                "stats_cb": self._on_statistics,
                "error_cb": lambda error: self.complaints.append(error.str()),
                "log_level": 0,
                **(config or {}),
            }
        )

    def _on_statistics(self, text: str) -> None:
        brokers = json.loads(text)["brokers"].values()
        self.dialled |= {broker["nodename"] for broker in brokers if broker["nodename"]}

    def _on_delivery(self, error: KafkaError | None, _: Message) -> None:
        if error:
            self.failures.append(error)
        else:
            self.confirmed += 1

    def _run(self) -> None:
        while not self._stopping.wait(0.05):
            for _ in range(10):
                value = str(self.sent).encode().ljust(500)
                self._producer.produce(self.topic, value, on_delivery=self._on_delivery)
                self.sent += 1
            self._producer.poll(0)

    def wait_for_progress(self) -> None:
        """Returns once as many records are confirmed as had been sent, and some more."""
        goal = self.sent + 30
        wait_until(lambda: self.confirmed >= goal or self.failures, "writes", timeout=120)
        assert not self.failures

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        self._stopping.set()
        self._thread.join()
        if not failure:
            self._producer.flush(120)
        del self._producer

    def check_log(self, cluster: Cluster) -> None:
        """Every record was confirmed, and is in the log once, in order."""
        assert (self.failures, self.confirmed) == ([], self.sent)
        partitions: dict[int | None, list[int]] = {}
        for record in cluster.read_all(self.topic):
            partitions.setdefault(record.partition(), []).append(int(record.value() or b""))
        assert all(numbers == sorted(numbers) for numbers in partitions.values())
        assert sorted(n for numbers in partitions.values() for n in numbers) == [*range(self.sent)]
