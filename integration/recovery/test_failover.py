"""Checking a standby and failing over: with copies that the test makes, and then the drill."""

import time

import pytest
from confluent_kafka import Producer

from integration.admin.activity import wait_for_queue, work
from integration.fleet.instances import SHORT_LEASE, Fleet
from integration.harness import Operator, messages, raw, unique, wait_until
from integration.harness.api_keys import INIT_PRODUCER_ID
from integration.harness.wire import Writer
from integration.recovery.applications import commit, committed, stored_values
from integration.recovery.client_load import ClientLoad
from integration.recovery.failover_drill import (
    PARTITIONS,
    SETTINGS,
    TOPIC,
    Drill,
    delete_before,
    unread_by,
)

pytestmark = pytest.mark.long

AN_HOUR_AGO_MS = int(time.time() - 3600) * 1000


def start_clusters(start):
    """No broker of one has an id of the other's."""
    return [start(ids=[node], settings=SETTINGS) for node in (1, 2)]


@pytest.fixture(scope="module")
def both(module_kafka):
    return start_clusters(module_kafka)


@pytest.fixture
def clusters(both):
    yield both
    for cluster in both:
        cluster.delete_own_topics()


def write(cluster, topic, numbers):
    """A number makes the same record on either cluster."""
    producer = Producer(cluster.client_config())
    for number in numbers:
        producer.produce(topic, str(number), partition=0, timestamp=AN_HOUR_AGO_MS + number // 3)
    assert producer.flush(60) == 0


def copied_topic(clusters, numbers, name=None, **shape):
    """The source has the records 0 to 99."""
    east, west = clusters
    topic = east.create_topic()
    write(east, topic, range(100))
    write(west, west.create_topic((name or "{}").format(topic), **shape), numbers)
    return topic


def scanned(holdfast):
    operator = Operator(holdfast)
    operator.scan()
    return operator


def test_a_standby_is_judged_by_its_records(clusters, start_holdfast):
    east, west = clusters
    topics = {
        "behind": copied_topic(clusters, range(60)),
        "diverged": copied_topic(clusters, range(200, 300)),
        "renamed": copied_topic(clusters, range(100), unique() + ".{}"),
        "partitions": copied_topic(clusters, range(100), partitions=2),
        "weaker": copied_topic(clusters, range(100), config={"retention.ms": 86400000}),
        "missing": east.create_topic(),
    }
    whole, late = copied_topic(clusters, range(100)), copied_topic(clusters, range(30, 100))
    commit(east, "in-whole", whole, 50)
    commit(east, "in-late", late, 10)
    operator = scanned(start_holdfast(east))

    problems = operator.problems("--against", west.bootstrap)
    assert {name: verdict["codes"] for name, verdict in problems.items()} == {
        **{f"topic {topic}": {code} for code, topic in topics.items()},
        "group in-whole": {"uncarried"},
        "group in-late": {"before-start"},
    }
    assert problems[f"topic {topics['behind']}"]["lost_records"] == 40
    assert "20 records that it has not read" in problems["group in-late"]["problems"][0]["text"]

    for flags in ["--dry-run"], ["--reason", "a test"]:
        assert "Nothing has moved" in operator.refused("failover", "--to", west.bootstrap, *flags)
        assert operator.gate_status()["stage"] == "all"
    assert committed(west, "in-whole") == {}


def test_a_live_cluster_is_not_left_without_comparing(clusters, start_holdfast):
    east, west = clusters
    topic = copied_topic(clusters, range(60))
    operator = scanned(start_holdfast(east))
    operator.run("gate", "hold")
    east.delete_topic(topic)
    refusal = operator.refused("failover", "--to", west.bootstrap, "--reason", "a test")
    assert "At least 40 records would be lost" in refusal
    assert f"because of topic {topic}: 1 of its partitions could not be compared" in refusal


def test_a_failover_that_cannot_be_made_says_why(clusters, start_holdfast, ports):
    east, west = clusters
    operator = scanned(start_holdfast(east))

    def refusal(address, *flags):
        result = operator.run("failover", "--to", address, *flags, check=False)
        assert result.returncode != 0
        return result.stderr

    assert "reason" in refusal(west.bootstrap)
    assert "port" in refusal("127.0.0.1:x", "--dry-run")
    assert "in front of cluster" in refusal(east.bootstrap, "--reason", "a test")
    assert "cannot read the standby" in refusal(f"127.0.0.1:{ports[0]}", "--reason", "a test")
    assert operator.gate_status()["stage"] == "all"
    operator = scanned(start_holdfast(east, {"policy": {"mode": "observe"}}))
    assert "observe" in refusal(west.bootstrap, "--reason", "a test")


def producer_id(holdfast):
    with raw.Connection(holdfast.bootstrap) as connection:
        request = messages.request(INIT_PRODUCER_ID, 0, Writer().string(None).int32(1000))
        response = connection.call(request)
    _, error, given = response.int32(), response.int16(), response.int64()
    return None if error else given


def test_a_forced_failover_is_reported_and_outlasts_all_instances(clusters, redis, start_holdfast):
    east, west = clusters
    topic = copied_topic(clusters, [*range(20, 80), *range(70, 100)])
    missing = east.create_topic(partitions=3)
    write(east, missing, range(7))
    commit(east, "reader", topic, 75)
    commit(west, "reader", topic, 88)
    fleet = Fleet(east, redis, start_holdfast)
    first, absent = fleet.add(), fleet.add()
    absent.stop()
    operator = scanned(first)

    flags = ["--to", west.bootstrap, "--reason", "a test", "--force"]
    report = operator.json("failover", *flags)
    assert (report["moved"], report["lost_records"], report["repeated_records"]) == (True, 7, 10)
    assert committed(west, "reader") == {(topic, 0): 55}
    assert len(west.partitions(missing)) == 3
    assert "drop-missing" not in operator.holdfast.log_text()
    assert "7 records lost" in operator.audit("verdict=failed-over")[0]["text"]
    operator.run("gate", "open", "all")
    assert "upstream.bootstrap has no effect" in operator.run("status").stdout
    assert wait_until(lambda: producer_id(first), "a producer id") >> 48 == 1

    def check_write(instance):
        value = unique()
        with raw.connect_to_leader(instance.bootstrap, topic) as leader:
            assert leader.produce(topic, [value.encode()]).error == 0
        assert value in stored_values(west, topic)

    first.reload()
    first.wait_for_log("reloaded")
    check_write(first)
    check_write(absent.start())
    check_write(fleet.add())
    first.kill()
    redis.kill()
    check_write(first.start(ready=False))
    assert len(east.read_all(topic)) == 100


def test_kept_writes_dead_letters_and_the_guard_follow(clusters, start_holdfast):
    east, west = clusters
    topic, group = copied_topic(clusters, range(100)), unique()
    holdfast = start_holdfast(east)
    operator = scanned(holdfast)
    work(holdfast, group, topic, 1, "reject")
    wait_for_queue(holdfast, group, workers=0)
    wait_until(lambda: east.partitions(f"{topic}.dlq") and east.read_all(f"{topic}.dlq"))

    producer = Producer({"bootstrap.servers": holdfast.bootstrap, "acks": 0, "log_level": 0})
    producer.list_topics(topic, timeout=60)
    operator.run("gate", "hold")

    def is_kept():
        producer.produce(topic, b"kept")
        producer.flush(60)
        return holdfast.metric("holdfast_unconfirmed_records") > 0

    wait_until(is_kept, "a held write", interval=0.5)
    operator.run("failover", "--to", west.bootstrap, "--reason", "a test", "--force")
    operator.run("gate", "open", "all")
    wait_until(lambda: "kept" in stored_values(west, topic), "the kept write", interval=0.5)
    assert work(holdfast, group, topic, 1, "reject") == [b"1"]
    wait_until(lambda: stored_values(west, f"{topic}.dlq") == {"1"}, "the dead letter")
    assert stored_values(east, f"{topic}.dlq") == {"0"}
    assert operator.set_days(topic, 1).startswith("POLICY_VIOLATION")
    assert operator.drift(topic) == []
    for cluster in clusters:
        cluster.delete_topic(f"{topic}.dlq")


@pytest.fixture
def start_drill(redis, start_holdfast, tmp_path):
    with ClientLoad(tmp_path, TOPIC, PARTITIONS) as load:
        yield lambda east, west: Drill(
            east, west, Fleet(east, redis, start_holdfast, SHORT_LEASE), load, tmp_path
        )


def test_running_clients_are_carried_to_the_standby(clusters, start_drill):
    drill = start_drill(*clusters)
    drill.start_clients(["franz-go", "sarama"])
    drill.fail_over()


@pytest.mark.campaign
def test_over_and_back_and_over_again_without_the_live_cluster(disposable_kafka, start_drill):
    drill = start_drill(*start_clusters(disposable_kafka))
    drill.start_clients(["java", "librdkafka", "franz-go", "sarama"])
    drill.fail_over()

    drill.instances[1].restart(kill=True)
    drill.flow()

    drill.empty_standby()
    delete_before(drill.live, 50)
    *checks, command = drill.commands("Fail back")
    drill.planned_move(checks, command)

    drill.empty_standby()
    delete_before(drill.live, 50)
    with drill.mirror():
        drill.wait_for_standby()
        drill.flow()
        drill.load.fall_behind()
        backlog = drill.load.all_acked()
        wait_until(lambda: backlog <= stored_values(drill.standby, TOPIC), "the mirror", interval=1)
    drill.load.wait_to_write()  # these records are not mirrored
    drill.operator.scan()
    unread = unread_by(drill.live, "idle")
    drill.live.kill()
    report = drill.move(drill.commands("Fail over")[0])
    mirrored = stored_values(drill.live, TOPIC)
    lost = frozenset(drill.load.all_acked() - mirrored)
    print(f"{len(lost)} acknowledged records were not mirrored")
    assert lost and report["lost_records"] > 0 and not report["is_loss_exact"]
    assert unread & mirrored <= unread_by(drill.live, "idle")
    drill.reopen(lost)
