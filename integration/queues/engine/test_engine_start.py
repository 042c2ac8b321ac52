"""Where a new queue begins, and what becomes of one that nobody uses any more."""

import re
import shlex
import shutil
from contextlib import suppress

import pytest
from confluent_kafka import KafkaError, KafkaException, TopicPartition

from integration.harness import run_holdfast, unique, wait_until
from integration.harness.errors import INVALID_REQUEST
from integration.harness.observe import thread_names
from integration.harness.sidecar import sidecar_of_an_owner
from integration.queues.queue_under_test import Queue, aged, record, texts
from integration.queues.share.share_requests import Coordinator, Session
from integration.queues.workers import Worker

FROM_END, FROM_YESTERDAY = unique("g"), unique("g")
CONFIG = {
    "share": "serve",
    "queues": [{"group": FROM_END, "start": "latest"}, {"group": FROM_YESTERDAY, "start": "24h"}],
    "queue_limits": {"abandon_after": "2s"},
}


@pytest.fixture(scope="module", params=["alone", pytest.param("fleet", marks=pytest.mark.campaign)])
def server(request, kafka, module_holdfast, tmp_path_factory):
    if request.param == "alone":
        yield module_holdfast(kafka, CONFIG)
        return
    folder = tmp_path_factory.mktemp("redis")
    with sidecar_of_an_owner(kafka, CONFIG, module_holdfast, folder) as sidecar:
        yield sidecar


def with_history(kafka, holdfast, group=None):
    queue = Queue(kafka, holdfast, group)
    queue.send([aged("old", days=3), aged("recent", days=0.5)])
    return queue


def notes(holdfast, queue):
    """As a user finds them: in a fleet, `status` may point to `queue list`."""
    text = holdfast.cli("status").stdout
    if re.search(r"^NOTE .*: holdfast queue list$", text, re.M):
        text += holdfast.cli("queue", "list").stdout
    return [line for line in text.splitlines() if line.startswith("NOTE") and queue.topic in line]


def test_status_says_how_to_replay_what_a_default_worker_skipped(kafka, server):
    queue = with_history(kafka, server, unique("-it's $HOME"))
    with Worker(server.bootstrap, queue.group, queue.topic) as worker:
        (note,) = wait_until(lambda: worker.poll() or notes(server, queue), "a note")
        assert "2 older records" in note
        queue.send([record("new")])
        assert worker.take().value() == b"new"

    program, *words = shlex.split(note[note.index("holdfast queue") :])
    assert program == "holdfast"
    environment = {"HOLDFAST_ADMIN": server.admin, "HOLDFAST_STATE_DIR": str(server.state_dir)}
    run_holdfast(*words, env=environment)
    with queue.worker() as worker:
        assert texts(worker.drain(3)) == ["old", "recent", "new"]
    wait_until(lambda: not notes(server, queue), "the note to go")


def test_the_setting_decides_whatever_the_worker_wants(kafka, server):
    young = Queue(kafka, server, FROM_END)
    young.send([record("young")])
    old = with_history(kafka, server, FROM_YESTERDAY)
    for queue, wanted in (young, ["new"]), (old, ["recent", "new"]):
        with queue.worker() as worker:
            queue.wait_for(skipped=1)
            queue.send([record("new")])
            assert texts(worker.drain(len(wanted))) == wanted


def test_a_young_topic_that_has_lost_records_counts_as_old(kafka, server):
    queue = Queue(kafka, server, partitions=2)
    queue.send({"value": "early", "partition": partition} for partition in (0, 0, 0, 1))
    (future,) = kafka.admin.delete_records([TopicPartition(queue.topic, 0, 1)]).values()
    future.result()
    with Worker(server.bootstrap, queue.group, queue.topic) as worker:
        wait_until(lambda: worker.poll() or queue.show().get("skipped"), "the queue to begin")
        queue.send([record("new")])
        assert (worker.take().value(), queue.show()["skipped"]) == (b"new", 3)


def test_listing_a_lanes_offsets_decides_nothing(kafka, server):
    queue = with_history(kafka, server)
    with queue.worker() as worker:
        wait_until(lambda: worker.committed() == -1, "the queue to ask")
        worker.list_offset(-1)
        worker.position = worker.list_offset(-2)
        worker.list_offset(-1)
        assert texts(worker.drain(2)) == ["old", "recent"]


@pytest.mark.parametrize(
    ("reset", "offsets"), [("earliest", [0, 1, 2]), ("by_duration:PT24H", [1, 2])]
)
def test_a_share_groups_own_setting_decides(kafka, server, reset, offsets):
    queue = with_history(kafka, server)
    kafka.share_from_start(queue.group, reset)
    queue.send([record("new")])
    with Session(server.bootstrap, queue.group, queue.topic) as session:
        assert list(session.work(len(offsets))) == offsets
    assert queue.show()["skipped"] == offsets[0]


