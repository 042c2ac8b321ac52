"""Which names are queue topics, and what clients and tools are told about them."""

import resource
import subprocess

import pytest
from confluent_kafka import ConsumerGroupState, KafkaError, KafkaException, Producer
from confluent_kafka.admin import AdminClient

from integration.harness import messages, run, run_kafka_tool, unique, wait_until
from integration.harness.errors import (
    INVALID_GROUP_ID,
    INVALID_REQUEST,
    INVALID_TOPIC_EXCEPTION,
    REBALANCE_IN_PROGRESS,
    UNKNOWN_MEMBER_ID,
    UNKNOWN_TOPIC_ID,
    UNKNOWN_TOPIC_OR_PARTITION,
)
from integration.harness.raw import Connection
from integration.queues.workers import RawConsumerWorker, RawWorker, Worker, header, numbered

either_protocol = pytest.mark.parametrize("protocol", ["classic", "consumer"])


@pytest.fixture(scope="module")
def server(kafka, module_holdfast):
    return module_holdfast(kafka, {"queue_defaults": {"backoff": {"first": "10ms"}}})


def ask(address, topics, version=12):
    with Connection(address) as connection:
        answer = connection.call(messages.metadata_request(topics, version, auto_create=True))
    return {topic.name: topic for topic in messages.parse_metadata(answer, version).topics}


@pytest.mark.parametrize("version", [0, 1, 4, 9, 12])
def test_a_queue_topic_is_described_and_nothing_is_auto_created(kafka, server, version):
    topic, missing = kafka.create_topic(), unique()
    found = ask(server.bootstrap, [f"{topic}.queue", f"{missing}.queue", f"{topic}.queue"], version)
    assert set(found) == {f"{topic}.queue", f"{missing}.queue"}
    assert found[f"{missing}.queue"].error == UNKNOWN_TOPIC_OR_PARTITION
    lanes = found[f"{topic}.queue"].partitions
    assert len(lanes) == 2048
    assert {lane.leader for lane in lanes} == set(kafka.brokers())

    # The controller makes topics in order, so these would be there by the time that this one is.
    ordinary = unique()
    wait_until(
        lambda: ask(server.bootstrap, [f"{topic}.queue", ordinary], version)[ordinary].partitions
    )
    listed = set(ask(server.bootstrap, None))
    assert topic in listed
    assert listed.isdisjoint({f"{topic}.queue", missing, f"{missing}.queue"})


@either_protocol
def test_a_real_topic_of_that_name_wins(kafka, server, protocol):
    topic, group = kafka.create_topic(), unique("g")
    kafka.produce(topic, [b"queued"])
    kafka.produce(kafka.create_topic(f"{topic}.queue"), [b"real"])
    config = {"auto.offset.reset": "earliest", "group.protocol": protocol}
    with Worker(server.bootstrap, group, topic, config=config) as consumer:
        message = consumer.take()
        assert (message.value(), message.offset(), message.headers()) == (b"real", 0, None)
        consumer.settle(message)
        assert kafka.admin.describe_consumer_groups([group])[group].result().members


@pytest.mark.parametrize("kind", [RawWorker, RawConsumerWorker])
def test_a_worker_may_start_before_its_topic_exists(kafka, server, kind):
    topic = unique()
    with kind(server.bootstrap, unique("g"), topic) as worker:
        assert (worker.lanes, worker.heartbeat()) == ({}, 0)
        kafka.produce(kafka.create_topic(topic), [b"first"])

        def has_lane():
            if worker.heartbeat() == REBALANCE_IN_PROGRESS:
                worker.join()
            return worker.lanes

        wait_until(has_lane)
        assert worker.take(1)[0].value == b"first"


