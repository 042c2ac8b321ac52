"""Operators and admin clients see and steer every queue, from an instance that owns none."""

import pytest
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource

from integration.fleet.instances import Fleet, name_of, owners, wait_for_owner
from integration.harness import unique, wait_until
from integration.harness.errors import GROUP_ID_NOT_FOUND, NON_EMPTY_GROUP
from integration.queues.queue_under_test import keep_working, record, texts
from integration.queues.share.share_requests import Coordinator, Session, each


@pytest.fixture(scope="module")
def fleet(kafka, module_redis, module_holdfast):
    return Fleet(kafka, module_redis, module_holdfast)


@pytest.fixture(scope="module")
def instances(fleet):
    return fleet.add(), fleet.add()


@pytest.fixture(scope="module")
def sidecar(fleet, instances):
    return fleet.add_sidecar()


def test_every_queue_command_reaches_the_owner(fleet, instances, sidecar):
    queue = fleet.queue(sidecar, group=unique('g"\u00e9/'))
    queue.send(record(number) for number in range(2))
    with queue.worker() as worker:
        bad, good = worker.take(2)
        assert worker.settle(reject=[bad], accept=[good]) == 0
        owner = name_of(wait_for_owner(queue.group, *instances))
        wait_until(lambda: queue.order("show")["dead_letters"] == 1, "the dead letter")
        assert f"The instance {owner} owns it." in queue.command("show").stdout
        (row,) = [line for line in queue.command("list").stdout.split("\n") if queue.topic in line]
        assert row.endswith(owner)
        (letter,) = queue.order("show", "--dead-letters")["dead_letters"]
        assert letter["value"] == "0"

        queue.order("pause")
        assert queue.order("show")["state"] == "paused"
        queue.order("resume")
        assert queue.order("redrive")["count"] == 1
        assert texts(keep_working(worker, bool)) == ["0"]
        assert queue.order("replay", "--offset", 1) == {
            "group": queue.group,
            "topic": queue.topic,
            "count": 1,
        }
        assert texts(keep_working(worker, bool)) == ["1"]
        assert "has 1 workers" in queue.command("delete", check=False).stderr
        assert worker.leave() == 0
    queue.order("delete")
    wait_until(lambda: queue.group not in owners(sidecar), "the group to leave the chart")
    assert "no such queue" in queue.command("show", check=False).stderr


def test_admin_clients_see_the_groups_of_all_owners(fleet, instances, sidecar):
    topic = fleet.kafka.create_topic()
    workers = [fleet.queue(sidecar, topic=topic).worker() for _ in range(3)]
    assert [worker.join() for worker in workers] == [0, 0, 0]
    assert {wait_for_owner(worker.group, *instances) for worker in workers} == {*instances}
    expected = {worker.group: [worker.member] for worker in workers}
    for instance in (sidecar, instances[0]):
        wait_until(lambda instance=instance: owners(instance).keys() >= expected.keys())
        admin = AdminClient({"bootstrap.servers": instance.bootstrap})
        listed = [group.group_id for group in admin.list_consumer_groups().result().valid]
        assert sorted(group for group in listed if group in expected) == sorted(expected)
        described = admin.describe_consumer_groups([*expected])
        members = {name: future.result().members for name, future in described.items()}
        assert {name: [m.member_id for m in found] for name, found in members.items()} == expected
    assert [worker.leave() for worker in workers] == [0, 0, 0]


def test_share_groups_are_described_moved_and_deleted(fleet, sidecar):
    queue = fleet.queue(sidecar)
    queue.send(record(number) for number in range(5))
    with Coordinator(sidecar.bootstrap, queue.group) as group:
        assert group.alter(queue.topic, {0: 2}) == 0  # which makes the queue
        assert group.beat([queue.topic]) == 0
        with Session(sidecar.bootstrap, queue.group, queue.topic) as session:
            assert session.close(each(list(session.take(1)))) == 0
        assert group.describe()[queue.group] == (0, "Stable", [group.member])
        assert group.listed() == "Stable"
        wait_until(lambda: group.offsets() == {(queue.topic, 0): (3, 2)}, "the offsets")
        assert group.delete() == NON_EMPTY_GROUP
        assert group.beat(epoch=-1) == 0
        wait_until(lambda: group.delete() == 0, "the group to be deleted")
        wait_until(lambda: group.describe()[queue.group][0] == GROUP_ID_NOT_FOUND)


def test_the_guard_and_the_status_count_the_backlog_of_other_owners(fleet, sidecar):
    queue = fleet.queue(sidecar)
    queue.send(record(number) for number in range(7))
    with queue.worker() as worker:
        assert worker.take(1)
        wait_until(lambda: sidecar.api("status")["queues"]["unfinished"] >= 7, "the status")
        admin = AdminClient({"bootstrap.servers": sidecar.bootstrap})

        cut = ConfigEntry("retention.ms", "1000", incremental_operation=AlterConfigOpType.SET)
        change = ConfigResource("topic", queue.topic, incremental_configs=[cut])

        def refusal():
            return admin.incremental_alter_configs([change])[change].exception()

        wait_until(lambda: "7 unfinished" in str(refusal()), "the refusal", interval=0.5)
