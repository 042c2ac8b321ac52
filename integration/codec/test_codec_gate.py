"""The messages that the recovery gate asks, refuses or edits agree with kafka-clients."""

import pytest


def partition_lists(topics, name, member):
    return [(topic[name], [p[member] for p in topic["partitions"]]) for topic in topics]


def our_partition_lists(topics, member):
    named = [{**topic, "name": topic["ref"]["name"]} for topic in topics]
    return partition_lists(named, "name", member)


def test_the_request_for_the_list_of_groups_is_empty(wire, oracle):
    oracle.message("ListGroups", "request", wire.lib.LIST_GROUPS_SENT_VERSION).read(b"")


def test_the_offsets_of_a_group(wire, oracle):
    version = wire.lib.OFFSET_FETCH_SENT_VERSION
    with wire.output() as (buffer, written):
        wire.lib.offset_fetch_all_encode(wire.slice(b"mailers"), buffer)
    asked = oracle.message("OffsetFetch", "request", version).read(written)
    assert (asked["group_id"], asked["topics"]) == (b"mailers", None)

    for data, node in oracle.message("OffsetFetch", "response", version).samples():
        found, error = wire.new("struct topic_list", {}), wire.ffi.new("int16_t *")
        assert wire.lib.offset_fetch_all_decode(wire.reader(data, False), wire.arena, found, error)
        assert our_partition_lists(wire.value(found[0])["topics"], "offset") == partition_lists(
            node["topics"], "name", "committed_offset"
        )
        errors = [p["error_code"] for topic in node["topics"] for p in topic["partitions"]]
        assert error[0] == next(filter(None, [node["error_code"], *errors]), 0)


def test_the_starts_of_a_share_group(wire, oracle):
    message = oracle.message(
        "DescribeShareGroupOffsets", "response", wire.lib.DESCRIBE_SHARE_GROUP_OFFSETS_SENT_VERSION
    )
    for data, node in message.samples():
        found, error = wire.new("struct topic_list", {}), wire.ffi.new("int16_t *")
        is_read = wire.lib.describe_share_group_offsets_first_decode(
            wire.reader(data, True), wire.arena, found, error
        )
        assert is_read == bool(node["groups"])
        for group in node["groups"][:1]:
            assert our_partition_lists(wire.value(found[0])["topics"], "offset") == partition_lists(
                group["topics"], "topic_name", "start_offset"
            )
            errors = [p["error_code"] for topic in group["topics"] for p in topic["partitions"]]
            assert error[0] == next(filter(None, [group["error_code"], *errors]), 0)


def test_a_refusal_to_tell_where_an_epoch_ends(wire, oracle):
    api = wire.api("OffsetForLeaderEpoch")
    for version in api.versions:
        for data, node in oracle.message(api.name, "request", version).samples():
            asked, reader = wire.new("struct topic_list", {}), wire.body_reader(api, version, data)
            assert wire.lib.offset_for_leader_epoch_request_decode(
                reader, version, wire.arena, asked
            )
            for topic in asked.topics[0 : asked.topic_count]:
                for partition in topic.partitions[0 : topic.partition_count]:
                    partition.error_code = wire.lib.ERROR_NOT_LEADER_OR_FOLLOWER
            with wire.output() as (buffer, written):
                wire.lib.offset_for_leader_epoch_refusal_encode(asked, version, buffer)
            topics = oracle.message(api.name, "response", version).read(written)["topics"]
            assert partition_lists(topics, "topic", "partition") == partition_lists(
                node["topics"], "topic", "partition"
            )
            rows = {(p["error_code"], p["end_offset"]) for t in topics for p in t["partitions"]}
            assert rows <= {(wire.lib.ERROR_NOT_LEADER_OR_FOLLOWER, -1)}


@pytest.mark.parametrize(
    "name", ["LeaveGroup", *(f"{kind}GroupHeartbeat" for kind in ("Consumer", "Share", "Streams"))]
)
def test_a_member_is_taken_out_of_its_group(wire, oracle, name):
    key = wire.api(name).key
    with wire.output() as (buffer, written):
        wire.lib.member_leave_encode(key, wire.slice(b"g"), wire.slice(b"m"), buffer)
    read = oracle.message(name, "request", wire.lib.member_leave_version(key)).read(written)
    assert (read["group_id"], read["member_id"]) == (b"g", b"m")
    assert name == "LeaveGroup" or read["member_epoch"] == -1
    api, version = wire.api(name), wire.lib.member_leave_version(key)
    error = wire.ffi.new("int16_t *")
    for data, node in oracle.message(name, "response", version).samples():
        assert wire.lib.member_leave_response_decode(
            wire.body_reader(api, version, data), key, error
        )
        assert error[0] == node["error_code"]


