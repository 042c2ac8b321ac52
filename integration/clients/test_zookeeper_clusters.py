"""Each part of holdfast on older Kafka with ZooKeeper and ACLs, and what doctor says of it."""

import json
from contextlib import closing

import pytest
from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition

from integration.consumers.groups import (
    AT_RISK,
    OFTEN,
    SKIPPED,
    aged_topic,
    delete_records,
    group_at,
    wait_for_count,
)
from integration.guard.checks import assert_passed, assert_refused, follow_advice
from integration.harness import PortBlock, SecureCluster, raw, run_holdfast, unique, wait_until
from integration.harness.admin_requests import Admin
from integration.harness.api_keys import SHARE_FETCH
from integration.harness.errors import POLICY_VIOLATION, TOPIC_AUTHORIZATION_FAILED
from integration.harness.observe import wait_for_metric
from integration.harness.operator import Operator
from integration.harness.secure import LOGIN_MODULES, password
from integration.harness.support import DAY
from integration.queues.queue_under_test import Queue, causes
from integration.queues.share.share_requests import Coordinator, Session
from integration.queues.workers import Worker

EVERYWHERE = {
    "exact rights before a refusal",
    "consumer groups' positions",
    "queues and dead letters",
}
BY_ID = "re-created topics, by their ids"
FEATURES = {
    "2.4.1": EVERYWHERE,
    "2.8.2": EVERYWHERE | {BY_ID},
    "3.9.1": EVERYWHERE | {BY_ID, "share consumers", "listing share groups"},
}
IN_CI = "2.4.1"


@pytest.fixture(
    scope="module",
    params=[pytest.param(v, marks=() if v == IN_CI else pytest.mark.campaign) for v in FEATURES],
)
def version(request):
    return request.param


def listeners(port):
    return {"listeners": f"PLAINTEXT://127.0.0.1:{port},SASL_PLAINTEXT://127.0.0.1:{port + 2}"}


@pytest.fixture(scope="module")
def cluster(version, module_kafka):
    """Two brokers, so that one is not the controller. holdfast's user has the manual's rights."""
    users = " ".join(f'user_{user}="{password(user)}"' for user in ("admin", "holdfast", "alice"))
    jaas = f"{LOGIN_MODULES['PLAIN']} required {users};"
    settings = {
        "authorizer.class.name": "kafka.security.authorizer.AclAuthorizer",
        "super.users": "User:admin;User:ANONYMOUS",
        "sasl.enabled.mechanisms": "PLAIN",
        "listener.name.sasl_plaintext.plain.sasl.jaas.config": jaas,
    }
    with PortBlock() as ports:
        started = module_kafka(
            port=ports[0],
            version=version,
            options=["--zookeeper"],
            settings=settings | listeners(ports[0]),
        )
        cluster = SecureCluster(started.bootstrap, started.folder)
        cluster.allow("holdfast", ["read", "write", "create", "describe_configs"], topic="*")
        cluster.allow("holdfast", ["read"], group="*")
        cluster.allow("holdfast", ["describe", "describe_configs"], cluster=True)
        cluster.start_broker(2, ports[1], listeners(ports[1]))
        cluster.wait_for_brokers(2)
        cluster.wait_for_coordinators()
        yield cluster
        started.close()
        cluster.kill()


def login(cluster, user="admin"):
    return cluster.credentials(user, "SASL_PLAINTEXT", "PLAIN")


@pytest.fixture(scope="module")
def relay(cluster, module_holdfast):
    config = {"upstream": {"credentials": login(cluster, "holdfast")}} | OFTEN
    relay = module_holdfast(cluster.address("SASL_PLAINTEXT"), config)
    yield relay
    relay.stop()


@pytest.fixture
def client(cluster, relay):
    return {"bootstrap.servers": relay.bootstrap, "log_level": 0, **login(cluster)}


def logged_in(address, user="admin"):
    admin = Admin(address)
    admin.log_in(user, password(user))
    return admin


def doctor(relay, *flags):
    config = ["--config", relay.config_file, "--upstream", relay.upstream]
    return run_holdfast("doctor", *config, *flags, check=False)


