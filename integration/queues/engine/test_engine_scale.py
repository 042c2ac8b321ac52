"""State grows with unfinished work and not with distance, and a great deal of it survives."""

import time

import pytest

from integration.harness.observe import MIB, resident_bytes
from integration.queues.queue_under_test import Queue, record

CONFIG = {"queue_defaults": {"prefetch": 5000, "backoff": {"first": "1h", "max": "1h"}}}
SIZES = [20_000, pytest.param(1_000_000, marks=[pytest.mark.campaign, pytest.mark.timeout(1800)])]


@pytest.fixture
def queue(kafka, start_holdfast):
    queue = Queue(
        kafka, start_holdfast(kafka, CONFIG), replicas=1, config={"min.insync.replicas": 1}
    )
    yield queue
    kafka.delete_topic(queue.topic)


def resident_mib(queue):
    return resident_bytes(queue.holdfast) // MIB


@pytest.mark.parametrize("count", SIZES)
def test_one_record_stays_unacked_while_all_behind_it_are_accepted(queue, count):
    queue.send([{"value": b"0"}])  # alone, since a held record keeps its batch in memory
    queue.send({"value": b"%d" % n} for n in range(1, count + 1))
    with queue.worker() as stuck, queue.worker() as worker:
        first, *rest = stuck.take(1)
        for start in range(0, len(rest), 200):
            assert stuck.settle(accept=rest[start : start + 200]) == 0
        done, resident = len(rest), []
        while done < count:
            done += len(worker.drain(1))
            assert stuck.settle(renew=[first]) == 0
            assert queue.show()["memory_bytes"] < 32 * 2**20
            resident.append(resident_mib(queue))
        shown = queue.wait_for(accepted=count, in_flight=1, ready=0)
    assert shown["partitions"] == [
        {"partition": 0, "floor": 0, "cursor": count + 1, "end": count + 1}
    ]
    assert shown["memory_bytes"] < 9500  # the one entry keeps its slab of 64
    print("resident MiB:", resident[:: len(resident) // 10 + 1])


@pytest.mark.parametrize("count", SIZES)
def test_scattered_acks_survive_a_kill(queue, count):
    """Every other record is accepted, and the rest wait out a back-off."""
    queue.send({"value": b"%d" % n} for n in range(count))
    with queue.worker() as worker:
        seen = 0
        while seen < count:
            taken = worker.take(1)
            seen += len(taken)
            odd = [delivery for delivery in taken if int(delivery.value) % 2]
            for start in range(0, len(odd), 200):
                assert worker.settle(release=odd[start : start + 200]) == 0
            assert worker.commit() == 0
        queue.holdfast.kill()
    queue.holdfast.write_config({"queue_defaults": {"prefetch": 5000, "backoff": {"max": "1s"}}})
    killed = time.monotonic()
    queue.holdfast.start()
    with queue.worker() as worker:
        again = sorted(int(delivery.value) for delivery in worker.drain(count // 2))
    print(f"restarted and drained in {time.monotonic() - killed:.0f} s")
    assert again == [*range(1, count, 2)]
    queue.wait_for(accepted=count, ready=0, retrying=0, in_flight=0)


@pytest.mark.parametrize("count", SIZES)
def test_delayed_records_survive_a_kill(queue, count):
    """The delay is the queue's, and each record's timestamp is its own, in no order."""
    now_ms = int(time.time() * 1000)
    queue.holdfast.write_config({"queue_defaults": {"prefetch": 5000, "delay": "2h"}})
    queue.holdfast.restart()
    due_ms = now_ms + 10_000 + count // 10
    timestamps = [due_ms - 7_200_000 + n * 7919 % 5000 for n in range(count)]
    queue.send({"value": b"%d" % n, "timestamp": timestamps[n]} for n in range(count))
    queue.send([record(-1, deliver_at=now_ms)])
    arrivals = {}
    with queue.worker() as worker:
        while -1 not in arrivals:
            arrivals |= {int(d.value): time.time() * 1000 for d in worker.drain(1)}
        queue.holdfast.restart(kill=True)
    shown = queue.wait_for(state="up")
    assert shown["delayed"] + shown["ready"] + len(arrivals) == count + 1
    print("after the kill:", shown["delayed"], "delayed;", resident_mib(queue), "MiB resident")

    time.sleep(max(0, due_ms / 1000 - time.time() - 5))
    with queue.worker() as worker:
        while len(arrivals) <= count:
            batch = {int(d.value): time.time() * 1000 for d in worker.drain(1)}
            assert not batch.keys() & arrivals.keys()
            arrivals |= batch
    assert all(arrivals[n] >= timestamps[n] + 7_200_000 for n in range(count))
