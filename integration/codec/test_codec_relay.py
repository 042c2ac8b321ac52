"""What the relay reads and changes in passing, by kafka-clients, at every version offered."""

from unittest.mock import ANY

from integration.codec import expected_addresses


def test_table_has_kafkas_keys_and_names(wire, oracle):
    kafkas = {name: api["key"] for name, api in oracle.newest.apis.items()}
    assert {api.name: api.key for api in wire.apis()} == kafkas
    assert not wire.lib.api_find(len(kafkas))


def test_table_offers_all_that_a_broker_does(wire, oracle):
    short = {}
    for api in wire.apis():
        kafkas = oracle.newest.apis[api.name]
        if "BROKER" in kafkas["listeners"] and len(api.versions) - 1 != kafkas["newest_stable"]:
            short[api.name] = len(api.versions) - 1
    # From version 16 on, a Fetch response has addresses after its records.
    assert short.pop("Fetch") == 15
    # Only brokers call a share group's state coordinator.
    assert all("ShareGroupState" in name and newest == -1 for name, newest in short.items()), short


def test_table_knows_the_flexible_versions(wire, oracle):
    for api, version in wire.offered():
        flexible = oracle.message(api.name, "request", version).flexible
        assert wire.lib.api_is_flexible(api.key, version) == flexible, (api.name, version)


def test_error_codes_have_kafkas_names(wire, oracle):
    kafkas = oracle.newest.ask("errors")
    for name, code in wire.ffi.typeof("enum kafka_error").relements.items():
        name = name.removeprefix("ERROR_")
        assert kafkas[name] == code
        assert wire.ffi.string(wire.lib.error_name(code)).decode() == name


def framed(written, body_size):
    assert int.from_bytes(written[:4]) == len(written) - 4 + body_size
    return bytes(written[4:])


def test_request_headers(wire, oracle):
    for api, version in wire.offered():
        header = oracle.header(api.name, "request", version)
        for sample, node in header.samples(3):
            data = api.key.to_bytes(2) + version.to_bytes(2) + sample[4:]
            reader, decoded = wire.reader(data, False), wire.new("struct request_header", {})
            wire.lib.request_header_decode_start(reader, decoded)
            wire.lib.request_header_decode_rest(reader, decoded)
            assert not reader.error and reader.rest.size == 0, (api.name, version)
            assert reader.flexible == wire.lib.api_is_flexible(api.key, version)

            with wire.output() as (buffer, written):
                wire.lib.request_head_encode(decoded, 5, buffer)
            node.update(
                {"request_api_key": api.key, "request_api_version": version, "$unknown": {}}
            )
            assert header.read(framed(written, 5)) == node
            wire.lib.request_patch_version(wire.ffi.from_buffer("uint8_t[]", written), 99)
            assert header.read(written[4:]) == {**node, "request_api_version": 99}


def test_response_headers(wire, oracle):
    for api, version in wire.offered():
        header = oracle.header(api.name, "response", version)
        for data, node in header.samples(1):
            reader, correlation_id = wire.reader(data, False), node["correlation_id"]
            assert wire.lib.response_header_decode(reader, api.key, version) == correlation_id
            assert not reader.error and reader.rest.size == 0, (api.name, version)
            assert reader.flexible == wire.lib.api_is_flexible(api.key, version)

            request = {"api_key": api.key, "version": version, "correlation_id": correlation_id}
            with wire.output() as (buffer, written):
                wire.lib.response_head_encode(wire.new("struct request_header", request), 5, buffer)
            assert header.read(framed(written, 5)) == {**node, "$unknown": {}}


def test_every_answer_with_an_address_is_known_to_have_one(wire, oracle):
    for api, version in wire.offered():
        layout = oracle.message(api.name, "response", version).layout
        # A Streams application's own endpoint is no broker.
        expected = expected_addresses.holds_address(layout) and not api.name.startswith("Streams")
        assert wire.lib.addresses_possible(api.key, version) == expected, (api.name, version)


def test_addresses_are_rewritten_and_nothing_else(wire, oracle):
    @wire.ffi.callback("bool(void *, const struct broker_entry *, struct address *)")
    def advertise(_, broker, address):
        if found := expected_addresses.advertised(broker.node_id):
            address.host, address.port = found
        return bool(found)

    address_map = wire.ffi.new("struct address_map *", {"advertise": advertise})
    for api, version in wire.offered():
        if not wire.lib.addresses_possible(api.key, version):
            continue
        message, changed = oracle.message(api.name, "response", version), 0
        for data, expected in message.samples(30):
            reader = wire.body_reader(api, version, data)
            with wire.output() as (buffer, written):
                result = wire.lib.addresses_rewrite(reader, api.key, version, address_map, buffer)
            assert result != wire.lib.REWRITE_MALFORMED, (api.name, version, data.hex())
            changed += result == wire.lib.REWRITE_CHANGED
            got = message.read(written if result == wire.lib.REWRITE_CHANGED else data)
            expected_addresses.rewrite(api.name, expected, got)
            assert got == expected, (api.name, version, data.hex())
        assert changed


