"""An ack inside a Kafka transaction counts if and only if that commits."""

import copy
import shutil

import pytest

from integration.fleet.instances import SHORT_LEASE, Fleet, wait_for_owner
from integration.harness import unique, wait_until
from integration.harness.errors import (
    ILLEGAL_GENERATION,
    INVALID_PRODUCER_EPOCH,
    POLICY_VIOLATION,
    TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
    UNKNOWN_MEMBER_ID,
)
from integration.queues.queue_under_test import Queue, causes, keep_working, record, store_of, texts
from integration.queues.transactions.raw_producer import RawProducer
from integration.queues.workers import RawConsumerWorker

either_protocol = pytest.mark.parametrize("protocol", [1, 2], ids=["before-890", "after-890"])
either_outcome = pytest.mark.parametrize("commit", [True, False], ids=["commit", "abort"])

EXPLICIT, ORDERED = unique("explicit"), unique("ordered")
SETTINGS = {
    "queue_defaults": {"prefetch": 10, "backoff": {"first": "0"}, "max_deliveries": 2},
    "queues": [
        {"group": EXPLICIT, "ack_mode": "explicit"},
        {"group": ORDERED, "order": "key"},
    ],
}


@pytest.fixture(scope="module")
def server(kafka, module_holdfast):
    return module_holdfast(kafka, SETTINGS)


def filled(kafka, holdfast, values="abc", group=None):
    queue = Queue(kafka, holdfast, group)
    queue.send(record(value, "key") for value in values)
    return queue


def in_transaction(queue):
    found = queue.order("find", "--state", "in-transaction")
    return [job["origin"]["offset"] for job in found["records"]]


def hash_code(text):
    """Java's, by which Kafka gives a group its coordinator."""
    units = memoryview(text.encode("utf-16")[2:]).cast("H")
    return sum(unit * 31**place for place, unit in enumerate(reversed(units))) % 2**32


def expect_outcome(queue, commit, values="abc"):
    """Another record passes, and so would these if they were free."""
    queue.send([record("later")])
    expected = ["later"] if commit else [*values, "later"]
    with queue.worker() as heir:
        taken = keep_working(heir, lambda taken: len(taken) >= len(expected))
    assert sorted(texts(taken)) == expected
    queue.wait_for(accepted=len(values) + 1, in_flight=0, ready=0)


@either_protocol
@either_outcome
def test_records_go_to_nobody_until_the_outcome_decides(kafka, server, protocol, commit):
    queue = filled(kafka, server)
    producer = RawProducer(server.bootstrap, protocol)
    with queue.worker() as worker:
        worker.take(3)
        assert producer.send_offsets(worker) == 0
        assert worker.leave() == 0
    queue.send([record("d")])
    with queue.worker() as other:
        assert texts(other.drain(1)) == ["d"]
        assert in_transaction(queue) == [0, 1, 2]
        queue.wait_for(accepted=1, in_flight=3)
        assert producer.end(commit=commit) == 0
        if not commit:
            assert [(d.value, d.deliveries) for d in other.drain(3)] == [
                (value, 2) for value in (b"a", b"b", b"c")
            ]
        queue.wait_for(accepted=4, in_flight=0, ready=0, deliveries=4 if commit else 7)
    outcome = "committed" if commit else "aborted"
    assert server.metric("holdfast_lane_transactions_total", outcome=outcome) > 0


@either_protocol
def test_one_transaction_follows_another_under_few_markers(kafka, server, protocol):
    queue = filled(kafka, server, range(30), unique("gruppe-ß-😀"))
    producer = RawProducer(server.bootstrap, protocol)
    with RawConsumerWorker(server.bootstrap, queue.group, queue.topic) as worker:
        for _ in range(3):
            for delivery in worker.take(10):
                assert producer.send_offsets(worker, delivery.offset + 1) == 0
                assert producer.end(commit=True) == 0
    queue.wait_for(accepted=30, deliveries=30)
    groups = [each.group_id for each in kafka.admin.list_consumer_groups().result().valid]
    markers = [name for name in groups if hash_code(name) == hash_code(queue.group)]
    assert 1 <= len(markers) <= 8 and all(name.startswith("holdfast.txn.") for name in markers)


@either_protocol
@either_outcome
def test_offsets_may_be_sent_twice_and_in_parts(kafka, server, protocol, commit):
    queue = filled(kafka, server)
    producer = RawProducer(server.bootstrap, protocol)
    with queue.worker() as worker:
        worker.take(3)
        for offset in worker.position - 2, worker.position, worker.position:
            assert producer.send_offsets(worker, offset, as_member=False) == 0
        assert producer.end(commit=commit) == 0
        assert worker.leave() == 0
    expect_outcome(queue, commit)


def test_offsets_sent_for_the_real_topic_are_refused_with_the_cause_in_the_log(kafka, server):
    queue = filled(kafka, server)
    producer = RawProducer(server.bootstrap)
    with queue.worker() as worker:
        worker.take(3)
        mistaken = copy.copy(worker)
        mistaken.queue, mistaken.lane = worker.queue.removesuffix(".queue"), 0
        assert producer.send_offsets(mistaken, 3) != 0
        line = server.wait_for_log("refused a worker's request", topic=mistaken.queue)
        assert "its queue topic" in line["cause"]
        assert producer.end(commit=False) == 0