def test_doctor_names_the_features_and_why_not_the_others(version, relay):
    report = json.loads(doctor(relay, "--json").stdout)
    assert report["ok"], report
    assert {f["name"] for f in report["features"] if f["available"]} == FEATURES[version]
    lacking = {f["name"]: f["cause"] for f in report["features"] if not f["available"]}
    assert lacking["rollbacks, by the metadata log"].startswith("needs KRaft: broker ")
    shown = doctor(relay).stdout
    assert all(name in shown and cause in shown for name, cause in lacking.items())
    has_share = "share consumers" in FEATURES[version]
    assert doctor(relay, "--share", "serve").returncode == (0 if has_share else 1)


def test_doctor_finds_every_feature_on_a_new_cluster(kafka):
    def lacking(*flags):
        said = run_holdfast("doctor", "--upstream", kafka.bootstrap, "--json", *flags, check=False)
        features = json.loads(said.stdout)["features"]
        assert len(features) > len(FEATURES["3.9.1"])
        return [feature["cause"] for feature in features if not feature["available"]]

    assert lacking() == []
    assert lacking("--consumers-check-interval", "off") == ["consumers.check_interval is off"]


def test_forced_writes_transactions_and_a_group(cluster, relay, client):
    topic, group = cluster.create_topic(partitions=2, replicas=2), unique("group")
    forced = relay.metric("holdfast_guard_writes_total", verdict="forced")
    for acks in (0, 1):
        producer = Producer(client | {"acks": acks})
        producer.produce(topic, b"acks=%d" % acks, partition=acks)
        assert producer.flush(60) == 0
        wait_for_metric(relay, "holdfast_guard_writes_total", forced + acks + 1, verdict="forced")
    producer = Producer(client | {"transactional.id": unique()})
    producer.init_transactions(60)
    for value, end in (b"no", producer.abort_transaction), (b"yes", producer.commit_transaction):
        producer.begin_transaction()
        producer.produce(topic, value, partition=0)
        producer.flush(60)
        end(60)

    seen = []
    settings = {"group.id": group, "auto.offset.reset": "earliest"}
    with closing(Consumer(client | settings)) as consumer:
        consumer.subscribe([topic])
        wait_until(lambda: seen.extend(consumer.consume(9, 0.2)) or len(seen) >= 3, "the records")
    assert sorted(record.value() for record in seen) == [b"acks=0", b"acks=1", b"yes"]
    assert cluster.committed(group, topic, 1) == 1


def test_the_guard_refuses_and_approves_for_a_client_with_the_right(cluster, relay):
    topic = aged_topic(cluster, 10, 10)
    group = group_at(cluster, topic, 0)
    with logged_in(relay.bootstrap) as admin, logged_in(relay.bootstrap, "alice") as alice:
        assert alice.set(topic, "retention.ms", DAY).error == TOPIC_AUTHORIZATION_FAILED
        wait_until(lambda: group in admin.set(topic, "retention.ms", DAY).message)
        refusal = admin.set(topic, "retention.ms", DAY)
        assert_refused(refusal, 30 * DAY, f"{group} (2 unread records)")
        follow_advice(relay, refusal)
        assert_passed(admin.set(topic, "retention.ms", DAY))
        metadata = admin.metadata(version=9)
    with logged_in(metadata.brokers[metadata.controller]) as controller:
        assert controller.delete(topic, version=4).error == POLICY_VIOLATION
        relay.cli("approve", "delete-topic", "--topic", topic, "--reason", "a test")
        assert_passed(controller.delete(topic, version=4))


def test_a_queue_retries_and_dead_letters(cluster, relay, client):
    queue = Queue(cluster, relay)
    cluster.produce(queue.topic, [b"good", b"bad", b"again"])
    verbs = {b"good": ["accept"], b"bad": ["reject"], b"again": ["release", "accept"]}
    with Worker(relay.bootstrap, queue.group, queue.topic, config=client) as worker:
        while any(verbs.values()):
            message = worker.take()
            worker.settle(message, verbs[message.value()].pop(0))
    queue.wait_for(accepted=2)
    assert causes(queue.dead_letters(1)) == [("bad", "rejected")]
    wait_until(lambda: cluster.committed(f"holdfast.{queue.group}", queue.topic) == 3, "the mirror")


