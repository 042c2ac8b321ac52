"""The settings that Kafka keeps for a share group."""

import pytest
from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    ResourceType,
)

from integration.harness import unique, wait_until
from integration.queues.queue_under_test import Queue, causes
from integration.queues.share.share_requests import RELEASE, Coordinator, Session, each


def alter(config, groups, operation=AlterConfigOpType.SET):
    """Each group's error, or None."""
    resources = [
        ConfigResource(
            ResourceType.GROUP,
            group,
            incremental_configs=[
                ConfigEntry(name, value, incremental_operation=operation)
                for name, value in settings.items()
            ],
        )
        for group, settings in groups.items()
    ]
    admin = AdminClient(config)
    errors = {}
    for resource, future in admin.incremental_alter_configs(resources).items():
        try:
            errors[resource.name] = future.result()
        except KafkaException as error:
            errors[resource.name] = error.args[0]
    return errors


def test_settings_apply_from_before_and_at_run_time(kafka, server, new_topic, group):
    queue = Queue(kafka, server, group, new_topic([b"job"]))
    before = {"share.record.lock.duration.ms": "55000", "share.isolation.level": "read_uncommitted"}
    assert alter(kafka.client_config(), {group: before}) == {group: None}
    with (
        Coordinator(server.bootstrap, group) as member,
        Session(server.bootstrap, group, queue.topic, member=member.member) as session,
    ):
        session.take(1)
        wait_until(lambda: session.fetch().lease_ms == 55000, "the group's lease")
        assert "only committed records" in queue.warning("share.isolation.level=read_uncommitted")

        later = {
            "share.delivery.count.limit": "2",
            "share.heartbeat.interval.ms": "7000",
            "share.isolation.level": "read_committed",
        }
        assert alter({"bootstrap.servers": server.bootstrap}, {group: later}) == {group: None}
        queue.wait_for(warnings=[])
        assert (member.beat([queue.topic]), member.interval_ms) == (0, 7000)
        assert session.acknowledge(each([0], RELEASE)) == 0
        assert session.acknowledge(each(session.take(1), RELEASE)) == 0
        assert causes(queue.dead_letters(1)) == [("job", "released")]


@pytest.mark.campaign
def test_the_groups_lock_duration_ends_a_lease_of_several_records(kafka, server, new_topic, group):
    topic = new_topic([b"job"] * 8)
    kafka.set_config(group, "share.record.lock.duration.ms", 15000, ResourceType.GROUP)
    with (
        Session(server.bootstrap, group, topic) as slow,
        Session(server.bootstrap, group, topic) as heir,
    ):
        wait_until(lambda: slow.fetch(0).lease_ms == 15000, "the group's lease")
        slow.take(8)
        assert heir.take(1) == {0: 2}


def test_a_setting_without_an_equivalent_is_refused_alone(kafka, start_holdfast):
    ours, also_ours, theirs = unique("g"), unique("g"), unique("g")
    holdfast = start_holdfast(kafka, {"queues": [{"group": ours}, {"group": also_ours}]})
    config = {"bootstrap.servers": holdfast.bootstrap}
    key, harmless = "share.partition.max.record.locks", {"share.session.timeout.ms": "50000"}
    errors = alter(
        config, {ours: {key: "500", **harmless}, also_ours: harmless, theirs: {key: "500"}}
    )
    assert (errors[also_ours], errors[theirs]) == (None, None)
    assert errors[ours].code() == KafkaError.INVALID_CONFIG
    assert f"cannot honour {key}=500" in errors[ours].str()

    def own_settings(group):
        resource = ConfigResource(ResourceType.GROUP, group)
        entries = kafka.admin.describe_configs([resource])[resource].result()
        return {name for name, entry in entries.items() if entry.value in ("500", "50000")}

    wait_until(lambda: key in own_settings(theirs) and harmless.keys() <= own_settings(also_ours))
    assert not own_settings(ours) & {key, *harmless}
    assert alter(config, {ours: {key: None}}, AlterConfigOpType.DELETE) == {ours: None}


def test_a_share_consumer_of_an_explicit_queue_is_warned_of(start_server, new_topic, group):
    server = start_server(queues=[{"group": group, "ack_mode": "explicit"}])
    with Session(server.bootstrap, group, new_topic([b"job"])) as session:
        assert session.work(1) == {0: 1}
    server.wait_for_log("ack_mode has no effect on share consumers")
