"""Rules, floors and observe mode, mostly as conf/examples has them."""

import pytest

from integration.guard import produce_requests
from integration.guard.checks import (
    assert_passed,
    assert_refused,
    assert_setting,
    audit,
    audited,
    catch_up,
    committed_group,
    example,
    follow_advice,
    leader_of,
    log_range,
    partition_count,
)
from integration.harness import ROOT, run_holdfast, unique, wait_until
from integration.harness.admin_requests import OK, Admin
from integration.harness.errors import (
    NOT_ENOUGH_REPLICAS,
    POLICY_VIOLATION,
    TOPIC_ALREADY_EXISTS,
    UNKNOWN_TOPIC_ID,
    UNKNOWN_TOPIC_OR_PARTITION,
)
from integration.harness.messages import record_batch
from integration.harness.observe import reload
from integration.harness.support import DAY, HOUR

SOUND = {"min.insync.replicas": 2, "retention.ms": 14 * DAY}
ON_BROKER_1 = {"assignment": [[1, 2, 3]]}
WRITES = "holdfast_guard_writes_total"


@pytest.fixture(scope="module")
def guarded(kafka, module_holdfast):
    return module_holdfast(kafka, example("floors"))


@pytest.fixture(scope="module")
def one_of_each(kafka):
    """Topics whose rules reject, keep and force acks, all led by one broker."""
    names = [unique("payments.t"), unique("metrics.t"), unique()]
    for name in names:
        kafka.create_topic(name, config=SOUND, **ON_BROKER_1)
        log_range(kafka, name)
    return names


@pytest.mark.parametrize(
    "file", sorted((ROOT / "conf" / "examples").iterdir()), ids=lambda f: f.name
)
def test_an_example_is_a_valid_configuration(file):
    run_holdfast("check", "--config", file, "--upstream", "127.0.0.1:9092")


@pytest.mark.parametrize(
    ("rule", "complaint"),
    [
        ("{topics: '^payments\\..+$'}", "is not a regular expression"),
        ("{topics: [], allow: [delete-topic]}", "is empty"),
        ("{allow: [delete-topic], refuse: [delete-topic]}", "more than one of"),
        ("{allow: [delete-topics]}", "delete-topics"),
        ("{refuse_writes_below_floor: true}", "needs min_replicas or min_in_sync"),
        ("{min_retention: 14}", "min_retention"),
        ("{mode: watch}", "not enforce or observe"),
    ],
)
def test_a_mistake_in_a_rule_is_named(tmp_path, rule, complaint):
    file = tmp_path / "holdfast.yaml"
    file.write_text(f"upstream: {{bootstrap: [127.0.0.1:9092]}}\npolicy:\n  rules:\n    - {rule}\n")
    result = run_holdfast("check", "--config", file, check=False)
    assert result.returncode != 0
    assert "holdfast.yaml:4" in result.stderr and complaint in result.stderr


@pytest.mark.parametrize(
    ("replicas", "config", "words"),
    [
        (2, SOUND, "replication factor would be 2, but min_replicas is 3"),
        (3, {**SOUND, "min.insync.replicas": 1}, "min_in_sync is 2"),
        (3, {"min.insync.replicas": 2}, "would be 604800000 (7 d), but min_retention is 14 d"),
        (3, {**SOUND, "retention.bytes": 0}, "keeps next to nothing"),
        (3, {**SOUND, "retention.ms": "١"}, "cannot be read with certainty"),
    ],
)
def test_floors_bind_a_new_topic(kafka, admin, replicas, config, words):
    topic = unique("payments.t")
    assert_refused(admin.create(topic, 1, replicas, config), words, "rule 1 (payments.*)")
    assert partition_count(kafka, topic) == 0
    assert_passed(admin.create(topic, 1, 3, SOUND))


def test_floors_bind_assignments_and_auto_creation(kafka, admin):
    topic = unique("payments.t")
    assert_refused(admin.create(topic, config=SOUND, assignment=[[1, 2]]), "min_replicas")
    assert admin.auto_create([topic]) == {topic: UNKNOWN_TOPIC_OR_PARTITION}
    assert partition_count(kafka, topic) == 0
    assert_passed(
        admin.create(topic, 1, 3, {"min.insync.replicas": 2, "cleanup.policy": "compact"})
    )


