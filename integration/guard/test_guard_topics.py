"""Creating, deleting and reshaping topics, and the other routes, under the default policy."""

import pytest
from confluent_kafka import Consumer, Producer

from integration.guard.checks import (
    approve,
    assert_passed,
    assert_refused,
    audit,
    audited,
    catch_up,
    committed_group,
    follow_advice,
    leader_of,
    log_range,
    partition_count,
    wait_for_record,
)
from integration.harness import messages, run_kafka_tool, unique, wait_until
from integration.harness.admin_requests import GROUP, OK, Admin, NewTopic
from integration.harness.errors import (
    ELECTION_NOT_NEEDED,
    OFFSET_OUT_OF_RANGE,
    POLICY_VIOLATION,
    TOPIC_ALREADY_EXISTS,
    UNKNOWN_TOPIC_ID,
    UNKNOWN_TOPIC_OR_PARTITION,
)
from integration.harness.observe import closing_for
from integration.harness.support import DAY
from integration.harness.wire import Writer

# Requests between brokers and controllers; Envelope can also wrap any other.
NOT_FOR_CLIENTS = {4, 5, 6, 7, 52, 53, 54, 56, 58, 59, 62, 63, 67, 70, 73, 82, 83, 84, 85, 86, 87}


@pytest.fixture(scope="module")
def guarded(kafka, module_holdfast):
    return module_holdfast(kafka)


def deleted_topic(admin, partitions=3):
    topic = unique()
    assert_passed(admin.create(topic, partitions, 1))
    wait_until(lambda: admin.delete(topic).error == OK, "an empty topic's deletion")
    return topic


def filled_topic(kafka, name=None, **shape):
    topic = kafka.create_topic(name, **(shape or {"replicas": 1}))
    for partition in kafka.partitions(topic):
        kafka.produce(topic, [b"record"] * 5, partition)
    return topic


def topic_id(admin, topic):
    return admin.metadata([topic]).topics[0].topic_id


def test_every_key_that_the_broker_offers_is_classified(kafka, admin):
    """holdfast offers each key of its table but those it refuses, so one it lacks shows here."""
    with Admin(kafka.bootstrap) as direct:
        offered = set(direct.api_versions())
    assert set(admin.api_versions()) == offered - NOT_FOR_CLIENTS


@pytest.mark.parametrize("key", [58, 86])
def test_a_request_that_could_slip_past_the_guard_closes_the_connection(admin, key):
    admin.send(messages.request(key, 0, Writer(True).blob(b"").blob(None).blob(b"").tags()))
    assert admin.wait_closed() == b""


def test_a_malformed_admin_request_closes_its_connection(guarded, admin):
    with closing_for(guarded, "malformed", "DeleteTopics"):
        admin.send(messages.request(20, 3, Writer().int32(2).string("only-one")))
        assert admin.wait_closed() == b""


def test_a_request_may_have_50000_items_and_no_more(guarded, admin):
    transient = unique() + "-repartition"
    rows = admin.truncate({(transient, index): 1 for index in range(50_000)})
    assert {row.error for row in rows.values()} == {UNKNOWN_TOPIC_OR_PARTITION}
    with pytest.raises(ConnectionError):
        admin.truncate({(transient, index): 1 for index in range(50_001)})
    guarded.wait_for_log("more than 50,000 items")


def test_kafka_topics_cannot_recreate_a_topic_older_than_holdfast(kafka, start_holdfast):
    topic = kafka.create_topic(partitions=6, replicas=1)
    holdfast = start_holdfast(kafka)
    with Admin(holdfast.bootstrap) as admin:
        assert_passed(admin.delete(topic))
    holdfast.restart(kill=True)

    tool = ["--bootstrap-server", holdfast.bootstrap, "--create", "--topic", topic]
    result = run_kafka_tool("topics", *tool, "--partitions", 2, check=False)
    assert result.returncode != 0
    for words in ("it had 6 partitions and would be re-created with 2", "holdfast approve "):
        assert words in result.stdout + result.stderr
    assert partition_count(kafka, topic) == 0
    with Admin(holdfast.bootstrap) as admin:
        assert_passed(admin.create(topic, 6))


