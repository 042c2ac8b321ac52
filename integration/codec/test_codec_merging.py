"""What the relay takes apart and puts together to merge writes, by kafka-clients."""

import pytest

from integration.harness.messages import record_batch
from integration.harness.wire import Writer

TOPICS = {b"a" * 16: [0, 3, 70_000], b"b" * 16: [1]}


def records_of(index):
    return record_batch([b"job"] * (1 + index % 5))


def versions(wire, oracle, direction):
    api = wire.api("Produce")
    return [(api, v, oracle.message(api.name, direction, v)) for v in api.versions]


def writer_for(wire, api, version, buffer):
    return wire.ffi.new("struct writer *", wire.lib.api_writer(api.key, version, buffer))


def test_a_merged_request_is_one_that_kafka_reads(wire, oracle):
    lib = wire.lib

    @wire.ffi.callback("produce_item_fn")
    def write_partition(_, writer, item):
        partition = wire.ffi.cast("struct produce_partition *", item)
        lib.produce_partition_encode(writer, partition.index, partition.records)

    for api, version, message in versions(wire, oracle, "request"):
        key = "id" if version >= lib.PRODUCE_TOPIC_ID_VERSION else "name"
        given = [
            (t, index, records_of(index)) for t, indexes in TOPICS.items() for index in indexes
        ]
        items = [{"topic": {key: t}, "index": i, "records": records} for t, i, records in given]
        partitions = wire.new("struct produce_partitions", {"items": items})
        size = wire.ffi.sizeof("struct produce_partition")
        with wire.output() as (buffer, written):
            writer = writer_for(wire, api, version, buffer)
            lib.produce_forced_head_encode(writer, version, 30_000)
            lib.produce_topics_encode(
                writer, version, partitions.items, len(items), size, write_partition, wire.ffi.NULL
            )
            lib.writer_tags(writer)
        read = message.read(written)
        assert (read["transactional_id"], read["acks"], read["timeout_ms"]) == (None, -1, 30_000)
        assert given == [
            (topic["topic_id" if key == "id" else "name"], part["index"], part["records"])
            for topic in read["topic_data"]
            for part in topic["partition_data"]
        ]


@pytest.mark.parametrize("flaw", [None, "a tagged field", "a partition twice"])
def test_a_request_is_taken_apart_only_if_that_loses_nothing(wire, oracle, flaw):
    lib = wire.lib
    for api, version, message in versions(wire, oracle, "request"):
        has_ids = version >= lib.PRODUCE_TOPIC_ID_VERSION
        draft = Writer(message.flexible)
        (draft.string(None) if version >= 3 else draft).int16(0).int32(1000).count(len(TOPICS))
        for topic, indexes in reversed(TOPICS.items()):
            listed = [*indexes, *indexes[: flaw == "a partition twice"]]
            (draft.raw(topic) if has_ids else draft.string(topic.decode())).count(len(listed))
            for index in reversed(listed):
                draft.int32(index).blob(records_of(index)).tags()
            draft.tags({77: b"?"} if flaw == "a tagged field" else {})
        data = bytes(draft.tags())
        node, reader = message.read(data), wire.body_reader(api, version, data)
        assert lib.produce_head_decode(reader, version, wire.new("struct produce_head", {}))
        found = wire.new("struct produce_partitions", {})
        is_sound = flaw is None or (flaw == "a tagged field" and not message.flexible)
        assert lib.produce_partitions_decode(reader, version, found) == is_sound
        assert not is_sound or [
            (p["topic"]["id" if has_ids else "name"], p["index"], p["record_count"], p["records"])
            for p in wire.value(found[0])["items"]
        ] == sorted(
            (t["topic_id" if has_ids else "name"], p["index"], 1 + p["index"] % 5, p["records"])
            for t in node["topic_data"]
            for p in t["partition_data"]
        )


def test_a_split_response_differs_only_in_its_offsets(wire, oracle):
    lib, rows, before = wire.lib, [], 3

    @wire.ffi.callback("produce_outcome_fn")
    def visit(_, outcome):
        rows.append(wire.value(lib.produce_outcome_row(reader, outcome)))

    for api, version, message in versions(wire, oracle, "response"):
        for data, node in message.samples():
            rows.clear()
            reader, throttle_ms = wire.body_reader(api, version, data), wire.ffi.new("int32_t *")
            assert lib.produce_response_scan(reader, version, visit, wire.ffi.NULL)
            end = wire.value(lib.produce_response_end(reader, version, throttle_ms))
            assert throttle_ms[0] == node["throttle_time_ms"]

            split = Writer(message.flexible).count(len(node["responses"]))
            for topic in node["responses"]:
                has_id = "topic_id" in topic.present
                split.raw(topic["topic_id"]) if has_id else split.string(topic["name"].decode())
                split.count(len(topic["partition_responses"]))
                for partition in topic["partition_responses"]:
                    with wire.output() as (buffer, written):
                        lib.produce_row_copy(wire.slice(rows.pop(0)), before, buffer)
                    split.raw(bytes(written))
                    offset = partition["base_offset"]
                    partition["base_offset"] = offset + before if offset >= 0 else -1
                split.tags()
                topic["$unknown"] = {}
            assert message.read(bytes(split.raw(end))) == node