def test_running_workers_notice_a_real_topic_and_the_loss_of_theirs(kafka, server):
    shadowed, deleted, group = kafka.create_topic(), kafka.create_topic(), unique("g")
    with (
        RawWorker(server.bootstrap, group, shadowed) as first,
        RawConsumerWorker(server.bootstrap, group, deleted) as second,
    ):
        kafka.create_topic(first.queue)
        kafka.delete_topic(deleted)
        wait_until(lambda: second.heartbeat() == 0 and not second.lanes, interval=0.5)
        assert wait_until(first.heartbeat, interval=0.5) == UNKNOWN_MEMBER_ID

        kafka.produce(kafka.create_topic(deleted), [b"again"])
        wait_until(lambda: second.heartbeat() == 0 and second.lanes and second.poll())


def test_the_suffix_can_be_renamed_and_lanes_turned_off(kafka, start_holdfast):
    topic = kafka.create_topic()
    for suffix, lanes in (("-jobs", 7), ("off", 0)):
        holdfast = start_holdfast(kafka, {"lanes": {"suffix": suffix, "count": 7}})
        with Connection(holdfast.bootstrap) as connection:
            found = connection.metadata([f"{topic}.queue", f"{topic}-jobs"]).topics
        counts = {described.name: len(described.partitions) for described in found}
        assert counts == {f"{topic}.queue": 0, f"{topic}-jobs": lanes}


@either_protocol
def test_one_subscription_may_name_several_queue_topics(kafka, server, protocol):
    topics = [kafka.create_topic(partitions=count) for count in (1, 3)]
    for topic in topics:
        kafka.produce(topic, numbered(20))
    seen = []
    with Worker(server.bootstrap, unique("g"), *topics, config={"group.protocol": protocol}) as w:
        while len(seen) < 41:
            message = w.take()
            seen.append((message.topic(), message.value(), header(message, "holdfast-deliveries")))
            w.settle(message, "release" if len(seen) == 1 else "accept")
    expected = [(f"{topic}.queue", value, "1") for topic in topics for value in numbered(20)]
    assert sorted(seen) == sorted([*expected, (*seen[0][:2], "2")])


def test_kcat_is_a_worker(kafka, server):
    topic, group = kafka.create_topic(), unique("g")
    kafka.produce(topic, numbered(2))
    command = ["kcat", "-b", server.bootstrap, "-G", group, "-q", "-c", 2, f"{topic}.queue"]
    assert run(command).stdout.split() == ["0", "1"]
    kafka.produce(topic, numbered(2, start=2))
    assert run(command).stdout.split() == ["2", "3"]


