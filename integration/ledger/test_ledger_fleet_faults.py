"""Instances with one ledger, while they or their Redis fail."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from integration.harness import Operator, raw, wait_until
from integration.harness.admin_requests import TOPIC, config_request
from integration.harness.api_keys import INCREMENTAL_ALTER_CONFIGS
from integration.harness.support import DAY
from integration.harness.tap import tap
from integration.ledger.changes import Stall, retention_request, set_behind_back, start_fleet

WATCHING = "holdfast_ledger_watching"


@pytest.fixture
def topic(kafka):
    name = kafka.create_topic(config={"retention.ms": 14 * DAY}, replicas=1)
    yield name
    kafka.delete_topic(name)


def days_of(operator, topic):
    return int(operator.cached_record(topic)["config"]["retention.ms"]) // DAY


def wait_for_store(*operators):
    wait_until(
        lambda: all(each.ledger_status()["store"] == "ok" for each in operators), "the store"
    )


def test_a_holder_that_wakes_from_a_pause_has_lost_the_lock_and_the_lease(
    kafka, redis, start_holdfast, topic
):
    stall = Stall()
    with tap(kafka.brokers()[1], stall) as upstream, ThreadPoolExecutor(1) as pool:
        [a] = start_fleet(start_holdfast, upstream, redis, 1)
        b = Operator(start_holdfast(kafka, {"store": redis.settings}))
        b.approve(a.set_days(topic, 7))

        # It has judged the change, and is asking whether the client may make it.
        no_change = [((TOPIC, topic), [])]
        stall.ending = config_request(INCREMENTAL_ALTER_CONFIGS, 0, no_change, validate=True).body
        late = pool.submit(a.set_days, topic, 7)
        assert stall.reached.wait(60)
        with a.holdfast.paused():
            stall.go.set()
            wait_until(lambda: b.set_days(topic, 30) == "", "the lock to pass")
            wait_until(lambda: b.holdfast.logs("scanned the cluster"), "the lease to pass")
        assert "lost the guard's lock" in late.result()

    assert b.record(topic)["config"]["retention.ms"] == str(30 * DAY) and b.drift(topic) == []
    assert not b.audit(f"topic={topic}&verdict=approval-spent")
    a.holdfast.wait_for_log("no longer watches")
    assert b.holdfast.metric(WATCHING) == 1


@pytest.mark.parametrize("loses_store", [False, pytest.param(True, marks=pytest.mark.campaign)])
def test_nothing_is_judged_while_a_dead_holder_s_change_may_still_land(
    kafka, redis, start_holdfast, topic, loses_store
):
    stall = Stall()
    with tap(kafka.brokers()[1], stall) as upstream:
        [b] = start_fleet(start_holdfast, kafka, redis, 1)
        a = Operator(start_holdfast(upstream, {"store": redis.settings}))
        b.approve(a.set_days(topic, 7))
        change = retention_request(topic, 7 * DAY)
        stall.ending = change.body
        with raw.Connection(a.holdfast.bootstrap) as client:
            client.send(change)
            assert stall.reached.wait(60)
            a.holdfast.kill()
        assert b.get("permits")["approvals"] == []
        if loses_store:
            redis.wipe()
            b.holdfast.wait_for_log("the store is back")
        waited = b.set_days(topic, 30)
        assert waited.startswith("REQUEST_TIMED_OUT") and "the lock for 15 s: instance" in waited
        stall.go.set()
        if loses_store:
            wait_until(lambda: b.set_days(topic, 30) == "", "the lock to pass", timeout=120)
            assert "holdfast approve" in b.set_days(topic, 7)


def test_a_store_that_is_rolled_back_gets_back_what_any_instance_remembers(
    kafka, redis, start_holdfast, topic, tmp_path
):
    eased = kafka.create_topic(config={"retention.ms": 14 * DAY}, replicas=1)
    a, b = start_fleet(start_holdfast, kafka, redis, 2)
    refusal = a.set_days(eased, 7)
    a.approve(refusal)
    wait_until(lambda: b.get("permits")["approvals"])
    redis.back_up(tmp_path / "backup")

    # To the first, the store will look just as it left it.
    with a.holdfast.paused():
        assert b.set_days(topic, 30) == b.set_days(eased, 7) == ""
        redis.roll_back(tmp_path / "backup")
    wait_until(lambda: a.get("permits")["approvals"] == [], "the spending to be written back")
    wait_for_store(a, b)
    assert (days_of(a, topic), days_of(a, eased)) == (30, 7)
    assert a.drift(eased) == []
    assert a.set_days(eased, 14) == ""
    assert a.set_days(eased, 7) == refusal
    assert [line["count"] for line in a.audit(f"topic={eased}&verdict=approved")] == [1]


def test_a_newcomer_on_a_wiped_store_does_not_make_drift_the_record(
    kafka, redis, start_holdfast, topic
):
    [old] = start_fleet(start_holdfast, kafka, redis, 1)
    old.run("approve", "delete-records", "--topic", topic, "--reason", "r")
    with old.holdfast.paused():
        redis.wipe()
        set_behind_back(kafka, topic, {"retention.ms": DAY})
        [new] = start_fleet(start_holdfast, kafka, redis, 1)
        assert new.set_days(topic, 2) == ""
    wait_until(lambda: days_of(new, topic) == 14, "the older record")
    assert new.drift(topic) == [("shrink-retention", "retention.ms")]
    assert new.get("permits")["approvals"] == []  # a third instance might have spent it

    old.holdfast.stop()
    new.holdfast.restart(kill=True)
    assert days_of(new, topic) == 14


def test_without_redis_data_flows_and_only_an_override_lets_a_change_through(
    kafka, redis, start_holdfast, topic
):
    a, b = start_fleet(start_holdfast, kafka, redis, 2)
    wait_for_store(b)
    redis.kill()
    b.holdfast.restart()
    for each in (a, b):
        refusal = each.set_days(topic, 30)
        assert "cannot be checked" in refusal and redis.address in refusal
        with raw.connect_to_leader(each.holdfast.bootstrap, topic) as client:
            assert client.produce(topic, [b"x"], acks=1).error == 0
            assert b"x" in client.fetch(topic).values
        assert each.holdfast.metric("holdfast_guard_writes_total", verdict="forced") == 1

    done = a.run(
        "override", "--match", topic, "--actions", "shrink-retention", "--reason", "3 a.m."
    )
    assert "It binds only instance" in done.stdout and "each other instance" in done.stderr
    assert "POLICY_VIOLATION" in b.set_days(topic, 2)
    assert a.set_days(topic, 2) == ""
    assert '"overridden"' in (a.holdfast.state_dir / "overrides.log").read_text()

    redis.start()
    wait_for_store(a, b)
    assert days_of(b, topic) == 2 and b.drift(topic) == []
    assert [each["binds"] for each in b.get("permits")["overrides"]] == ["fleet"]
    a.holdfast.restart(kill=True)
    verdicts = [line["verdict"] for line in a.audit("verdict=overrid*")]
    assert verdicts == ["override-granted", "overridden"]
