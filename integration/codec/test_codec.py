"""Every decoder and encoder agrees with kafka-clients, at every version that holdfast offers."""

import re
from itertools import islice
from pathlib import Path

import pytest

from integration.codec import admin_members
from integration.codec.binding import is_message_function, prototypes
from integration.codec.oracle import Message, Node, snake_case
from integration.codec.shapes import APIS, SHAPES
from integration.codec.views import Shape
from integration.harness import ROOT

MESSAGE_FUNCTIONS = sorted(filter(is_message_function, prototypes()))


def cases(wire, oracle, function):
    """Yields (api, Kafka's message, shape, a sample's bytes, the sample) for each version."""
    stem, direction, _ = function.rsplit("_", 2)
    by_stem = {snake_case(api.name): api.name for api in wire.apis()} | APIS
    assert stem in by_stem, f"no API is named {stem}: see shapes.py"
    api = wire.api(by_stem[stem])
    shape = next((SHAPES[key] for key in sorted(SHAPES)[::-1] if function.startswith(key)), Shape())
    for version in shape.versions or api.versions:
        message = oracle.message(api.name, direction, version)
        samples = list(islice((one for one in message.samples(300) if shape.applies(one[1])), 12))
        assert samples, f"no sample of version {version} applies"
        for data, node in samples:
            yield api, message, shape, data, node


def decode(wire, function, api, message, data):
    """What a decoder found, or None if it refused, and how many bytes it read."""
    payload = wire.new(wire.payload_type(function), {})
    reader = wire.body_reader(api, message.version, data)
    accepted = wire.call(function, payload, reader=reader, version=message.version)
    return wire.value(payload[0]) if accepted else None, len(data) - reader.rest.size


@pytest.mark.parametrize("function", [f for f in MESSAGE_FUNCTIONS if f.endswith("_decode")])
def test_decoder_finds_what_kafka_wrote(wire, oracle, function):
    kind = wire.payload_type(function)
    for api, message, shape, data, node in cases(wire, oracle, function):
        where = f"version {message.version}, {data.hex()}"
        decoded, taken = decode(wire, function, api, message, data)
        assert decoded is not None, where
        wrong = list(shape.differences(shape.view(kind, node), decoded))
        assert not wrong, where
        if taken:
            assert decode(wire, function, api, message, data[: taken - 1])[0] is None, where


@pytest.mark.parametrize("function", [f for f in MESSAGE_FUNCTIONS if f.endswith("_encode")])
def test_kafka_finds_what_encoder_wrote(wire, oracle, function):
    kind = wire.payload_type(function)
    for api, message, shape, data, node in cases(wire, oracle, function):
        given = shape.view(kind, node)
        if shape.opaque:
            decoded = decode(wire, function.replace("encode", "decode"), api, message, data)[0]
        payload = wire.new(kind, decoded if shape.opaque else given)
        with wire.output() as (buffer, written):
            wire.call(function, payload, buffer=buffer, version=message.version)
        read = message.read(written)
        if shape.opaque:
            assert read == {**node, "$unknown": {}}
            continue
        wrong = [*shape.differences(given, shape.view(kind, read)), *shape.surprises(read)]
        assert not wrong, f"version {message.version}, {written.hex()}"


@pytest.mark.parametrize("direction", ["request", "response"])
def test_admin_messages_are_understood_and_written_back(wire, oracle, direction):
    lib = wire.lib
    read, write = {
        "request": (lib.admin_request_decode, lib.admin_request_encode),
        "response": (lib.admin_response_decode, lib.admin_response_encode),
    }[direction]
    for api, version in wire.offered():
        if not lib.admin_layout(api.key).request:
            continue
        for data, node in oracle.message(api.name, direction, version).samples():
            where = f"{api.name} v{version}, {data.hex()}"
            part, reader = wire.new("struct admin_part", {}), wire.body_reader(api, version, data)
            assert read(reader, api.key, version, wire.arena, part), where
            assert not list(admin_members.differences(api.name, node, wire.value(part[0]))), where
            with wire.output() as (buffer, written):
                write(part, api.key, version, buffer)
            assert written == data, where


