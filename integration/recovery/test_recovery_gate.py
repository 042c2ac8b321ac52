"""The gate's state and its answers on the wire, which need no disaster."""

import shutil
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import replace

import pytest
from confluent_kafka import Producer

from integration.harness import (
    Cluster,
    Holdfast,
    Operator,
    SecureCluster,
    messages,
    raw,
    scripted,
    unique,
    wait_until,
)
from integration.harness.api_keys import (
    CONSUMER_GROUP_HEARTBEAT,
    HEARTBEAT,
    LEAVE_GROUP,
    PRODUCE,
    SYNC_GROUP,
)
from integration.harness.errors import (
    COORDINATOR_LOAD_IN_PROGRESS,
    COORDINATOR_NOT_AVAILABLE,
    NOT_COORDINATOR,
    NOT_ENOUGH_REPLICAS,
    NOT_LEADER_OR_FOLLOWER,
    UNKNOWN_MEMBER_ID,
    UNKNOWN_TOPIC_OR_PARTITION,
)
from integration.harness.operator import PATIENCE
from integration.harness.redis import Redis
from integration.harness.scripted import Received, ScriptedBroker, Session
from integration.harness.wire import Writer
from integration.recovery.applications import Applications, runbook, stored_values

Start = Callable[..., Holdfast]


@pytest.fixture
def topic(kafka: Cluster) -> str:
    return kafka.create_topic(replicas=1)


@pytest.fixture
def broker() -> Iterator[ScriptedBroker]:
    with ScriptedBroker() as running:
        yield running


def write(holdfast: Holdfast, client_id: str = "raw") -> int:
    with raw.Connection(holdfast.bootstrap, client_id=client_id) as connection:
        return connection.produce("t", [b"v"]).error


@pytest.mark.quick
def test_held_requests_reach_no_log(kafka: Cluster, holdfast: Holdfast, topic: str) -> None:
    with raw.connect_to_leader(holdfast.bootstrap, topic) as earlier:
        assert earlier.produce(topic, [b"before"]).error == 0
        Operator(holdfast).run("gate", "hold")
        assert earlier.wait_closed() == b""

    with raw.connect_to_leader(holdfast.bootstrap, topic) as client:
        topic_id = client.metadata([topic]).topics[0].topic_id
        for version in (3, 8, 9, 13):
            produced = client.produce(topic_id if version == 13 else topic, [b"x"], version=version)
            assert produced.error == NOT_ENOUGH_REPLICAS
        for version in (11, 12, 15):
            fetched = client.fetch(topic_id if version == 15 else topic, version=version)
            assert (fetched.error, fetched.values) == (NOT_LEADER_OR_FOLLOWER, [])
        missing = unique()
        for version in (1, 4, 12):
            answer = client.call(messages.metadata_request([missing], version, auto_create=True))
            assert (
                messages.parse_metadata(answer, version).topics[0].error
                == UNKNOWN_TOPIC_OR_PARTITION
            )
        client.send(messages.produce_request(topic, [bytes(20 << 20)]))
        assert client.wait_closed() == b""

    assert stored_values(kafka, topic) == {"before"}
    assert missing not in kafka.admin.list_topics(timeout=30).topics
    assert holdfast.metric("holdfast_gate_held_requests_total", api="Produce") == 5


@pytest.mark.parametrize("api", [HEARTBEAT, CONSUMER_GROUP_HEARTBEAT])
def test_a_member_keeps_its_id_until_the_coordinator_has_let_it_go(
    kafka: Cluster, holdfast: Holdfast, api: int
) -> None:
    """If it forgot its id first, the group would keep it until its session ran out."""
    group = unique()
    if api == HEARTBEAT:
        body = Writer().string(group).int32(1).string("member")
    else:
        body = Writer(True).string(group).string("member").int32(1).string(None).string(None)
        body.int32(-1).count(-1).string(None).count(-1).tags()
    with raw.Connection(holdfast.bootstrap) as client:
        addresses = client.metadata().brokers.values()
    Operator(holdfast).run("gate", "hold")

    def beat(address: str) -> int:
        with raw.Connection(address) as member:
            answer = member.call(messages.request(api, 0, body))
        answer.raw(0 if api == HEARTBEAT else 4)
        return answer.int16()

    assert sorted(map(beat, addresses)) == [NOT_COORDINATOR, NOT_COORDINATOR, UNKNOWN_MEMBER_ID]


def test_a_loading_coordinator_is_reported_as_a_broker_would(
    broker: ScriptedBroker, start_holdfast: Start
) -> None:
    def script(session: Session, request: Received) -> None:
        if request.key in (HEARTBEAT, LEAVE_GROUP):
            session.send(request.answer(bytes(Writer().int16(COORDINATOR_LOAD_IN_PROGRESS))))
        else:
            broker.behave(session, request)

    broker.script = script
    holdfast = start_holdfast(broker.address)
    Operator(holdfast).run("gate", "hold")
    body = Writer().string("group").int32(1).string("member").count(0)
    with raw.Connection(holdfast.bootstrap) as member:
        assert (
            member.call(messages.request(SYNC_GROUP, 0, body)).int16() == COORDINATOR_NOT_AVAILABLE
        )