def test_a_lost_store_skips_nothing_that_came_since_the_start(kafka, start_holdfast):
    holdfast = start_holdfast(kafka, CONFIG)
    queue = with_history(kafka, holdfast, FROM_END)
    with queue.worker() as worker:
        queue.wait_for(skipped=2)
        assert worker.leave() == 0
    queue.wait_for(state="abandoned")
    holdfast.stop()
    shutil.rmtree(holdfast.state_dir)
    queue.send([aged("meanwhile", days=2)])
    holdfast.start()
    with Worker(holdfast.bootstrap, queue.group, queue.topic) as worker:
        assert worker.take().value() == b"meanwhile"


def test_an_abandoned_queue_follows_its_backlog_and_goes_on_where_it_was(kafka, server):
    queue, doomed = Queue(kafka, server), Queue(kafka, server)
    for one in queue, doomed:
        one.send([record("done")])
        with one.worker() as worker:
            worker.drain(1)
            assert worker.leave() == 0
    for one in queue, doomed:
        one.wait_for(state="abandoned", memory_bytes=0, accepted=1)
    queue.send([record("waiting")])
    kafka.delete_topic(doomed.topic)
    queue.wait_for(state="abandoned", ready=1, warnings=[])
    doomed.wait_for(state="retired", ready=0, warnings=[])
    wait_until(lambda: server.api("status")["queues"]["abandoned"] >= 2, "the status")
    with queue.worker() as worker:
        assert texts(worker.drain(1)) == ["waiting"]
        queue.wait_for(state="up", accepted=2)


def reader_threads(holdfast):
    return [name for name in thread_names(holdfast) if name in ("queue-fetch", "queue-poll")]


def test_a_queue_without_workers_gives_up_its_place_and_its_threads(kafka, start_holdfast):
    holdfast = start_holdfast(kafka, {"queue_limits": {"count": 1}})
    first = Queue(kafka, holdfast)
    second = with_history(kafka, holdfast)
    first.send([record("job")])
    with first.worker() as worker:
        worker.drain(1)
        assert worker.leave() == 0
    # It joins before its queue can look at the topic, so it is asked where to start only later.
    config = {"auto.offset.reset": "earliest"}
    with Worker(holdfast.bootstrap, second.group, second.topic, config=config) as worker:

        def poll():
            with suppress(KafkaException):  # on a slow machine, the wait is long enough for one
                return worker.poll()

        for wanted in b"old", b"recent":
            job = wait_until(poll, "a job", interval=0)
            assert job.value() == wanted
            worker.settle(job)
        first.wait_for(state="abandoned", accepted=1)
        assert (first.metric("up"), first.metric("ready_records")) == (1, 0)
        with first.worker() as refused:
            first.warning("too many queues")
            assert refused.leave() == 0
        assert reader_threads(holdfast)
    holdfast.reload({"queue_limits": {"count": 1, "abandon_after": "1s"}})
    wait_until(lambda: not reader_threads(holdfast), "the threads to end")
    first.wait_for(state="abandoned", warnings=[])


def error_of(worker):
    def poll():
        try:
            assert worker.poll() is None
        except KafkaException as error:
            return [error.args[0].code()]
        return None

    return wait_until(poll, "an error", interval=0, timeout=120)[0]


def test_a_refusal_reaches_the_workers_of_a_sidecar(kafka, start_holdfast, tmp_path):
    config = {"share": "serve", "queue_limits": {"count": 1}}
    with sidecar_of_an_owner(kafka, config, start_holdfast, tmp_path) as sidecar:
        first = Queue(kafka, sidecar)
        group = unique("g")
        with first.worker():
            first.wait_for(state="up")
            with (
                Worker(sidecar.bootstrap, unique("g"), first.topic) as worker,
                Coordinator(sidecar.bootstrap, group) as coordinator,
            ):
                wait_until(lambda: coordinator.beat([first.topic]) == 0, "the member to join")
                with Session(sidecar.bootstrap, group, first.topic, member=coordinator.member) as s:
                    wait_until(lambda: s.fetch().partition_error == KafkaError.UNKNOWN, "an error")
                    wait_until(lambda: coordinator.beat() == INVALID_REQUEST, "the refusal")
                assert error_of(worker) == KafkaError.POLICY_VIOLATION


@pytest.mark.campaign
def test_librdkafka_reports_a_fleet_without_its_store(kafka, redis, start_holdfast):
    queue = Queue(kafka, start_holdfast(kafka, {"store": redis.settings}))
    with Worker(queue.holdfast.bootstrap, queue.group, queue.topic) as worker:
        queue.wait_for(state="up")
        redis.kill()
        assert error_of(worker) == KafkaError.UNKNOWN
        redis.start()
        queue.send([record("job")])

        def poll():
            with suppress(KafkaException):
                return worker.poll()

        assert wait_until(poll, "the job", interval=0).value() == b"job"
