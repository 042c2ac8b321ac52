"""A stock acks=0 producer loses nothing that reached holdfast while brokers are out.

The producer sends one record a request, so holdfast's count of Produce requests is the count of
records that reached it. The producer itself cannot know: it hears of no failure.
"""

import threading
import time

import pytest
from confluent_kafka import Producer

from integration.harness import wait_until

pytestmark = [pytest.mark.campaign, pytest.mark.timeout(1200)]


class Stream:
    """Numbered records, up to 100 a second."""

    def __init__(self, holdfast, cluster, topic):
        self.holdfast, self.cluster, self.topic = holdfast, cluster, topic
        self.sent = 0
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run)
        config = {"acks": 0, "batch.num.messages": 1, "sticky.partitioning.linger.ms": 0}
        self._producer = Producer(
            {"bootstrap.servers": holdfast.bootstrap, "log_level": 0, **config}
        )

    def _run(self):
        while not self._stopping.wait(0.05):
            for _ in range(5 if len(self._producer) < 1000 else 0):
                self._producer.produce(self.topic, str(self.sent).encode().ljust(200))
                self.sent += 1
            self._producer.poll(0)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stopping.set()
        self._thread.join()
        assert self._producer.flush(300) == 0

    def reached(self):
        return int(self.holdfast.metric("holdfast_requests_total", api="Produce"))

    def logged(self):
        """The numbers in the log, each at its first copy."""
        records = self.cluster.read_all(self.topic)
        return list(dict.fromkeys(int(record.value()) for record in records))

    def wait_for_flow(self):
        count = len(self.logged())
        wait_until(lambda: len(self.logged()) > count, "new records", timeout=300, interval=1)

    def wait_for_all(self, count):
        """Fails once the log has stood still for a minute with fewer records than `count()`."""
        while len(logged := self.logged()) < count():
            what = f"the last {count() - len(logged)} of {count()} records"
            wait_until(lambda: len(self.logged()) > len(logged), what, interval=1)
        return logged


def wait_in_sync(cluster, topic, count):
    wait_until(
        lambda: all(len(found.isrs) == count for found in cluster.partitions(topic).values()),
        f"{count} replicas in sync",
        timeout=300,
    )


def test_a_rolling_restart_loses_nothing(disposable_kafka, start_holdfast):
    cluster = disposable_kafka(brokers=3)
    topic = cluster.create_topic(partitions=3, replicas=3, config={"min.insync.replicas": 2})
    with Stream(start_holdfast(cluster), cluster, topic) as stream:
        stream.wait_for_flow()
        for node in 1, 2, 3:
            cluster.stop_broker(node)
            cluster.start_broker(node)
            wait_in_sync(cluster, topic, 3)
            stream.wait_for_flow()
    logged = stream.wait_for_all(stream.reached)
    print(f"sent {stream.sent}, reached holdfast {stream.reached()}, logged {len(logged)}")
    assert stream.reached() > stream.sent / 2


def test_a_minute_below_min_insync_replicas_loses_nothing(disposable_kafka, start_holdfast):
    """The leader stays up, so one connection carries it all, and every record reaches holdfast."""
    cluster = disposable_kafka(brokers=2)
    topic = cluster.create_topic(assignment=[[1, 2]], config={"min.insync.replicas": 2})
    with Stream(start_holdfast(cluster), cluster, topic) as stream:
        stream.wait_for_flow()
        cluster.stop_broker(2)
        wait_in_sync(cluster, topic, 1)
        reached = stream.reached()
        time.sleep(60)
        assert stream.reached() > reached
        cluster.start_broker(2)
        wait_in_sync(cluster, topic, 2)
        stream.wait_for_flow()
    assert stream.wait_for_all(lambda: stream.sent) == list(range(stream.sent))