def test_a_held_gate_outlasts_its_store(broker: ScriptedBroker, start_holdfast: Start) -> None:
    holdfast = start_holdfast(broker.address)
    store, local = holdfast.state_dir / "store.db", holdfast.state_dir / "gate.json"
    older = holdfast.folder / "older.db"
    holdfast.stop()
    shutil.copy(store, older)
    holdfast.start()
    assert write(holdfast) == 0
    Operator(holdfast).run("gate", "hold", "--reason", "a <drill>")
    holdfast.stop()
    held = store.read_bytes()

    def lose_store() -> None:
        for file in holdfast.state_dir.glob("store.db*"):
            file.unlink()

    def lose_local_copy() -> None:
        store.write_bytes(held)
        local.unlink()

    harms: list[tuple[Callable[[], object], str]] = [
        (lambda: store.write_bytes(b"not a database" * 100), "a <drill>"),
        (lambda: None, "a <drill>"),
        (lambda: shutil.copy(older, store), "a <drill>"),
        (lose_local_copy, "a <drill>"),
        (lambda: local.write_text('{"stage": "all"'), "cannot be read"),
    ]
    for harm, cause in harms:
        lose_store()
        harm()
        holdfast.start()
        assert write(holdfast) == NOT_ENOUGH_REPLICAS
        assert cause in Operator(holdfast).gate_status()["warnings"][0]
        holdfast.kill()


def test_a_restart_with_redis_down_stays_held(
    broker: ScriptedBroker, redis: Redis, start_holdfast: Start
) -> None:
    holdfast = start_holdfast(broker.address, {"store": redis.settings})
    operator = Operator(holdfast)
    operator.scan()
    assert write(holdfast) == 0
    operator.run("gate", "hold", "--reason", "a drill")
    redis.kill()
    holdfast.restart(kill=True)
    assert write(holdfast) == NOT_ENOUGH_REPLICAS
    assert "a drill" in operator.gate_status()["warnings"][0]
    assert "cluster queues" in operator.problems()
    assert "does not pass" in operator.refused("gate", "open", "all")
    assert "other instances have not been told" in operator.refused("gate", "hold")
    assert write(holdfast) == NOT_ENOUGH_REPLICAS


def test_no_write_reaches_another_cluster(
    broker: ScriptedBroker, start_holdfast: Start, monkeypatch: pytest.MonkeyPatch
) -> None:
    """The id changes between two connections, faster than any watcher could see it."""
    writes: list[Received] = []

    def script(session: Session, request: Received) -> None:
        writes.extend([request] if request.key == PRODUCE else [])
        broker.behave(session, request)

    broker.script = script
    holding = start_holdfast(broker.address)
    others = [
        start_holdfast(broker.address, config)
        for config in ({"gate": {"auto_hold": "alert"}}, {"policy": {"mode": "observe"}})
    ]
    for holdfast in (holding, *others):
        Operator(holdfast).scan()
        assert write(holdfast) == 0
    monkeypatch.setattr(scripted, "CLUSTER_ID", "another-cluster-000000")

    with raw.Connection(holding.bootstrap) as connection:
        connection.send(messages.produce_request("t", [b"v"]))
        connection.wait_closed()
    assert write(holding) == NOT_ENOUGH_REPLICAS
    assert len(writes) == 3
    for holdfast in others:
        holdfast.wait_for_log("the recovery gate would close")
        assert write(holdfast) == 0
    assert "observe" in Operator(others[1]).refused("gate", "hold")

    operator = Operator(holding)
    assert "not the recorded cluster" in operator.refused("gate", "open", "all")
    operator.run("gate", "adopt", "--drop-missing", "--reason", "test")
    operator.run("gate", "open", "consumers")
    assert write(holding) == NOT_ENOUGH_REPLICAS
    operator.run("gate", "open", "producers")
    assert (write(holding), write(holding, "connector-producer-a-0")) == (0, NOT_ENOUGH_REPLICAS)
    operator.run("gate", "open", "all")
    holding.restart(kill=True)
    assert write(holding, "connector-producer-a-0") == 0

    since = len(holding.logs())
    monkeypatch.setattr(scripted, "CLUSTER_ID", "a-third-cluster-000000")
    line = holding.wait_for_log("the recovery gate is closed", since=since)
    [command] = runbook("You replaced a test cluster")
    assert command in line["next"] and command in " ".join(operator.run("status").stdout.split())
    operator.type(command)
    assert write(holding) == 0


