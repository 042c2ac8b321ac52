"""Produce requests for several partitions at once, and from an idempotent producer."""

from collections.abc import Mapping

from crc32c import crc32c

from integration.harness import messages
from integration.harness.admin_requests import Admin, Row, read_row
from integration.harness.api_keys import PRODUCE
from integration.harness.wire import Writer

Partition = tuple[str | bytes, int]


def idempotent_batch(value: bytes, producer: int, sequence: int) -> bytes:
    plain = messages.record_batch([value])
    checked = plain[21:43] + bytes(Writer().int64(producer).int16(0).int32(sequence)) + plain[57:]
    return plain[:17] + crc32c(checked).to_bytes(4) + checked


def request(batches: Mapping[Partition, bytes], acks: int, version: int) -> messages.Request:
    body = Writer(version >= 9).string(None).int16(acks).int32(30000).count(len(batches))
    for (topic, index), batch in batches.items():
        messages.write_topic(body, topic)
        body.count(1).int32(index).blob(batch).tags().tags()
    return messages.request(PRODUCE, version, body.tags())


def produce(
    connection: Admin, batches: Mapping[Partition, bytes], acks: int = -1, version: int = 9
) -> dict[Partition, Row]:
    answer = connection.call(request(batches, acks, version))
    rows = {}
    for _ in range(answer.count()):
        topic = answer.raw(16) if version >= 13 else answer.string() or ""
        for _ in range(answer.count()):
            index, row = answer.int32(), read_row(answer, False)
            answer.raw(24 if version >= 5 else 16)  # offsets and the append time
            if version >= 8:
                assert answer.count() == 0, "record errors"
                row = Row(row.error, answer.string() or "")
            rows[topic, index] = row
            answer.tags()
        answer.tags()
    answer.int32(), answer.tags()
    answer.end()
    return rows
