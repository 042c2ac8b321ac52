"""A refused change is not made, even by a broker that ignores `validate_only`."""

import pytest

from integration.guard.checks import (
    assert_passed,
    assert_refused,
    assert_setting,
    audited,
    follow_advice,
    partition_count,
)
from integration.harness import unique, wait_until
from integration.harness.admin_requests import CLUSTER, SET, TOPIC, Admin, NewTopic
from integration.harness.cluster import OLD_VERSION
from integration.harness.errors import TOPIC_ALREADY_EXISTS
from integration.harness.rewriting import rewriting
from integration.harness.support import DAY
from integration.harness.wire import Reader

# CreateTopics, AlterConfigs, CreatePartitions and IncrementalAlterConfigs end in the flag.
FIRST_FLEXIBLE = {19: 5, 33: 2, 37: 2, 44: 1}


def without_validate_only(frame):
    header = Reader(frame)
    key, version = header.int16(), header.int16()
    if key not in FIRST_FLEXIBLE or (key, version) == (19, 0):
        return frame
    flag = len(frame) - (2 if version >= FIRST_FLEXIBLE[key] else 1)
    return frame[:flag] + b"\0" + frame[flag + 1 :]


@pytest.fixture(scope="module")
def guarded(kafka, module_holdfast):
    """Its bootstrap port leads to a broker that carries out every trial run."""
    with rewriting(kafka.bootstrap.split(",")[0], request=without_validate_only) as address:
        holdfast = module_holdfast(address)
        yield holdfast
        holdfast.stop()


@pytest.fixture
def topic(kafka):
    return kafka.create_topic(config={"retention.ms": 30 * DAY, "max.message.bytes": 5000})


def test_the_link_does_ignore_the_flag(kafka, admin, topic):
    assert_passed(admin.set(topic, "max.message.bytes", 6000, validate=True))
    assert_setting(kafka, topic, "max.message.bytes", 6000)


@pytest.mark.parametrize("validate", [False, True])
def test_a_refused_configuration_stays_as_it_was(kafka, admin, topic, validate):
    assert_refused(admin.set(topic, "retention.ms", DAY, validate=validate))
    assert_refused(admin.replace(topic, {"retention.ms": DAY}, validate=validate))
    assert_refused(admin.replace(topic, {}, version=2, validate=validate))
    assert_setting(kafka, topic, "retention.ms", 30 * DAY)
    assert_setting(kafka, topic, "max.message.bytes", 5000)


def test_a_refused_re_creation_makes_no_topic(kafka, admin):
    topic = unique()
    assert_passed(admin.create(topic, 7))
    assert admin.create(topic, 2).error == TOPIC_ALREADY_EXISTS
    assert_passed(admin.delete(topic))
    assert_refused(admin.create(topic, 2), "re-created")
    assert_refused(admin.create(topic), "re-created")
    assert_refused(admin.create_all([NewTopic(topic, 2)], validate=True)[topic])
    assert partition_count(kafka, topic) == 0


def test_validating_an_approved_change_neither_makes_it_nor_spends_the_approval(
    kafka, guarded, admin, topic
):
    other = kafka.create_topic()
    follow_advice(guarded, admin.set(topic, "retention.ms", DAY))
    days = {other: 10, topic: 1}
    changes = [((TOPIC, name), [("retention.ms", SET, days[name] * DAY)]) for name in days]
    for asked in (changes, changes[1:]):
        rows = admin.configure(asked, validate=True)
        assert [row.error for row in rows.values()] == [0] * len(asked)
    assert_setting(kafka, topic, "retention.ms", 30 * DAY)
    assert audited(guarded, resource=topic, verdict="approved")["result"] == "validated"
    assert_passed(admin.set(topic, "retention.ms", DAY))
    assert_setting(kafka, topic, "retention.ms", DAY)


@pytest.fixture(scope="module")
def old_kafka(module_kafka):
    return module_kafka(version=OLD_VERSION)


def count_at_controller(cluster, topic):
    """A trial run for no partitions names the count that the controller has."""
    with Admin(cluster.bootstrap) as direct:
        return int(direct.grow(topic, 0).message.split(" partition")[0].split()[-1])


def test_kafka_3_1_does_not_grow_a_topic_that_was_refused(old_kafka, start_holdfast):
    holdfast = start_holdfast(old_kafka)
    topic = old_kafka.create_topic(config={"cleanup.policy": "compact"})
    with Admin(holdfast.bootstrap) as admin:
        refusal = admin.grow(topic, 3)
        assert_refused(refusal, "compacted")
        assert count_at_controller(old_kafka, topic) == 1
        follow_advice(holdfast, refusal)
        assert_passed(admin.grow(topic, 3, validate=True))
        assert count_at_controller(old_kafka, topic) == 1
        assert_passed(admin.grow(topic, 3))
        assert count_at_controller(old_kafka, topic) == 3


def test_a_refused_default_of_the_cluster_is_not_set(old_kafka, start_holdfast):
    old_kafka.create_topic()
    with rewriting(old_kafka.bootstrap, request=without_validate_only) as address:
        holdfast = start_holdfast(address)
        with Admin(holdfast.bootstrap) as admin:
            assert_refused(admin.set(CLUSTER, "log.retention.ms", DAY))
            assert_passed(admin.set(CLUSTER, "log.cleaner.backoff.ms", 14000))
            wait_until(lambda: "log.cleaner.backoff.ms" in admin.describe(CLUSTER)[CLUSTER])
            assert "log.retention.ms" not in admin.describe(CLUSTER)[CLUSTER]
        holdfast.stop()


def test_a_re_creation_gets_the_default_count_that_was_judged(kafka, start_holdfast):
    topic = unique()

    def with_other_default(frame):
        """As if the controller had a `num.partitions` of its own."""
        if Reader(frame).int16() != 19:
            return frame
        return frame.replace(topic.encode() + b"\xff" * 4, topic.encode() + (5).to_bytes(4))

    with rewriting(kafka.bootstrap.split(",")[0], request=with_other_default) as address:
        holdfast = start_holdfast(address)
        with Admin(holdfast.bootstrap) as admin:
            assert_passed(admin.create(topic, 1))
            assert_passed(admin.delete(topic))
            assert_passed(admin.create(topic))
        holdfast.stop()
    assert partition_count(kafka, topic) == 1
