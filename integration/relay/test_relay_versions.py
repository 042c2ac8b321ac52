"""Clients are offered what both the broker and holdfast know, and can send nothing else."""

import pytest

from integration.harness import messages, raw
from integration.harness.api_keys import (
    API_VERSIONS,
    ENVELOPE,
    FETCH,
    LEADER_AND_ISR,
    METADATA,
    PRODUCE,
)
from integration.harness.errors import REBOOTSTRAP_REQUIRED, UNSUPPORTED_VERSION
from integration.harness.messages import Request
from integration.harness.observe import closing_for
from integration.harness.scripted import OPAQUE, echoes
from integration.harness.wire import Writer

SHARE_KEYS = {76, 77, 78, 79, 90, 91, 92}  # which holdfast serves itself
SHARE_STATE_KEYS = range(83, 88)


@pytest.fixture(scope="module")
def relay(kafka, module_holdfast):
    return module_holdfast(kafka)


def api_versions(version, cluster_id=None, node=-1):
    if version < 5:
        return messages.api_versions_request(version)
    body = Writer(True).string("raw").string("1").string(cluster_id).int32(node)
    return messages.request(API_VERSIONS, version, body.tags())


def retry_version(connection, version):
    """Asks at a version that is too new, and returns the newest that the refusal names."""
    answer = connection.call(api_versions(version))
    answer.flexible = False
    assert answer.int16() == UNSUPPORTED_VERSION
    rows = answer.array(lambda: (answer.int16(), answer.int16(), answer.int16()))
    answer.end()
    return {key: newest for key, _, newest in rows}[API_VERSIONS]


@pytest.mark.parametrize("version", range(6))
def test_kafka_loses_only_late_addresses_and_what_brokers_ask_each_other(kafka, relay, version):
    with raw.Connection(kafka.brokers()[1]) as direct:
        real = direct.call(api_versions(version))
    with raw.Connection(relay.broker_address(1)) as connection:
        told = connection.call(api_versions(version))
    expected = messages.parse_api_versions(real) | {FETCH: (4, 15)}
    for key in SHARE_STATE_KEYS:
        del expected[key]
    assert messages.parse_api_versions(told) == expected
    if version >= 3:
        assert told.int32() == real.int32()
        features, real_features = told.tags(), real.tags()
        assert (features[0], features[2]) == (real_features[0], real_features[2])


@pytest.mark.parametrize("version", [6, 99, 32767])
def test_a_client_from_the_future_is_told_what_to_retry(relay, version):
    with raw.Connection(relay.bootstrap) as connection:
        newest = retry_version(connection, version)
        assert messages.parse_api_versions(connection.call(api_versions(newest)))


def test_a_client_may_check_which_broker_it_reached(relay):
    with raw.Connection(relay.broker_address(2)) as connection:
        cluster_id = connection.metadata().cluster_id
        assert connection.call(api_versions(5, cluster_id, 2)).int16() == 0
        assert connection.call(api_versions(5, cluster_id, 3)).int16() == REBOOTSTRAP_REQUIRED


@pytest.mark.parametrize(("broker_knows", "asked", "retry"), [(2, 3, 2), (3, 5, 3), (9, 7, 5)])
def test_the_retry_suits_both_the_broker_and_holdfast(
    broker, start_holdfast, broker_knows, asked, retry
):
    broker.versions[API_VERSIONS] = (0, broker_knows)
    with raw.Connection(start_holdfast(broker.address).bootstrap) as connection:
        assert retry_version(connection, asked) == retry
        offered = messages.parse_api_versions(connection.call(api_versions(retry)))
        assert offered[API_VERSIONS] == (0, retry)
        assert echoes(connection)


@pytest.mark.parametrize(("broker_knows", "offered"), [(99, 13), (9, 9), (4, 4)])
def test_metadata_is_offered_as_far_as_both_know_it(broker, start_holdfast, broker_knows, offered):
    broker.versions[METADATA] = (0, broker_knows)
    relay = start_holdfast(broker.address)
    with raw.Connection(relay.bootstrap) as connection:
        assert connection.api_versions()[METADATA] == (0, offered)
        assert connection.metadata(version=offered).brokers == {1: relay.broker_address(1)}


def test_what_holdfast_cannot_vouch_for_is_neither_offered_nor_carried(broker, start_holdfast):
    broker.versions |= {999: (0, 1), ENVELOPE: (0, 0), LEADER_AND_ISR: (0, 7), PRODUCE: (20, 30)}
    relay = start_holdfast(broker.address)
    with raw.Connection(relay.bootstrap) as connection:
        assert (
            set(connection.api_versions()) == {FETCH, METADATA, API_VERSIONS, OPAQUE} | SHARE_KEYS
        )

    reached = []
    broker.script = lambda _, request: reached.append(request)
    for key, version, cause in [
        (999, 0, "999"),
        (-1, 0, "-1"),
        (ENVELOPE, 0, "Envelope"),
        (LEADER_AND_ISR, 0, "LeaderAndIsr"),
        (METADATA, 14, "Metadata.*14|14.*Metadata"),
        (METADATA, -1, "Metadata"),
        (FETCH, 16, "Fetch.*16|16.*Fetch"),
        (PRODUCE, 20, "Produce.*20|20.*Produce"),
    ]:
        with closing_for(relay, "unsupported", cause), raw.Connection(relay.bootstrap) as client:
            client.send(Request(key, version, bytes(40), flexible=True))
            assert client.wait_closed() == b""
    assert reached == []
