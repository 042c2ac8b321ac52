"""All queues share their fetches. These tests count what passes to and from the brokers."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

import pytest
from confluent_kafka import Producer

from integration.harness import ROOT, raw, run, wait_until
from integration.harness.observe import MEASURABLE, MIB, resident_bytes, thread_names
from integration.harness.rewriting import rewriting
from integration.queues.queue_under_test import Queue, keep_working, record, texts

CONFIG = {"queue_defaults": {"prefetch": 500, "start": "earliest"}}
SPARE_BYTES = 128 * MIB  # of freed memory, with the default limits
FETCH = b"\0\1"
# In a Fetch of version 12 or 13 from the client "holdfast".
WAIT_AT, SESSION_AT, EPOCH_AT = 23, 36, 40


def number_at(frame, at):
    return int.from_bytes(frame[at : at + 4], signed=True)


class Links:
    """Stands between holdfast and every broker, and notes each Fetch."""

    def __init__(self, kafka, stack):
        self.fetches = []  # the broker, the connection and the frame
        self.answered_bytes = 0
        self.newest_fetch_version = None
        self.change = lambda node, frame: frame
        self._lock = threading.Lock()
        self._ports = {}
        for node, address in kafka.brokers().items():
            link = rewriting(address, request=partial(self._request, node), answer=self._answer)
            self.bootstrap = stack.enter_context(link)
            self._ports[self._on_wire(address)] = self._on_wire(self.bootstrap)

    @staticmethod
    def _on_wire(address):
        host, port = raw.split_address(address)
        return host.encode() + port.to_bytes(4)

    def _request(self, node, frame):
        if not frame.startswith(FETCH):
            return frame
        self.fetches.append((node, threading.current_thread(), frame))
        return self.change(node, frame)

    def _answer(self, frame):
        with self._lock:
            self.answered_bytes += len(frame)
        for real, link in self._ports.items():
            frame = frame.replace(real, link)
        # Version 0 of ApiVersions lists Produce and then Fetch, each as a key and two versions.
        is_versions = frame[4:8] == bytes(4) and frame[10:12] + frame[16:18] == b"\0\0" + FETCH
        if self.newest_fetch_version and is_versions:
            return frame[:20] + self.newest_fetch_version.to_bytes(2) + frame[22:]
        return frame

    def next_fetches(self, count):
        since = len(self.fetches)
        wait_until(lambda: len(self.fetches) >= since + count, "more fetches")
        return [frame for _, _, frame in self.fetches[since : since + count]]


@pytest.fixture
def links(kafka):
    with ExitStack() as stack:
        yield Links(kafka, stack)


def topic_on(kafka, nodes):
    return kafka.create_topic(
        assignment=[[node] for node in nodes], config={"min.insync.replicas": 1}
    )


def join_all(stack, queues):
    workers = [queue.worker() for queue in queues]
    with ThreadPoolExecutor(len(workers)) as pool:
        return list(pool.map(stack.enter_context, workers))


def is_idle_poll(frame):
    """It waits long, in a session, and names no partition."""
    return number_at(frame, WAIT_AT) >= 500 and number_at(frame, EPOCH_AT) > 0 and len(frame) < 50


def test_idle_queues_share_a_long_poll_for_each_broker(kafka, links, start_holdfast):
    holdfast = start_holdfast(links.bootstrap, CONFIG)
    nodes = list(kafka.brokers())
    topics = [topic_on(kafka, nodes) for _ in range(3)]
    queues = [Queue(kafka, holdfast, topic=topic) for topic in topics for _ in range(10)]

    def deliver(value):
        for queue in queues[::10]:
            queue.send({"value": value, "partition": index} for index in range(len(nodes)))
        for worker in workers:
            assert texts(worker.drain(len(nodes))) == [value] * len(nodes)

    def settle():
        wait_until(lambda: all(map(is_idle_poll, links.next_fetches(2 * len(nodes)))), "quiet")

    def lose_session(node, frame):
        if number_at(frame, EPOCH_AT) <= 0 or node in lost:
            return frame
        lost.add(node)
        return frame[:SESSION_AT] + (1).to_bytes(4) + frame[EPOCH_AT:]

    with ExitStack() as stack:
        workers = join_all(stack, queues)
        deliver("first")
        settle()
        names = thread_names(holdfast)
        counts = [names.count(f"queue-{job}") for job in ("route", "fetch", "poll")]
        assert counts == [1, len(nodes), len(nodes)]
        connections = {connection for _, connection, _ in links.fetches}
        assert len(connections) == 2 * len(nodes)

        lost: set[int] = set()
        links.change = lose_session
        wait_until(lambda: len(lost) == len(nodes), "each broker to miss its session")
        settle()
        deliver("second")
        assert {connection for _, connection, _ in links.fetches} == connections

        holdfast.reload(CONFIG)
        wait_until(lambda: not any(one.is_alive() for one in connections), "the connections to end")
        deliver("third")


def test_a_stalled_broker_and_a_long_poll_delay_nothing_else(kafka, links, start_holdfast):
    holdfast = start_holdfast(links.bootstrap, CONFIG)
    stalled, sound, *_ = kafka.brokers()
    idle = Queue(kafka, holdfast, topic=topic_on(kafka, [sound]))
    queue = Queue(kafka, holdfast, topic=topic_on(kafka, [stalled, sound]))
    held, released = set(), threading.Event()

    def hold(node, frame):
        if node == stalled or number_at(frame, WAIT_AT) >= 500:
            held.add(node)
            released.wait()
        return frame

    links.change = hold
    try:
        with idle.worker():
            wait_until(lambda: sound in held, "a long poll")
            queue.send({"value": f"old {index}", "partition": index} for index in range(2))
            with queue.worker() as worker:
                assert texts(worker.drain(1)) == ["old 1"]
                queue.send([{"value": "new 1", "partition": 1}])
                assert texts(worker.drain(1)) == ["new 1"]
                released.set()
                assert texts(worker.drain(1)) == ["old 0"]
    finally:
        released.set()


def test_twenty_groups_read_each_byte_at_most_twice(kafka, links, start_holdfast):
    """Their filter spares the workers most records. One more group never reads on."""
    topic = topic_on(kafka, kafka.brokers())
    groups = [f"{number}-{topic}" for number in range(20)]
    rules = [{"group": group, "match": {"key": "*00"}} for group in groups]
    rules.append({"group": f"stuck-{topic}", "read_ahead": "1MiB"})
    holdfast = start_holdfast(links.bootstrap, {**CONFIG, "queues": rules})
    stuck = Queue(kafka, holdfast, f"stuck-{topic}", topic)
    queues = [Queue(kafka, holdfast, group, topic) for group in groups]
    values = [random.Random(number).randbytes(10_000) for number in range(3000)]
    released = threading.Event()
    with ExitStack() as stack:
        stack.callback(released.set)
        links.change = lambda _, frame: released.wait() and frame
        _, *workers = join_all(stack, [stuck, *queues])
        keyed = ({"value": value, "key": f"{index:04}"} for index, value in enumerate(values))
        stuck.send(keyed, batch_size=100_000)
        before = links.answered_bytes
        released.set()
        for queue, worker in zip(queues, workers, strict=True):
            assert sorted(one.value for one in worker.drain(30)) == sorted(values[::100])
            queue.wait_for(filtered=2970)
    times = (links.answered_bytes - before) / sum(map(len, values))
    print(f"each byte was read {times:.2f} times")
    assert 1 <= times <= 2


@pytest.mark.parametrize("version", [6, 12, 13], ids=["no sessions", "names", "ids"])
def test_groups_get_nothing_cached_of_a_deleted_topic(kafka, links, start_holdfast, version):
    links.newest_fetch_version = version
    holdfast = start_holdfast(links.bootstrap, CONFIG)
    node = next(iter(kafka.brokers()))
    topic = topic_on(kafka, [node])
    *early, late = [Queue(kafka, holdfast, topic=topic) for _ in range(3)]
    with ExitStack() as stack:
        workers = join_all(stack, early)
        for value in "old 0", "old 1":
            late.send([record(value)])
            assert [texts(worker.drain(1)) for worker in workers] == [[value]] * 2
        assert version in {frame[3] for _, _, frame in links.fetches}

        # No long poll may tell holdfast of the change.
        held, released = threading.Event(), threading.Event()
        stack.callback(released.set)
        wait_at = WAIT_AT - (version < 12)

        def hold(_, frame):
            if number_at(frame, wait_at) >= 500:
                held.set()
                released.wait()
            return frame

        links.change = hold
        assert held.wait(60)
        kafka.delete_topic(topic)
        kafka.create_topic(topic, assignment=[[node]], config={"min.insync.replicas": 1})
        late.send(record(f"new {number}") for number in range(3))
        worker = late.worker()
        with worker.connection:
            taken = keep_working(worker, lambda taken: len(taken) >= 3)
        assert texts(taken) == ["new 0", "new 1", "new 2"]


@pytest.fixture(scope="module")
def optimised():
    """Only that build has the C library's allocator."""
    run([ROOT / "scripts" / "build", "holdfast"], timeout=1500)
    return ROOT / "build" / "holdfast"


