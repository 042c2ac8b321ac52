"""No facts, no pass: when the store or the cluster fails, guarded changes stop and data flows."""

import sqlite3
from contextlib import closing

import pytest

from integration.guard.checks import (
    assert_passed,
    assert_refused,
    assert_setting,
    audited,
    follow_advice,
    leader_of,
    partition_count,
)
from integration.harness import messages, unique, wait_until
from integration.harness.admin_requests import OK, SET, TOPIC, Admin, config_request
from integration.harness.errors import UNKNOWN_TOPIC_OR_PARTITION
from integration.harness.support import DAY
from integration.harness.tap import tap


@pytest.fixture
def topic(kafka):
    return kafka.create_topic(config={"retention.ms": 14 * DAY}, replicas=1)


def assert_only_data_flows(kafka, holdfast, topic, cause):
    with leader_of(holdfast.bootstrap, topic) as admin:
        refusal = admin.set(topic, "retention.ms", 20 * DAY)
        assert_refused(refusal, "cannot be checked", cause)
        assert_refused(admin.delete(topic), cause)
        assert_setting(kafka, topic, "retention.ms", 14 * DAY)

        assert admin.produce(topic, [b"flows"], acks=1).error == OK
        assert holdfast.metric("holdfast_guard_writes_total", verdict="forced") == 1
        assert admin.fetch(topic).values == [b"flows"]
        assert admin.auto_create([topic]) == {topic: OK}
        assert_passed(admin.set(topic, "compression.type", "lz4"))

        follow_advice(holdfast, refusal)
        assert_passed(admin.set(topic, "retention.ms", DAY))
        assert_setting(kafka, topic, "retention.ms", DAY)


def test_with_the_store_locked(kafka, holdfast, topic):
    with Admin(holdfast.bootstrap) as admin:
        assert_passed(admin.set(topic, "retention.ms", 14 * DAY))
    [file] = holdfast.state_dir.glob("*.db")
    with closing(sqlite3.connect(file, timeout=60, isolation_level=None)) as store:
        store.execute("BEGIN EXCLUSIVE")
        assert_only_data_flows(kafka, holdfast, topic, "locked")
    audited(holdfast, resource=topic, verdict="overridden")


def test_with_the_disk_full(kafka, start_holdfast, topic):
    holdfast = start_holdfast(kafka, start=False)
    holdfast.state_dir.mkdir(mode=0o700)
    mount = 'mount -t tmpfs -o size=64m,mode=0700 tmpfs "$0" && exec "$@"'
    holdfast.prefix = [
        "unshare",
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        mount,
        holdfast.state_dir,
    ]
    holdfast.start()
    holdfast.state_dir = type(holdfast.state_dir)(f"/proc/{holdfast.pid}/root{holdfast.state_dir}")
    with Admin(holdfast.bootstrap) as admin:
        assert_passed(admin.set(topic, "retention.ms", 14 * DAY))
        with pytest.raises(OSError, match="No space"):
            (holdfast.state_dir / "ballast").write_bytes(bytes(65 << 20))
        # The store may first use up room that it already has.
        wait_until(lambda: admin.set(topic, "retention.ms", 14 * DAY).error != OK, interval=0)
    assert_only_data_flows(kafka, holdfast, topic, "full")


def test_when_holdfast_cannot_look_at_the_cluster(kafka, start_holdfast, topic):
    # These brokers take no logins.
    credentials = {"sasl.mechanism": "PLAIN", "sasl.username": "a", "sasl.password": "b"}
    holdfast = start_holdfast(kafka, {"upstream": {"credentials": credentials}})
    assert_only_data_flows(kafka, holdfast, topic, "takes no SASL")
    with Admin(holdfast.bootstrap) as admin:
        missing = unique()
        assert admin.auto_create([missing]) == {missing: UNKNOWN_TOPIC_OR_PARTITION}
        assert partition_count(kafka, missing) == 0


