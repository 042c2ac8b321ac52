"""Each share consumer behaves alike with holdfast and with Kafka's own share groups.

Where they differ on purpose, a test says so with `is_kafka`, and so does docs/share-groups.md.
"""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace

import pytest

from integration.clients import on_cluster
from integration.clients.catalog import CLIENTS, CODECS
from integration.clients.driver import ClientError, Consumer, Driver, Producer, Record
from integration.clients.scenarios import awkward_records, name, texts
from integration.clients.tracing import Traced, holdfast_addresses
from integration.harness import Cluster, Holdfast, kafka_tool, run_kafka_tool, wait_until
from integration.harness.sidecar import sidecar_of_an_owner
from integration.queues.queue_under_test import orders

# With no back-off, whatever is to come again comes before any later record, as in Kafka.
CONFIG = {"queue_defaults": {"backoff": {"first": "0"}}}
SHARE_CLIENTS = [client.name for client in CLIENTS.values() if client.has("share")]


@dataclass(frozen=True)
class Site:
    cluster: Cluster
    topics: on_cluster.Topics
    holdfast: Holdfast | None

    @property
    def is_kafka(self):
        return self.holdfast is None

    @property
    def bootstrap(self):
        return (self.holdfast or self.cluster).bootstrap

    def new_group(self):
        group = name()
        if self.is_kafka:
            self.cluster.share_from_start(group)
        return group


@pytest.fixture(
    scope="module",
    params=[
        "holdfast-on-4.4",
        *(
            pytest.param(where, marks=pytest.mark.campaign)
            for where in ("holdfast-on-3.9", "kafka-4.4", "fleet-on-4.4")
        ),
    ],
)
def site(request, module_kafka, module_holdfast, tmp_path_factory):
    stack = ExitStack()
    if request.param == "fleet-on-4.4":
        cluster = request.getfixturevalue("kafka")
        config, folder = CONFIG | {"share": "serve"}, tmp_path_factory.mktemp("redis")
        holdfast = stack.enter_context(
            sidecar_of_an_owner(cluster, config, module_holdfast, folder)
        )
    elif request.param == "holdfast-on-3.9":
        cluster = module_kafka(version="3.9.1")
        holdfast = module_holdfast(cluster, CONFIG)
    else:
        cluster = request.getfixturevalue("kafka")
        is_served = request.param == "holdfast-on-4.4"
        holdfast = module_holdfast(cluster, CONFIG | {"share": "serve"}) if is_served else None
    with stack, on_cluster.Topics(cluster) as topics:
        yield Site(cluster, topics, holdfast)


@pytest.fixture(scope="module")
def running(site, tmp_path_factory):
    """One process for each client, which all of its tests share."""
    with ExitStack() as stack:
        yield {
            client: stack.enter_context(
                Driver(CLIENTS[client], site.bootstrap, tmp_path_factory.mktemp(client))
            )
            for client in SHARE_CLIENTS
        }


@dataclass(frozen=True)
class Queue:
    site: Site
    driver: Driver
    group: str
    topic: str = ""

    def on(self, **options):
        return replace(self, topic=self.site.topics.create(name(), **options))

    def add(self, *values, partition=0):
        self.site.cluster.produce(self.topic, [value.encode() for value in values], partition)

    def worker(self):
        return Consumer(self.driver, self.group, self.topic, protocol="share")

    def left_over(self, worker):
        """What comes ahead of a new record."""
        self.add("the end")
        return [text for text in texts(work_until(worker, "the end")) if text != "the end"]


@pytest.fixture(params=SHARE_CLIENTS)
def queue(request, site, running):
    driver = running[request.param]
    yield Queue(site, driver, site.new_group())
    if site.holdfast:
        assert driver.dialled() <= holdfast_addresses(site.holdfast, site.cluster)


def settle_some(worker, verdict=lambda _: "accept"):
    polled = worker.poll()
    if polled:
        worker.acknowledge([verdict(received) for received in polled])
    return polled


def work_until(worker, *wanted, step=settle_some):
    done = []

    def finished():
        done.extend(step(worker))
        return set(wanted) <= set(texts(done))

    wait_until(finished, f"{len(wanted)} records", interval=0)
    return done