def test_no_batch_overtakes_one_that_was_held(
    broker: ScriptedBroker, start_holdfast: Start
) -> None:
    holdfast = start_holdfast(broker.address)
    operator = Operator(holdfast)
    operator.scan()
    plain = messages.produce_request("t", [b"v"])
    no_producer = bytes(Writer().int64(-1).int16(-1).int32(-1))
    sequenced = replace(plain, body=plain.body.replace(no_producer, bytes(len(no_producer))))
    operator.run("gate", "hold")
    operator.run("gate", "adopt", "--reason", "test")
    with (
        raw.Connection(holdfast.bootstrap) as idempotent,
        raw.Connection(holdfast.bootstrap) as other,
    ):
        for client, request in ((idempotent, sequenced), (other, plain)):
            assert messages.parse_produce(client.call(request)).error == NOT_ENOUGH_REPLICAS
        operator.run("gate", "open", "all")
        with suppress(ConnectionError):
            idempotent.send(sequenced)
        assert idempotent.wait_closed() == b""
        assert messages.parse_produce(other.call(plain)).error == 0
    with raw.Connection(holdfast.bootstrap) as again:
        assert messages.parse_produce(again.call(sequenced)).error == 0


def test_a_gate_without_credentials_can_be_held_and_opened(
    secure_kafka: SecureCluster, start_holdfast: Start
) -> None:
    name = secure_kafka.create_topic()
    holdfast = start_holdfast(secure_kafka.address("SASL_PLAINTEXT"))
    operator = Operator(holdfast)
    login = secure_kafka.credentials("admin", "SASL_PLAINTEXT")

    def write_as_admin() -> int:
        with raw.Connection(holdfast.bootstrap) as connection:
            assert connection.log_in(login["sasl.username"], login["sasl.password"]) == 0
            return connection.produce(name, [b"v"]).error

    operator.run("gate", "hold")
    assert write_as_admin() == NOT_ENOUGH_REPLICAS
    with raw.Connection(holdfast.bootstrap) as stranger:
        stranger.send(messages.produce_request(name, [b"v"]))
        assert stranger.wait_closed() == b""
    assert "does not pass" in operator.refused("gate", "open", "all")
    operator.run("gate", "adopt", "--reason", "checked by other means")
    operator.run("gate", "open", "all")
    assert write_as_admin() == 0
    secure_kafka.delete_topic(name)


@pytest.mark.campaign
def test_the_check_waits_for_leaders_and_replicas(
    disposable_kafka: Callable[..., Cluster], start_holdfast: Start
) -> None:
    cluster = disposable_kafka(brokers=3)
    cluster.create_topic("orders", partitions=3, replicas=3, config={"min.insync.replicas": 3})
    cluster.create_topic("lone", assignment=[[3]])
    holdfast = start_holdfast(cluster)
    operator = Operator(holdfast)
    with ExitStack() as stack:
        apps = Applications(holdfast, ["orders"])
        stack.callback(apps.close)
        apps.wait_to_flow()
        operator.scan()
        cluster.kill()
        operator.run("gate", "hold")
        with ThreadPoolExecutor() as pool:  # neither serves without the other's vote
            list(pool.map(cluster.start_broker, (1, 2)))

        def shows_the_missing_broker() -> bool:
            problems = operator.problems()
            codes = [problems.get(f"topic {name}", {}).get("codes") for name in ("orders", "lone")]
            # After an unclean stop, Kafka may elect no leader until the last one is back.
            return codes[1] == {"leader"} and bool({"leader", "in-sync"} & (codes[0] or set()))

        wait_until(shows_the_missing_broker, timeout=PATIENCE, interval=1)
        assert "does not pass" in operator.refused("gate", "open", "all")
        cluster.start_broker(3)
        operator.wait_to_pass()
        operator.run("gate", "open", "all")
        apps.wait_to_flow()
        assert apps.values("acked") <= stored_values(cluster, "orders")


@pytest.mark.campaign
def test_a_producer_finds_the_leader_of_a_topic_that_is_back_with_a_lower_epoch(
    disposable_kafka: Callable[..., Cluster], start_holdfast: Start
) -> None:
    cluster = disposable_kafka(brokers=3, settings={"auto.leader.rebalance.enable": False})
    topic = cluster.create_topic(assignment=[[3, 2]])
    cluster.stop_broker(3)
    holdfast = start_holdfast(cluster)
    operator = Operator(holdfast)
    operator.scan()
    errors: list[object] = []
    config = {"metadata.recovery.strategy": "none", "topic.metadata.propagation.max.ms": 3600000}
    producer = Producer({"bootstrap.servers": holdfast.bootstrap, "log_level": 0, **config})

    def send() -> None:
        producer.produce(topic, b"v", partition=0, on_delivery=lambda e, _: errors.append(e))
        assert producer.flush(60) == 0 and errors.pop() is None

    send()
    cluster.delete_topic(topic)
    cluster.create_topic(topic, assignment=[[1, 2], [1, 2]])
    holdfast.wait_for_log("the recovery gate holds a topic", topic=topic)
    operator.run("gate", "adopt", "--reason", "test")
    operator.run("gate", "open", "all")
    send()
