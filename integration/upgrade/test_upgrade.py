"""All that the release f2665e8 stored opens whole: the store, the files, mirrors and exports.

The tests of one kind of store share a broker, and none depends on what another changes there.
"""

import json
import socket
import tarfile

import pytest
import yaml

from integration.harness import Cluster, Operator, PortBlock, raw, wait_until
from integration.harness.errors import NOT_ENOUGH_REPLICAS
from integration.ledger.changes import admin_of, create
from integration.queues.queue_under_test import Queue, record, texts
from integration.upgrade.release_snapshot import (
    ARCHIVES,
    BEGIN_S,
    BROKER_SETTINGS,
    CONFIG,
    HOUR_S,
    QUERIES,
    STORE_KINDS,
    Snapshot,
    clock_at,
)

DEFAULT_RETENTION_MS = BROKER_SETTINGS["log.retention.ms"]

# These members tell of the moment of an answer, or are sentences that a release may reword.
PASSING = {"fresh_since", "oldest_age_ms", "memory_bytes", "owner", "summary", "concerns"}

one_kind = pytest.mark.parametrize("snapshot", STORE_KINDS[:1], indirect=True)


@pytest.fixture(scope="module", params=STORE_KINDS)
def snapshot(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("snapshot")
    with tarfile.open(ARCHIVES / f"{request.param}.tar.xz") as archive:
        archive.extractall(folder)
    with PortBlock() as ports:
        kafka = Cluster.start(folder / "kafka", ports[0], settings=BROKER_SETTINGS)
        try:
            kafka.wait_for_coordinators()
            yield Snapshot(folder, kafka)
        finally:
            kafka.kill()


@pytest.fixture
def restore(snapshot, start_redis, start_holdfast):
    return lambda moment: snapshot.restore(moment, start_holdfast, start_redis)


def assert_keeps(now, released, place=""):
    """A later release may add members to an answer."""
    if isinstance(released, dict):
        for key in released.keys() - PASSING:
            assert key in now, f"{place}.{key} is missing"
            assert_keeps(now[key], released[key], f"{place}.{key}")
    elif isinstance(released, list):
        assert len(now) == len(released), f"{place} was {released}, and is {now}"
        for index, item in enumerate(released):
            assert_keeps(now[index], item, f"{place}[{index}]")
    else:
        assert now == released, place


def wait_until_kept(read, released):
    wait_until(lambda: assert_keeps(read(), released) is None, ignore=(AssertionError,))


def corrected(released):
    """The release took log.retention.hours for the default, which log.retention.ms outranks."""
    topics = [
        topic
        if "retention.ms" in topic.get("config", {})
        else topic
        | {"inherited": {**topic["inherited"], "retention.ms": str(DEFAULT_RETENTION_MS)}}
        for topic in released["topics"]
    ]
    return {**released, "format": 2, "topics": topics}


def recorded_topics(ledger, released):
    """holdfast may have created topics of its own since."""
    names = {topic["name"] for topic in released["topics"]}
    return {**ledger, "topics": [topic for topic in ledger["topics"] if topic["name"] in names]}


def test_an_export_is_imported_whole(snapshot, start_holdfast):
    operator = Operator(start_holdfast(snapshot.kafka))
    operator.scan()
    export = snapshot.folder / "ledger.yaml"
    released = corrected(snapshot.answers["ledger"]["ledger"])
    assert len(yaml.safe_load(export.read_text())["topics"]) == len(released["topics"])
    assert operator.json("ledger", "import", export)["added"] == ["deleted"]
    assert_keeps(recorded_topics(operator.get(QUERIES["ledger"])["ledger"], released), released)
    drifted = {item["resource"] for item in operator.get(QUERIES["drift"])["drift"]}
    assert drifted - {"approved", "overridden"} == {"drifted"}  # another test changes those two


def test_a_held_gate_stays_held_after_a_crash(snapshot, restore):
    """Either of its two copies is enough: gate.json, or the store's."""
    for lost in "gate.json", "the store":
        holdfast = restore("held")
        if lost == "gate.json":
            (holdfast.state_dir / lost).unlink()
        else:
            holdfast.write_config(CONFIG)
            for file in holdfast.state_dir.glob("store.db*"):
                file.unlink()
        gate = Operator(holdfast.start(ready=False)).get("status")["gate"]
        assert_keeps({**gate, "warnings": []}, {**snapshot.answers["gate"], "warnings": []})
        assert "restoring from snapshots" in gate["warnings"][0]
        holdfast.wait_ready()
        with raw.Connection(holdfast.bootstrap) as connection:
            assert connection.produce("refused", [b"early"]).error == NOT_ENOUGH_REPLICAS
        holdfast.stop()


@one_kind
def test_the_brokers_ports_are_bound_before_the_cluster_answers(snapshot, restore, ports):
    holdfast = restore("stopped")
    holdfast.upstream = f"127.0.0.1:{ports[0]}"
    directory = holdfast.state_dir / "brokers"
    directory.write_text(
        directory.read_text().replace(snapshot.answers["bootstrap"], holdfast.upstream)
    )
    holdfast.start(ready=False)
    socket.create_connection(raw.split_address(holdfast.broker_address(1))).close()


@one_kind
def test_a_queue_without_its_store_starts_at_its_mirror(snapshot, start_holdfast, tmp_path):
    holdfast = start_holdfast(snapshot.kafka, CONFIG, env=clock_at(tmp_path, BEGIN_S - HOUR_S))
    with Queue(snapshot.kafka, holdfast, "stopped", "reports").worker() as worker:
        assert texts(worker.drain(2)) == ["3", "4"]

    # By this clock, the mirror of the instance that was killed has only just been written.
    killed = Queue(snapshot.kafka, holdfast, "killed", "reports").worker()
    with killed.connection:
        killed.join()
        holdfast.wait_for_log(f"with store {snapshot.answers['lost_store']}, serves this queue")


def test_the_queues_go_on_where_they_were(snapshot, restore):
    holdfast = restore("stopped").start()
    released = snapshot.answers
    mailers = Queue(snapshot.kafka, holdfast, "mailers", "orders")
    billing = Queue(snapshot.kafka, holdfast, "billing", "invoices")
    for queue in mailers, billing:
        wait_until_kept(queue.show, released["queues"][queue.group])
    assert_keeps(mailers.order("show", "--dead-letters"), released["dead_letters"])

    later = {"timestamp": (BEGIN_S + 60) * 1000, "partition": 0}
    mailers.send([record("again", id="first") | later, record("new", id="second") | later])
    with mailers.worker() as worker:
        assert sorted(texts(worker.drain(2))) == ["held", "new"]
        assert mailers.order("redrive")["count"] == 2
        assert sorted(texts(worker.drain(2))) == ["rejected 1", "rejected 2"]
    mailers.wait_for(duplicates=2, ready=0, retrying=1, delayed=1, dead_letters=0, redriven=3)

    holdfast.stop()
    holdfast.env.update(clock_at(holdfast.folder, BEGIN_S + 3 * HOUR_S))
    holdfast.start()
    with mailers.worker() as worker:
        counts = {delivery.value: delivery.deliveries for delivery in worker.drain(2)}
        assert counts == {b"retried": 2, b"delayed": 1}
    mailers.wait_for(accepted=9, ready=0, retrying=0, delayed=0, gone=0)
    billing.order("resume")
    with billing.worker() as worker:
        assert [texts(worker.drain(1)) for _ in range(2)] == [["a1"], ["a2"]]


def test_the_ledger_its_permits_and_its_audit_log_are_kept(snapshot, restore):
    holdfast = restore("stopped")
    token = holdfast.admin_token()
    operator = Operator(holdfast.start())
    released = snapshot.answers
    status = json.loads(
        holdfast.http("/api/v1/status", headers={"Authorization": f"Bearer {token}"})[1]
    )
    assert (status["store"]["id"], status["store"]["warnings"]) == (released["store"], [])
    assert (status["gate"]["stage"], status["gate"]["warnings"]) == ("all", [])

    ledger = corrected(released["ledger"]["ledger"])
    assert_keeps(recorded_topics(operator.get(QUERIES["ledger"])["ledger"], ledger), ledger)
    for name in "deleted", "drift", "permits":
        assert_keeps(operator.get(QUERIES[name]), released[name], name)
    lines = released["audit"]["lines"]
    assert {line["resource"] for line in operator.audit("verdict=drift")} == {"drifted"}
    assert_keeps(operator.audit(f"before={lines[-1]['seq'] + 1}"), lines, "audit")

    admin = admin_of(holdfast)
    assert "POLICY_VIOLATION" in create(admin, "deleted", 2)
    assert operator.set_days("approved", 9).startswith("POLICY_VIOLATION")
    assert operator.set_days("approved", 10) == ""
    assert operator.get("permits")["approvals"] == []
    assert operator.set_days("overridden", 15) == ""
    (refusal,) = (line for line in lines if line.get("resource") == "refused" and "id" in line)
    assert refusal["id"] in operator.set_days("refused", 10)
    assert operator.json("approve", refusal["id"], "--reason", "old")["text"] == refusal["text"]
    with raw.Connection(holdfast.bootstrap) as connection:
        assert connection.produce("refused", [b"3"]).error == 0