def test_three_workers_get_each_record_once(queue):
    queue = queue.on(partitions=3)
    jobs = [f"job {number}" for number in range(3000)]
    for partition in range(3):
        queue.add(*jobs[partition::3], partition=partition)
    done = []
    with ExitStack() as stack, ThreadPoolExecutor() as threads:
        team = [stack.enter_context(queue.worker()) for _ in range(3)]

        def drained():
            for polled in threads.map(settle_some, team):
                done.extend(polled)
            return len(done) >= len(jobs)

        wait_until(drained, "the queue to drain", interval=0)
    found = {(item.record.partition, item.offset): item.record.value for item in done}
    assert found == {(number % 3, number // 3): job for number, job in enumerate(jobs)}
    assert len(done) == len(jobs)


def test_accept_reject_and_release_up_to_the_limit(queue):
    queue, seen = queue.on(), []
    queue.add("accept", "reject", "release")
    with queue.worker() as worker:

        def exhausted():
            seen.extend(settle_some(worker, lambda received: received.record.value))
            return len(seen) >= 7

        wait_until(exhausted, "five deliveries", interval=0)
        assert queue.left_over(worker) == []
    expected = [("accept", 1), ("reject", 1), *(("release", count) for count in range(1, 6))]
    assert [(received.record.value, received.deliveries) for received in seen] == expected

    cluster, dead = queue.site.cluster, f"{queue.topic}.dlq"
    if queue.site.is_kafka:
        assert not cluster.partitions(dead)
    else:
        queue.site.topics.names.append(dead)
        wait_until(
            lambda: (
                cluster.partitions(dead)
                and on_cluster.values(cluster, dead) == ["reject", "release"]
            ),
            "the dead letters",
        )


def test_closing_gives_back_what_was_not_acknowledged(queue):
    queue = queue.on()
    with queue.worker() as worker:
        queue.add("done")
        work_until(worker, "done")
        queue.add("not done")
        worker.take(1)
    with queue.worker() as heir:
        again = work_until(heir, "not done")
    assert [(received.record.value, received.deliveries) for received in again] == [("not done", 2)]


def test_every_compression_and_transactions(queue, running):
    queue, expected = queue.on(), []
    for codec in CODECS:
        with Producer(running["librdkafka"], compression=codec) as producer:
            records = awkward_records(0)[:6]
            expected += zip(producer.send(queue.topic, records), records, strict=True)
    with Producer(running["librdkafka"], transactional_id=name()) as producer:
        for ending in ("abort", "commit"):
            producer.begin()
            (offset,) = producer.send(queue.topic, [Record(ending)])
            getattr(producer, ending)()
            if ending == "commit" or queue.site.is_kafka:
                expected.append((offset, Record(ending)))
    with queue.worker() as worker:
        done = work_until(worker, "commit")
        assert queue.left_over(worker) == []
    assert [(received.offset, received.record) for received in done] == expected


def test_large_batches_that_are_delivered_in_parts_and_with_retries(queue, running):
    queue, values = queue.on(), orders(600 * len(CODECS))
    for i, codec in enumerate(CODECS):
        with Producer(running["librdkafka"], compression=codec) as producer:
            producer.send(queue.topic, [Record(v) for v in values[600 * i : 600 * (i + 1)]])

    def verdict(received):
        return "release" if received.offset % 97 == 0 and received.deliveries == 1 else "accept"

    done = []
    with queue.worker() as worker:

        def finished():
            done.extend(r for r in settle_some(worker, verdict) if verdict(r) == "accept")
            return len(done) >= len(values)

        wait_until(finished, "the records", interval=0)
        assert queue.left_over(worker) == []
    assert sorted((r.offset, r.record.value) for r in done) == list(enumerate(values))


@pytest.mark.campaign
def test_compacted_gaps(queue, running):
    config = {"cleanup.policy": "compact", "segment.ms": 1, "min.cleanable.dirty.ratio": 0}
    queue, cluster = queue.on(config=config), queue.site.cluster
    with Producer(running["librdkafka"]) as producer:
        producer.send(queue.topic, [Record(str(n), key=str(n % 3 and n)) for n in range(10)])

        def compacted():
            producer.send(queue.topic, [Record("roll", key=name())])
            return "0" not in on_cluster.values(cluster, queue.topic)

        wait_until(compacted, "compaction", timeout=120, interval=1)
        producer.send(queue.topic, [Record("last", key="last")])
    cluster.share_from_start(queue.group)
    with queue.worker() as worker:
        done = work_until(worker, "last")
    kept = [received for received in done if received.offset < 10]
    assert [(item.offset, item.record.value) for item in kept] == [
        (offset, str(offset)) for offset in (1, 2, 4, 5, 7, 8, 9)
    ]
    assert {received.deliveries for received in done} == {1}


@pytest.mark.campaign
def test_a_killed_workers_records_go_to_another(queue, tmp_path):
    queue = queue.on(partitions=3)
    jobs = [f"job {number}" for number in range(6000)]
    for partition in range(3):
        queue.add(*jobs[partition::3], partition=partition)
    with Driver(queue.driver.client, queue.site.bootstrap, tmp_path) as doomed:
        held = set(texts(replace(queue, driver=doomed).worker().take(1)))
    with queue.worker() as heir:
        done = work_until(heir, *jobs)
    assert len(done) == len(jobs)
    assert {received.deliveries for received in done if received.record.value in held} == {2}


@pytest.mark.campaign
@pytest.mark.parametrize("client", SHARE_CLIENTS)
def test_a_worker_outlives_holdfast(kafka, start_holdfast, tmp_path, client):
    holdfast = start_holdfast(kafka, CONFIG | {"share": "serve"})

    def carry_on(worker):
        """An application tries again when a poll or an acknowledgement fails."""
        with suppress(ClientError):
            return settle_some(worker)
        return []

    with (
        on_cluster.Topics(kafka) as topics,
        Driver(CLIENTS[client], holdfast.bootstrap, tmp_path) as own,
    ):
        queue = Queue(Site(kafka, topics, holdfast), own, name()).on()
        with queue.worker() as worker:
            queue.add("done")
            work_until(worker, "done")
            queue.add("in doubt")
            worker.take(1)
            holdfast.restart(kill=True)
            with suppress(ClientError):
                worker.acknowledge(["release"])
            queue.add("later")
            assert "done" not in texts(work_until(worker, "in doubt", "later", step=carry_on))


@pytest.mark.campaign
def test_javas_consumer_renews_a_lease(kafka, start_holdfast, tmp_path):
    group = name()
    holdfast = start_holdfast(kafka, CONFIG | {"queues": [{"group": group, "lease": "5s"}]})
    with (
        on_cluster.Topics(kafka) as topics,
        Driver(CLIENTS["java"], holdfast.bootstrap, tmp_path) as own,
    ):
        queue = Queue(Site(kafka, topics, holdfast), own, group).on()
        queue.add("long job")
        with queue.worker() as worker:
            worker.take(1)
            end = time.monotonic() + 12
            while time.monotonic() < end:
                worker.acknowledge(["renew"])
                assert [received.deliveries for received in worker.take(1)] == [1]
                time.sleep(0.2)
            worker.acknowledge(["accept"])
            assert queue.left_over(worker) == []


@pytest.mark.campaign
def test_a_cluster_that_has_share_groups_switched_off(disposable_kafka, start_holdfast, tmp_path):
    cluster = disposable_kafka()
    switch_off = ("disable", "--feature", "share.version")
    run_kafka_tool("features", "--bootstrap-server", cluster.bootstrap, *switch_off)
    holdfast = start_holdfast(cluster, CONFIG)
    for client in SHARE_CLIENTS:
        with Driver(CLIENTS[client], holdfast.bootstrap, tmp_path / client) as driver:
            queue = Queue(Site(cluster, on_cluster.Topics(cluster), holdfast), driver, name()).on()
            queue.add("job")
            with queue.worker() as worker:
                assert queue.left_over(worker) == ["job"]


@pytest.mark.campaign
def test_kafkas_own_tools(site, tmp_path):
    group, topic = site.new_group(), site.topics.create(name())
    site.cluster.produce(topic, [b"first", b"second", b"third"])

    def tool(tool_name, *arguments):
        command = kafka_tool(tool_name, "--bootstrap-server", site.bootstrap, *arguments)
        with Traced(command, tmp_path / name()) as program:
            return program.finish("")

    def consume(count, *properties):
        words = ["--topic", topic, "--group", group, "--max-messages", count]
        words += [word for setting in properties for word in ("--command-property", setting)]
        return tool("console-share-consumer", *words).split()

    def groups(*arguments):
        return tool("share-groups", "--group", group, *arguments)

    assert consume(3) == ["first", "second", "third"]
    assert group in tool("share-groups", "--list").split()
    assert "Empty" in groups("--describe", "--state")
    groups("--reset-offsets", "--topic", topic, "--to-earliest", "--execute")
    row = next(line.split() for line in groups("--describe").splitlines() if topic in line)
    assert (row[2], row[-2], row[-1]) == (
        "0",
        "0",
        "3",
    ) or site.is_kafka  # whose lag may be unknown
    strict = ("share.acquire.mode=record_limit", "max.poll.records=1")
    assert consume(3, *strict) == ["first", "second", "third"]
    assert "Successful" in groups("--delete-offsets", "--topic", topic)
    groups("--reset-offsets", "--topic", topic, "--to-latest", "--execute")
    assert "was successful" in groups("--delete")
    assert group not in tool("share-groups", "--list").split()
