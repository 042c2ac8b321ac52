"""The records that a group skips when its offset is out of range are counted and audited."""

from contextlib import ExitStack

import pytest

from integration.clients.catalog import CLIENTS
from integration.clients.driver import Consumer, Driver, Producer
from integration.consumers.groups import SKIPPED, aged_topic, delete_records, group_at
from integration.guard.checks import audit, audited
from integration.harness import unique, wait_until
from integration.harness.operator import Operator

IN_CI = ("java", "librdkafka")


@pytest.fixture(scope="module")
def relay(kafka, module_holdfast):
    return module_holdfast(kafka)


@pytest.fixture(scope="module")
def drivers(relay, tmp_path_factory):
    """Keeps the last client's driver running."""
    running = {}
    with ExitStack() as stack:

        def of(name):
            if name not in running:
                stack.close()
                running.clear()
                driver = Driver(CLIENTS[name], relay.bootstrap, tmp_path_factory.mktemp(name))
                running[name] = stack.enter_context(driver)
            return running[name]

        yield of


def known_topic(kafka, relay):
    """Ten records. A Fetch names its topic by id, so the ledger must have seen it."""
    topic = aged_topic(kafka, *[0] * 10)
    wait_until(lambda: Operator(relay).record(topic), "the topic's record")
    return topic


def first_record(kafka, consumer, topic):
    """Keeps writing, for a consumer that has gone to the end."""
    return wait_until(lambda: kafka.produce(topic, [b"new"]) or consumer.poll(), interval=0.2)[0]


def assert_skipped(relay, group, topic, old, start, new):
    line = audited(relay, verdict="group-skipped", resource=group)
    assert (line["key"], line["partition"], line["old"], line["new"]) == (
        topic,
        0,
        f"{old}",
        f"{new}",
    )
    assert f"{start - old} deleted, and {new - start} still in the log" in line["text"]
    assert relay.metric(SKIPPED, group=group, topic=topic) == new - old


@pytest.mark.parametrize("reset", ["earliest", "latest"])
@pytest.mark.parametrize(
    "client", [pytest.param(c, marks=() if c in IN_CI else pytest.mark.campaign) for c in CLIENTS]
)
def test_what_a_stock_consumer_skips_is_counted_once(kafka, relay, drivers, client, reset):
    topic = known_topic(kafka, relay)
    group = group_at(kafka, topic, 2)
    delete_records(kafka, topic, 6)
    with Consumer(drivers(client), group, topic, reset=reset) as consumer:
        first = first_record(kafka, consumer, topic)
        consumer.commit(first)
        consumer.commit(first_record(kafka, consumer, topic))
    assert_skipped(relay, group, topic, 2, 6, first.offset)


def test_a_commit_in_a_transaction_counts_too(kafka, relay, drivers):
    topic, driver = known_topic(kafka, relay), drivers("librdkafka")
    group = group_at(kafka, topic, 2)
    delete_records(kafka, topic, 6)
    with (
        Consumer(driver, group, topic) as consumer,
        Producer(driver, transactional_id=unique(), source=consumer) as producer,
    ):
        producer.begin()
        producer.send_offsets(consumer.take(4)[-1])
        producer.commit()
    assert_skipped(relay, group, topic, 2, 6, 6)


@pytest.mark.parametrize("offset", [None, 6], ids=["a new group", "one that is in range"])
def test_a_group_that_skips_nothing_is_not_reported(kafka, relay, drivers, offset):
    topic = known_topic(kafka, relay)
    group = unique("group") if offset is None else group_at(kafka, topic, offset)
    delete_records(kafka, topic, 6)
    with Consumer(drivers("librdkafka"), group, topic) as consumer:
        consumer.commit(consumer.take(4)[-1])
    assert group not in relay.metrics().text and audit(relay, resource=group) == []
