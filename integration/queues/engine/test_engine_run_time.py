"""Settings that change while a queue runs, the limits on its pace, and on who may begin one."""

import time
from contextlib import ExitStack

import pytest

from integration.fleet.instances import Fleet
from integration.harness import unique, wait_until
from integration.harness.cluster import run_kafka_tool
from integration.harness.secure import password
from integration.queues.queue_under_test import Queue, record
from integration.queues.share.share_requests import Session

CONFIG = {"queue_defaults": {"prefetch": 100}, "share": "serve"}


def settings(queue):
    rows = queue.order("settings")["settings"]
    return {row["name"]: (row["value"], row["source"]) for row in rows}


def test_stored_settings_reach_the_fleet_and_outlast_a_wiped_store(kafka, redis, start_holdfast):
    group = unique("g")
    rules = [{"group": group, "max_deliveries": 7, "lease": "1m"}]
    fleet = Fleet(kafka, redis, start_holdfast, queues=rules, queue_defaults={"prefetch": 10})
    owner = fleet.add()
    sidecar = start_holdfast(kafka, fleet.config({"own_queues": False}))
    queue = Queue(kafka, sidecar, group)
    sidecar.cli("queue", "set", group, "lease=5m", "rate_limit=600/m")
    queue.command("set", "lease=2m", "max_deliveries=1")
    expected = {
        "lease": ("2m", "topic"),
        "rate_limit": ("600/m", "group"),
        "prefetch": ("10", "queue_defaults"),
        "max_in_flight": ("off", "default"),
    }
    there = Queue(kafka, owner, group, queue.topic)
    wait_until(lambda: settings(there)["lease"] == expected["lease"])
    assert {name: settings(there)[name] for name in expected} == expected
    queue.send([record("job")])
    with queue.worker() as worker:
        assert worker.settle(release=worker.take(1)) == 0
        queue.wait_for(dead_lettered=1)
    queue.command("set", "max_deliveries=")
    assert settings(queue)["max_deliveries"] == ("7", "queues")
    assert "queue set for the group, by admin at 20" in queue.command("settings").stdout

    redis.wipe()
    newcomer = Queue(kafka, start_holdfast(kafka, fleet.config()), group, queue.topic)
    wait_until(lambda: settings(newcomer)["lease"] == ("2m", "topic"), ignore=(AssertionError,))


@pytest.mark.parametrize(
    ("setting", "error"),
    [
        ("leese=1m", 'did you mean "lease"'),
        ("lease=soon", "lease: "),
        ("rate_limit=5/d", "is not a rate"),
        ("backoff.first=1h", "must not be longer than backoff.max"),
        ("delay=", "no stored value"),
    ],
)
def test_a_mistaken_setting_is_named_and_nothing_is_stored(kafka, holdfast, setting, error):
    queue = Queue(kafka, holdfast, topic="orders")
    assert error in queue.command("set", "prefetch=3", setting, check=False).stderr
    assert settings(queue)["prefetch"] == ("auto", "default")


def test_a_stored_setting_that_no_longer_fits_is_warned_of(kafka, start_holdfast):
    holdfast = start_holdfast(kafka, CONFIG)
    assert "no queue yet" in holdfast.cli("queue", "set", "mailers", "backoff.first=1m").stderr
    holdfast.reload({"queue_defaults": {"backoff": {"max": "10s"}}})
    holdfast.wait_for_log("reloaded the configuration")
    assert "stored for group mailers has no effect" in holdfast.cli("status").stdout


def test_max_in_flight_is_shared_evenly_and_can_be_lifted(kafka, start_holdfast):
    queue = Queue(kafka, start_holdfast(kafka, CONFIG))
    queue.command("set", "max_in_flight=4")
    with ExitStack() as stack:
        workers = [stack.enter_context(queue.worker()) for _ in range(2)]
        queue.wait_for(workers=2)
        queue.send(record(n) for n in range(50))
        taken = [worker.take(2) for worker in workers]
        assert [worker.poll() for worker in workers] == [[], []]
        assert "max_in_flight" in queue.order("find", "--state", "ready")["records"][0]["why"]
        assert workers[0].settle(accept=taken[0][:1]) == 0
        assert len(workers[0].take(1)) == 1
        queue.wait_for(in_flight=4)
        queue.command("set", "max_in_flight=")
        workers[1].take(45)


def drain_lane(queue, count):
    with queue.worker() as worker:
        worker.drain(count)


def drain_share(queue, count):
    with Session(queue.holdfast.bootstrap, queue.group, queue.topic) as session:
        session.work(count)


@pytest.mark.parametrize("drain", [drain_lane, drain_share])
def test_rate_limit_spaces_deliveries(kafka, start_holdfast, drain):
    queue = Queue(kafka, start_holdfast(kafka, CONFIG))
    queue.command("set", "rate_limit=20/s")
    queue.send(record(n) for n in range(43))
    began = time.monotonic()
    drain(queue, 43)
    assert time.monotonic() - began >= 2  # three come at once


@pytest.mark.parametrize("drain", [drain_lane, drain_share])
def test_workers_are_held_to_their_consumer_byte_rate(module_quotas, start_holdfast, drain):
    queue = Queue(module_quotas, start_holdfast(module_quotas, CONFIG))
    queue.send(record("x" * 1000) for _ in range(200))
    began = time.monotonic()
    drain(queue, 200)
    assert time.monotonic() - began >= 2.5  # the first second's worth comes at once
    assert queue.holdfast.logs("a worker is held to its consumer_byte_rate")


@pytest.fixture(scope="module")
def module_quotas(module_kafka):
    cluster = module_kafka()
    flags = ["--alter", "--add-config", "consumer_byte_rate=50000", "--entity-default"]
    run_kafka_tool(
        "configs", "--bootstrap-server", cluster.bootstrap, "--entity-type", "clients", *flags
    )
    return cluster


def test_a_rule_caps_a_principals_queues_or_allows_only_declared_ones(secure_kafka, start_holdfast):
    rules = [
        {"principal": "alice", "max_queues": 1},
        {"principal": "bob", "only_declared_queues": True},
    ]
    own = secure_kafka.credentials("admin", "SASL_PLAINTEXT", "PLAIN")
    config = {"upstream": {"credentials": own}, "policy": {"rules": rules}}
    holdfast = start_holdfast(secure_kafka.address("SASL_PLAINTEXT"), config)
    topic = secure_kafka.create_topic()
    first, second, third = (Queue(secure_kafka, holdfast, topic=topic) for _ in range(3))
    first.send([record("job")])
    for user, queue in ("alice", first), ("alice", second), ("bob", third):
        secure_kafka.allow(user, ["read"], topic=topic)
        secure_kafka.allow(user, ["read"], group=queue.group)

    def refusal(queue, user):
        worker = queue.worker(login=(user, password(user)))
        with worker.connection:
            worker.join()
            return queue.warning(user)

    def work(queue, user):
        with queue.worker(login=(user, password(user))) as worker:
            worker.drain(1)
            assert worker.leave() == 0

    work(first, "alice")
    assert "alice has begun 1 queues, and rule 1" in refusal(second, "alice")
    assert "only queues that are declared" in refusal(third, "bob")
    third.command("set", "lease=1m")
    work(third, "bob")
    first.command("delete")
    wait_until(lambda: work(second, "alice") is None, ignore=(AssertionError,))