def test_retention_must_outlast_recovery(admin):
    assert_refused(admin.create(unique(), config={"retention.ms": 3 * DAY}), "recovery takes 3 d")
    assert_passed(admin.create(unique(), config={"retention.ms": 3 * DAY + 1}))
    assert_passed(admin.create(unique("metrics.t"), config={"retention.ms": HOUR}))


def test_a_topic_below_its_floor_is_reported_and_may_improve(kafka, guarded, admin):
    topic = kafka.create_topic(replicas=1, config={"retention.ms": DAY})
    [line] = [line for line in guarded.cli("topics").stdout.splitlines() if topic in line]
    assert "kept 1 d, recovery takes 3 d" in line
    assert_passed(admin.set(topic, "retention.ms", 2 * DAY))


def test_a_rule_moves_an_action_either_way(kafka, guarded, admin, one_of_each):
    payments, metrics, _ = one_of_each
    assert_refused(admin.grow(payments, 2), "add-partitions, under rule 1 (payments.*)")
    assert_passed(admin.set(metrics, "retention.ms", HOUR))
    assert audited(guarded, resource=metrics, verdict="audited")["rule"] == "rule 2 (metrics.*)"
    assert_refused(admin.set(metrics, "min.insync.replicas", 1))


def test_a_rule_for_groups(kafka, guarded, one_of_each):
    group, coordinator = committed_group(kafka, one_of_each[2], "settlement")
    with Admin(guarded.broker_address(coordinator)) as admin:
        assert_refused(admin.delete_offset(group, one_of_each[2]))
        assert_refused(admin.move_share_offset(group, one_of_each[2], 0), "reset-offsets")
        assert_refused(admin.delete_share_offsets(group, one_of_each[2]), "reset-offsets")
        for version in range(3):
            assert_refused(admin.delete_groups([group], version)[group])
        follow_advice(guarded, admin.delete_groups([group])[group])
        assert_passed(admin.delete_groups([group])[group])


@pytest.mark.parametrize("version", [3, 7, 8, 9, 12, 13])
def test_acks_by_topic(kafka, guarded, one_of_each, version):
    with Admin(guarded.broker_address(1)) as leader:
        topics = one_of_each
        if version == 13:
            topics = [leader.metadata([name]).topics[0].topic_id for name in one_of_each]
        rejected, kept, forced = [(topic, 0) for topic in topics]

        def write(partitions, acks):
            before = guarded.metric(WRITES, verdict="forced")
            batches = dict.fromkeys(partitions, record_batch([b"x"]))
            rows = produce_requests.produce(leader, batches, acks, version)
            assert set(rows) == set(partitions)
            forced_now = guarded.metric(WRITES, verdict="forced") - before
            return [rows[partition] for partition in partitions], forced_now

        ends = [log_range(kafka, name)[1] for name in one_of_each]
        assert write([kept], 1)[1] == 0
        assert write([kept, forced], 1)[1] == 1
        rows, count = write([rejected, forced], 1)
        assert ([row.error for row in rows], count) == ([POLICY_VIOLATION, OK], 1)
        if version >= 8:
            assert_refused(rows[0], "set acks=all", "rule 1 (payments.*)")
        rows, count = write([rejected, kept, forced], -1)
        assert ([row.error for row in rows], count) == ([OK] * 3, 0)
    assert [
        log_range(kafka, name)[1] - end for name, end in zip(one_of_each, ends, strict=True)
    ] == [1, 3, 3]


def test_a_refused_write_with_acks_0_gets_no_answer(kafka, guarded, one_of_each):
    rejected, kept, _ = one_of_each
    ends = [log_range(kafka, name)[1] for name in (rejected, kept)]
    with Admin(guarded.broker_address(1)) as leader:
        for partitions in ([(rejected, 0)], [(rejected, 0), (kept, 0)]):
            batches = dict.fromkeys(partitions, record_batch([b"x"]))
            leader.send(produce_requests.request(batches, 0, 9), answered=False)
        assert leader.metadata().brokers
    wait_until(lambda: log_range(kafka, kept)[1] == ends[1] + 1, "the other topic's record")
    assert log_range(kafka, rejected)[1] == ends[0]


