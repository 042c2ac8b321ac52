"""What every client makes of a new queue on an old topic, and of a queue that does not serve.

Each test runs all clients side by side, because most of its time is spent waiting.
"""

import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from threading import Barrier

import pytest

from integration.clients.catalog import CLIENTS
from integration.clients.driver import ClientError, Consumer, Driver
from integration.clients.scenarios import texts
from integration.harness import wait_until
from integration.harness.sidecar import sidecar_of_an_owner
from integration.queues.queue_under_test import Queue, aged, record, store_of

pytestmark = pytest.mark.long

CONFIG = {"share": "serve"}
KINDS = [
    (client.name, protocol)
    for client in CLIENTS.values()
    for protocol in ("classic", "consumer", "share")
    if client.has(protocol)
]
LANES = [kind for kind in KINDS if kind[1] != "share"]
WITH_NONE = [kind for kind in LANES if kind[0] not in ("sarama", "kafka-go", "kafkajs")]


@pytest.fixture(scope="module", params=["alone", pytest.param("fleet", marks=pytest.mark.campaign)])
def relay(request, kafka, module_holdfast, tmp_path_factory):
    if request.param == "alone":
        yield module_holdfast(kafka, CONFIG)
        return
    folder = tmp_path_factory.mktemp("redis")
    with sidecar_of_an_owner(kafka, CONFIG, module_holdfast, folder) as sidecar:
        yield sidecar


@pytest.fixture(scope="module")
def drivers(relay, tmp_path_factory):
    with ExitStack() as stack:
        yield {
            name: stack.enter_context(
                Driver(client, relay.bootstrap, tmp_path_factory.mktemp(name))
            )
            for name, client in CLIENTS.items()
        }


@pytest.fixture
def with_each(kafka, relay, drivers):
    """Runs `scenario(queue, open_worker, kind)` for each kind of worker, on queues of one topic."""

    def run(kinds, topic, scenario):
        def one(kind):
            driver, protocol = drivers[kind[0]], kind[1]
            queue = Queue(kafka, relay, topic=topic)

            @contextmanager
            def open_worker(**options):
                name = topic if protocol == "share" else f"{topic}.queue"
                worker = Consumer(driver, queue.group, name, protocol=protocol, **options)
                try:
                    yield worker
                finally:
                    with suppress(ClientError):  # one that has failed may say so again
                        worker.call("close")

            try:
                return scenario(queue, open_worker, kind)
            except (AssertionError, ClientError) as error:
                return f"{error!r}\n{driver.log_tail()[-1000:]}"

        with ThreadPoolExecutor(len(kinds)) as pool:
            return dict(zip(kinds, pool.map(one, kinds), strict=True))

    return run


@pytest.fixture
def old_topic(kafka, relay):
    queue = Queue(kafka, relay)
    queue.send([aged("old", days=3), aged("recent", days=0.5)])
    return queue.topic


def wait_to_show(worker, raised=None, logged=None):
    """Until the client raises an error that matches `raised`, or logs a line that matches `logged`.

    With `logged`, it must raise nothing.
    """
    since = len(worker.driver.log_text())

    def shows():
        try:
            assert worker.poll() == []
        except ClientError as error:
            assert raised, error
            return re.search(raised, str(error))
        return logged and re.search(logged, worker.driver.log_text()[since:])

    wait_until(shows, raised or logged, timeout=90)


def test_a_worker_that_resets_to_the_start_gets_an_old_topic_whole(with_each, old_topic):
    def scenario(queue, open_worker, _):
        with open_worker(reset="earliest") as worker:
            return texts(worker.take(2)), queue.show()["skipped"]

    assert with_each(LANES, old_topic, scenario) == dict.fromkeys(LANES, (["old", "recent"], 0))