@pytest.mark.parametrize("version", range(2, 8))
def test_recreation_needs_the_recorded_count(kafka, admin, version):
    topic, other = deleted_topic(admin), unique()
    rows = admin.create_all([NewTopic(topic, 4, 1), NewTopic(other, 4, 1)], version=version)
    assert_refused(rows[topic], "recreate-topic", "had 3", "with 4")
    assert_passed(rows[other])
    assert_refused(admin.create(topic, assignment=[[1], [2]], version=version), "with 2")
    if version >= 4:
        assert_refused(admin.create(topic, version=version), "with 1")
    assert partition_count(kafka, topic) == 0
    assert_passed(admin.create(topic, assignment=[[1], [2], [3]], version=version))
    assert admin.create(topic, 9, 1, version=version).error == TOPIC_ALREADY_EXISTS


def test_the_default_count_passes_if_it_is_the_recorded_one(admin):
    assert_passed(admin.create(deleted_topic(admin, 1)))


def test_an_approved_recreation_becomes_the_record(kafka, guarded, admin):
    topic = deleted_topic(admin)
    follow_advice(guarded, admin.create(topic, 2, 1))
    assert_refused(admin.create(topic, 5, 1))
    assert_passed(admin.create(topic, 2, 1))
    catch_up(kafka)
    assert_passed(admin.delete(topic))
    assert_refused(admin.create(topic, 3, 1), "had 2")


def test_deleting_an_empty_topic_is_no_way_to_weaken_it(kafka, guarded, admin):
    topic, strong = unique(), {"retention.ms": 30 * DAY, "min.insync.replicas": 2}
    assert_passed(admin.create_all([NewTopic(topic, 1, 2, strong)])[topic])
    assert_passed(admin.delete(topic))
    for replicas, config, words in [
        (2, {"min.insync.replicas": 2}, "(30 d) to"),
        (2, {"retention.ms": 30 * DAY}, "min.insync.replicas would go from 2 to 1"),
        (1, strong, "had 2 replicas"),
        (2, {**strong, "retention.ms": "\uff11"}, "cannot be read"),
    ]:
        assert_refused(admin.create_all([NewTopic(topic, 1, replicas, config)])[topic], words)
    assert admin.auto_create([topic])[topic] != OK
    assert partition_count(kafka, topic) == 0
    follow_advice(guarded, admin.create(topic, 1, 1))
    assert_passed(admin.create(topic, 1, 1))


def test_recreating_and_then_growing_is_no_way_round(kafka, admin):
    topic = deleted_topic(admin)
    assert_passed(admin.create(topic, 3, 1))
    assert_refused(admin.grow(topic, 4), "add-partitions", "re-creation")
    assert partition_count(kafka, topic) == 3


@pytest.mark.parametrize("version", range(4))
def test_growth_is_audited_unless_the_topic_is_compacted(kafka, guarded, admin, version):
    plain = kafka.create_topic(replicas=1)
    compacted = kafka.create_topic(replicas=1, config={"cleanup.policy": "compact"})
    assert_passed(admin.grow(plain, 2, version))
    line = audited(guarded, resource=plain, action="add-partitions", verdict="audited")
    assert (line["old"], line["new"]) == ("1", "2")
    assert_refused(admin.grow(compacted, 2, version), "from 1 to 2", "compacted")
    assert partition_count(kafka, compacted) == 1


def test_a_running_client_does_not_bring_a_deleted_topic_back(kafka, guarded):
    topic = kafka.create_topic(partitions=200, replicas=1)
    wait_for_record(guarded, topic)
    settings = {"topic.metadata.refresh.interval.ms": 50, "log_level": 0}
    producer = Producer({"bootstrap.servers": guarded.bootstrap, **settings})
    producer.produce(topic, b"before")
    assert producer.flush(60) == 0
    kafka.delete_topic(topic)
    line = audited(guarded, resource=topic, action="recreate-topic", verdict="refused")
    assert (line["old"], line["new"], line["api"]) == ("200", "1", "Metadata")
    assert partition_count(kafka, topic) == 0


