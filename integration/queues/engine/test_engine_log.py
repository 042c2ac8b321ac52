"""The engine when the log itself changes under it, on one broker that these tests may damage."""

import os
import time

import pytest

from integration.harness import wait_until
from integration.queues.queue_under_test import Queue, accept_cluster, keep_working, record, texts

# Through so long a back-off, and with so little memory, a large record is not kept there.
CONFIG = {
    "queue_defaults": {"prefetch": 100, "backoff": {"first": "6s", "max": "6s"}},
    "queue_limits": {"memory": "2MiB"},
}


@pytest.fixture(scope="module")
def broker(module_kafka):
    return module_kafka(settings={"log.cleaner.backoff.ms": 200})


def segment_of(queue):
    return queue.kafka.folder / "broker-1" / "data" / f"{queue.topic}-0" / f"{0:020}.log"


def overwrite(path, old, new):
    with path.open("r+b") as file:
        file.seek(file.read().index(old))
        file.write(new)


def test_a_corrupt_batch_stops_its_partition_until_it_is_mended(broker, start_holdfast):
    queue = Queue(broker, start_holdfast(broker, CONFIG), partitions=2)
    for value in "before", "victim", "behind":
        queue.send([{"value": value, "partition": 0}])
    overwrite(segment_of(queue), b"victim", b"rotten")
    with queue.worker() as worker:
        assert "partition 0" in queue.warning("CRC32C")
        queue.send([{"value": "elsewhere", "partition": 1}])
        assert sorted(texts(worker.drain(2))) == ["before", "elsewhere"]
        assert queue.wait_for(gone=0, ready=2)["partitions"][0]["cursor"] == 1

        overwrite(segment_of(queue), b"rotten", b"victim")
        assert texts(worker.drain(2)) == ["victim", "behind"]
    queue.wait_for(warnings=[])


def test_a_released_record_that_is_compacted_away_is_gone(broker, start_holdfast):
    config = {"cleanup.policy": "compact", "segment.ms": 100, "min.cleanable.dirty.ratio": 0}
    holdfast = start_holdfast(broker, CONFIG)
    queue = Queue(broker, holdfast, config=config)
    queue.send([record("old", "key")])
    with queue.worker() as worker:
        assert worker.settle(release=worker.take(1)) == 0
        holdfast.stop()

    def is_compacted():
        queue.send([record("new", "key")])
        return b"old" not in [message.value() for message in broker.read_all(queue.topic)]

    wait_until(is_compacted, interval=0.3)
    holdfast.start()
    with queue.worker() as worker:
        assert set(texts(worker.drain(1))) == {"new"}
        # Some of the newer ones may have been compacted away too, so the count may be higher.
        wait_until(lambda: queue.show()["partitions"][0]["floor"] > 0, "the retry to be given up")
        assert queue.wait_for(retrying=0, rewinds=0)["gone"] >= 1


def test_an_outage_loses_no_retry_and_a_truncated_log_is_read_again(broker, start_holdfast):
    """One restart of the broker serves both: one holdfast runs through it, and one is down."""
    running = Queue(broker, start_holdfast(broker, CONFIG))
    stopped = Queue(broker, start_holdfast(broker, CONFIG))
    stopped.send([record("kept")])
    size = segment_of(stopped).stat().st_size
    stopped.send([record("lost"), record("lost")])
    with stopped.worker() as worker:
        worker.drain(3)
        stopped.holdfast.stop()
    running.send([record("done"), record("retried", key="k" * 100_000)])
    with running.worker() as worker:
        done, retried = worker.take(2)
        assert worker.settle(release=[retried], accept=[done]) == 0
        released = time.monotonic()
        assert worker.leave() == 0

    broker.kill_broker(1)
    os.truncate(segment_of(stopped), size)
    time.sleep(max(0, released + 7 - time.monotonic()))  # the re-read falls into the outage
    broker.start_broker(1)
    stopped.send(record(n) for n in range(4))
    stopped.holdfast.start()

    accept_cluster(running.holdfast)
    for queue, expected in [(running, {"retried"}), (stopped, {"0", "1", "2", "3"})]:
        worker = queue.worker()
        with worker.connection:
            taken = keep_working(worker, lambda taken, e=expected: e <= set(texts(taken)))
            assert set(texts(taken)) - {"kept"} == expected
    running.wait_for(gone=0, rewinds=0)
    stopped.holdfast.wait_for_log("rewound a queue", group=stopped.group)
