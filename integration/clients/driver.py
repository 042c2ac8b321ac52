"""Runs a client library in a process of its own, behind one interface for all of them.

A driver is started with {"client", "bootstrap", "login"} as its argument. It reads one JSON call
a line, {"id", "handle", "op", arguments...}, runs calls side by side, and answers each with
{"id", "result"} or {"id", "error", "code"}, where the code is Kafka's. The op "open" makes the
object that a handle then stands for. The classes here list the other ops.

Drivers keep their library's defaults, but for reading from the start, reading committed records,
and shorter heartbeats and fetch waits.
"""

import itertools
import json
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from integration.clients.catalog import Client
from integration.clients.tracing import Traced
from integration.harness import wait_until

CALL_TIMEOUT_S = 120


class ClientError(Exception):
    def __init__(self, message: str, code: int) -> None:
        super().__init__(message)
        self.code = code


@dataclass(frozen=True)
class Record:
    value: str | None
    partition: int = 0
    key: str | None = None
    headers: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True)
class Received:
    record: Record
    topic: str
    offset: int
    deliveries: int | None  # only in a share group

    @classmethod
    def parse(cls, found: Mapping[str, Any]) -> Self:
        headers = tuple((name, value) for name, value in found["headers"] or ())
        record = Record(found["value"], found["partition"], found["key"], headers)
        return cls(record, found["topic"], found["offset"], found.get("deliveries"))


class Driver(Traced):
    def __init__(
        self, client: Client, bootstrap: str, folder: Path, login: Mapping[str, str] | None = None
    ) -> None:
        target = {"client": client.name, "bootstrap": bootstrap, "login": login}
        super().__init__([*client.command(), json.dumps(target)], folder)
        self.client = client
        self.numbers = itertools.count(1)
        self._waiting: dict[int, Future[Any]] = {}
        self._writing = threading.Lock()
        threading.Thread(target=self._read_answers, daemon=True).start()

    def _read_answers(self) -> None:
        for line in self.process.stdout or ():
            answer = json.loads(line)
            self._waiting.pop(answer["id"]).set_result(answer)
        for future in list(self._waiting.values()):
            future.set_exception(AssertionError(f"the driver ended\n{self.log_tail()}"))

    def call(self, handle: int, op: str, **arguments: object) -> Any:
        number = next(self.numbers)
        future = self._waiting[number] = Future()
        call = {"id": number, "handle": handle, "op": op, **arguments}
        with self._writing:
            print(json.dumps(call), file=self.process.stdin, flush=True)
        try:
            answer = future.result(CALL_TIMEOUT_S)
        except TimeoutError:
            raise AssertionError(f"{op} did not return\n{self.log_tail()}") from None
        if "error" in answer:
            raise ClientError(answer["error"], answer["code"])
        return answer["result"]


class Remote:
    def __init__(self, driver: Driver, kind: str, **options: object) -> None:
        self.driver = driver
        self.handle = next(driver.numbers)
        self.call("open", kind=kind, **options)

    def call(self, op: str, **arguments: object) -> Any:
        return self.driver.call(self.handle, op, **arguments)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.call("close")


class Consumer(Remote):
    """With `auto_commit`, a record counts as handled once the next poll or the close begins.

    `reset` is Java's auto.offset.reset. sarama, kafka-go and kafkajs have no `none`.
    """

    def __init__(
        self,
        driver: Driver,
        group: str,
        *topics: str,
        protocol: str = "classic",
        auto_commit: bool = False,
        instance_id: str | None = None,
        transactional_id: str | None = None,
        reset: str = "earliest",
    ) -> None:
        self.group = group
        super().__init__(
            driver,
            "consumer",
            group=group,
            topics=topics,
            protocol=protocol,
            auto_commit=auto_commit,
            instance_id=instance_id,
            reset=reset,
            transactional_id=transactional_id,
        )

    def poll(self) -> list[Received]:
        """Waits for a fraction of a second at most."""
        return [Received.parse(found) for found in self.call("poll") or ()]

    def take(self, count: int) -> list[Received]:
        """Polls until it has at least `count` records."""
        taken: list[Received] = []

        def enough() -> bool:
            taken.extend(self.poll())
            return len(taken) >= count

        try:
            wait_until(enough, f"{count} records", interval=0)
        except AssertionError as error:
            error.add_note(f"{len(taken)} came\n{self.driver.log_tail()}")
            raise
        return taken

    def commit(self, last: Received, metadata: str = "") -> None:
        self.call("commit", metadata=metadata, **position_after(last))

    def acknowledge(self, verdicts: Sequence[str]) -> None:
        """In a share group: accept, release or reject, for each record of the last poll."""
        self.call("acknowledge", verdicts=verdicts)


def position_after(last: Received) -> dict[str, object]:
    return {"topic": last.topic, "partition": last.record.partition, "offset": last.offset + 1}


class Producer(Remote):
    """Idempotent wherever it can be. `source` is the consumer whose offsets it will commit."""

    def __init__(
        self,
        driver: Driver,
        *,
        compression: str = "none",
        acks: int = -1,
        transactional_id: str | None = None,
        source: Consumer | None = None,
    ) -> None:
        self.source = source
        super().__init__(
            driver,
            "producer",
            compression=compression,
            acks=acks,
            idempotent=acks == -1 and driver.client.has("idempotence"),
            transactional_id=transactional_id,
            consumer=source.handle if source else 0,
        )

    def send(self, topic: str, records: Sequence[Record]) -> list[int]:
        """Returns the records' offsets, which mean nothing with acks=0."""
        return list(self.call("send", topic=topic, records=[asdict(item) for item in records]))

    def begin(self) -> None:
        self.call("begin")

    def send_offsets(self, last: Received) -> None:
        assert self.source
        self.call("send_offsets", group=self.source.group, **position_after(last))

    def commit(self) -> None:
        self.call("commit")

    def abort(self) -> None:
        self.call("abort")


class Admin(Remote):
    """Ops, of which those on records and offsets concern partition 0:

    brokers()                          create_topic(topic, partitions)
    count_partitions(topic)            add_partitions(topic, partitions), to that total
    get_config(topic, key)             set_config(topic, key, value)
    groups()                           delete_topic(topic)
    group_offset(group, topic)         delete_records(topic, offset)
                                       delete_group(group)
    """

    def __init__(self, driver: Driver) -> None:
        super().__init__(driver, "admin")

    def failure(self, op: str, **arguments: object) -> ClientError:
        try:
            self.call(op, **arguments)
        except ClientError as error:
            return error
        raise AssertionError(f"{op} succeeded")
