"""Topics with old records, and plain groups that have read a part of them."""

import time
from contextlib import closing

from confluent_kafka import Consumer, Producer, TopicPartition

from integration.harness import Cluster, Holdfast, unique, wait_until
from integration.harness.observe import wait_for_metric
from integration.harness.support import DAY

AT_RISK = "holdfast_consumer_at_risk_records"
OVERTAKEN = "holdfast_consumer_overtaken_records"
SKIPPED = "holdfast_consumer_skipped_total"
OFTEN = {"consumers": {"check_interval": "1s"}}


def aged_topic(cluster: Cluster, *ages_in_days: float) -> str:
    """One partition that is kept for 30 days, with a record of each age."""
    topic = cluster.create_topic(config={"retention.ms": 30 * DAY})
    producer = Producer(cluster.client_config())
    for age in ages_in_days:
        producer.produce(topic, b"x", timestamp=int(time.time() * 1000 - age * DAY))
    assert producer.flush(60) == 0
    return topic


def group_at(cluster: Cluster, topic: str, offset: int, group: str = "") -> str:
    group = group or unique("group")
    position = [TopicPartition(topic, 0, offset)]
    with closing(Consumer({**cluster.client_config(), "group.id": group})) as consumer:
        wait_until(
            lambda: consumer.commit(offsets=position, asynchronous=False),
            "a commit",
            ignore=(Exception,),
        )
    return group


def delete_records(cluster: Cluster, topic: str, below: int) -> None:
    for deleted in cluster.admin.delete_records([TopicPartition(topic, 0, below)]).values():
        assert deleted.result().low_watermark == below


def wait_for_count(holdfast: Holdfast, name: str, group: str, count: int) -> None:
    """A group's series is there only once it has something to count."""
    wait_until(lambda: f'{name}{{group="{group}"' in holdfast.metrics().text, name, interval=0.2)
    wait_for_metric(holdfast, name, count, group=group)
