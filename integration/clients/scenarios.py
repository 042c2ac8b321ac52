"""What every client is made to do. Each scenario asserts what Kafka promises, and returns what
the client saw, which must not depend on whether holdfast was in between."""

from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

from integration.clients import on_cluster
from integration.clients.catalog import CODECS
from integration.clients.driver import (
    Admin,
    ClientError,
    Consumer,
    Driver,
    Producer,
    Received,
    Record,
)
from integration.harness import Cluster, unique, wait_until
from integration.harness.errors import (
    INVALID_CONFIG,
    TOPIC_ALREADY_EXISTS,
    TOPIC_AUTHORIZATION_FAILED,
)

PREFIX = "clients"  # of every topic, group and transactional id, so that one ACL covers them

INVALID_PARTITIONS = 37


@dataclass(frozen=True)
class Route:
    """A client's way to a cluster. `brokers` is where it should find each node."""

    driver: Driver
    cluster: Cluster
    brokers: Mapping[int, str]
    topics: on_cluster.Topics

    def has(self, feature: str) -> bool:
        return self.driver.client.has(feature)

    def topic(self, partitions: int = 1, suffix: str = "") -> str:
        return self.topics.create(name() + suffix, partitions=partitions)


def name() -> str:
    return unique(PREFIX)


def texts(received: Iterable[Received]) -> list[str | None]:
    return [item.record.value for item in received]


def numbered(label: str, count: int) -> list[Record]:
    return [Record(f"{label} {number}") for number in range(count)]


def awkward_records(partition: int) -> list[Record]:
    # Some clients send a batch plain when compression gains nothing, hence the padding.
    padding = (("padding", "x" * 2000),)
    return [
        Record("zahlung € 支付 💳", partition, "schlüssel", (*padding, ("währung", "€"))),
        Record("no key", partition, None, padding),
        Record(None, partition, "tombstone", padding),
        Record("0123456789" * 40_000, partition, "large"),
        *(Record(f"payment {number}", partition, str(number), padding) for number in range(20)),
    ]


def compression(route: Route) -> object:
    """One partition for each codec, written by an idempotent producer and read back."""
    codecs = [codec for codec in CODECS if route.has(codec)]
    topic = route.topic(len(codecs))
    expected: list[tuple[int, Record]] = []
    for partition, codec in enumerate(codecs):
        records = awkward_records(partition)
        with Producer(route.driver, compression=codec) as producer:
            assert producer.send(topic, records) == list(range(len(records)))
        kind = on_cluster.Batch(CODECS.index(codec), route.has("idempotence"))
        assert on_cluster.batches(route.cluster, topic, partition) == {kind}
        expected += enumerate(records)
    with Consumer(route.driver, name(), topic) as consumer:
        received = sorted(consumer.take(len(expected)), key=lambda item: item.record.partition)
    seen = [(item.offset, item.record) for item in received]
    assert seen == expected
    return seen


def weak_acks(route: Route) -> object:
    """holdfast raises both to all, which the producer must not notice."""
    topic = route.topic()
    with Producer(route.driver, acks=1) as producer:
        offsets = producer.send(topic, numbered("leader", 10))
    with Producer(route.driver, acks=0) as producer:
        for wave in range(3):
            producer.send(topic, numbered(f"unanswered {wave}", 10))
        wait_until(lambda: len(route.cluster.read_all(topic)) >= 40, "the records", interval=0.3)
    stored = on_cluster.values(route.cluster, topic)
    assert offsets == list(range(10))
    assert len(stored) == len(set(stored)) == 40
    return offsets, sorted(stored)


def transactions(route: Route) -> object:
    topic = route.topic(2)
    with Producer(route.driver, transactional_id=name()) as producer:
        for label, end in [("a", producer.commit), ("b", producer.abort), ("c", producer.commit)]:
            producer.begin()
            producer.send(topic, [Record(f"{label}{index}", index) for index in range(2)])
            end()
    with Consumer(route.driver, name(), topic) as consumer:
        seen = sorted((item.record.value, item.offset) for item in consumer.take(4))
    # Each transaction's marker takes an offset.
    assert seen == [("a0", 0), ("a1", 0), ("c0", 4), ("c1", 4)]
    return seen


def exactly_once(route: Route) -> object:
    """A consumer's offsets commit in the transaction of what it produced."""
    source, target, group, transactional_id = route.topic(), route.topic(), name(), name()
    route.cluster.produce(source, [b"a", b"b", b"c"])
    with (
        Consumer(route.driver, group, source, transactional_id=transactional_id) as consumer,
        Producer(route.driver, transactional_id=transactional_id, source=consumer) as producer,
    ):
        received = consumer.take(3)
        producer.begin()
        producer.send(target, [Record(f"{text}!") for text in texts(received)])
        producer.send_offsets(received[-1])
        assert on_cluster.values(route.cluster, target) == []
        producer.commit()
    copied = wait_until(
        lambda: on_cluster.values(route.cluster, target), "the commit", interval=0.3
    )
    seen = copied, route.cluster.committed(group, source)
    assert seen == (["a!", "b!", "c!"], 3)
    return seen