def test_api_versions_are_cut_and_nothing_else(wire, oracle):
    newest = {api.key: len(api.versions) - 1 for api in wire.apis()}
    api = wire.api("ApiVersions")
    for version in api.versions:
        message = oracle.message(api.name, "response", version)
        for data, expected in message.samples(200):
            reader = wire.body_reader(api, version, data)
            with wire.output() as (buffer, written):
                assert wire.lib.api_versions_cut(reader, wire.new("struct versions", {}), buffer)
            rows = [
                {
                    **row,
                    "max_version": min(row["max_version"], newest[row["api_key"]]),
                    "$unknown": {},
                }
                for row in expected["api_keys"]
                if row["api_key"] in newest
            ]
            kept = [row for row in rows if 0 <= row["min_version"] <= row["max_version"]]
            assert message.read(written) == {**expected, "api_keys": kept}


def test_forcing_acks_changes_nothing_else(wire, oracle):
    api = wire.api("Produce")
    for version in api.versions:
        message = oracle.message(api.name, "request", version)
        for data, node in message.samples():
            head, body = wire.new("struct produce_head", {}), bytearray(data)
            assert wire.lib.produce_head_decode(wire.body_reader(api, version, data), version, head)
            assert wire.value(head.transactional_id) == node["transactional_id"]
            assert (head.acks, head.timeout_ms) == (node["acks"], node["timeout_ms"])
            wire.lib.produce_force_acks(wire.ffi.from_buffer("uint8_t[]", body), head)
            timeout_ms = max(node["timeout_ms"], 5000)
            assert message.read(body) == {**node, "acks": -1, "timeout_ms": timeout_ms}


def test_the_first_topic_of_a_write_is_found(wire, oracle):
    api = wire.api("Produce")
    for version in api.versions:
        for data, node in oracle.message(api.name, "request", version).samples():
            reader, lead = (
                wire.body_reader(api, version, data),
                wire.new("struct produce_first_topic", {}),
            )
            assert wire.lib.produce_head_decode(
                reader, version, wire.new("struct produce_head", {})
            )
            topics = node["topic_data"]
            assert wire.lib.produce_first_topic_decode(reader, version, lead) == bool(topics)
            if topics:
                found = wire.value(lead[0])
                assert found["topic_count"] == len(topics)
                ours, theirs = ("topic_id", "topic_id") if version >= 13 else ("topic", "name")
                assert found[ours] == topics[0][theirs]


def test_produce_outcomes_are_all_found(wire, oracle):
    api, seen = wire.api("Produce"), []
    visit = wire.ffi.callback("produce_outcome_fn", lambda _, one: seen.append(wire.value(one[0])))
    for version in api.versions:
        for data, node in oracle.message(api.name, "response", version).samples():
            seen.clear()
            reader = wire.body_reader(api, version, data)
            assert wire.lib.produce_response_scan(reader, version, visit, wire.ffi.NULL)
            assert seen == [
                {
                    "topic": topic["name"] if "name" in topic.present else None,
                    "topic_id": topic.get("topic_id", bytes(16)),
                    "partition": partition["index"],
                    "error_code": partition["error_code"],
                    "error_message": partition["error_message"],
                    "wire_bytes": ANY,
                }
                for topic in node["responses"]
                for partition in topic["partition_responses"]
            ]


def test_produce_responses_are_amended_and_nothing_else(wire, oracle):
    @wire.ffi.callback("produce_amend_fn")
    def amend(_, outcome):
        outcome.error_code, outcome.error_message = 17, wire.slice(b"a better cause")
        return outcome.partition % 2 == 0

    api = wire.api("Produce")
    for version in api.versions:
        message = oracle.message(api.name, "response", version)
        for data, expected in message.samples():
            reader, amended = wire.body_reader(api, version, data), False
            with wire.output() as (buffer, written):
                changed = wire.lib.produce_response_amend(
                    reader, version, amend, wire.ffi.NULL, buffer
                )
            for partition in (p for t in expected["responses"] for p in t["partition_responses"]):
                if partition["error_code"] and partition["index"] % 2 == 0:
                    amended = True
                    partition.update(partition.defaults, index=partition["index"], error_code=17)
                    partition["base_offset"] = -1
                    if "error_message" in partition.present:
                        partition["error_message"] = b"a better cause"
            assert changed == amended
            assert not changed or message.read(written) == expected