def test_a_queue_accepts_in_a_transaction_from_kafka_2_5_on(version, cluster, relay, client):
    queue, name = Queue(cluster, relay), unique("txn")
    cluster.allow("holdfast", ["write"], transactional_id=name)
    cluster.produce(queue.topic, [b"job"])
    producer = Producer(client | {"transactional.id": name})
    producer.init_transactions(60)
    with Worker(relay.bootstrap, queue.group, queue.topic, config=client) as worker:

        def run_job(end):
            worker.take()
            producer.begin_transaction()
            consumer = worker.consumer
            offsets = consumer.position(consumer.assignment())
            producer.send_offsets_to_transaction(offsets, consumer.consumer_group_metadata(), 60)
            end(60)
            consumer.committed(offsets)

        if version == "2.4.1":
            with pytest.raises(KafkaException, match="UNSUPPORTED_VERSION"):
                run_job(producer.commit_transaction)
            relay.wait_for_log("needs Kafka 2.5", group=queue.group)
        else:
            run_job(producer.abort_transaction)
            run_job(producer.commit_transaction)
            queue.wait_for(accepted=1, deliveries=2)


def test_a_worker_without_the_right_gets_nothing(cluster, relay):
    topic, group = aged_topic(cluster, 0), unique("group")
    cluster.allow("alice", ["read"], group=group)
    cluster.allow("alice", ["describe"], topic=topic)
    with (
        Worker(relay.bootstrap, group, topic, config=login(cluster, "alice")) as worker,
        pytest.raises(KafkaException, match="AUTHORIZATION_FAILED"),
    ):
        worker.take()


def test_share_consumers_are_served_where_doctor_says_so(version, cluster, start_holdfast):
    holdfast = start_holdfast(cluster)
    with raw.Connection(holdfast.bootstrap) as connection:
        is_offered = SHARE_FETCH in connection.api_versions()
    assert is_offered == ("share consumers" in FEATURES[version])
    if is_offered:
        topic, group = aged_topic(cluster, 0, 0, 0), unique("group")
        with Coordinator(holdfast.bootstrap, group) as member:
            wait_until(lambda: member.beat([topic]) == 0 and member.assignment, "an assignment")
            with Session(holdfast.bootstrap, group, topic, member=member.member) as session:
                assert session.work(3) == {0: 1, 1: 1, 2: 1}
            assert member.listed() == "Stable"


def test_a_group_is_warned_of_and_what_it_skips_is_counted(cluster, relay, client):
    topic = aged_topic(cluster, 28, 28, 28, 28, 0)
    group = group_at(cluster, topic, 1)
    wait_for_count(relay, AT_RISK, group, 3)
    delete_records(cluster, topic, 3)
    Operator(relay).scan()
    settings = {"group.id": group, "auto.offset.reset": "earliest"}
    with closing(Consumer(client | settings)) as consumer:
        consumer.assign([TopicPartition(topic, 0)])
        wait_until(lambda: consumer.consume(9, 0.2), "a record")
    wait_for_count(relay, SKIPPED, group, 2)


def test_drift_is_found_and_the_gate_restores_a_lost_topic(version, cluster, start_holdfast):
    weakened, lost = aged_topic(cluster, 0), cluster.create_topic(partitions=3, replicas=2)
    operator = Operator(start_holdfast(cluster))
    operator.scan()
    cluster.set_config(weakened, "retention.ms", DAY)
    operator.wait_for_drift(weakened, ("shrink-retention", "retention.ms"))
    operator.run("drift", "accept", "--all", "--reason", "a test")

    operator.run("gate", "hold")
    with raw.Connection(operator.holdfast.bootstrap) as connection:
        assert connection.produce(weakened, [b"held"], version=8).error
    cluster.admin.delete_topics([lost])[lost].result()
    wait_until(lambda: f"topic {lost}" in operator.problems(), "the loss", interval=0.5)
    wait_until(lambda: operator.run("restore", check=False).returncode == 0, interval=1)
    if BY_ID in FEATURES[version]:
        wait_until(lambda: operator.problems()[f"topic {lost}"]["codes"] == {"replaced"})
        operator.run("gate", "adopt", "--reason", "a test")
    operator.wait_to_pass()
    operator.run("gate", "open", "all")
    assert len(cluster.partitions(lost)) == 3