def test_refusals_are_responses_that_kafka_reads(wire, oracle):
    lib, cause = wire.lib, b"against policy"
    for api, version in wire.offered():
        if not lib.admin_layout(api.key).request:
            continue
        response = oracle.message(api.name, "response", version)
        data, _ = next(oracle.message(api.name, "request", version).samples(1))
        asked, reader = wire.new("struct admin_part", {}), wire.body_reader(api, version, data)
        assert lib.admin_request_decode(reader, api.key, version, wire.arena, asked)
        lib.fail_row(asked, lib.ERROR_POLICY_VIOLATION, wire.slice(cause), wire.arena)
        with wire.output() as (buffer, written):
            lib.admin_response_encode(asked, api.key, version, buffer)
        refusal = response.read(written)
        assert set(everywhere(refusal, "error_code")) == {lib.ERROR_POLICY_VIOLATION}, api.name
        messages = list(everywhere(refusal, "error_message"))
        assert not messages or cause in messages, api.name


def everywhere(value, name):
    if isinstance(value, Node) and name in value.present:
        yield value[name]
    if isinstance(value, list | Node):
        for inner in value.values() if isinstance(value, Node) else value:
            yield from everywhere(inner, name)


def test_the_classic_protocols_own_bytes(wire, oracle):
    def topic_partitions(listed):
        return [{"ref": {"name": one["topic"]}, "partitions": one["partitions"]} for one in listed]

    for version in range(4):
        for data, node in Message(oracle.newest, "ConsumerProtocolSubscription", version).samples():
            decoded = wire.new("struct subscription", {})
            reader = wire.reader(version.to_bytes(2) + data, False)
            assert wire.lib.subscription_decode(reader, wire.arena, decoded)
            expected = {
                "topics": [{"name": name} for name in node["topics"]],
                "owned": {"topics": topic_partitions(node["owned_partitions"])},
            }
            shape = Shape(null_is_empty=["topics"])
            assert not list(shape.differences(expected, wire.value(decoded[0])))
            with wire.output() as (buffer, written):
                wire.lib.subscription_encode(decoded, buffer)
            assert written[:2] == bytes(2)
            again = Message(oracle.newest, "ConsumerProtocolSubscription", 0).read(written[2:])
            assert again["topics"] == node["topics"]

    message = Message(oracle.newest, "ConsumerProtocolAssignment", 0)
    for _, node in message.samples():
        given = {"topics": topic_partitions(node["assigned_partitions"])}
        with wire.output() as (buffer, written):
            wire.lib.assignment_encode(wire.new("struct assignment", given), buffer)
        assert written[:2] == bytes(2)
        assert message.read(written[2:])["assigned_partitions"] == node["assigned_partitions"]


@pytest.mark.parametrize("name", ["ShareGroupDescribe", "DescribeShareGroupOffsets"])
def test_two_responses_about_share_groups_become_one(wire, oracle, name):
    message = oracle.message(name, "response", 1)
    samples = list(message.samples())
    ours, our_node = next(one for one in samples if one[1]["groups"] and not one[1]["$unknown"])
    for theirs, node in samples:
        with wire.output() as (buffer, written):
            assert wire.lib.share_describe_responses_merge(
                wire.slice(ours), wire.slice(theirs), buffer
            )
        assert message.read(written) == {**node, "groups": our_node["groups"] + node["groups"]}


@pytest.mark.parametrize("version", [0, 1])
def test_the_request_for_all_quotas_filters_nothing(wire, oracle, version):
    with wire.output() as (buffer, written):
        wire.lib.describe_client_quotas_all_encode(version, buffer)
    request = oracle.message("DescribeClientQuotas", "request", version).read(written)
    assert (request["components"], request["strict"]) == ([], False)


def test_no_function_is_left_out():
    """Whatever reads or writes a message for the rest of holdfast needs a test in this folder."""
    callers = " ".join(
        file.read_text() for top in ("proxy", "shadow") for file in (ROOT / top).rglob("*.c")
    )
    tests = " ".join(file.read_text() for file in Path(__file__).parent.glob("test_*.py"))
    tested = {*MESSAGE_FUNCTIONS, *re.findall(r"lib\.(\w+)", tests)}
    left_out = [
        name
        for name, parameters in prototypes().items()
        if re.search(r"struct (reader|writer|buffer) \*|^uint8_t \*", "\n".join(parameters), re.M)
        and not re.match(r"(reader|writer|api)_", name)
        and re.search(rf"\b{name}\b", callers)
        and name not in tested
        and not name.startswith("request_items_")  # which only calls admin.h: see guard_fuzz.c
    ]
    assert not left_out
    assert all(any(name.startswith(key) for name in MESSAGE_FUNCTIONS) for key in SHAPES)
