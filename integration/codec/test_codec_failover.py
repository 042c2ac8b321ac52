"""What is edited for a client after a failover agrees with kafka-clients."""

import pytest

from integration.harness.wire import Writer

DIRECTIONS = ("request", "response")


def ids_in(layout, value):
    """Each topic id in a message, as the structure that holds it and its name there."""
    if "items" in layout:
        for item in value or ():
            yield from ids_in(layout["items"], item)
    for name, field in layout.get("fields", {}).items() if value else ():
        if name == "topic_id":
            yield value, name
        else:
            yield from ids_in(field, value[name])


@pytest.mark.parametrize("direction", range(2), ids=DIRECTIONS)
def test_topic_ids_are_replaced_and_nothing_else(wire, oracle, direction):
    replaced = 0
    for api, version in wire.offered():
        if not wire.lib.topic_aliases_apply_to(api.key, version, direction):
            continue
        message = oracle.message(api.name, DIRECTIONS[direction], version)
        for data, node in message.samples():
            aliases = []
            for holder, name in list(ids_in(message.layout, node))[::2]:
                aliases.append({"from": holder[name], "to": holder[name][::-1]})
                holder[name] = holder[name][::-1]
            table = wire.new("struct topic_alias_table", {"items": aliases})[0]
            wire.lib.topic_alias_sort(table)
            body = wire.ffi.new("uint8_t[]", data)
            wire.lib.topic_aliases_replace(table, api.key, version, direction, body, len(data))
            assert message.read(bytes(body)[: len(data)]) == node, (api.name, version)
            replaced += len(aliases)
    assert replaced > 50


def test_no_request_that_is_offered_has_a_topic_id_that_is_not_replaced(wire, oracle):
    apis = [api for api in wire.apis() if api.versions]
    offer = Writer().int16(0).count(len(apis))
    for api in apis:
        offer.int16(api.key).int16(0).int16(api.versions[-1])
    data = bytes(offer)
    body = wire.ffi.new("uint8_t[]", data)
    wire.lib.topic_aliases_limit_versions(False, body, len(data))
    limited = oracle.message("ApiVersions", "response", 0).read(bytes(body)[: len(data)])
    newest = {row["api_key"]: row["max_version"] for row in limited["api_keys"]}
    assert newest[wire.api("Fetch").key] == newest[wire.api("Produce").key] == 12

    left = set()
    for api, version in wire.offered():
        if version <= newest[api.key] and not wire.lib.topic_aliases_apply_to(api.key, version, 0):
            message = oracle.message(api.name, "request", version)
            if any(ids_in(message.layout, next(message.samples())[1])):
                left.add((api.name, version))
    assert left == {("ShareFetch", 0), ("ShareAcknowledge", 0)}  # of Kafka 4.0's early access


def test_a_producer_id_is_marked(wire, oracle):
    api, mark = wire.api("InitProducerId"), 3 << 48
    for version in api.versions:
        message = oracle.message(api.name, "response", version)
        for data, node in message.samples():
            with wire.output() as (buffer, written):
                reader = wire.body_reader(api, version, data)
                assert wire.lib.init_producer_id_response_mark(reader, mark, buffer)
            given = node["producer_id"]
            assert message.read(written) == {**node, "producer_id": given | mark * (given >= 0)}
