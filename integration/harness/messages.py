"""The few Kafka messages that tests write by hand, and their answers."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from crc32c import crc32c

from integration.harness.api_keys import (
    API_VERSIONS,
    FETCH,
    METADATA,
    PRODUCE,
)
from integration.harness.wire import Reader, Writer

NO_TOPIC_ID = bytes(16)


@dataclass(frozen=True)
class Request:
    key: int
    version: int
    body: bytes
    flexible: bool = False

    def frame(self, correlation_id: int = 1, client_id: str | None = "raw") -> bytes:
        header = Writer().int16(self.key).int16(self.version).int32(correlation_id)
        header.string(client_id).raw(b"\0" if self.flexible else b"")
        return frame(bytes(header) + self.body)


def frame(payload: bytes) -> bytes:
    return bytes(Writer().blob(payload))


def request(key: int, version: int, body: Writer) -> Request:
    return Request(key, version, bytes(body), body.flexible)


def api_versions_request(version: int = 3, software: str = "raw") -> Request:
    body = Writer(version >= 3)
    if version >= 3:
        body.string(software).string("1").tags()
    return request(API_VERSIONS, version, body)


def parse_api_versions(answer: Reader) -> dict[int, tuple[int, int]]:
    """The lowest and highest version by API key."""
    error = answer.int16()
    assert error == 0, f"ApiVersions failed with error {error}"
    ranges = {}
    for _ in range(answer.count()):
        key = answer.int16()
        ranges[key] = (answer.int16(), answer.int16())
        answer.tags()
    return ranges


@dataclass
class PartitionMetadata:
    error: int
    index: int
    leader: int
    leader_epoch: int
    replicas: list[int]
    in_sync: list[int]


@dataclass
class TopicMetadata:
    error: int
    name: str | None
    topic_id: bytes
    partitions: list[PartitionMetadata]


@dataclass
class Metadata:
    brokers: dict[int, str] = field(default_factory=dict)
    cluster_id: str | None = None
    controller: int = -1
    topics: list[TopicMetadata] = field(default_factory=list)


def metadata_request(
    topics: Sequence[str] | None = (), version: int = 12, auto_create: bool = False
) -> Request:
    """None asks for every topic."""
    body = Writer(version >= 9)
    topic_id = NO_TOPIC_ID if version >= 10 else b""
    body.array(topics, lambda name: body.raw(topic_id).string(name).tags())
    if version >= 4:
        body.int8(auto_create)
    if 8 <= version <= 10:
        body.int8(False)  # include_cluster_authorized_operations
    if version >= 8:
        body.int8(False)  # include_topic_authorized_operations
    return request(METADATA, version, body.tags())


def parse_metadata(answer: Reader, version: int = 12) -> Metadata:
    def partition() -> PartitionMetadata:
        error, index, leader = answer.int16(), answer.int32(), answer.int32()
        epoch = answer.int32() if version >= 7 else -1
        replicas, in_sync = answer.array(answer.int32), answer.array(answer.int32)
        if version >= 5:
            answer.array(answer.int32)  # offline_replicas
        answer.tags()
        return PartitionMetadata(error, index, leader, epoch, replicas, in_sync)

    def topic() -> TopicMetadata:
        error, name = answer.int16(), answer.string()
        topic_id = answer.raw(16) if version >= 10 else NO_TOPIC_ID
        if version >= 1:
            answer.int8()  # is_internal
        partitions = answer.array(partition)
        if version >= 8:
            answer.int32()  # topic_authorized_operations
        answer.tags()
        return TopicMetadata(error, name, topic_id, partitions)

    metadata = Metadata()
    if version >= 3:
        answer.int32()  # throttle_time_ms
    for _ in range(answer.count()):
        node, host, port = answer.int32(), answer.string() or "", answer.int32()
        metadata.brokers[node] = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        if version >= 1:
            answer.string()  # rack
        answer.tags()
    if version >= 2:
        metadata.cluster_id = answer.string()
    if version >= 1:
        metadata.controller = answer.int32()
    metadata.topics = answer.array(topic)
    return metadata


def record_batch(values: Sequence[bytes]) -> bytes:
    """One uncompressed batch of records with no keys, from no particular producer."""
    now_ms = time.time_ns() // 1_000_000
    checked = Writer().int16(0).int32(len(values) - 1).int64(now_ms).int64(now_ms)
    checked.int64(-1).int16(-1).int32(-1).int32(len(values))
    for delta, value in enumerate(values):
        record = Writer().int8(0).varint(0).varint(delta).varint(-1)
        data = bytes(record.varint(len(value)).raw(value).varint(0))
        checked.varint(len(data)).raw(data)
    batch = Writer().int32(-1).int8(2).raw(crc32c(bytes(checked)).to_bytes(4)).raw(bytes(checked))
    return bytes(Writer().int64(0).blob(bytes(batch)))


def batch_values(batches: bytes) -> list[bytes | None]:
    """The values in uncompressed batches. A broker may cut the last batch short."""
    values: list[bytes | None] = []
    reader = Reader(batches)
    while reader.left >= 12:
        _, length = reader.int64(), reader.int32()
        if length > reader.left:
            break
        batch = Reader(reader.raw(length))
        crc = batch.raw(9)[5:]
        assert crc32c(batch.data[9:]).to_bytes(4) == crc, "a batch is corrupt"
        assert batch.int16() & 7 == 0, "a batch is compressed"
        batch.raw(34)  # from last_offset_delta to base_sequence
        for _ in range(batch.int32()):
            record = Reader(batch.raw(batch.varint()))
            record.int8(), record.varint(), record.varint()  # attributes, time and offset deltas
            record.raw(max(record.varint(), 0))  # key
            length = record.varint()
            values.append(None if length < 0 else record.raw(length))
    return values


def write_topic(body: Writer, topic: str | bytes) -> None:
    """From version 13, Produce and Fetch know a topic by its id."""
    if isinstance(topic, bytes):
        body.raw(topic)
    else:
        body.string(topic)


def read_only_partition(answer: Reader, version: int) -> None:
    assert answer.count() == 1, "expected one topic"
    answer.raw(16) if version >= 13 else answer.string()
    assert answer.count() == 1, "expected one partition"
    answer.int32()


@dataclass
class Produced:
    error: int
    offset: int
    message: str | None


def produce_request(
    topic: str | bytes,
    values: Sequence[bytes],
    *,
    partition: int = 0,
    acks: int = -1,
    version: int = 9,
    timeout_ms: int = 30000,
    after: str | None = None,
) -> Request:
    """`after` is a topic that is named first, with no partitions."""
    body = Writer(version >= 9).string(None).int16(acks).int32(timeout_ms).count(2 if after else 1)
    if after:
        body.string(after).count(0).tags()
    write_topic(body, topic)
    body.count(1).int32(partition).blob(record_batch(values))
    return request(PRODUCE, version, body.tags().tags().tags())


def parse_produce(answer: Reader, version: int = 9) -> Produced:
    read_only_partition(answer, version)
    error, offset, message = answer.int16(), answer.int64(), None
    if version >= 8:
        answer.raw(16)  # log_append_time_ms, log_start_offset
        answer.array(lambda: (answer.int32(), answer.string(), answer.tags()))  # record_errors
        message = answer.string()
    return Produced(error, offset, message)


@dataclass
class Fetched:
    error: int
    high_watermark: int
    records: bytes

    @property
    def values(self) -> list[bytes | None]:
        return batch_values(self.records)


def fetch_request(
    topic: str | bytes,
    offset: int = 0,
    *,
    partition: int = 0,
    version: int = 12,
    max_wait_ms: int = 0,
    min_bytes: int = 1,
    max_bytes: int = 50 << 20,
    leader_epoch: int = -1,
) -> Request:
    """Versions 11 and later, without a session."""
    body = Writer(version >= 12)
    if version < 15:
        body.int32(-1)  # replica_id
    body.int32(max_wait_ms).int32(min_bytes).int32(max_bytes).int8(0).int32(0).int32(-1).count(1)
    write_topic(body, topic)
    body.count(1).int32(partition).int32(leader_epoch).int64(offset)
    if version >= 12:
        body.int32(-1)  # last_fetched_epoch
    body.int64(-1).int32(max_bytes).tags().tags()
    return request(FETCH, version, body.count(0).string("").tags())


def parse_fetch(answer: Reader, version: int = 12) -> Fetched:
    _, error, _ = answer.int32(), answer.int16(), answer.int32()
    if error:
        return Fetched(error, -1, b"")
    read_only_partition(answer, version)
    error, high_watermark = answer.int16(), answer.int64()
    answer.raw(16)  # last_stable_offset, log_start_offset
    answer.array(lambda: (answer.raw(16), answer.tags()))  # aborted_transactions
    answer.int32()  # preferred_read_replica
    return Fetched(error, high_watermark, answer.blob() or b"")
