"""Every client's ordinary consumer is a correct queue worker, under each group protocol it has."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace

import pytest

from integration.clients import on_cluster
from integration.clients.catalog import CLIENTS
from integration.clients.driver import ClientError, Consumer, Driver, Producer, Record
from integration.clients.scenarios import awkward_records, name, texts
from integration.clients.tracing import holdfast_addresses
from integration.harness import Cluster, Holdfast, wait_until
from integration.harness.sidecar import sidecar_of_an_owner
from integration.queues.queue_under_test import Queue as QueueUnderTest
from integration.queues.queue_under_test import orders

pytestmark = pytest.mark.long

# With no back-off, whatever is to come again comes before any later record.
CONFIG = {"queue_defaults": {"backoff": {"first": "0"}}}
PROTOCOLS = ("classic", "consumer")


def workers(needs="none", protocols=PROTOCOLS):
    """Runs a test with each client and protocol that has a feature."""
    kinds = [
        pytest.param(client.name, protocol, id=f"{client.name}-{protocol}")
        for client in CLIENTS.values()
        for protocol in protocols
        if client.has(protocol) and client.has(needs)
    ]
    return pytest.mark.parametrize(("driver", "protocol"), kinds, indirect=["driver"])


def header(received, key):
    return dict(received.record.headers)[f"holdfast-{key}"]


@dataclass(frozen=True)
class Queue:
    driver: Driver
    protocol: str
    cluster: Cluster
    holdfast: Holdfast
    topic: str
    group: str

    def add(self, *values):
        self.cluster.produce(self.topic, [value.encode() for value in values])

    def worker(self, *also, **options):
        names = [f"{topic}.queue" for topic in (self.topic, *also)]
        return Consumer(self.driver, self.group, *names, protocol=self.protocol, **options)

    def left_over(self):
        """What a new worker is given ahead of a new record."""
        self.add("the end")
        with self.worker() as worker:
            return [text for text in texts(work_until(worker, "the end")) if text != "the end"]


def accept_some(worker):
    polled = worker.poll()
    for last in {received.topic: received for received in polled}.values():
        worker.commit(last)
    return polled


def work_until(worker, *wanted, step=accept_some):
    done = []

    def finished():
        done.extend(step(worker))
        return set(wanted) <= set(texts(done))

    try:
        wait_until(finished, "the records", interval=0)
    except AssertionError as error:
        error.add_note(f"missing {set(wanted) - set(texts(done))}\n{worker.driver.log_tail()}")
        raise
    return done


def jobs(count):
    return [f"job {number}" for number in range(count)]


@pytest.fixture(scope="module")
def topics(kafka):
    with on_cluster.Topics(kafka) as made:
        yield made


@pytest.fixture(scope="module", params=["alone", pytest.param("fleet", marks=pytest.mark.campaign)])
def relay(request, kafka, topics, module_holdfast, tmp_path_factory):
    if request.param == "alone":
        yield module_holdfast(kafka, CONFIG)
        return
    folder = tmp_path_factory.mktemp("redis")
    with sidecar_of_an_owner(kafka, CONFIG, module_holdfast, folder) as sidecar:
        yield sidecar


@pytest.fixture(scope="module")
def running(relay, tmp_path_factory):
    """One process for each client, which all of its tests share."""
    with ExitStack() as stack:
        drivers = {}

        def find(client):
            if client not in drivers:
                started = Driver(CLIENTS[client], relay.bootstrap, tmp_path_factory.mktemp(client))
                drivers[client] = stack.enter_context(started)
            return drivers[client]

        yield find


@pytest.fixture
def driver(request, running):
    return running(request.param)


@pytest.fixture
def queue(driver, protocol, kafka, relay, topics):
    queue = Queue(driver, protocol, kafka, relay, topics.create(name()), name())
    yield queue
    assert driver.dialled() <= holdfast_addresses(relay, kafka)
    assert not kafka.partitions(f"{queue.topic}.queue"), "the queue's name became a real topic"


@workers()
def test_three_workers_share_one_partition(queue):
    queue.add(*jobs(60))
    with ExitStack() as stack, ThreadPoolExecutor() as threads:
        team = [stack.enter_context(queue.worker()) for _ in range(3)]
        # Each holds records while the others do, which a consumer group would not allow.
        done = []
        for worker, held in zip(team, list(threads.map(lambda w: w.take(1), team)), strict=True):
            worker.commit(held[-1])
            done += held

        def drained():
            for polled in threads.map(accept_some, team):
                done.extend(polled)
            return len(done) >= 60

        wait_until(drained, "the queue to drain", interval=0)
    assert sorted(texts(done)) == sorted(jobs(60))
    assert queue.left_over() == []


@workers()
def test_records_arrive_whole_and_say_where_they_are_from(queue):
    records = awkward_records(0)[:5]
    with Producer(queue.driver, compression="gzip") as producer:
        producer.send(queue.topic, records)
    with queue.worker() as worker:
        done = work_until(worker, *(record.value for record in records))
    for offset, (received, record) in enumerate(zip(done, records, strict=True)):
        origin = {"partition": 0, "offset": offset, "deliveries": 1}
        added = {f"holdfast-{key}": str(value) for key, value in origin.items()}
        assert (received.record.key, received.record.value) == (record.key, record.value)
        assert dict(received.record.headers) == dict(record.headers) | added


@workers(protocols=["classic"])
def test_a_compressed_topic_arrives_compressed_in_a_codec_that_the_client_has(queue):
    values = orders(800)
    filler = QueueUnderTest(queue.cluster, queue.holdfast, topic=queue.topic)
    for i, codec in enumerate(("gzip", "snappy", "lz4", "zstd")):
        filler.send(({"value": v} for v in values[200 * i : 200 * (i + 1)]), compression_type=codec)

    def sent():
        return queue.holdfast.metric("holdfast_relayed_bytes_total", direction="to_client")

    with queue.worker() as worker:
        done = work_until(worker, values[0])
        before = sent()
        done += work_until(worker, values[-1])
        assert texts(done) == values
        assert 0 < sent() - before < sum(map(len, values)) / 2


@workers()
def test_leaving_gives_back_what_was_not_committed(queue):
    queue.add("done", "not done")
    with queue.worker() as worker:
        worker.commit(worker.take(2)[0])
    assert queue.left_over() == ["not done"]


@workers("commit-metadata")
def test_release_renew_and_reject(queue, topics):
    queue.add("hard")
    with queue.worker() as worker:
        (first,) = worker.take(1)
        worker.commit(first, "holdfast:release")
        (second,) = worker.take(1)
        worker.commit(second, "holdfast:renew")
        worker.commit(second, "holdfast:reject")
    assert [header(received, "deliveries") for received in (first, second)] == ["1", "2"]
    dead = f"{queue.topic}.dlq"
    topics.names.append(dead)
    letters = wait_until(
        lambda: queue.cluster.partitions(dead) and on_cluster.values(queue.cluster, dead), dead
    )
    assert letters == ["hard"]
    assert queue.left_over() == []


@pytest.mark.campaign
@workers("commit-metadata")
def test_finishing_out_of_order(queue):
    queue.add("slow", "quick")
    with queue.worker() as worker:
        _, quick = worker.take(2)
        worker.commit(quick, f"holdfast:accept={quick.offset}")
    assert queue.left_over() == ["slow"]


@pytest.mark.campaign
@workers("commit-metadata")
def test_a_misspelt_verb_accepts_nothing(queue):
    queue.add("failed")
    with queue.worker() as worker:
        (failed,) = worker.take(1)
        with pytest.raises(ClientError):
            worker.commit(failed, "holdfast:relaese")
    assert queue.left_over() == ["failed"]


@pytest.mark.campaign
@workers()
def test_auto_commit_drains_a_queue(queue):
    queue.add(*jobs(200))
    with queue.worker(auto_commit=True) as worker:
        done = work_until(worker, *jobs(200), step=Consumer.poll)
        done += worker.poll()  # franz-go commits a batch only once the next is asked for
    assert texts(done) == jobs(200)
    assert queue.left_over() == []


@pytest.mark.campaign
@workers()
def test_one_subscription_takes_two_queues(queue, topics):
    other = replace(queue, topic=topics.create(name(), partitions=2))
    queue.add("here 1", "here 2", "here 3")
    other.add("there 1", "there 2", "there 3")
    expected = [f"{place} {number}" for place in ("here", "there") for number in (1, 2, 3)]
    with queue.worker(other.topic) as worker:
        assert sorted(texts(work_until(worker, *expected))) == expected
    assert queue.left_over() == other.left_over() == []


@pytest.mark.campaign
@workers("static-members")
def test_a_static_member_comes_back_to_its_work(queue):
    queue.add("done", "not done")
    with queue.worker(instance_id="pod-0") as worker:
        worker.commit(worker.take(2)[0])
    with queue.worker(instance_id="pod-0") as worker:
        assert texts(work_until(worker, "not done")) == ["not done"]


@pytest.mark.campaign
@workers()
def test_a_killed_workers_records_go_to_another(queue, tmp_path):
    queue.add("done", "not done")
    with Driver(queue.driver.client, queue.holdfast.bootstrap, tmp_path) as doomed:
        worker = replace(queue, driver=doomed).worker()
        worker.commit(worker.take(2)[0])
    # The auto-commit of these may cover a job that is still running.
    in_doubt = queue.driver.client.name in (
        "librdkafka",
        "librdkafka-debian",
        "aiokafka",
        "kafka-go",
    )
    expected = ["done", "not done"] if in_doubt else ["not done"]
    with queue.worker() as heir:
        assert sorted(texts(work_until(heir, *expected))) == expected
    assert queue.left_over() == []


@pytest.mark.campaign
@workers()
def test_a_worker_outlives_holdfast(queue, start_holdfast, tmp_path):
    holdfast = start_holdfast(queue.cluster, CONFIG)
    queue.add("done", "in doubt")

    def carry_on(worker):
        """An application tries again when a poll or a commit fails."""
        with suppress(ClientError):
            return accept_some(worker)
        return []

    with Driver(queue.driver.client, holdfast.bootstrap, tmp_path) as driver:
        own = replace(queue, driver=driver, holdfast=holdfast)
        with own.worker() as worker:
            worker.commit(worker.take(2)[0])
            holdfast.restart(kill=True)
            queue.add("later")
            done = work_until(worker, "in doubt", "later", step=carry_on)
        assert "done" not in texts(done)
        assert own.left_over() == []


@pytest.mark.campaign
@workers(protocols=["classic"])
def test_producing_to_a_queues_name_fails(queue):
    with Producer(queue.driver, acks=1) as producer, pytest.raises(ClientError):
        producer.send(f"{queue.topic}.queue", [Record("misdirected")])
    assert on_cluster.values(queue.cluster, queue.topic) == []


@pytest.mark.campaign
@workers()
def test_mixing_a_queue_with_a_topic_is_refused(queue, topics):
    queue.add("job")
    mixed = (f"{queue.topic}.queue", topics.create(name()))
    with ExitStack() as stack:
        received = []

        def refused():
            received.extend(worker.poll())
            return queue.holdfast.logs(queue.group)

        # Some clients raise the error, and others log it and ask again.
        with suppress(ClientError):
            worker = Consumer(queue.driver, queue.group, *mixed, protocol=queue.protocol)
            stack.enter_context(worker)
            wait_until(refused, "a refusal", interval=0)
    assert not received
    assert queue.holdfast.wait_for_log(queue.group)
    assert queue.left_over() == ["job"]