def test_a_worker_that_also_commits_outside_its_transactions_is_warned_of_once(kafka, server):
    queue = filled(kafka, server, "abcd")
    producer = RawProducer(server.bootstrap)
    warning = "accepts jobs outside its transactions"
    with queue.worker() as worker:
        a, b, c, d = (delivery.offset + 1 for delivery in worker.take(4))
        assert worker.commit(a) == 0
        assert producer.send_offsets(worker, b) == 0
        assert producer.end(commit=True) == 0
        assert worker.commit(b) == 0
        assert not server.logs(warning, group=queue.group)
        assert worker.commit(c) == worker.commit(d) == 0
    (line,) = server.logs(warning, group=queue.group)
    assert "auto-commit" in line["cause"]


@either_outcome
def test_verbs_count_only_with_a_commit(kafka, server, commit):
    queue = filled(kafka, server, group=EXPLICIT)
    producer = RawProducer(server.bootstrap)
    with queue.worker() as worker:
        a, b, c = (delivery.offset for delivery in worker.take(3))
        assert producer.send_offsets(worker) == POLICY_VIOLATION
        verbs = f"holdfast:accept={a};release={b};reject={c}"
        assert producer.send_offsets(worker, metadata=verbs) == 0
        assert queue.show()["failures"] == 0
        assert producer.end(commit=commit) == 0
        if commit:
            assert texts(worker.take(1)) == ["b"]
            assert causes(queue.dead_letters(1)) == [("c", "rejected")]
        else:
            assert texts(worker.take(1)) == ["a"]
            queue.wait_for(accepted=0, failures=0, dead_lettered=0)


@pytest.mark.parametrize("sends_offsets", [True, False])
def test_a_record_that_always_aborts_is_dead_lettered_without_its_neighbours(
    kafka, server, sends_offsets
):
    queue = filled(kafka, server, ["first"])
    producer = RawProducer(server.bootstrap)
    with queue.worker() as worker:

        def step():
            taken = texts(worker.poll())
            if taken and (sends_offsets or "poison" not in taken):
                assert producer.send_offsets(worker) == 0
                assert producer.end(commit="poison" not in taken) == 0
            worker.position = worker.committed()
            return queue.show()["accepted"] + queue.show()["dead_lettered"]

        wait_until(step, "the first transaction", interval=0)
        queue.send(map(record, ["a", "b", "poison", "c"]), linger_ms=100)
        wait_until(lambda: step() == 5, "the queue to drain", interval=0)
    assert causes(queue.dead_letters(1)) == [("poison", "transaction-aborted")]
    queue.wait_for(accepted=4, failures=2)


def test_a_keys_next_record_waits_for_the_outcome(kafka, server):
    queue = filled(kafka, server, "ab", ORDERED)
    producer = RawProducer(server.bootstrap, 2)
    with queue.worker() as worker:
        for commit, following in (False, "a"), (True, "b"):
            if not commit:
                assert texts(worker.take(1)) == ["a"]
            assert producer.send_offsets(worker) == 0
            assert worker.poll() == []
            assert producer.end(commit=commit) == 0
            worker.position = worker.committed()
            assert texts(worker.take(1)) == [following]


@either_protocol
@pytest.mark.parametrize("more", [0, 1], ids=["the-same", "with-more"])
def test_an_aborted_transaction_cannot_be_sent_again_from_memory(kafka, server, protocol, more):
    queue = filled(kafka, server)
    producer = RawProducer(server.bootstrap, protocol)
    with queue.worker() as worker:
        worker.take(3)
        assert producer.send_offsets(worker, worker.position - 1) == 0
        assert producer.end(commit=False) == 0
        assert producer.send_offsets(worker, worker.position - 1 + more) == ILLEGAL_GENERATION
    assert server.logs("took a lane back", group=queue.group)
    expect_outcome(queue, commit=False)


def test_a_worker_that_has_lost_its_lane_cannot_commit(kafka, server):
    queue = filled(kafka, server)
    producer = RawProducer(server.bootstrap)
    with queue.worker() as worker, queue.worker() as other:
        worker.take(3)
        lost = worker.position
        other.lane = worker.lane
        assert producer.send_offsets(other, lost) == ILLEGAL_GENERATION
        assert (other.leave(), worker.join()) == (0, 0)
        assert producer.send_offsets(worker, lost) == ILLEGAL_GENERATION
        assert worker.leave() == 0
        assert producer.send_offsets(worker, lost) == UNKNOWN_MEMBER_ID
        assert producer.send_offsets(worker, lost, as_member=False) == ILLEGAL_GENERATION
        assert producer.end(commit=True) == 0
    expect_outcome(queue, commit=False)


