"""Changes that come at the same time, and approvals whose change is never sent."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from confluent_kafka.admin import ResourceType

from integration.harness import Operator, messages, raw, unique, wait_until
from integration.harness.api_keys import CREATE_TOPICS
from integration.harness.operator import refusal_id
from integration.harness.support import DAY
from integration.harness.tap import tap
from integration.harness.wire import Writer
from integration.ledger.changes import (
    Stall,
    admin_of,
    create,
    outcome,
    retention_request,
    set_config,
    start_fleet,
)

FORWARD_WITHIN_S = 20


@pytest.fixture
def topic(kafka):
    return kafka.create_topic(config={"retention.ms": 14 * DAY}, replicas=1)


def creation(name):
    body = Writer().count(1).string(name).int32(1).int16(1).count(0).count(0)
    return messages.request(CREATE_TOPICS, 2, body.int32(60000).int8(0))


def send_all_then_read(holdfast, requests):
    with ExitStack() as stack:
        clients = [stack.enter_context(raw.Connection(holdfast.bootstrap)) for _ in requests]
        for client, request in zip(clients, requests, strict=True):
            client.send(request)
        return [client.receive() for client in clients]


@pytest.fixture(scope="module")
def own_kafka(module_kafka):
    return module_kafka()


@pytest.mark.parametrize("floor", [{}, {"min_retention": "1d"}], ids=["defaults", "floor"])
def test_a_crowd_creates_topics_without_waiting_for_each_other(own_kafka, start_holdfast, floor):
    """No creation reaches the broker until all have got past the guard."""
    names = [unique("crowd") for _ in range(300 if not floor else 40)]
    together = threading.Barrier(len(names))
    ending = creation("").body[-19:]

    def wait_for_the_others(data):
        if data.endswith(ending):
            together.wait(25)

    with tap(own_kafka.bootstrap, wait_for_the_others) as upstream:
        config = {"policy": {"rules": [{"topics": "*", **floor}]}} if floor else None
        operator = Operator(start_holdfast(upstream, config))
        operator.scan()
        answers = send_all_then_read(operator.holdfast, [creation(name) for name in names])
    for name, answer in zip(names, answers, strict=True):
        answer.raw(8)
        assert (answer.string(), answer.int16(), answer.string()) == (name, 0, None)
    records = operator.get("ledger?match=crowd*")["ledger"]["topics"]
    assert set(names) <= {record["name"] for record in records}


def test_a_default_that_changed_just_before_a_creation_is_no_drift(own_kafka, start_holdfast):
    operator, name = Operator(start_holdfast(own_kafka)), unique()
    operator.scan()
    assert set_config(own_kafka.admin, "1", {"log.retention.ms": DAY}, ResourceType.BROKER) == ""
    assert create(admin_of(operator.holdfast), name, 1) == ""
    wait_until(lambda: operator.record(name).get("inherited", {}).get("retention.ms") == str(DAY))
    assert operator.drift(name) == []


def test_changes_that_share_a_look_up_are_each_judged_on_their_own_topic(kafka, holdfast):
    days = {kafka.create_topic(config={"retention.ms": n * DAY}, replicas=1): n for n in (2, 4, 6)}
    asked = [topic for topic in days for _ in range(4)]
    answers = send_all_then_read(holdfast, [retention_request(topic, 3 * DAY) for topic in asked])
    for topic, answer in zip(asked, answers, strict=True):
        answer.raw(8)
        code, words = answer.int16(), answer.string()
        assert code == 0 if days[topic] < 3 else f"({days[topic]} d)" in words


def test_a_change_that_hangs_delays_only_its_own_topic(kafka, redis, start_holdfast, topic):
    other = kafka.create_topic(config={"retention.ms": 14 * DAY}, replicas=1)
    stall = Stall()
    with tap(kafka.brokers()[1], stall) as upstream, ThreadPoolExecutor() as pool:
        a, b = start_fleet(start_holdfast, upstream, redis, 2)
        stall.ending = retention_request(topic, 30 * DAY).body
        hanging = pool.submit(a.set_days, topic, 30)
        assert stall.reached.wait(60)
        behind = pool.submit(b.set_days, topic, 20)
        assert a.set_days(other, 15) == b.set_days(other, 16) == ""
        assert not hanging.done() and not behind.done()
        stall.go.set()
        assert hanging.result() == "" and "from 2592000000 (30 d)" in behind.result()


def test_two_operators_who_approve_one_refusal_make_one_permit(operator, topic):
    refusal = operator.set_days(topic, 7)
    command = ("approve", refusal_id(refusal), "--reason", "a test")
    first, second = operator.json(*command), operator.json(*command)
    assert second["permit"] == first["permit"] and "approved" in second["warnings"][0]
    assert operator.set_days(topic, 7) == ""

    late = operator.run(*command, check=False)
    assert late.returncode == 1
    assert f"it was {14 * DAY}, and is now {7 * DAY}" in " ".join(late.stderr.split())
    assert operator.set_days(topic, 14) == ""
    assert operator.set_days(topic, 7) == refusal
    assert operator.json(*command)["permit"] != first["permit"]


def test_approving_a_refusal_whose_old_value_changed_behind_its_back(kafka, operator, admin):
    topic = kafka.create_topic(replicas=1)
    kafka.produce(topic, [b"record"])
    assert "POLICY_VIOLATION" in outcome(admin.delete_topics([topic]))
    [refusal] = operator.audit(f"topic={topic}&verdict=refused")
    kafka.delete_topic(topic)
    kafka.create_topic(topic, replicas=1)
    operator.run("drift", "list", check=False)
    operator.run("drift", "accept", "--topic", topic, "--reason", "a test")
    late = operator.run("approve", refusal["id"], "--reason", "a test", check=False)
    assert late.returncode == 1 and "has changed since that refusal" in late.stderr


@pytest.mark.parametrize("fault", ["slow", "silent"])
def test_an_approval_comes_back_if_its_change_is_never_sent(
    kafka, redis, start_holdfast, topic, fault
):
    """The commit that spends it is answered too late to act on, or never."""
    met = threading.Event()

    def at_the_spending(data):
        if b"approval-spent" not in data or met.is_set():
            return False
        met.set()
        if fault == "slow":
            time.sleep(FORWARD_WITHIN_S + 0.5)  # the fault itself
        return fault == "silent"

    with tap(f"127.0.0.1:{redis.port}", at_the_spending) as address:
        timeout = "60s" if fault == "slow" else "3s"
        store = {**redis.settings, "url": f"redis://{address}", "timeout": timeout}
        operator = Operator(start_holdfast(kafka, {"store": store}))
        operator.approve(operator.set_days(topic, 7))
        assert operator.set_days(topic, 7) != "" and met.is_set()
        wait_until(lambda: operator.ledger_status()["store"] == "ok", "the store")
        assert len(operator.get("permits")["approvals"]) == 1
        assert operator.set_days(topic, 7) == ""
        operator.holdfast.stop()