def test_a_worker_that_resets_to_the_end_gets_only_what_comes_later(
    kafka, relay, with_each, old_topic
):
    source = Queue(kafka, relay, topic=old_topic)
    all_have_begun = Barrier(len(KINDS), lambda: source.send([record("new")]))

    def scenario(queue, open_worker, _):
        with open_worker(reset="latest", auto_commit=True) as worker:
            try:
                wait_until(lambda: worker.poll() or queue.show().get("skipped"), interval=0)
                # Long enough for an auto-commit of the position that it was reset to.
                end = time.monotonic() + 6
                while time.monotonic() < end:
                    assert worker.poll() == []
            finally:
                all_have_begun.wait()
            taken = texts(worker.take(1))
        failed_commits = re.findall(f"{queue.group}.*ffset commit", worker.driver.log_text())
        return taken, queue.show()["skipped"], failed_commits

    assert with_each(KINDS, old_topic, scenario) == dict.fromkeys(KINDS, (["new"], 2, []))


def test_a_worker_that_resets_by_duration_gets_what_is_that_recent(with_each, old_topic):
    kinds = [kind for kind in LANES if kind[0] == "java"]

    def scenario(queue, open_worker, _):
        with open_worker(reset="by_duration:P1D") as worker:
            return texts(worker.take(1)), queue.show()["skipped"]

    assert with_each(kinds, old_topic, scenario) == dict.fromkeys(kinds, (["recent"], 1))


def test_a_worker_that_will_not_reset_fails_and_begins_no_queue(with_each, old_topic):
    def scenario(queue, open_worker, _):
        with open_worker(reset="none") as worker:
            wait_to_show(worker, raised="(?i)offset")
        return queue.holdfast.logs("started a queue", group=queue.group)

    assert with_each(WITH_NONE, old_topic, scenario) == {kind: [] for kind in WITH_NONE}


def shown_when_refused(client, protocol):
    if protocol != "classic":
        return {"raised": "Invalid request" if client == "librdkafka" else "too many queues"}
    way = "logged" if client in ("sarama", "aiokafka") else "raised"
    return {way: "error code 44" if client == "java" else "(?i)policy"}


@pytest.mark.parametrize("relay", ["alone"], indirect=True)
def test_workers_show_that_their_queue_is_refused(kafka, relay, with_each):
    def scenario(_, open_worker, kind):
        with open_worker() as worker:
            wait_to_show(worker, **shown_when_refused(*kind))

    first = Queue(kafka, relay)
    with first.worker():
        first.wait_for(state="up")
        relay.reload({**CONFIG, "queue_limits": {"count": 1, "abandon_after": "0"}})
        outcomes = with_each(KINDS, first.topic, scenario)
    relay.reload(CONFIG)
    assert outcomes == dict.fromkeys(KINDS)


def shown_when_down(client, protocol, group):
    logged = {
        "java": f"groupId={group}.*Unknown server error",
        "librdkafka": "ShareFetch failed" if protocol == "share" else None,
        "sarama": "error while consuming.*server error",
        "kafkajs": "Disk error",
        "aiokafka": "while fetching data: UnknownError",
    }.get(client)
    return {"logged": logged} if logged else {"raised": "(?i)unknown"}


@pytest.mark.campaign
@pytest.mark.parametrize("relay", ["alone"], indirect=True)
def test_workers_show_that_their_queue_is_down_and_outlive_that(kafka, relay, with_each):
    source = Queue(kafka, relay)
    source.send([record("job")])

    def alter_store(statement):
        with store_of(source) as store:
            store.execute(statement)

    alter_store(
        "CREATE TRIGGER fault BEFORE INSERT ON spaces WHEN CAST(new.name AS TEXT) LIKE 'queue/%' "
        "BEGIN SELECT RAISE(FAIL, 'a fault'); END"
    )
    all_have_shown = Barrier(len(KINDS), lambda: alter_store("DROP TRIGGER fault"))

    def scenario(queue, open_worker, kind):
        def poll():
            with suppress(ClientError):
                return texts(worker.poll())

        with open_worker() as worker:
            try:
                wait_to_show(worker, **shown_when_down(*kind, queue.group))
            finally:
                all_have_shown.wait()
            return wait_until(poll, "the job")

    assert with_each(KINDS, source.topic, scenario) == {kind: ["job"] for kind in KINDS}
