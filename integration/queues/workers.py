"""Workers for lanes: one that does only what it is told, and stock librdkafka ones."""

import secrets
import ssl
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from confluent_kafka import Consumer, KafkaException, Message, TopicPartition
from kafka.codec import gzip_decode, lz4_decode, snappy_decode, zstd_decode

from integration.harness import messages, wait_until
from integration.harness.api_keys import (
    CONSUMER_GROUP_HEARTBEAT,
    HEARTBEAT,
    JOIN_GROUP,
    LEAVE_GROUP,
    LIST_OFFSETS,
    OFFSET_COMMIT,
    OFFSET_FETCH,
    SYNC_GROUP,
)
from integration.harness.raw import Connection
from integration.harness.wire import Reader, Writer


def numbered(count: int, start: int = 0) -> list[bytes]:
    return [b"%d" % number for number in range(start, start + count)]


@dataclass(frozen=True)
class Delivery:
    offset: int  # in the lane
    key: bytes | None
    value: bytes | None
    headers: Mapping[str, bytes | None]

    @property
    def deliveries(self) -> int:
        return int(self.headers["holdfast-deliveries"] or b"")


def parse_deliveries(data: bytes) -> list[Delivery]:
    """A lane's answer holds one batch at most."""
    if not data:
        return []
    batch = Reader(data)
    base = batch.int64()
    batch.raw(13)  # from the length to the CRC
    codec = batch.int16() & 7
    batch.raw(34)  # from last_offset_delta to base_sequence
    if codec:
        decode = (gzip_decode, snappy_decode, lz4_decode, zstd_decode)[codec - 1]
        batch = Reader(batch.raw(4) + decode(batch.raw(batch.left)))

    def field(record: Reader) -> bytes | None:
        length = record.varint()
        return None if length < 0 else record.raw(length)

    def delivery() -> Delivery:
        record = Reader(batch.raw(batch.varint()))
        _, _, delta = record.int8(), record.varint(), record.varint()
        key, value = field(record), field(record)
        headers = {(field(record) or b"").decode(): field(record) for _ in range(record.varint())}
        return Delivery(base + delta, key, value, headers)

    found = batch.array(delivery)
    batch.end()
    return found


