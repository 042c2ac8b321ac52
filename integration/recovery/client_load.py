"""Stock clients that write and read one topic without a pause, and note what they have done."""

import itertools
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Self

from integration.clients.catalog import CLIENTS
from integration.clients.driver import ClientError, Consumer, Driver, Producer, Record
from integration.harness import wait_until
from integration.harness.operator import PATIENCE

RECORDS_A_SEND = 12
SEND_INTERVAL_S = 0.2


class ClientLoad:
    """A client's error is counted, and the same client is then called again."""

    def __init__(self, folder: Path, topic: str, partitions: int) -> None:
        self.folder, self.topic, self.partitions = folder, topic, partitions
        self.acked: dict[str, list[str]] = {}
        self.read: dict[str, list[str]] = {}
        self.resumed: dict[str, float] = {}  # when each first got anywhere, since this was cleared
        self.errors: Counter[str] = Counter()
        self.is_reading = True
        self._stack = ExitStack()
        self._stop = threading.Event()
        self._threads: list[threading.Thread] = []

    def start_driver(self, library: str, bootstrap: str) -> Driver:
        folder = self.folder / f"{library}-{len(self._threads)}"
        return self._stack.enter_context(Driver(CLIENTS[library], bootstrap, folder))

    def _repeat(self, name: str, step: Callable[[], None], interval: float) -> None:
        def work() -> None:
            while not self._stop.wait(interval):
                try:
                    step()
                except ClientError as error:
                    self.errors[f"{name}: {str(error)[:160]}"] += 1
                    self._stop.wait(SEND_INTERVAL_S)
                except (AssertionError, OSError) as error:
                    self.errors[f"{name} has ended: {error}"] += 1
                    return

        self._threads.append(threading.Thread(target=work, daemon=True))
        self._threads[-1].start()

    def add_producer(self, driver: Driver) -> None:
        name, producer, numbers = driver.client.name, Producer(driver), itertools.count()
        acked = self.acked[name] = []

        def send() -> None:
            batch = itertools.islice(numbers, RECORDS_A_SEND)
            records = [Record(f"{name}-{n}", n % self.partitions, f"k{n}") for n in batch]
            producer.send(self.topic, records)
            acked.extend([str(record.value) for record in records])
            self.resumed.setdefault(f"{name}-producer", time.monotonic())

        self._repeat(f"the producer of {name}", send, SEND_INTERVAL_S)

    def add_consumer(self, driver: Driver, group: str, protocol: str, suffix: str = "") -> None:
        """It would reset to the end, so a position that is lost shows as skipped records."""
        topic = self.topic + suffix
        consumer = Consumer(
            driver, group, topic, protocol=protocol, auto_commit=not suffix, reset="latest"
        )
        read = self.read[group] = []

        def poll() -> None:
            found = consumer.poll() if self.is_reading else []
            read.extend([str(one.record.value) for one in found])
            if found:
                self.resumed.setdefault(group, time.monotonic())
            if found and protocol == "share":
                consumer.acknowledge(["accept"] * len(found))
            elif found and suffix:
                consumer.commit(found[-1])

        self._repeat(group, poll, 0.1)

    def all_acked(self) -> set[str]:
        return {value for values in self.acked.values() for value in values[:]}

    def repeats(self) -> dict[str, int]:
        read = {group: values[:] for group, values in self.read.items()}
        return {group: len(values) - len(set(values)) for group, values in read.items()}

    def _wait_for_none(self, laggards: Callable[[], object], what: str) -> None:
        try:
            wait_until(lambda: not laggards(), what, timeout=PATIENCE, interval=0.3)
        except AssertionError as failure:
            failure.add_note(f"{laggards()}\n{self.errors}")
            raise

    def wait_to_write(self, count: int = 5 * RECORDS_A_SEND) -> None:
        goals = {name: len(values) + count for name, values in self.acked.items()}
        self._wait_for_none(
            lambda: [name for name, goal in goals.items() if len(self.acked[name]) < goal],
            "every producer to write",
        )

    def fall_behind(self) -> None:
        """Until `is_reading` is set again."""
        self.is_reading = False
        self.wait_to_write(15 * RECORDS_A_SEND)

    def _count_unread(self, values: set[str]) -> dict[str, int]:
        counts = {group: len(values - set(read)) for group, read in self.read.items()}
        return {group: count for group, count in counts.items() if count}

    def wait_to_read(self, values: Iterable[str]) -> None:
        wanted = set(values)
        assert wanted
        self._wait_for_none(partial(self._count_unread, wanted), "every group to read")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._stack.close()
        for thread in self._threads:
            thread.join(60)
