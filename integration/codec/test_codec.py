"""holdfast's codec agrees with kafka-clients' at every version that holdfast offers."""

import re
from pathlib import Path

import pytest

import expected_addresses
from binding import WIRE, Wire, is_message_function, prototypes
from harness import ROOT
from oracle import Oracle, snake_case
from shapes import APIS, SHAPES
from views import Shape

MESSAGE_FUNCTIONS = sorted(filter(is_message_function, prototypes()))


@pytest.fixture(scope="module")
def wire(tmp_path_factory):
    return Wire(tmp_path_factory.mktemp("wire"))


@pytest.fixture(scope="module")
def oracle():
    oracle = Oracle()
    yield oracle
    oracle.close()


def cases(wire, oracle, function):
    """Yields (api, Kafka's message, shape, a sample's bytes, the sample) for each version."""
    stem, direction, _ = function.rsplit("_", 2)
    by_stem = {snake_case(api.name): api.name for api in wire.apis()} | APIS
    assert stem in by_stem, f"no API is named {stem}: see shapes.py"
    api = wire.api(by_stem[stem])
    shape = next((SHAPES[key] for key in sorted(SHAPES)[::-1] if function.startswith(key)), Shape())
    for version in shape.versions or api.versions:
        message = oracle.message(api.name, direction, version)
        samples = [pair for pair in message.samples(40, shape.nulls) if shape.applies(pair[1])]
        assert samples, f"no sample of version {version} applies"
        for data, node in samples[:12]:
            yield api, message, shape, data, node


@pytest.mark.parametrize("function", [f for f in MESSAGE_FUNCTIONS if f.endswith("_decode")])
def test_decoder_finds_what_kafka_wrote(wire, oracle, function):
    kind = wire.payload_type(function)
    for api, message, shape, data, node in cases(wire, oracle, function):
        where = f"version {message.version}, {data.hex()}"
        payload, reader = wire.new(kind, {}), wire.body_reader(api, message.version, data)
        assert wire.call(function, payload, reader=reader, version=message.version), where
        wrong = list(shape.differences(shape.view(kind, node), wire.value(payload[0])))
        assert not wrong, where

        if taken := len(data) - reader.rest.size:
            short = wire.body_reader(api, message.version, data[: taken - 1])
            assert not wire.call(function, payload, reader=short, version=message.version), where


@pytest.mark.parametrize("function", [f for f in MESSAGE_FUNCTIONS if f.endswith("_encode")])
def test_kafka_finds_what_encoder_wrote(wire, oracle, function):
    kind = wire.payload_type(function)
    for _, message, shape, _, node in cases(wire, oracle, function):
        given = shape.view(kind, node)
        with wire.output() as (buffer, written):
            wire.call(function, wire.new(kind, given), buffer=buffer, version=message.version)
        read = message.read(written)
        wrong = [*shape.differences(given, shape.view(kind, read)), *shape.surprises(read)]
        assert not wrong, f"version {message.version}, {written.hex()}"


def offered(wire):
    return [(api, version) for api in wire.apis() for version in api.versions]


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
    # From version 16 on, a Fetch answer has addresses after its records.
    assert short == {"Fetch": 15}


def test_table_knows_the_flexible_versions(wire, oracle):
    for api, version in offered(wire):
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
    for api, version in offered(wire):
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
    for api, version in offered(wire):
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
    for api, version in offered(wire):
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
    for api, version in offered(wire):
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
                }
                for topic in node["responses"]
                for partition in topic["partition_responses"]
            ]


def test_no_function_is_left_out():
    """Whatever reads or writes a message for the rest of holdfast needs a test in this file."""
    callers = " ".join(
        file.read_text() for file in (ROOT / "proxy").rglob("*.c") if file.parent != WIRE
    )
    tested = {*MESSAGE_FUNCTIONS, *re.findall(r"lib\.(\w+)", Path(__file__).read_text())}
    left_out = [
        name
        for name, parameters in prototypes().items()
        if re.search(r"struct (reader|writer|buffer) \*|^uint8_t \*", "\n".join(parameters), re.M)
        and not re.match(r"(reader|writer|api)_", name)
        and re.search(rf"\b{name}\b", callers)
        and name not in tested
    ]
    assert not left_out
    assert all(any(name.startswith(key) for name in MESSAGE_FUNCTIONS) for key in SHAPES)