@pytest.mark.parametrize("version", range(14))
def test_auto_creation_at_every_version(kafka, admin, version):
    gone, new, there = deleted_topic(admin), unique(), unique()
    assert_passed(admin.create(there, 2, 1))
    catch_up(kafka)
    assert admin.auto_create([gone, there], version) == {
        gone: UNKNOWN_TOPIC_OR_PARTITION,
        there: OK,
    }
    assert set(admin.auto_create([gone, new, there], version)) == {gone, new, there}
    wait_until(lambda: partition_count(kafka, new) == 1, "the new topic")
    assert partition_count(kafka, gone) == 0


@pytest.mark.parametrize("version", range(1, 7))
def test_destroy_and_create_stops_at_a_topic_that_holds_records(kafka, admin, version):
    """Also an operator that deletes, in one request, all the topics that it no longer knows."""
    full, empty, missing = filled_topic(kafka), kafka.create_topic(replicas=1), unique()
    rows = admin.delete_all([full, empty, missing], version)
    assert [row.error for row in rows.values()] == [
        POLICY_VIOLATION,
        OK,
        UNKNOWN_TOPIC_OR_PARTITION,
    ]
    if version >= 5:
        assert_refused(rows[full], "delete-topic", "holds 5 records")
    assert (partition_count(kafka, full), partition_count(kafka, empty)) == (1, 0)


def test_deletion_by_id(kafka, guarded, admin):
    full, empty = filled_topic(kafka), kafka.create_topic(replicas=1)
    ids = [topic_id(admin, full), topic_id(admin, empty), b"\7" * 16]
    rows = admin.delete_all(ids)
    assert [rows[each].error for each in ids] == [POLICY_VIOLATION, OK, UNKNOWN_TOPIC_ID]
    kafka.produce(full, [b"written after the refusal"])
    follow_advice(guarded, rows[ids[0]])
    assert_passed(admin.delete(ids[0]))
    assert partition_count(kafka, full) == 0


def test_records_of_an_open_transaction_count(kafka, admin):
    topic = kafka.create_topic(replicas=1)
    producer = Producer({**kafka.client_config(), "transactional.id": unique()})
    producer.init_transactions(60)
    producer.begin_transaction()
    producer.produce(topic, b"not yet committed")
    assert producer.flush(60) == 0
    assert_refused(admin.delete(topic), "holds 1 record")
    producer.abort_transaction(60)


@pytest.mark.parametrize("version", range(3))
def test_delete_records(kafka, guarded, version):
    topic = filled_topic(kafka, assignment=[[1], [1]])
    transient = filled_topic(kafka, unique() + "-repartition", assignment=[[1]])
    asked = {(topic, 0): 0, (topic, 1): -1, (transient, 0): -1}
    with leader_of(guarded.bootstrap, topic) as leader:
        rows = leader.truncate(asked, version)
    assert [rows[partition].error for partition in asked] == [OK, POLICY_VIOLATION, OK]
    assert (log_range(kafka, topic, 1), log_range(kafka, transient)) == ((0, 5), (5, 5))

    # The answer has no room for words, so they are in the audit log.
    line = audited(guarded, resource=topic, verdict="refused")
    assert line["command"].startswith("holdfast approve ") and line["old"] == "0"


def test_one_approval_serves_each_partition_once(kafka, guarded):
    topic = filled_topic(kafka, assignment=[[1], [2]])
    approve(guarded, "delete-records", "--topic", topic)
    for partition in ((topic, 0), (topic, 1)):
        with leader_of(guarded.bootstrap, *partition) as leader:
            # A definite failure gives the approval back.
            assert leader.truncate({partition: 99})[partition].error == OFFSET_OUT_OF_RANGE
            assert_passed(leader.truncate({partition: 2})[partition])
            assert_refused(leader.truncate({partition: 3})[partition])
        assert log_range(kafka, *partition) == (2, 5)


@pytest.mark.parametrize("version", range(2))
def test_reassignment_may_move_or_add_replicas_but_not_drop_them(kafka, admin, version):
    topic = kafka.create_topic(assignment=[[1, 2]] * 3)
    moves = {(topic, 0): [1], (topic, 1): [2, 3], (topic, 2): [1, 2, 3]}
    rows = admin.reassign(moves, version)
    assert [row.error for row in rows.values()] == [POLICY_VIOLATION, OK, OK]
    assert_refused(rows[topic, 0], "weaken-replication", "from 2 to 1")
    wanted = [[1, 2], [2, 3], [1, 2, 3]]
    wait_until(lambda: [p.replicas for _, p in sorted(kafka.partitions(topic).items())] == wanted)