def resuming(route: Route, protocol: str) -> object:
    topic, group = route.topic(), name()
    route.cluster.produce(topic, [b"%d" % number for number in range(10)])
    with Consumer(route.driver, group, topic, protocol=protocol) as consumer:
        first = consumer.take(10)
        consumer.commit(first[5])
    with Consumer(route.driver, group, topic, protocol=protocol) as consumer:
        seen = texts(first), texts(consumer.take(4))
    assert seen == (list("0123456789"), list("6789"))
    return seen


def rebalancing(route: Route, protocol: str) -> object:
    """A second member takes one of two partitions, and both once the first has left."""
    topic, group = route.topic(2), name()
    sent: list[str] = []
    seen: set[str | None] = set()

    def await_split(expected: list[list[int]], *members: Consumer) -> None:
        """Until some new pair of records has gone to the members like this, however late."""
        first_new = len(sent)
        polled: list[list[Received]] = [[] for _ in members]

        def split(text: str) -> list[list[int]]:
            found = ({r.record.partition for r in got if r.record.value == text} for got in polled)
            return sorted(map(sorted, found))

        def reached() -> bool:
            sent.append(str(len(sent)))
            producer.send(topic, [Record(sent[-1], partition) for partition in range(2)])
            for _ in range(3):
                for got, more in zip(polled, threads.map(Consumer.poll, members), strict=True):
                    got += more
            seen.update(*map(texts, polled))
            return expected in map(split, sent[first_new:])

        wait_until(reached, f"the partitions to be split {expected}")

    with ThreadPoolExecutor() as threads, Producer(route.driver) as producer:
        first = Consumer(route.driver, group, topic, protocol=protocol)
        await_split([[0, 1]], first)
        with Consumer(route.driver, group, topic, protocol=protocol) as second:
            with first:
                await_split([[0], [1]], first, second)
            await_split([[0, 1]], second)
            while seen != set(sent):
                seen.update(texts(second.take(1)))
    return None


def sharing(route: Route) -> object:
    """Kafka's own share groups: only a released record comes again."""
    topic, group = route.topic(), name()
    route.cluster.share_from_start(group)
    route.cluster.produce(topic, [b"accept", b"release", b"reject"])
    with Consumer(route.driver, group, topic, protocol="share") as consumer:
        received: list[Received] = []
        while len(received) < 4:
            polled = consumer.take(1)
            consumer.acknowledge(
                [str(item.record.value) if item.deliveries == 1 else "accept" for item in polled]
            )
            received += polled
        route.cluster.produce(topic, [b"last"])
        received += consumer.take(1)
        consumer.acknowledge(["accept"])
    seen = sorted((item.offset, item.deliveries) for item in received)
    assert seen == [(0, 1), (1, 1), (1, 2), (2, 1), (3, 1)]
    return seen


def moving_leader(route: Route, protocol: str) -> object:
    """A former leader's refusals carry the address of the new one."""
    topic, group = route.topics.create(name(), replicas=3), name()
    if protocol == "share":
        route.cluster.share_from_start(group)
    sent: list[str | None] = []
    seen: list[str | None] = []
    with (
        Producer(route.driver) as producer,
        Consumer(route.driver, group, topic, protocol=protocol) as consumer,
    ):
        for wave in range(3):
            if wave:
                route.cluster.move_leader(topic)
            records = numbered(f"wave {wave}", 20)
            producer.send(topic, records)
            sent += [record.value for record in records]
            while sent[-1] not in seen:
                polled = consumer.take(1)
                seen += texts(polled)
                if protocol == "share":
                    consumer.acknowledge(["accept"] * len(polled))
    if protocol == "share" or not route.has("idempotence"):
        seen = list(dict.fromkeys(seen))  # these promise no more than at least once
    assert seen == sent
    return seen


def eventually(admin: Admin, expected: object, op: str, **arguments: object) -> None:
    """The broker that a client asks may not have heard of a change yet."""
    wait_until(
        lambda: admin.call(op, **arguments) == expected,
        f"{op} to give {expected}",
        interval=0.2,
        ignore=(ClientError,),
    )


def listing_brokers(route: Route) -> object:
    with Admin(route.driver) as admin:
        listed = admin.call("brokers")
    assert listed == {str(node): address for node, address in route.brokers.items()}
    return sorted(listed)