def test_a_streams_member_is_refused(wire, oracle):
    api = wire.api("StreamsGroupHeartbeat")
    for version in api.versions:
        for data, node in oracle.message(api.name, "request", version).samples():
            beat = wire.new("struct streams_group_heartbeat_head", {})
            assert wire.lib.streams_group_heartbeat_head_decode(
                wire.body_reader(api, version, data), beat
            )
            assert wire.value(beat[0]).items() <= node.items()
        with wire.output() as (buffer, written):
            wire.lib.streams_group_heartbeat_refusal_encode(25, wire.slice(b"why"), version, buffer)
        read = oracle.message(api.name, "response", version).read(written)
        assert (read["error_code"], read["error_message"]) == (25, b"why")


@pytest.mark.parametrize(
    "name", ["InitProducerId", "AddPartitionsToTxn", "AddOffsetsToTxn", "EndTxn"]
)
def test_a_step_of_a_transaction_is_refused(wire, oracle, name):
    api = wire.api(name)
    for version in api.versions:
        lists_topics = name == "AddPartitionsToTxn" and version < 4
        for data, node in oracle.message(name, "request", version).samples():
            step = wire.new("struct transaction_request", {})
            reader = wire.body_reader(api, version, data)
            assert wire.lib.transaction_request_decode(reader, api.key, version, wire.arena, step)
            with wire.output() as (buffer, written):
                wire.lib.transaction_refusal_encode(step, api.key, version, 14, buffer)
            read = oracle.message(name, "response", version).read(written)
            if not lists_topics:
                assert wire.value(step.transactional_id) == node.get("transactional_id")
                assert read["error_code"] == 14
                continue
            assert [
                (t["name"], p["partition_index"], p["partition_error_code"])
                for t in read["results_by_topic_v3_and_below"]
                for p in t["results_by_partition"]
            ] == [(t["name"], p, 14) for t in node["v3_and_below_topics"] for p in t["partitions"]]


def test_a_share_fetch_loses_its_first_topic(wire, oracle):
    api = wire.api("ShareFetch")
    for version in (1, 2):
        message = oracle.message(api.name, "request", version)
        for data, node in (one for one in message.samples() if one[1]["topics"]):
            reader = wire.body_reader(api, version, data)
            body = (reader.rest.data, reader.rest.size)
            query = wire.new("struct share_fetch_head", {})
            assert wire.lib.share_fetch_head_decode(reader, version, wire.arena, query)
            assert query.share_session_epoch == node["share_session_epoch"]
            read = wire.ffi.addressof(query[0], "list")
            kept = wire.ffi.new("struct topic_list *", [read.topics + 1, read.topic_count - 1])
            with wire.output() as (buffer, written):
                wire.lib.fetch_request_keep_topics(api.key, version, body, read, kept, buffer)
            assert message.read(written) == {**node, "topics": node["topics"][1:]}


def test_a_fetch_loses_its_first_topic_and_its_session(wire, oracle):
    api = wire.api("Fetch")
    for version in api.versions:
        message = oracle.message(api.name, "request", version)
        for data, node in (one for one in message.samples() if one[1]["topics"]):
            reader = wire.body_reader(api, version, data)
            body = (reader.rest.data, reader.rest.size)
            fetch = wire.new("struct fetch_request", {})
            assert wire.lib.fetch_request_decode(reader, version, wire.arena, fetch)
            read = wire.ffi.addressof(fetch[0], "list")
            kept = wire.ffi.new("struct topic_list *", [read.topics + 1, read.topic_count - 1])
            with wire.output() as (buffer, written):
                wire.lib.fetch_request_keep_topics(api.key, version, body, read, kept, buffer)
            changes = {"topics": node["topics"][1:], "session_id": 0, "session_epoch": -1}
            assert message.read(written) == {**node, **changes}


@pytest.mark.parametrize(
    ("name", "topics"), [("Fetch", "responses"), ("OffsetForLeaderEpoch", "topics")]
)
def test_two_responses_become_one(wire, oracle, name, topics):
    api = wire.api(name)
    for version in api.versions:
        message = oracle.message(api.name, "response", version)
        samples = list(message.samples())
        ours, our = next(one for one in samples if one[1][topics] and not one[1]["$unknown"])
        for theirs, node in samples:
            with wire.output() as (buffer, written):
                assert wire.lib.fetch_responses_merge(
                    api.key, version, wire.slice(theirs), wire.slice(ours), buffer
                )
            both = our[topics] + node[topics]
            assert message.read(written) == {**node, topics: both}