def test_described_topics_are_replaced_and_nothing_else(wire, oracle):
    nodes = {"replica_nodes": [1, 2], "isr_nodes": [2], "offline_replicas": [1]}
    partition = {"error_code": 9, "partition_index": 3, "leader_id": 2, "leader_epoch": 7, **nodes}
    partitions = wire.new("struct metadata_partition", partition)

    @wire.ffi.callback("topic_replace_fn")
    def replace(_, topic):
        topic.error_code, topic.partitions, topic.partition_count = 0, partitions, 1
        return True

    replaced = {**partition, "eligible_leader_replicas": [], "last_known_elr": [], "$unknown": {}}
    api = wire.api("DescribeTopicPartitions")
    for version in api.versions:
        message = oracle.message(api.name, "response", version)
        for data, expected in message.samples(30):
            reader = wire.body_reader(api, version, data)
            with wire.output() as (buffer, written):
                assert wire.lib.describe_topic_partitions_response_amend(
                    reader, replace, wire.ffi.NULL, buffer
                )
            for topic in expected["topics"]:
                if topic["error_code"]:
                    topic.update({"error_code": 0, "partitions": [replaced], "$unknown": {}})
            assert message.read(written) == expected


def test_probes(wire, oracle):
    with wire.output() as (buffer, written):
        wire.lib.describe_cluster_probe_encode(buffer)
    asked = oracle.message("DescribeCluster", "request", 0).read(written)
    assert asked["include_cluster_authorized_operations"]
    with wire.output() as (buffer, written):
        wire.lib.heartbeat_probe_encode(wire.slice(b"group"), wire.slice(b"member"), buffer)
    asked = oracle.message("Heartbeat", "request", 0).read(written)
    assert (asked["group_id"], asked["member_id"]) == (b"group", b"member")

    error, operations = wire.new("int16_t", 0), wire.new("int32_t", 0)
    for data, node in oracle.message("DescribeCluster", "response", 0).samples():
        assert wire.lib.describe_cluster_probe_decode(wire.reader(data, True), error, operations)
        assert (error[0], operations[0]) == (
            node["error_code"],
            node["cluster_authorized_operations"],
        )
    for data, node in oracle.message("Heartbeat", "response", 0).samples():
        assert wire.lib.heartbeat_probe_decode(wire.reader(data, False), error)
        assert error[0] == node["error_code"]


def test_probes_of_a_group_s_state(wire, oracle):
    error, state = wire.new("int16_t", 0), wire.ffi.new("struct slice *")
    for kind, version in (("Consumer", 0), ("Share", 1), ("Streams", 0)):
        with wire.output() as (buffer, written):
            wire.lib.group_state_probe_encode(wire.slice(b"group"), buffer)
        asked = oracle.message(f"{kind}GroupDescribe", "request", version).read(written)
        assert asked["group_ids"] == [b"group"]
        for data, node in oracle.message(f"{kind}GroupDescribe", "response", version).samples():
            groups = node["groups"]
            assert wire.lib.group_state_probe_decode(wire.reader(data, True), error, state) == bool(
                groups
            )
            if groups:
                found = (error[0], wire.value(state[0]))
                assert found == (groups[0]["error_code"], groups[0]["group_state"])


def test_the_epoch_of_the_finalized_features(wire, oracle):
    version, epoch = wire.lib.API_VERSIONS_FEATURES_VERSION, wire.new("int64_t", 0)
    with wire.output() as (buffer, written):
        wire.lib.api_versions_request_encode(buffer)
    asked = oracle.message("ApiVersions", "request", version).read(written)
    assert asked["client_software_name"] == b"holdfast"
    message = oracle.message("ApiVersions", "response", version)
    for data, node in message.samples():
        assert wire.lib.api_versions_features_epoch_decode(
            wire.reader(b"\0\0" + data[2:], True), epoch
        )
        assert epoch[0] == node["finalized_features_epoch"]


def test_a_member_s_commit_is_told_from_its_head(wire, oracle):
    for api, version in wire.offered():
        if api.name in ("OffsetCommit", "TxnOffsetCommit"):
            for data, node in oracle.message(api.name, "request", version).samples(20):
                reader = wire.body_reader(api, version, data)
                expected = node.get("generation_id_or_member_epoch", -1) >= 0
                assert (
                    wire.lib.offset_commit_is_from_member(reader[0], api.key, version) == expected
                )


def test_groups_that_are_asked_for_all_offsets(wire, oracle):
    count = wire.new("size_t", 0)
    for api, version in wire.offered():
        if api.name == "OffsetFetch":
            for data, node in oracle.message(api.name, "request", version).samples(20):
                reader = wire.body_reader(api, version, data)
                names = wire.lib.offset_fetch_whole_groups(reader, version, wire.arena, count)
                groups = node["groups"] if version >= 8 else [node]
                expected = [group["group_id"] for group in groups if group["topics"] is None]
                assert [wire.value(names[i]) for i in range(count[0])] == expected