class RawWorker:
    """A member of a classic group, on one connection. Methods return Kafka's error codes.

    `topic` is the real one. Nothing happens between calls, not even a heartbeat. It passes
    for the Java client, whose commits are final and whose silence means death, unless `software`
    names another.
    """

    def __init__(
        self,
        address: str,
        group: str,
        topic: str,
        *,
        instance: str | None = None,
        session_ms: int = 300_000,
        max_poll_ms: int = 300_000,
        software: str = "apache-kafka-java",
        login: tuple[str, str] | None = None,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        self.connection = Connection(address, tls=tls)
        if login:
            self.connection.log_in(*login)
        self.group = group
        self.queue = f"{topic}.queue"
        self.instance = instance
        self.session_ms = session_ms
        self.max_poll_ms = max_poll_ms
        self.software = software
        self.member = ""
        self.generation = -1
        self.lanes: dict[str, int] = {}
        self.lane = -1
        self.position = -1

    def __enter__(self) -> Self:
        assert self.join() == 0
        return self

    def __exit__(self, *_: object) -> None:
        self.connection.close()

    def call(self, key: int, version: int, body: Writer) -> Reader:
        """The answer, past its throttle time."""
        answer = self.connection.call(messages.request(key, version, body))
        answer.int32()
        return answer

    def _as_member(self) -> Writer:
        body = Writer().string(self.group).int32(self.generation)
        return body.string(self.member).string(self.instance)

    def _for_lane(self, body: Writer) -> Writer:
        return body.count(1).string(self.queue).count(1).int32(self.lane)

    @staticmethod
    def _of_lane(answer: Reader) -> Reader:
        messages.read_only_partition(answer, 0)
        return answer

    def _introduce(self) -> None:
        self.connection.call(messages.api_versions_request(software=self.software))

    def _take_up(self, lanes: dict[str, int]) -> None:
        self.lanes = lanes
        if self.queue in lanes:
            self.lane = lanes[self.queue]
            self.position = self._first_position()

    def _first_position(self) -> int:
        """After 3 s holdfast guesses, and asks a worker to rejoin if it was wrong. This one would
        not, so it asks again while the queue has yet to look at its topic."""
        for _ in range(10):
            began = time.monotonic()
            position = self.committed()
            if time.monotonic() - began < 2.9:
                break
        return position

    def join(self, names: Sequence[str] | None = None, *, keeping: bool = False) -> int:
        """Joins or rejoins. With `keeping` it claims its lanes, as a cooperative client does."""
        self._introduce()
        owned = list(self.lanes.items()) if keeping else []
        wish = Writer().int16(1)
        wish.array(names or [self.queue], wish.string).blob(None)
        wish.array(owned, lambda lane: wish.string(lane[0]).count(1).int32(lane[1]))
        body = Writer().string(self.group).int32(self.session_ms).int32(self.max_poll_ms)
        body.string(self.member).string(self.instance)
        body.string("consumer").count(1).string("range").blob(bytes(wish))
        answer = self.call(JOIN_GROUP, 5, body)
        if error := answer.int16():
            return error
        self.generation = answer.int32()
        _, leader, self.member = answer.string(), answer.string(), answer.string() or ""
        assert leader != self.member

        answer = self.sync()
        assert answer.int16() == 0
        given = Reader(answer.blob() or b"")
        given.int16()
        lanes = {}
        for _ in range(given.count()):
            name = given.string() or ""
            (lanes[name],) = given.array(given.int32)
        self._take_up(lanes)
        return 0

    def sync(self) -> Reader:
        return self.call(SYNC_GROUP, 3, self._as_member().count(0))

    def heartbeat(self) -> int:
        return self.call(HEARTBEAT, 3, self._as_member()).int16()

    def leave(self) -> int:
        return self.call(LEAVE_GROUP, 1, Writer().string(self.group).string(self.member)).int16()

    def committed(self) -> int:
        body = self._for_lane(Writer().string(self.group))
        return self._of_lane(self.call(OFFSET_FETCH, 3, body)).int64()

    def list_offset(self, timestamp: int) -> int:
        body = self._for_lane(Writer().int32(-1).int8(0)).int64(timestamp)
        answer = self._of_lane(self.call(LIST_OFFSETS, 2, body))
        assert answer.int16() == 0
        answer.int64()  # timestamp
        return answer.int64()

    def fetch(self, offset: int, **options: Any) -> messages.Fetched:
        return self.connection.fetch(self.queue, offset, partition=self.lane, **options)

    def poll(self, wait_ms: int = 200, **options: Any) -> list[Delivery]:
        """One fetch from its position, which then moves on."""
        fetched = self.fetch(self.position, max_wait_ms=wait_ms, **options)
        assert fetched.error == 0, f"Fetch failed with error {fetched.error}"
        found = parse_deliveries(fetched.records)
        self.position = found[-1].offset + 1 if found else self.position
        return found

    def take(self, count: int) -> list[Delivery]:
        """Polls until it has at least `count` deliveries."""
        taken: list[Delivery] = []

        def enough() -> bool:
            taken.extend(self.poll())
            return len(taken) >= count

        wait_until(enough, f"{count} deliveries", interval=0)
        return taken

    def commit_request(self, offset: int, metadata: str | None = None) -> messages.Request:
        body = self._for_lane(self._as_member()).int64(offset).int32(-1).string(metadata)
        return messages.request(OFFSET_COMMIT, 7, body)

    def commit(self, offset: int | None = None, metadata: str | None = None) -> int:
        """Commits its position, unless it is given another offset."""
        self.connection.send(
            self.commit_request(self.position if offset is None else offset, metadata)
        )
        return self.receive_commit()

    def receive_commit(self) -> int:
        answer = self.connection.receive()
        answer.int32()  # throttle_time_ms
        return self._of_lane(answer).int16()

    def settle(self, **verbs: Sequence[Delivery]) -> int:
        """For instance settle(release=[first], accept=[third])."""
        clauses = (f"{verb}={','.join(str(d.offset) for d in ds)}" for verb, ds in verbs.items())
        return self.commit(metadata="holdfast:" + ";".join(clauses))

    def drain(self, count: int) -> list[Delivery]:
        """Takes and accepts until it has had at least `count` deliveries."""
        taken: list[Delivery] = []
        while len(taken) < count:
            taken += self.take(1)
            assert self.commit() == 0
        return taken


class RawConsumerWorker(RawWorker):
    """The same under KIP-848, for one topic. `message` has the cause of the last error."""

    message: str | None = None
    topic_id = b""

    def _beat(self, epoch: int, names: Sequence[str] | None, owns: bool | None) -> int:
        body = Writer(True).string(self.group).string(self.member).int32(epoch)
        body.string(self.instance).string(None).int32(self.max_poll_ms).array(names, body.string)
        owned = None if owns is None else [self.lane] * owns
        body.string(None).string(None)
        body.array(owned, lambda lane: body.raw(self.topic_id).count(1).int32(lane).tags())
        answer = self.call(CONSUMER_GROUP_HEARTBEAT, 1, body.tags())
        error, self.message, _ = answer.int16(), answer.string(), answer.string()
        if error:
            return error
        self.generation, _ = answer.int32(), answer.int32()
        if answer.int8() > 0:
            lanes = {}
            for _ in range(answer.count()):
                self.topic_id = answer.raw(16)
                (lanes[self.queue],) = answer.array(answer.int32)
                answer.tags()
            self._take_up(lanes)
        return 0

    def join(self, names: Sequence[str] | None = None, *, keeping: bool = False) -> int:
        self._introduce()
        self.member = self.member or secrets.token_urlsafe(16)
        return self._beat(0, names or [self.queue], keeping)

    def heartbeat(self, names: Sequence[str] | None = None) -> int:
        return self._beat(self.generation, names, bool(self.lanes))

    def leave(self) -> int:
        return self._beat(-1, None, None)


class Worker:
    """A librdkafka worker in this process, with auto-commit off. `topics` are the real ones."""

    def __init__(
        self, bootstrap: str, group: str, *topics: str, config: Mapping[str, Any] | None = None
    ) -> None:
        usual = {"bootstrap.servers": bootstrap, "group.id": group, "enable.auto.commit": False}
        self.consumer = Consumer({**usual, **(config or {})})
        self.consumer.subscribe([f"{topic}.queue" for topic in topics])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.consumer.close()

    def poll(self, timeout: float = 0.1) -> Message | None:
        message = self.consumer.poll(timeout)
        if message is not None and message.error():
            raise KafkaException(message.error())
        return message

    def take(self) -> Message:
        # A message without a value is false.
        return wait_until(lambda: [m for m in [self.poll()] if m is not None], interval=0)[0]

    def settle(self, message: Message, verb: str = "accept") -> None:
        topic, lane, offset = message.topic(), message.partition(), message.offset()
        assert topic is not None and lane is not None and offset is not None
        position = TopicPartition(topic, lane, offset + 1, f"holdfast:{verb}")
        self.consumer.commit(offsets=[position], asynchronous=False)


def header(message: Message, name: str) -> str:
    value = dict(message.headers() or ())[name]
    assert isinstance(value, bytes)
    return value.decode()


class AckWatch:
    """Finds the records that holdfast delivered again after it had confirmed their ack.

    A client may hand on, much later, what it had prefetched on a lane that it has since lost. That
    delivery has a lower offset than any of a later lane, and its own ack may be confirmed too.
    """

    def __init__(self) -> None:
        self.offsets: dict[object, int] = {}  # of the confirmed delivery, by record
        self.came_back: list[object] = []

    def received(self, record: object, offset: int) -> None:
        if record in self.offsets and offset >= self.offsets[record]:
            self.came_back.append(record)

    def confirmed(self, record: object, offset: int) -> None:
        self.offsets[record] = max(offset, self.offsets.get(record, offset))


def spawn(script: str, *arguments: object) -> subprocess.Popen[bytes]:
    """Starts one of this folder's programs, to be killed by its test."""
    command = [sys.executable, "-B", Path(__file__).parent / script, *arguments]
    return subprocess.Popen([str(word) for word in command], stdin=subprocess.DEVNULL)
