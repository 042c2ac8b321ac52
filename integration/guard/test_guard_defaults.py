"""Brokers whose files set a default under several names, of which Kafka's order picks one."""

import pytest

from integration.guard.checks import (
    assert_passed,
    assert_refused,
    assert_setting,
    audit,
    audited,
    catch_up,
    follow_advice,
    turn_off_elr,
)
from integration.harness import Operator, unique, wait_until
from integration.harness.admin_requests import BROKER, CLUSTER, Admin
from integration.harness.support import DAY, HOUR

# Each outranked key has a value that would give another verdict.
FILE = {
    "log.retention.ms": -1,
    "log.retention.minutes": 60,
    "log.retention.hours": 48,
    "log.roll.ms": 9 * DAY,
    "log.roll.hours": 1,
    "log.flush.interval.ms": HOUR,
    "log.flush.scheduler.interval.ms": DAY,
    "min.insync.replicas": 2,
}


@pytest.fixture(scope="module")
def cluster(module_kafka):
    return module_kafka(settings=FILE)


@pytest.fixture(scope="module")
def guarded(cluster, module_holdfast):
    return module_holdfast(cluster)


def test_the_synonym_that_kafka_prefers_is_the_one_in_effect(cluster, guarded, admin):
    topic = cluster.create_topic()
    assert_refused(admin.set(topic, "retention.ms", 8 * DAY), "from -1 (unlimited) to 691200000")
    assert_refused(admin.set(CLUSTER, "log.retention.ms", 8 * DAY), "from -1 (unlimited)")
    assert_refused(admin.set(topic, "flush.ms", 2 * HOUR), "from 3600000 (1 h)")
    assert_setting(cluster, topic, "retention.ms", -1)
    assert_passed(admin.set(topic, "segment.ms", 8 * DAY))
    assert audited(guarded, resource=topic, key="segment.ms")["old"] == str(9 * DAY)
    assert Operator(guarded).record(topic)["inherited"]["retention.ms"] == "-1"


def test_deleting_an_override_uncovers_the_preferred_synonym(cluster, admin):
    topic = cluster.create_topic(config={"retention.ms": 30 * DAY})
    assert_passed(admin.unset(topic, "retention.ms"))
    assert_setting(cluster, topic, "retention.ms", -1)


def test_an_export_in_format_1_is_corrected_without_drift(cluster, start_holdfast, tmp_path):
    """It has what the first release recorded here: the retention of an outranked key."""
    live, gone, weakened = cluster.create_topic(), unique(), cluster.create_topic()
    misread = "retention.ms: 172800000, segment.ms: 777600000, flush.ms: 3600000"
    export = tmp_path / "ledger.yaml"
    export.write_text(
        "format: 1\ntopics:\n"
        + "".join(
            f"- {{name: {name}, partitions: 1, replicas: 1, {rest}}}\n"
            for name, rest in (
                (live, f"inherited: {{{misread}}}"),
                (gone, f"gone: true, inherited: {{{misread}}}"),
                (weakened, "inherited: {flush.ms: 1000}"),
            )
        )
    )
    holdfast = start_holdfast(cluster)
    operator = Operator(holdfast)
    operator.scan()
    operator.run("ledger", "import", export)
    for name in live, gone:
        inherited = operator.record(name)["inherited"]
        assert inherited["retention.ms"] == "-1"
    with Admin(holdfast.bootstrap) as admin:
        assert_refused(admin.create(gone, 1, 1, {"retention.ms": 8 * DAY}), "from -1 (unlimited)")
    assert operator.drift(weakened) == [("weaken-replication", "flush.ms")]
    assert not audit(holdfast, resource=live, verdict="drift")


def test_a_default_that_is_lowered_behind_holdfast_s_back_is_drift(cluster, start_holdfast):
    topic = cluster.create_topic()
    holdfast = start_holdfast(cluster)
    operator = Operator(holdfast)
    wait_until(lambda: operator.record(topic), "a record")
    holdfast.stop()
    with Admin(cluster.bootstrap) as direct:
        assert_passed(direct.set(CLUSTER, "log.retention.ms", 2 * DAY))
        try:
            catch_up(cluster)
            holdfast.start()
            assert operator.drift(topic) == [("shrink-retention", "retention.ms")]
        finally:
            assert_passed(direct.unset(CLUSTER, "log.retention.ms"))
            catch_up(cluster)


def test_turning_on_elr_is_judged_by_the_minimum_that_it_leaves(cluster, start_holdfast):
    """The broker is its own controller, so the value in the controller's file can be read."""
    turn_off_elr(cluster)
    topic = cluster.create_topic()
    holdfast = start_holdfast(cluster)
    with Admin(holdfast.bootstrap) as admin:
        assert_passed(admin.set((BROKER, "1"), "min.insync.replicas", 3))
        refusal = admin.set_elr(True)
        assert_refused(refusal, "min.insync.replicas would go from 3 to 2", "weaken-replication")
        assert_setting(cluster, topic, "min.insync.replicas", 3)
        follow_advice(holdfast, refusal)
        assert_passed(admin.set_elr(True))
        assert_setting(cluster, topic, "min.insync.replicas", 2)
        assert Operator(holdfast).drift(topic) == []
        assert_passed(admin.set_elr(True))