@either_protocol
def test_a_fenced_producer_accepts_nothing(kafka, server, protocol):
    queue = filled(kafka, server)
    fenced = RawProducer(server.bootstrap, protocol)
    with queue.worker() as worker:
        worker.take(3)
        assert fenced.send_offsets(worker, worker.position - 1) == 0
        RawProducer(server.bootstrap, protocol, name=fenced.name)
        assert fenced.send_offsets(worker) == INVALID_PRODUCER_EPOCH
        assert fenced.end(commit=True) != 0
        assert worker.leave() == 0
    expect_outcome(queue, commit=False)


def test_a_transaction_that_times_out_delivers_again(kafka, server):
    queue = filled(kafka, server)
    with queue.worker() as worker:
        worker.take(3)
        assert RawProducer(server.bootstrap, timeout_ms=2000).send_offsets(worker) == 0
    expect_outcome(queue, commit=False)


@either_outcome
@pytest.mark.parametrize("ends", ["while-it-is-down", "afterwards"])
def test_the_outcome_counts_after_a_kill(kafka, start_holdfast, commit, ends):
    """holdfast sees no EndTxn, as when that or its response is lost."""
    holdfast = start_holdfast(kafka, SETTINGS)
    queue = filled(kafka, holdfast)
    producer = RawProducer(holdfast.bootstrap, 2 if commit else 1)
    with queue.worker() as worker:
        worker.take(3)
        assert producer.send_offsets(worker) == 0
        holdfast.kill()
    producer.address = kafka.bootstrap
    if ends == "afterwards":
        holdfast.start()
        queue.wait_for(in_flight=3, ready=0)
    assert producer.end(commit=commit) == 0
    if ends != "afterwards":
        holdfast.start()
    expect_outcome(queue, commit)


def test_a_commit_that_is_not_yet_stored_is_not_hidden_by_a_later_one(kafka, start_holdfast):
    """A worker that has had no record is answered without the store."""
    holdfast = start_holdfast(kafka, SETTINGS)
    queue = filled(kafka, holdfast)
    first, second = RawProducer(holdfast.bootstrap), RawProducer(holdfast.bootstrap)
    with queue.worker() as worker, store_of(queue) as store:
        worker.take(3)
        with queue.worker() as idle:
            assert first.send_offsets(worker) == 0
            store.execute("BEGIN IMMEDIATE")
            assert first.end(commit=True) == 0
            queue.wait_for(accepted=3)
            assert (second.send_offsets(idle), second.end(commit=True)) == (0, 0)
            holdfast.kill()
    holdfast.start()
    expect_outcome(queue, commit=True)


def test_a_lost_store_costs_redelivery(kafka, start_holdfast):
    holdfast = start_holdfast(kafka, SETTINGS)
    queue = filled(kafka, holdfast)
    with queue.worker() as worker:
        worker.take(3)
        assert RawProducer(holdfast.bootstrap).send_offsets(worker) == 0
    holdfast.stop()
    shutil.rmtree(holdfast.state_dir)
    holdfast.start()
    expect_outcome(queue, commit=False)


@either_outcome
def test_another_instance_takes_the_offsets_and_then_the_queue(
    kafka, redis, start_holdfast, commit
):
    fleet = Fleet(kafka, redis, start_holdfast, SHORT_LEASE, **SETTINGS)
    owner = fleet.add()
    queue = filled(kafka, owner)
    with queue.worker() as worker:
        worker.take(3)
        heir = fleet.add()
        producer = RawProducer(heir.bootstrap, 1 if commit else 2)
        assert producer.send_offsets(worker) == 0
        assert wait_for_owner(queue.group, owner, heir) is owner
        owner.kill()
    assert producer.end(commit=commit) == 0
    queue.holdfast = heir
    worker = queue.worker()
    with worker.connection:
        wait_until(lambda: worker.join() == 0, "a new owner")
        assert worker.leave() == 0
    expect_outcome(queue, commit)


def test_a_worker_needs_only_its_usual_rights_and_holdfast_one_more(secure_kafka, start_holdfast):
    listener = "SASL_PLAINTEXT"
    upstream = {"credentials": secure_kafka.credentials("holdfast", listener, "PLAIN")}
    holdfast = start_holdfast(secure_kafka.address(listener), {**SETTINGS, "upstream": upstream})
    queue, name = filled(secure_kafka, holdfast), unique("txn")
    alice, bob = ((user, secure_kafka.password(user)) for user in ("alice", "bob"))
    for user in "alice", "bob":
        secure_kafka.allow(user, ["read"], topic=queue.topic, group=queue.group)
    secure_kafka.allow("alice", ["write"], transactional_id=name)
    producer = RawProducer(holdfast.bootstrap, 2, name=name, login=alice)
    with queue.worker(login=alice) as worker:
        worker.take(3)
        assert producer.send_offsets(worker) == TRANSACTIONAL_ID_AUTHORIZATION_FAILED
        queue.warning("lacks Write on its workers' transactional ids")
        secure_kafka.allow("holdfast", ["write"], transactional_id=name)
        producer.login = bob
        assert producer.send_offsets(worker) == TRANSACTIONAL_ID_AUTHORIZATION_FAILED
        assert in_transaction(queue) == []
        producer.login = alice
        assert (producer.send_offsets(worker), producer.end(commit=True)) == (0, 0)
    assert queue.wait_for(accepted=3)["warnings"] == []