def test_an_acks_0_write_that_cannot_be_judged_is_counted(kafka, guarded, one_of_each):
    rejected, kept, _ = one_of_each
    end = log_range(kafka, kept)[1]
    lost = guarded.metric("holdfast_unheard_failures_total", error="DISCONNECTED")
    too_wide = {(rejected, index): b"" for index in range(50_001)}
    with Admin(guarded.broker_address(1)) as leader:
        for batches in (too_wide, {(kept, 0): record_batch([b"behind it"])}):
            leader.send(produce_requests.request(batches, 0, 9), answered=False)
        assert leader.wait_closed() == b""
    wait_until(lambda: log_range(kafka, kept)[1] == end + 1, "the write behind it")
    assert guarded.metric("holdfast_unheard_failures_total", error="DISCONNECTED") == lost + 1


def test_a_write_to_an_unknown_id(guarded):
    with Admin(guarded.broker_address(1)) as leader:
        assert leader.produce(b"\7" * 16, [b"x"], version=13, acks=1).error == UNKNOWN_TOPIC_ID


def test_no_batch_overtakes_one_that_was_refused_below_the_floor(kafka, guarded):
    topic = kafka.create_topic(unique("payments.t"), assignment=[[1, 2]])
    with leader_of(guarded.bootstrap, topic) as leader, Admin(kafka.bootstrap) as direct:

        def write(sequence):
            batch = produce_requests.idempotent_batch(b"%d" % sequence, 2**40, sequence)
            return produce_requests.produce(leader, {(topic, 0): batch})[topic, 0]

        def refused_until_grown():
            row = write(1)
            assert row.error == NOT_ENOUGH_REPLICAS
            return "overtake" in row.message

        first = write(0)
        assert first.error == NOT_ENOUGH_REPLICAS and "has 2 replicas" in first.message
        assert_passed(direct.reassign({(topic, 0): [1, 2, 3]})[topic, 0])
        wait_until(refused_until_grown, "the third replica")
        assert [write(0).error, write(1).error] == [OK, OK]
    assert [record.value() for record in kafka.read_all(topic)] == [b"0", b"1"]


def test_from_observe_to_enforce(kafka, start_holdfast):
    holdfast = start_holdfast(kafka, example("observe"))
    topic, ready = kafka.create_topic(replicas=1), kafka.create_topic(unique("payments.t"))
    with leader_of(holdfast.bootstrap, topic) as admin:
        assert_refused(admin.set(ready, "retention.ms", DAY))
        assert_refused(admin.elect(None, unclean=True))  # it would reach the enforced topics too
        assert_passed(admin.set(topic, "retention.ms", DAY))
        assert_setting(kafka, topic, "retention.ms", DAY)
        assert admin.produce(topic, [b"x"], acks=1).error == OK
        assert audited(holdfast, resource=topic, verdict="would-refuse")["new"] == str(DAY)
        assert admin.create(topic, 9).error == TOPIC_ALREADY_EXISTS
        assert holdfast.metric("holdfast_guard_findings_total", action="recreate-topic") == 0
        assert holdfast.metric(WRITES, verdict="would-force") == 1
        assert holdfast.metric(WRITES, verdict="forced") == 0

        reload(holdfast, {"policy": {"mode": "enforce"}})
        assert_refused(admin.set(topic, "retention.ms", HOUR))
        assert admin.produce(topic, [b"x"], acks=1).error == OK
        assert holdfast.metric(WRITES, verdict="forced") == 1


def test_a_flood_of_one_refusal_is_a_count(kafka, guarded, admin):
    topic = unique("payments.t")
    catch_up(kafka)
    for _ in range(300):
        admin.auto_create([topic])

    def counts():
        return [line.get("count", 1) for line in audit(guarded, resource=topic, key="retention.ms")]

    wait_until(lambda: sum(counts()) == 300, "300 refusals", interval=0.5)
    assert len(counts()) < 10
