"""A share consumer keeps a long job while it lives, and loses it soon after it has died."""

import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from integration.harness import java_command, unique, wait_until
from integration.harness.errors import INVALID_RECORD_STATE
from integration.queues.queue_under_test import Queue
from integration.queues.share.share_requests import (
    ACCEPT,
    REJECT,
    Coordinator,
    Session,
    connect,
    each,
)
from integration.queues.workers import numbered

HERE = Path(__file__).parent
CLIENTS = ["java", "librdkafka"]


class StockWorker:
    def __init__(self, client, queue, folder, settings):
        program = (
            java_command(HERE / "ShareWorker.java")
            if client == "java"
            else [sys.executable, "-B", HERE / "share_worker.py"]
        )
        usual = {"bootstrap.servers": queue.holdfast.bootstrap, "group.id": queue.group}
        words = [f"{name}={value}" for name, value in (usual | settings).items()]
        self.output = folder / unique("jobs")
        with self.output.open("w") as output:
            self.process = subprocess.Popen(
                [*map(str, program), queue.topic, *words], stdin=subprocess.DEVNULL, stdout=output
            )

    def jobs(self):
        return [int(line) for line in self.output.read_text().splitlines() if line.isdigit()]

    def kill(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture
def start_worker(tmp_path):
    with ExitStack() as stack:

        def start(client, queue, settings=None):
            worker = StockWorker(client, queue, tmp_path, settings or {})
            stack.callback(worker.kill)
            wait_until(worker.jobs, "the worker's first job")
            return worker

        yield start


@pytest.fixture
def make(kafka, server, new_topic, group):
    return lambda *jobs, at=server: Queue(kafka, at, group, new_topic([b"%d" % j for j in jobs]))


@pytest.mark.parametrize("client", CLIENTS)
def test_a_long_job_leaves_the_backlog_to_others_and_a_kill_frees_it(make, start_worker, client):
    queue = make(600, *[0] * 20)
    worker = start_worker(client, queue)
    with Session(queue.holdfast.bootstrap, queue.group, queue.topic) as idle:
        done = idle.work(19)  # Java may have fetched one more in the background
        assert 0 not in done
        worker.kill()
        assert idle.work(21 - len(done))[0] == 2


@pytest.mark.parametrize("client", [pytest.param("java", marks=pytest.mark.campaign), "librdkafka"])
def test_a_late_accept_counts(make, start_server, start_worker, client):
    queue = make(3, at=start_server(queue_defaults={"lease": "1s"}))
    start_worker(client, queue)
    assert queue.wait_for(accepted=1, ready=0, retrying=0, dead_lettered=0)["failures"] > 0


@pytest.mark.campaign
def test_javas_job_outlasts_its_idle_connection(make, start_worker):
    queue = make(20)
    start_worker("java", queue, {"connections.max.idle.ms": 12000})
    queue.wait_for(accepted=1, deliveries=1, failures=0)


def test_a_stop_is_clean_while_a_session_outlives_its_connection(make, start_server):
    queue = make(600, at=start_server())
    with Coordinator(queue.holdfast.bootstrap, queue.group) as member:
        assert member.beat([queue.topic]) == 0
        with Session(queue.holdfast.bootstrap, queue.group, queue.topic, member=member.member) as s:
            s.take(1)
        queue.wait_for(in_flight=1)
        queue.holdfast.restart()
    with Session(queue.holdfast.bootstrap, queue.group, queue.topic) as heir:
        assert list(heir.take(1)) == [0]
        queue.wait_for(failures=0)


@pytest.mark.campaign
@pytest.mark.parametrize("client", CLIENTS)
def test_a_job_outlasts_the_poll_interval(make, start_worker, client):
    queue = make(55)
    start_worker(client, queue, {"max.poll.interval.ms": 46000})
    queue.wait_for(timeout=90, accepted=1, deliveries=1, failures=0)


@pytest.mark.campaign
@pytest.mark.timeout(900)
def test_a_job_of_eleven_minutes_runs_once_at_the_defaults(kafka, server, new_topic, start_worker):
    queues = [Queue(kafka, server, topic=new_topic([b"660"])) for _ in CLIENTS]
    for client, queue in zip(CLIENTS, queues, strict=True):
        start_worker(client, queue)
    for queue in queues:
        queue.wait_for(timeout=720, accepted=1, deliveries=1, failures=0)


@pytest.mark.campaign
def test_a_silent_consumer_loses_its_job_and_may_yet_accept_it(make, start_worker):
    queue = make(20)
    worker = start_worker("java", queue)
    worker.process.send_signal(signal.SIGSTOP)
    queue.wait_for(timeout=90, in_flight=0, failures=1)
    worker.process.send_signal(signal.SIGCONT)
    queue.wait_for(accepted=1, deliveries=1)


def test_a_late_accept_counts_while_another_has_the_record(make, start_server):
    queue = make(0, 0, at=start_server(queue_defaults={"lease": "2s", "prefetch": 2}))
    where = (queue.holdfast.bootstrap, queue.group, queue.topic)
    with Session(*where) as slow, Session(*where) as heir:
        assert list(slow.take(2)) == [0, 1]
        assert heir.take(1) == {0: 2}
        assert slow.acknowledge([(0, 1, [ACCEPT, REJECT])]) == INVALID_RECORD_STATE
        assert heir.acknowledge(each([0], REJECT)) in (0, INVALID_RECORD_STATE)
        assert heir.work(1) == {1: 2}
    queue.wait_for(accepted=2, dead_lettered=0, dead_letters_unwritten=0, in_flight=0)


def test_a_session_with_records_lasts_as_long_as_its_members_heartbeats(make):
    queue = make(0, 0)
    where = (queue.holdfast.bootstrap, queue.group)
    with (
        Coordinator(*where) as member,
        Session(*where, queue.topic, member=member.member) as session,
        Session(*where, queue.topic) as heir,
    ):
        assert member.beat([queue.topic]) == 0
        address = "{}:{}".format(*session.connection.socket.getpeername())
        session.take(1)
        session.connection.close()
        assert heir.work(1) == {1: 1}
        session.connection = connect(address)
        assert session.acknowledge(each([0])) == 0

        queue.kafka.produce(queue.topic, [b"0"], partition=0)
        session.take(1)
        session.connection.close()
        member.connection.close()
        assert heir.take(1) == {2: 2}


def test_a_quick_consumer_soon_gets_whole_batches_unless_prefetch_is_set(
    start_server, new_topic, group
):
    server = start_server(queues=[{"group": group, "prefetch": 3}])
    topic = new_topic(numbered(100))
    with Session(server.bootstrap, unique("g"), topic) as session:
        first = wait_until(lambda: session.fetch().deliveries)
        assert list(first) == [0]
        assert len(session.fetch(acks=each([0]), wait_ms=5000).deliveries) > 1
    with Session(server.bootstrap, group, topic) as session:
        session.take(3)
        assert session.fetch().deliveries == {}
        assert list(session.fetch(acks=each([0]), wait_ms=5000).deliveries) == [3]