def test_a_crash_after_forwarding_does_not_bring_the_approval_back(kafka, start_holdfast, topic):
    change = config_request(44, 1, [((TOPIC, topic), [("retention.ms", SET, 7 * DAY)])], False)
    with tap(kafka.brokers()[1], lambda data: data.endswith(change.body)) as upstream:
        holdfast = start_holdfast(upstream)
        with Admin(holdfast.bootstrap) as admin, Admin(kafka.bootstrap) as direct:
            follow_advice(holdfast, admin.set(topic, "retention.ms", 7 * DAY))
            admin.send(change)
            described = (TOPIC, topic)
            wait_until(
                lambda: direct.describe(described)[described]["retention.ms"][0] == str(7 * DAY)
            )
            holdfast.kill()
            assert_passed(direct.set(topic, "retention.ms", 14 * DAY))
        holdfast.start()
        with Admin(holdfast.broker_address(2)) as admin:
            assert_refused(admin.set(topic, "retention.ms", 7 * DAY), "would go from")
        audited(holdfast, resource=topic, verdict="approval-spent")


def test_decoded_items_count_against_the_memory_budget(kafka, start_holdfast):
    holdfast = start_holdfast(kafka, {"limits": {"memory": "16MiB", "frame": "1MiB"}})
    with Admin(holdfast.bootstrap) as admin, pytest.raises(ConnectionError):
        admin.delete_groups([""] * 40_000)
    holdfast.wait_for_log("limits.memory has no room")
    with Admin(holdfast.bootstrap) as admin:
        for _ in range(20):
            assert admin.delete_groups([""] * 4_000)


@pytest.mark.parametrize("version", [1, 12])
def test_a_topic_that_must_not_be_auto_created_never_goes_out_with_creation_on(
    kafka, start_holdfast, version
):
    """It exists, but could be deleted before a second request reached the broker."""
    wide, new = kafka.create_topic(partitions=3, replicas=1), unique()
    sent: list[bytes] = []
    with tap(kafka.brokers()[1], sent.append) as upstream:
        holdfast = start_holdfast(upstream)
        holdfast.wait_for_log("scanned the cluster")
        with Admin(holdfast.bootstrap) as admin:
            rows = admin.auto_create([wide, new], version)
    assert rows[wide] == OK and set(rows) == {wide, new}
    wait_until(lambda: partition_count(kafka, new) == 1, "the new topic")
    both, alone = (
        messages.metadata_request(topics, version, auto_create=True).body
        for topics in ([wide, new], [new])
    )
    assert [data.endswith(alone) for data in sent if data.endswith((both, alone))] == [True]


@pytest.mark.campaign
def test_a_change_that_is_never_answered_keeps_the_lock_for_a_while(kafka, start_holdfast, topic):
    change = config_request(44, 1, [((TOPIC, topic), [("retention.ms", SET, 20 * DAY)])], False)
    with tap(kafka.brokers()[1], lambda data: data.endswith(change.body)) as upstream:
        holdfast = start_holdfast(upstream)
        with Admin(holdfast.bootstrap) as stuck, Admin(holdfast.bootstrap) as admin:
            stuck.send(change)
            resource = (TOPIC, topic)
            wait_until(
                lambda: admin.describe(resource)[resource]["retention.ms"][0] == str(20 * DAY)
            )
            assert_refused(admin.set(topic, "retention.ms", -1), "kept the lock for 15 s")
            wait_until(lambda: admin.set(topic, "retention.ms", -1).error == OK, timeout=180)
            holdfast.wait_for_log("no answer for a minute")


def test_a_client_that_hangs_up_leaves_the_lock_free(kafka, holdfast, topic):
    for days in (1, 20, 1, 21):
        with Admin(holdfast.bootstrap) as admin:
            edit = ("retention.ms", SET, days * DAY)
            admin.send(config_request(44, 1, [((TOPIC, topic), [edit])], False))
    with Admin(holdfast.bootstrap) as admin:
        assert_passed(admin.set(topic, "retention.ms", -1))
