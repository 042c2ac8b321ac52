"""A cluster whose brokers restart, move, come and go, behind two instances of holdfast."""

import pytest

from integration.harness import raw, wait_until
from integration.harness.load import Load
from integration.relay.routing import brokers_at

NODES = (1, 100, 1001)
SETTINGS = {"default.replication.factor": 3, "min.insync.replicas": 2}


@pytest.fixture(scope="module")
def cluster(module_kafka):
    return module_kafka(ids=NODES, settings=SETTINGS)


@pytest.fixture
def start_instance(cluster, start_holdfast):
    """Node 1001 would share node 1's port, so it is given that of a node 50."""

    def start():
        relay = start_holdfast(cluster, ports=110, start=False)
        relay.write_config({"ports": {1001: relay.port + 51}})
        return relay.start()

    return start


def offsets(relay):
    """How far above the listen port each broker is advertised."""
    brokers = brokers_at(relay.bootstrap)
    return {node: raw.split_address(address)[1] - relay.port for node, address in brokers.items()}


def writes_through(relay, topic, partition=0):
    with raw.connect_to_leader(relay.bootstrap, topic, partition) as leader:
        return leader.produce(topic, [b"x"], partition=partition).error == 0


def test_a_collision_is_named_and_settled_alike_by_every_instance(cluster, start_holdfast):
    for address in cluster.bootstrap.split(",")[::2]:
        relay = start_holdfast(address, ports=110, ready=False)
        assert "ports" in relay.wait_for_log("a broker has no port", node=1001)["cause"]
        assert offsets(relay) == {1: 2, 100: 101}


@pytest.mark.timeout(600)
def test_a_rolling_restart_loses_and_duplicates_nothing(cluster, start_instance, ports):
    first, second = start_instance(), start_instance()
    topic = cluster.create_topic(partitions=6)
    pinned = cluster.create_topic(assignment=[[node] for node in NODES])

    def in_sync():
        return all(len(partition.isrs) == 3 for partition in cluster.partitions(topic).values())

    with Load(first.bootstrap, topic) as load:
        for node in NODES:
            load.wait_for_progress()
            cluster.stop_broker(node)
            load.wait_for_progress()
            assert first.http("/readyz")[0] == 200
            cluster.start_broker(node, port=ports[0] if node == 100 else None)
            wait_until(in_sync, "the replicas to catch up", timeout=120, interval=0.3)
        load.wait_for_progress()
    load.check_log(cluster)
    assert load.dialled <= {f"127.0.0.1:{first.port + offset}" for offset in (0, 2, 51, 101)}

    # No client of the second instance has told it that a broker moved.
    with raw.Connection(second.broker_address(100)) as connection:
        assert connection.produce(pinned, [b"x"], partition=1).error == 0
    for relay in first, second:
        assert offsets(relay) == {1: 2, 100: 101, 1001: 51}
        assert all(writes_through(relay, pinned, partition) for partition in range(3))


def test_a_broker_comes_and_goes(cluster, start_instance):
    first, second = start_instance(), start_instance()
    cluster.start_broker(7)
    cluster.wait_for_brokers(4)
    topic = cluster.create_topic(assignment=[[7]])
    wait_until(
        lambda: raw.Connection(second.broker_address(7)),
        "the port to be bound before any client asks",
        ignore=(ConnectionRefusedError,),
    ).close()
    for relay in first, second:
        assert offsets(relay) == {1: 2, 7: 8, 100: 101, 1001: 51}
        assert writes_through(relay, topic)

    with raw.Connection(first.broker_address(7)) as connection:
        connection.metadata()
        cluster.stop_broker(7)
        assert connection.wait_closed() == b""
    wait_until(lambda: set(offsets(first)) == set(offsets(second)) == set(NODES))
