"""No answer holds a real broker's address, and the ones that replace them work."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from integration.harness import messages, raw, unique, wait_until
from integration.harness.api_keys import FETCH, PRODUCE, SHARE_FETCH
from integration.harness.errors import COORDINATOR_NOT_AVAILABLE, NOT_LEADER_OR_FOLLOWER
from integration.harness.load import Load
from integration.harness.wire import Writer
from integration.relay import routing
from integration.relay.routing import Redirect, brokers_at

NODES = (1, 2, 3)


@pytest.fixture(scope="module")
def relay(kafka, module_holdfast):
    return module_holdfast(kafka)


@pytest.fixture(scope="module")
def topic(kafka):
    """Led by broker 1 and followed by broker 2."""
    return kafka.create_topic(assignment=[[1, 2]])


@pytest.fixture
def direct(kafka):
    with raw.Connection(kafka.brokers()[2]) as connection:
        yield connection


@pytest.fixture
def relayed(relay):
    with raw.Connection(relay.broker_address(2)) as connection:
        yield connection


def mapped(relay, nodes=NODES):
    return {node: relay.broker_address(node) for node in nodes}


def settled_coordinators(direct, keys, version, key_type=routing.GROUP):
    def known():
        found = routing.find_coordinators(direct, keys, version, key_type)
        return found if all(one.error == 0 for one in found) else None

    return wait_until(known, "coordinators")


@pytest.mark.parametrize("version", range(14))
def test_metadata_differs_in_addresses_alone(relay, direct, relayed, topic, version):
    expected = direct.metadata([topic], version)
    found = relayed.metadata([topic], version)
    assert found.brokers == mapped(relay)
    assert (found.cluster_id, found.topics) == (expected.cluster_id, expected.topics)


@pytest.mark.parametrize("version", range(7))
def test_coordinators_are_mapped(relay, direct, relayed, version):
    keys = [unique("group") for _ in range(8)]
    for key_type in [routing.GROUP, routing.TRANSACTION][: version + 1]:
        expected = settled_coordinators(direct, keys, version, key_type)
        assert len(expected) == (len(keys) if version >= 4 else 1)
        for coordinator in expected:
            coordinator.address = relay.broker_address(coordinator.node)
        assert routing.find_coordinators(relayed, keys, version, key_type) == expected


@pytest.mark.parametrize("version", range(1, 7))
def test_the_no_node_placeholder_is_untouched(direct, relayed, version):
    share_state = 2  # whose keys have a form that this one lacks
    expected = routing.find_coordinators(direct, ["x"], version, share_state)
    assert (expected[0].node, expected[0].address) == (-1, ":-1")
    assert routing.find_coordinators(relayed, ["x"], version, share_state) == expected


@pytest.mark.parametrize("version", range(3))
def test_describe_cluster_is_mapped(relay, relayed, version):
    assert routing.describe_cluster(relayed, version) == mapped(relay)


def test_controllers_have_no_address(direct, relayed):
    controllers = routing.describe_quorum(direct)
    assert controllers and all(controllers.values())
    assert routing.describe_quorum(relayed) == {node: [] for node in controllers}


@pytest.mark.parametrize("version", range(10, 14))
def test_a_follower_points_a_producer_at_holdfast(relay, direct, relayed, topic, version):
    named = direct.metadata([topic]).topics[0].topic_id if version >= 13 else topic
    assert routing.produce(relayed, named, b"x", version) == Redirect(
        NOT_LEADER_OR_FOLLOWER, mapped(relay, [1])
    )


@pytest.mark.parametrize("version", [1, 2])
def test_a_follower_points_a_share_consumer_at_holdfast(relay, direct, relayed, topic, version):
    session = routing.ShareSession(relayed, direct.metadata([topic]).topics[0].topic_id, version)
    assert session.fetch() == Redirect(NOT_LEADER_OR_FOLLOWER, mapped(relay, [1]))


def test_so_does_one_that_refuses_an_acknowledgement(broker, start_holdfast):
    """Kafka says this only in the moment between losing a partition and forgetting it."""
    body = Writer(True).int32(0).int16(0).string(None).int32(30000).count(0)
    body.count(1).int32(1).string("127.0.0.1").int32(broker.port).string(None).tags().tags()
    broker.script = lambda session, request: session.send(request.answer(b"\0" + bytes(body)))
    relay = start_holdfast(broker.address, {"share": "relay"})
    with raw.Connection(relay.bootstrap) as connection:
        session = routing.ShareSession(connection, bytes(16), 2)
        assert session.acknowledge().endpoints == mapped(relay, [1])


def test_a_leader_moves_under_load(kafka, relay):
    topic = kafka.create_topic(assignment=[[1, 2]])
    with raw.Connection(relay.bootstrap) as connection:
        topic_id = connection.metadata([topic]).topics[0].topic_id
        newest = {key: top for key, (_, top) in connection.api_versions().items()}
    hints = {"produce": {}, "share": {}}
    fetch_errors = set()
    done = threading.Event()

    def keep_asking(node):
        with raw.Connection(relay.broker_address(node)) as connection:
            share = routing.ShareSession(connection, topic_id, newest[SHARE_FETCH])
            while not done.wait(0.05):
                wrote = routing.produce(connection, topic_id, b"x", newest[PRODUCE])
                hints["produce"].update(dict.fromkeys(wrote.endpoints.items()))
                hints["share"].update(dict.fromkeys(share.fetch().endpoints.items()))
                version = newest[FETCH]
                answer = connection.call(
                    messages.fetch_request(topic_id, version=version, leader_epoch=0, max_bytes=1)
                )
                fetch_errors.add(messages.parse_fetch(answer, version).error)
                assert b"127.0.0.1" not in answer.data

    def hinted(node):
        for worker in workers:
            assert not worker.done(), worker.result()
        return all((node, relay.broker_address(node)) in seen for seen in hints.values())

    with ThreadPoolExecutor() as pool:
        workers = [pool.submit(keep_asking, node) for node in (1, 2)]
        try:
            wait_until(lambda: hinted(1))
            kafka.move_leader(topic, [2, 1])
            wait_until(lambda: hinted(2) and fetch_errors - {0})
        finally:
            done.set()
    for worker in workers:
        worker.result()
    assert set(hints["produce"]) == set(hints["share"]) == set(mapped(relay, [1, 2]).items())


def test_a_real_producer_follows_leaders_without_leaving_holdfast(kafka, relay):
    topic = kafka.create_topic(assignment=[[1, 2, 3]])
    with Load(relay.bootstrap, topic) as load:
        for replicas in [2, 3, 1], [3, 1, 2]:
            load.wait_for_progress()
            kafka.move_leader(topic, replicas)
        load.wait_for_progress()
    load.check_log(kafka)
    assert load.dialled - {relay.bootstrap} == set(mapped(relay).values())


def test_each_port_reaches_its_own_broker_before_anyone_asks(kafka, start_holdfast):
    topic = kafka.create_topic(assignment=[[node] for node in NODES])
    relay = start_holdfast(kafka)
    for partition, node in enumerate(NODES):
        with raw.Connection(relay.broker_address(node)) as connection:
            assert connection.produce(topic, [b"x"], partition=partition).error == 0


@pytest.mark.parametrize(
    ("advertise", "host", "port"),
    [
        ("kafka.example", "kafka.example", None),
        ("kafka.example:9092", "kafka.example", 9092),
        ("[2001:db8::1]:443", "[2001:db8::1]", 443),
        (".".join(["a" * 60] * 4), ".".join(["a" * 60] * 4), None),
    ],
    ids=["host", "host and port", "IPv6", "long"],
)
def test_advertise(kafka, start_holdfast, advertise, host, port):
    relay = start_holdfast(kafka, flags=["--advertise", advertise])
    expected = {node: f"{host}:{(port or relay.port) + 1 + node}" for node in NODES}
    assert brokers_at(relay.broker_address(3)) == expected


def test_clients_may_use_ipv6(kafka, start_holdfast):
    relay, topic = start_holdfast(kafka, host="[::1]"), kafka.create_topic()
    assert brokers_at(relay.bootstrap) == mapped(relay)
    with Load(relay.bootstrap, topic) as load:
        load.wait_for_progress()
    load.check_log(kafka)


def test_ports_override_the_rule(kafka, start_holdfast, ports, topic):
    relay = start_holdfast(kafka, {"ports": {1: ports[0]}})
    assert brokers_at(relay.bootstrap) == mapped(relay) | {1: f"127.0.0.1:{ports[0]}"}
    with raw.connect_to_leader(relay.bootstrap, topic) as leader:
        assert leader.produce(topic, [b"x"]).error == 0
    with pytest.raises(ConnectionRefusedError):
        raw.Connection(relay.broker_address(1))


def test_a_busy_port_is_named_never_replaced_and_taken_once_free(
    kafka, start_holdfast, direct, topic
):
    keys = [unique("group") for _ in range(40)]
    coordinators = settled_coordinators(direct, keys, 4)
    busy = coordinators[0].node
    relay = start_holdfast(kafka, start=False)
    port = relay.port + 1 + busy
    with socket.create_server(("127.0.0.1", port)):
        relay.start(ready=False)
        line = relay.wait_for_log("a broker has no port", node=busy)
        assert str(port) in line.text and "in use" in line.text
        with raw.Connection(relay.bootstrap) as connection:
            assert connection.metadata().brokers == mapped(relay, set(NODES) - {busy})
            found = routing.find_coordinators(connection, keys, 4)
        for real, told in zip(coordinators, found, strict=True):
            if real.node == busy:
                assert told == routing.Coordinator(COORDINATOR_NOT_AVAILABLE, -1, ":-1")
            else:
                assert told.address == relay.broker_address(real.node)
    wait_until(lambda: brokers_at(relay.bootstrap) == mapped(relay), "the freed port")


def test_an_override_that_takes_another_brokers_port_is_named(kafka, start_holdfast, topic):
    relay = start_holdfast(kafka, start=False)
    relay.write_config({"ports": {1: relay.port + 3}})
    relay.start(ready=False)
    assert str(relay.port + 3) in relay.wait_for_log("a broker has no port", node=2).text
    assert brokers_at(relay.bootstrap) == {1: relay.broker_address(2), 3: relay.broker_address(3)}
    with raw.connect_to_leader(relay.bootstrap, topic) as leader:
        assert leader.produce(topic, [b"x"]).error == 0


def test_a_port_past_the_last_is_named(kafka, start_holdfast):
    relay = start_holdfast(kafka, flags=["--advertise", "kafka.example:65533"], ready=False)
    relay.wait_for_log("a broker has no port", node=3)
    assert brokers_at(relay.bootstrap) == {1: "kafka.example:65535"}