def test_reading_lanes_without_a_group_is_refused(kafka, server):
    topic = kafka.create_topic()
    command = ["kcat", "-b", server.bootstrap, "-C", "-t", f"{topic}.queue"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as kcat:
        try:
            server.wait_for_log("subscribing to it in a group", topic=f"{topic}.queue")
            assert any("Invalid topic" in line for line in kcat.stderr)
        finally:
            kcat.kill()


def test_mixing_queue_topics_with_others_is_refused(kafka, server):
    topic, group = kafka.create_topic(), unique("g")
    classic, modern = (
        kind(server.bootstrap, group, topic) for kind in (RawWorker, RawConsumerWorker)
    )
    with classic.connection, modern.connection:
        assert classic.join([classic.queue, topic]) == INVALID_TOPIC_EXCEPTION
        assert server.wait_for_log("both queue topics and other topics", group=group, topic=topic)
        assert modern.join([modern.queue, topic]) == INVALID_REQUEST
        assert "both queue topics and other topics" in modern.message


def test_a_worker_that_turns_to_ordinary_topics_is_sent_to_the_broker(kafka, server):
    topic, group = kafka.create_topic(), unique("g")
    with RawWorker(server.bootstrap, group, topic) as worker:
        assert worker.join([topic]) == UNKNOWN_MEMBER_ID
        assert worker.heartbeat() == UNKNOWN_MEMBER_ID
    with RawConsumerWorker(server.bootstrap, group, topic) as worker:
        assert worker.heartbeat([topic]) == UNKNOWN_MEMBER_ID


@pytest.mark.parametrize("group", ["", "g" * 256, "a\0b"])
def test_a_group_id_that_cannot_be_stored_is_refused(kafka, server, group):
    worker = RawWorker(server.bootstrap, group, kafka.create_topic())
    with worker.connection:
        assert worker.join() == INVALID_GROUP_ID


def test_producing_to_a_queue_topic_fails_at_once(kafka, server):
    queue = f"{kafka.create_topic()}.queue"
    with Connection(server.bootstrap) as connection:
        topic_id = connection.metadata([queue]).topics[0].topic_id
        for name, version in ((queue, 9), (topic_id, 13)):
            produced = connection.produce(name, [b"x"], version=version)
            assert produced.error == INVALID_TOPIC_EXCEPTION
            assert "without its suffix" in produced.message
        assert connection.produce(f"{unique()}.queue", [b"x"]).error == UNKNOWN_TOPIC_OR_PARTITION
        assert connection.fetch(topic_id[:8] + bytes(8), version=13).error == UNKNOWN_TOPIC_ID

    errors = []
    producer = Producer({"bootstrap.servers": server.bootstrap})
    producer.produce(queue, b"x", on_delivery=lambda error, _: errors.append(error.code()))
    assert (producer.flush(60), errors) == (0, [KafkaError.TOPIC_EXCEPTION])


def test_admin_clients_see_the_workers(kafka, server):
    topic, group = kafka.create_topic(), unique("g")
    # The group's consumers have become workers, and left it empty at the broker.
    config = {"group.protocol": "consumer", "auto.offset.reset": "earliest"}
    kafka.produce(topic, [b"x"])
    with Worker(kafka.bootstrap, group, topic, config=config) as former:
        former.consumer.subscribe([topic])
        former.settle(former.take())

    admin = AdminClient({"bootstrap.servers": server.bootstrap})
    with (
        RawWorker(server.bootstrap, group, topic, instance="pod-1") as classic,
        RawConsumerWorker(server.bootstrap, group, topic) as modern,
    ):
        members = admin.describe_consumer_groups([group])[group].result().members
        assert {
            (m.member_id, m.group_instance_id, m.assignment.topic_partitions[0].partition)
            for m in members
        } == {(classic.member, "pod-1", classic.lane), (modern.member, None, modern.lane)}
        for state, count in ((ConsumerGroupState.STABLE, 1), (ConsumerGroupState.EMPTY, 0)):
            listed = admin.list_consumer_groups(states={state}).result().valid
            assert [found.group_id for found in listed].count(group) == count

        modern.heartbeat()
        tool = ("--bootstrap-server", server.bootstrap, "--describe", "--group", group)
        rows = [
            line.split() for line in run_kafka_tool("consumer-groups", *tool).stdout.split("\n")
        ]
        shown = {(row[1], int(row[2]), row[6]) for row in rows if row[1:2] == [classic.queue]}
        assert shown == {(w.queue, w.lane, w.member) for w in (classic, modern)}


def test_a_thousand_workers_share_one_partition(kafka, start_holdfast):
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))
    topic, group = kafka.create_topic(), unique("g")
    holdfast = start_holdfast(kafka, {"queue_defaults": {"prefetch": 1, "lease": "5m"}})
    workers = [RawWorker(holdfast.bootstrap, group, topic) for _ in range(1000)]
    try:
        assert {worker.join() for worker in workers} == {0}
        assert len({worker.lane for worker in workers}) == 1000
        assert holdfast.metric("holdfast_lane_workers") == 1000
        kafka.produce(topic, numbered(2000))
        seen = []
        for _ in range(2):
            seen += [int(worker.take(1)[0].value) for worker in workers]
            assert {worker.commit() for worker in workers} == {0}
        assert sorted(seen) == [*range(2000)]
    finally:
        for worker in workers:
            worker.connection.close()


def test_a_stock_client_reports_a_mixed_subscription(kafka, server):
    topic = kafka.create_topic()
    with Worker(server.bootstrap, unique("g"), topic) as worker:
        worker.consumer.subscribe([topic, f"{topic}.queue"])
        with pytest.raises(KafkaException, match="Invalid topic"):
            worker.take()