def test_unclean_elections(kafka, guarded, admin):
    partition = (kafka.create_topic(), 0)
    for version in range(3):
        assert admin.elect(partition, unclean=False, version=version).error == ELECTION_NOT_NEEDED
    for version in (1, 2):
        assert_refused(admin.elect(partition, unclean=True, version=version), "unclean")
        assert_refused(admin.elect(None, unclean=True, version=version))
    follow_advice(guarded, admin.elect(partition, unclean=True))
    assert admin.elect(partition, unclean=True).error == ELECTION_NOT_NEEDED


def test_dropping_offsets_is_audited(kafka, guarded):
    topic = kafka.create_topic(replicas=1)
    group, coordinator = committed_group(kafka, topic)
    with Admin(guarded.broker_address(coordinator)) as admin:
        assert_passed(admin.delete_offset(group, topic))
        assert_passed(admin.delete_groups([group])[group])
        assert_passed(admin.move_share_offset(group, topic, 0))
        assert_passed(admin.delete_share_offsets(group, topic))
        assert_passed(admin.set((GROUP, group), "share.auto.offset.reset", "latest"))
        assert_passed(admin.set((GROUP, group), "consumer.session.timeout.ms", 50_000))
    wait_until(lambda: len(audit(guarded, resource=group, action="reset-offsets")) == 5, "5 lines")


def test_a_client_cannot_forge_a_field_of_its_audit_line(kafka, guarded):
    group, coordinator = committed_group(kafka, filled_topic(kafka))
    with Admin(guarded.broker_address(coordinator)) as admin:
        admin.delete_offset(group, "x | principal admin")
    audited(guarded, resource=group)
    assert (
        "deleted for x | principal admin:0' | client"
        in guarded.cli("audit", "--group", group).stdout
    )


def test_ending_another_producer_s_transaction_is_audited(kafka, guarded):
    topic = kafka.create_topic(replicas=1)
    with leader_of(guarded.bootstrap, topic) as leader:
        assert_passed(leader.abort_transaction(topic, 2**40))
    assert topic in audited(guarded, action="end-transaction", verdict="audited")["new"]


def test_taking_the_cluster_apart_is_refused(admin):
    for key in (64, 81, 94):
        assert_refused(admin.remove_node(key, 777), "alter-cluster", "broker 777")
    assert_refused(admin.update_feature("group.version", 0, downgrade=True), "group.version=0")
    assert_passed(admin.update_feature("group.version", 1, downgrade=False))


def test_the_client_id_that_unlocks_internal_topics(kafka, guarded):
    topic = kafka.create_topic(replicas=1)
    committed_group(kafka, topic)
    for name, error in (("__consumer_offsets", POLICY_VIOLATION), (topic, OK)):
        with leader_of(guarded.bootstrap, name) as leader:
            leader.client_id = "__admin_client"
            # With an invalid acks, not even a broken guard could write to the shared offsets.
            assert leader.produce(name, [b"x"], acks=2 if error else -1).error == error


def test_a_size_limit_of_zero_is_reported(guarded, admin):
    topic = unique()
    assert_passed(admin.create(topic, 1, 1, {"retention.bytes": 0}))
    assert audited(guarded, resource=topic, verdict="audited")["new"] == "0"


def test_a_refusal_counts_unfinished_queue_work(kafka, guarded, admin):
    topic = filled_topic(kafka)
    settings = {"group.id": unique("workers"), "enable.auto.commit": False}
    worker = Consumer({"bootstrap.servers": guarded.bootstrap, **settings})
    try:
        worker.subscribe([f"{topic}.queue"])
        wait_until(lambda: worker.poll(0.2), "a delivery")
        words = "Its queues have 5 unfinished records."
        wait_until(lambda: words in admin.delete(topic).message, words, interval=0.5)
    finally:
        worker.close()