@pytest.mark.timeout(1800)
def test_memory_goes_back_after_a_drain(kafka, start_holdfast, optimised):
    holdfast = start_holdfast(kafka, CONFIG, binary=optimised)
    first, count = Queue(kafka, holdfast), 150
    first.send(record(f"{number:{number * 7919 % 900_000}}") for number in range(count))
    queues = [Queue(kafka, holdfast, topic=first.topic) for _ in range(20)]
    idle_bytes = resident_bytes(holdfast)
    with ExitStack() as stack:
        workers = join_all(stack, queues)
        threads = stack.enter_context(ThreadPoolExecutor(len(workers)))
        assert all(len(taken) == count for taken in threads.map(lambda w: w.drain(count), workers))
    assert resident_bytes(holdfast, peak=True) > idle_bytes + SPARE_BYTES
    wait_until(lambda: resident_bytes(holdfast) < idle_bytes + SPARE_BYTES, "memory to go back")


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("is_optimised", [False, True], ids=["sanitized", "optimised"])
@pytest.mark.parametrize(
    ("count", "batches", "inflated_mib", "limits_mib"),
    [
        (12, 1, 33, (64, 256)),
        pytest.param(40, 8, 33, (512, 1024), marks=pytest.mark.campaign),
    ],
)
def test_memory_stays_within_the_limits_whatever_the_compression(
    kafka, start_holdfast, optimised, is_optimised, count, batches, inflated_mib, limits_mib
):
    """Each queue has its own topic, so that they have no batch to share."""
    config = {
        **CONFIG,
        "limits": {"memory": f"{limits_mib[0]}MiB", "frame": "8MiB"},
        "queue_limits": {"memory": f"{limits_mib[1]}MiB"},
    }
    holdfast = start_holdfast(
        kafka, config, env=MEASURABLE, binary=optimised if is_optimised else None
    )
    nodes = list(kafka.brokers())
    queues = [
        Queue(kafka, holdfast, topic=topic_on(kafka, [nodes[index % len(nodes)]]))
        for index in range(count)
    ]
    in_batch = inflated_mib * 16
    large = {"batch.size": 100 * MIB, "message.max.bytes": 100 * MIB, "linger.ms": 60_000}
    producer = Producer({**kafka.client_config(), **large, "compression.type": "zstd"})
    for queue in queues:
        producer.list_topics(queue.topic, 60)
        for number in range(batches * in_batch):
            producer.produce(queue.topic, b"%d" % number + bytes(MIB // 16), partition=0)
            if number % in_batch == in_batch - 1:
                assert producer.flush(60) == 0

    def numbers(deliveries):
        return [int(delivery.value.rstrip(b"\0")) for delivery in deliveries]

    def check_memory():
        peak_mib = resident_bytes(holdfast, peak=True) // MIB
        print(f"at most {peak_mib} MiB were resident")
        assert peak_mib <= sum(limits_mib)

    with ExitStack() as stack:
        for worker in join_all(stack, queues):
            assert numbers(worker.take(1))[0] == 0
        check_memory()
    holdfast.restart()
    for queue in queues:
        wait_until(lambda q=queue: q.show().get("state") == "up", "the queue to be loaded")
    with ExitStack() as stack:
        first, *others = join_all(stack, queues)
        for worker in others:
            worker.take(1)
        assert sorted(numbers(first.drain(batches * in_batch))) == [*range(batches * in_batch)]
    check_memory()
