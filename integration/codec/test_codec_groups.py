"""What the watch on consumer groups reads and writes agrees with kafka-clients."""

import pytest

BATCH_VERSION = 8


def test_offsets_are_asked_for_all_topics_of_each_group(wire, oracle):
    for version in range(3, BATCH_VERSION + 1):
        names = [b"billing", b"audit"][: 1 + (version == BATCH_VERSION)]
        texts = [wire.ffi.new("uint8_t[]", name) for name in names]
        slices = [(text, len(name)) for text, name in zip(texts, names, strict=True)]
        groups = wire.ffi.new("struct slice[]", slices)
        with wire.output() as (buffer, written):
            wire.lib.offset_fetch_batch_encode(groups, len(names), version, buffer)
        request = oracle.message("OffsetFetch", "request", version).read(written)
        asked = request["groups"] if version == BATCH_VERSION else [request]
        assert [(one["group_id"], one["topics"]) for one in asked] == [(n, None) for n in names]


@pytest.mark.parametrize("version", [BATCH_VERSION - 1, BATCH_VERSION])
def test_markers_are_asked_for_as_stable_offsets(wire, oracle, version):
    names = [b"first", b"second"][: 1 + (version == BATCH_VERSION)]
    topics = [{"ref": {"name": b"orders"}, "partitions": [{"index": 3}]}]
    groups = [{"group_id": name, "list": {"topics": topics}} for name in names]
    with wire.output() as (buffer, written):
        batch = wire.new("struct offset_fetch_batch", {"groups": groups})
        wire.lib.offset_fetch_stable_encode(batch, version, buffer)
    request = oracle.message("OffsetFetch", "request", version).read(written)
    asked = request["groups"] if version == BATCH_VERSION else [request]
    assert request["require_stable"]
    assert [
        (one["group_id"], [(t["name"], t["partition_indexes"]) for t in one["topics"]])
        for one in asked
    ] == [(name, [(b"orders", [3])]) for name in names]


def partitions_in(topics, field):
    return [[(one["partition_index"], one[field]) for one in t["partitions"]] for t in topics]


def decoded(topic_list, member):
    return [
        [(one.index, getattr(one, member)) for one in topic.partitions[0 : topic.partition_count]]
        for topic in topic_list.topics[0 : topic_list.topic_count]
    ]


def test_each_groups_offsets_are_read(wire, oracle):
    api = wire.api("OffsetFetch")
    for version in range(3, BATCH_VERSION + 1):
        for data, node in oracle.message(api.name, "response", version).samples():
            batch, arena = (
                wire.ffi.new("struct offset_fetch_batch *"),
                wire.ffi.new("struct arena *"),
            )
            reader = wire.body_reader(api, version, data)
            assert wire.lib.offset_fetch_batch_decode(reader, version, arena, batch)
            groups = node["groups"] if version == BATCH_VERSION else [node]
            assert [
                (group.error_code, decoded(group.list, "offset"))
                for group in batch.groups[0 : batch.group_count]
            ] == [(g["error_code"], partitions_in(g["topics"], "committed_offset")) for g in groups]
            wire.lib.arena_fini(arena)


@pytest.mark.parametrize("name", ["OffsetCommit", "TxnOffsetCommit"])
def test_each_partitions_outcome_of_a_commit_is_read(wire, oracle, name):
    api = wire.api(name)
    for version in api.versions:
        for data, node in oracle.message(name, "response", version).samples():
            found, arena = wire.ffi.new("struct topic_list *"), wire.ffi.new("struct arena *")
            reader = wire.body_reader(api, version, data)
            assert wire.lib.offset_commit_outcome_decode(reader, api.key, version, arena, found)
            assert decoded(found, "error_code") == partitions_in(node["topics"], "error_code")
            wire.lib.arena_fini(arena)