def topic_admin(route: Route) -> object:
    topic, week_ms = name(), 7 * 24 * 3600 * 1000
    with Admin(route.driver) as admin:
        admin.call("create_topic", topic=topic, partitions=2)
        wait_until(lambda: len(route.cluster.partitions(topic)) == 2, "the topic")
        eventually(admin, 2, "count_partitions", topic=topic)
        admin.call("add_partitions", topic=topic, partitions=3)
        eventually(admin, 3, "count_partitions", topic=topic)
        failures = [
            admin.failure("create_topic", topic=topic, partitions=3),
            admin.failure("add_partitions", topic=topic, partitions=1),
            admin.failure("set_config", topic=topic, key="compression.type", value="zip"),
        ]
        # Only now: AlterConfigs erases what it omits, and erasing this would be refused.
        admin.call("set_config", topic=topic, key="retention.ms", value=str(2 * week_ms))
        eventually(admin, str(2 * week_ms), "get_config", topic=topic, key="retention.ms")
        admin.call("delete_topic", topic=topic)
        wait_until(lambda: not route.cluster.partitions(topic), "the topic to go")
    codes = [failure.code for failure in failures]
    assert codes == [TOPIC_ALREADY_EXISTS, INVALID_PARTITIONS, INVALID_CONFIG], failures
    return [str(failure).replace(topic, "TOPIC") for failure in failures]


def group_admin(route: Route) -> object:
    topic, group = route.topic(), name()
    route.cluster.produce(topic, [b"a", b"b"])
    with Consumer(route.driver, group, topic) as consumer:
        consumer.commit(consumer.take(2)[-1])
    with Admin(route.driver) as admin:
        assert group in admin.call("groups")
        if route.has("group-offsets"):
            assert admin.call("group_offset", group=group, topic=topic) == 2
        if route.has("delete-groups"):
            admin.call("delete_group", group=group)
            assert group not in admin.call("groups")
    return None


def deleting_records(route: Route) -> object:
    """On a kind of topic that holdfast's default policy leaves alone."""
    topic = route.topic(suffix="-repartition")
    route.cluster.produce(topic, [b"a", b"b", b"c"])
    with Admin(route.driver) as admin:
        admin.call("delete_records", topic=topic, offset=2)
    assert on_cluster.log_start(route.cluster, topic) == 2
    return None


def denied(route: Route) -> object:
    """On a cluster with ACLs, a topic outside the user's prefix."""
    topic = route.topics.create(unique("foreign"))
    with Admin(route.driver) as admin:
        failures = [
            admin.failure("create_topic", topic=unique("foreign"), partitions=1),
            # holdfast would refuse this one too, but must not say so to someone without the right.
            admin.failure("set_config", topic=topic, key="retention.ms", value="1000"),
            admin.failure("delete_topic", topic=topic),
        ]
    assert {failure.code for failure in failures} == {TOPIC_AUTHORIZATION_FAILED}, failures
    with Producer(route.driver, acks=1) as producer:
        try:
            producer.send(topic, numbered("forbidden", 1))
        except ClientError as error:
            assert on_cluster.values(route.cluster, topic) == []
            return error.code
    raise AssertionError("the producer was let in")


@dataclass(frozen=True)
class Scenario:
    run: Callable[[Route], object]
    needs: str = "none"  # the feature that client and broker must have


ON_ANY_CLUSTER: Mapping[str, Scenario] = {
    "compression": Scenario(compression),
    "weak-acks": Scenario(weak_acks),
    "transactions": Scenario(transactions, "transactions"),
    "exactly-once": Scenario(exactly_once, "transactions"),
    "resuming-classic": Scenario(partial(resuming, protocol="classic")),
    "resuming-848": Scenario(partial(resuming, protocol="consumer"), "consumer"),
    "rebalancing-classic": Scenario(partial(rebalancing, protocol="classic")),
    "rebalancing-848": Scenario(partial(rebalancing, protocol="consumer"), "consumer"),
    "sharing": Scenario(sharing, "share"),
    "listing-brokers": Scenario(listing_brokers),
    "topic-admin": Scenario(topic_admin),
    "group-admin": Scenario(group_admin),
    "deleting-records": Scenario(deleting_records, "delete-records"),
}
ON_THREE_BROKERS: Mapping[str, Scenario] = {
    **ON_ANY_CLUSTER,
    "moving-leader": Scenario(partial(moving_leader, protocol="classic")),
    "moving-leader-share": Scenario(partial(moving_leader, protocol="share"), "share"),
}
UNDER_ACLS: Mapping[str, Scenario] = {**ON_ANY_CLUSTER, "denied": Scenario(denied)}
