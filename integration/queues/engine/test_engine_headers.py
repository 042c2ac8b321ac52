"""Control headers as producers really write them, and as they come back on copies and letters."""

import time
from datetime import UTC, datetime, timedelta, timezone
from email.utils import format_datetime

import pytest

from integration.queues.queue_under_test import Queue, causes, record, texts


@pytest.fixture(scope="module")
def holdfast(kafka, module_holdfast):
    return module_holdfast(kafka, {"queues": [{"group": "keeper", "dead_letter_expired": True}]})


def spellings(seconds):
    """Of a whole minute."""
    moment = datetime.fromtimestamp(seconds, UTC)
    in_paris = moment.astimezone(timezone(timedelta(hours=1)))
    return [
        seconds,
        float(seconds),
        seconds * 1000.0,
        seconds * 10**6,
        seconds * 10**9,
        f'"{seconds * 1000}"',
        moment.strftime("%FT%T%z"),
        moment.strftime("%FT%RZ"),
        moment.strftime("%FT%TZ[UTC]"),
        f"{in_paris.isoformat()}[Europe/Paris]",
        format_datetime(moment, usegmt=True),
    ]


def test_each_spelling_of_a_time_is_honoured(kafka, holdfast):
    queue = Queue(kafka, holdfast)
    minute = int(time.time()) // 60 * 60
    past, future = spellings(minute - 600), spellings(minute + 600)
    queue.send(record("early", deliver_at=text) for text in future)
    queue.send(record("late", expires_at=text) for text in past)
    queue.send(record("due", deliver_at=a, expires_at=b) for a, b in zip(past, future, strict=True))
    with queue.worker() as worker:
        assert texts(worker.drain(len(past))) == ["due"] * len(past)
    queue.wait_for(delayed=len(past), expired=len(past), malformed_headers=0)


def test_a_header_with_no_one_meaning_is_dead_lettered_with_that_cause(kafka, holdfast):
    queue = Queue(kafka, holdfast)
    bad = [
        ("deliver_at", datetime.now(UTC).strftime("%FT%T")),
        ("deliver_at", 60_000),
        ("expires_at", "tomorrow"),
        ("priority", "high"),
    ]
    queue.send([*(record(name, id="x", **{name: text}) for name, text in bad)])
    queue.send([record("corrected", id="x", priority='"5"')])
    with queue.worker() as worker:
        assert texts(worker.drain(1)) == ["corrected"]
    assert causes(queue.dead_letters(len(bad))) == sorted(
        (name, f"malformed-{name.replace('_', '-')}") for name, _ in bad
    )


def test_a_delivery_that_is_published_again_is_no_duplicate(kafka, holdfast):
    queue = Queue(kafka, holdfast)
    queue.send([record("job", id="x"), record("twin", id="x")])
    with queue.worker() as worker:
        for last, following in ("job", "copy"), ("copy", "copy of that"):
            (delivery,) = worker.take(1)
            assert texts([delivery]) == [last]
            queue.send([{"value": following, "headers": delivery.headers}])
            assert worker.commit() == 0
        assert texts(worker.drain(1)) == ["copy of that"]
    queue.wait_for(accepted=3, duplicates=1)


def test_a_worker_on_the_dead_letter_topic_gets_every_letter(kafka, holdfast):
    keeper = Queue(kafka, holdfast, "keeper")
    other = Queue(kafka, holdfast, topic=keeper.topic)
    keeper.send(
        [record("shared", id="x"), record("expired", expires_at=(int(time.time()) - 60) * 1000)]
    )
    for queue, count in (keeper, 2), (other, 1):
        with queue.worker() as worker:
            assert worker.settle(reject=worker.take(1)) == 0
            queue.wait_for(dead_lettered=count)
    letters = Queue(kafka, holdfast, topic=f"{keeper.topic}.dlq")
    with letters.worker() as worker:
        assert sorted(texts(worker.drain(3))) == ["expired", "shared", "shared"]
