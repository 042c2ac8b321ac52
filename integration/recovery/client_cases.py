"""How each kind of client is held and let in. Each case has a holdfast and topics of its own."""

import subprocess
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from confluent_kafka import Consumer, Producer, TopicPartition

from integration.harness import Cluster, Holdfast, Operator, java_command, messages, raw, wait_until
from integration.harness.api_keys import (
    ALTER_SHARE_GROUP_OFFSETS,
    JOIN_GROUP,
    LIST_OFFSETS,
    OFFSET_FOR_LEADER_EPOCH,
)
from integration.harness.errors import NOT_LEADER_OR_FOLLOWER
from integration.harness.operator import PATIENCE
from integration.harness.redis import Redis
from integration.harness.wire import Writer
from integration.recovery.applications import Reader, ask_coordinator, commit, committed


class Setup(ExitStack):
    def __init__(
        self,
        cluster: Cluster,
        start_redis: Callable[..., Redis],
        start_holdfast: Callable[..., Holdfast],
    ) -> None:
        super().__init__()
        self.cluster = cluster
        self.start_redis = start_redis
        self._start = start_holdfast

    def topic(self, *values: bytes) -> str:
        name = self.cluster.create_topic(partitions=1)
        self.callback(self.cluster.delete_topic, name)
        if values:
            self.cluster.produce(name, values)
        return name

    def start(self, **config: object) -> Operator:
        """After the topics have been made. Clients go to the newest instance."""
        config["gate"] = {"settle_time": "1h"}
        self.holdfast = self._start(self.cluster, config)
        operator = Operator(self.holdfast)
        operator.scan()
        return operator

    def reader(self, group: str, topic: str, **config: object) -> Reader:
        return self.enter_context(closing(Reader(self.holdfast, group, topic, **config)))

    def wait_for_commit(self, group: str, topic: str, offset: int) -> None:
        def has_landed() -> bool:
            return committed(self.cluster, group).get((topic, 0)) == offset

        wait_until(has_landed, f"{group} to commit", timeout=PATIENCE, interval=0.3)


def a_member_that_has_not_heard_reads_nothing(setup: Setup) -> None:
    """It shares its host and client id with a member of a decided group, at the same offset."""
    topic = setup.topic(b"before")
    operator = setup.start()
    decided = setup.reader("decided", topic, heartbeat_interval_ms=500)
    deaf = setup.reader("deaf", topic, heartbeat_interval_ms=12000)
    for group in ("decided", "deaf"):
        setup.wait_for_commit(group, topic, 1)
    operator.run("gate", "hold")

    def have_tried_to_read() -> bool:
        """By then a Fetch that was parked at the broker has ended."""
        count = partial(setup.holdfast.metric, "holdfast_gate_held_requests_total")
        return count(api="Fetch") + count(api="OffsetForLeaderEpoch") >= 8

    wait_until(have_tried_to_read, "reads to be held", timeout=PATIENCE)
    setup.cluster.produce(topic, [b"after"])
    operator.run("gate", "open", "consumers")
    operator.run("gate", "decide", "decided", "resume", "--reason", "test")
    decided.wait_for("after")
    operator.wait_for_groups(1)
    assert deaf.values == ["before"]
    operator.run("gate", "open", "all")
    deaf.wait_for("after")
    assert deaf.values == decided.values == ["before", "after"]


def a_member_that_has_not_heard_starts_again_from_its_offsets(setup: Setup) -> None:
    """Even if the gate is open to all before its next heartbeat. Its position might be wrong."""
    topic = setup.topic(b"uncommitted")
    operator = setup.start()
    deaf = setup.reader("unaware", topic, heartbeat_interval_ms=5000, enable_auto_commit=False)
    deaf.wait_for("uncommitted")
    operator.run("gate", "hold")
    operator.run("gate", "open", "all")
    deaf.wait_for("uncommitted", times=2)


def a_decision_outwaits_a_member_that_has_died(setup: Setup) -> None:
    topic = setup.topic(b"backlog")
    operator = setup.start()
    operator.run("gate", "hold")
    body = Writer().string("bereaved").int32(30000).string("").string("consumer")
    join = messages.request(JOIN_GROUP, 0, body.count(1).string("range").blob(bytes(10)))
    wait_until(lambda: ask_coordinator(setup.cluster, "bereaved", join).int16() == 0, "a member")
    operator.run("gate", "decide", "bereaved", "skip", "--topic", topic, "--reason", "test")
    assert committed(setup.cluster, "bereaved") == {(topic, 0): 1}
    assert len(setup.holdfast.logs("waiting to set a group's offsets")) == 1


def offset_errors(client: raw.Connection, key: int, *topics: str) -> dict[str | None, int]:
    """Asks for the end of each topic's log, or of its first epoch."""
    body = Writer().int32(-1).int8(0) if key == LIST_OFFSETS else Writer()
    body.count(len(topics))
    for topic in topics:
        body.string(topic).count(1).int32(0)
        body.int64(-1) if key == LIST_OFFSETS else body.int32(-1).int32(0)
    answer = client.call(messages.request(key, 2, body))
    answer.int32()  # throttle_time_ms
    errors = {}
    for _ in range(answer.count()):
        name, _ = answer.string(), answer.count()
        answer.raw(4 if key == LIST_OFFSETS else 0)
        errors[name] = answer.int16()
        answer.raw(16)
    return errors


def a_reader_with_no_group_waits_for_the_settle_time(setup: Setup) -> None:
    topic = setup.topic(b"record")
    operator = setup.start()
    operator.run("gate", "hold")
    operator.run("gate", "open", "consumers")
    reader = setup.enter_context(raw.Connection(setup.holdfast.bootstrap, client_id="reader"))
    tool = setup.enter_context(raw.Connection(setup.holdfast.bootstrap, client_id="tool"))
    assert reader.fetch(topic).error == NOT_LEADER_OR_FOLLOWER
    for key in (LIST_OFFSETS, OFFSET_FOR_LEADER_EPOCH):
        assert offset_errors(reader, key, topic) == {topic: NOT_LEADER_OR_FOLLOWER}
    assert offset_errors(tool, LIST_OFFSETS, topic) == {topic: 0}
    setup.holdfast.reload({"gate": {"settle_time": "1s"}})
    wait_until(
        lambda: reader.fetch(topic).values == [b"record"], "the settle time", timeout=PATIENCE
    )


def a_client_that_keeps_asking_is_made_to_forget_leaders(setup: Setup) -> None:
    topic, other = setup.topic(), setup.topic()
    operator = setup.start()
    true, hidden = [(1, 0)] * 6, [(1, 0), (1, 0), (-1, -1)] * 2

    def leaders(name: str) -> list[tuple[int, int]]:
        shown = []
        with raw.Connection(setup.holdfast.bootstrap) as client:
            for _ in true:
                everything = client.metadata(None).topics
                assert all(
                    one.leader == 1 for t in everything if t.name == name for one in t.partitions
                )
                partition = client.metadata([name]).topics[0].partitions[0]
                shown.append((partition.leader, partition.leader_epoch))
        return shown

    assert leaders(topic) == true
    setup.cluster.delete_topic(topic)
    setup.cluster.create_topic(topic, partitions=2)
    setup.holdfast.wait_for_log("the recovery gate holds a topic", topic=topic)
    for command in "adopt --reason test", "open all":
        operator.run("gate", *command.split())
        assert (leaders(topic), leaders(other)) == (hidden, true)
    for command in "hold", "open consumers", "open producers", "open all":
        operator.run("gate", *command.split())
        assert leaders(other) == hidden
    with raw.Connection(setup.holdfast.bootstrap) as tool:
        for names in [topic], [other], [topic, other]:
            assert tool.metadata(names).topics[0].partitions[0].leader == 1
    setup.holdfast.reload({"gate": {"settle_time": "1s"}})
    wait_until(lambda: leaders(other) == true, "the settle time", timeout=PATIENCE)


def queues_replay_and_skip(setup: Setup) -> None:
    topic = setup.topic(b"done")
    decide_queues(setup, setup.start(), topic)


def queues_are_decided_through_an_instance_that_has_none(setup: Setup) -> None:
    topic, store = setup.topic(b"done"), setup.start_redis().settings
    operator = setup.start(store=store, fleet={"own_queues": False})
    setup.start(store=store)
    decide_queues(setup, operator, topic)


def decide_queues(setup: Setup, operator: Operator, topic: str) -> None:
    again, onward = (setup.reader(group, f"{topic}.queue") for group in ("again", "onward"))
    for worker in (again, onward):
        worker.wait_for("done")

    def have_finished() -> bool:
        return [queue["totals"]["accepted"] for queue in operator.get("queues")["queues"]] == [1, 1]

    wait_until(have_finished, "both to be acked", timeout=PATIENCE, interval=0.3)
    operator.run("gate", "hold")
    wait_until(lambda: Operator(setup.holdfast).gate_status()["stage"] == "held", timeout=PATIENCE)
    newcomer = setup.reader("onward-too", f"{topic}.queue")
    setup.cluster.produce(topic, [b"backlog"])
    Operator(setup.holdfast).wait_for_groups(3)
    assert "open consumers first" in operator.refused(
        "gate", "decide", "again", "replay", "--reason", "too soon"
    )
    operator.run("gate", "open", "consumers")
    operator.run("gate", "decide", "again", "replay", "--reason", "test")
    operator.run("gate", "decide", "onward*", "skip", "--reason", "test")
    setup.cluster.produce(topic, [b"later"])
    for worker in (again, onward, newcomer):
        worker.wait_for("later")
    assert again.values == ["done", "done", "backlog", "later"]
    assert (onward.values, newcomer.values) == (["done", "later"], ["later"])


def no_group_skips_what_producers_write_first(setup: Setup) -> None:
    empty, short = setup.topic(), setup.topic(b"record")
    operator = setup.start()
    operator.run("gate", "hold")
    latest = setup.reader("latest", empty, auto_offset_reset="latest")
    operator.wait_for_groups(1)
    # One was decided before the log was cut, and one is all that is left of a queue.
    operator.run("gate", "decide", "early", "resume", "--reason", "test")
    outside = ("early", "holdfast.stateless")
    for group in outside:
        commit(setup.cluster, group, short, 9)
    assert set(operator.problems()) == {f"group {group}" for group in outside}
    operator.run("gate", "adopt", "--reason", "test")
    operator.run("gate", "open", "producers")
    for group in outside:
        assert committed(setup.cluster, group) == {(short, 0): 1}
    setup.cluster.produce(empty, [b"first"])
    operator.run("gate", "open", "all")
    latest.wait_for("first")


def a_transaction_commits_only_with_the_producers(setup: Setup) -> None:
    topic = setup.topic()
    operator = setup.start()
    config = {"bootstrap.servers": setup.holdfast.bootstrap, "log_level": 0}
    limits = {"transaction.timeout.ms": 600000}
    first, second = (Producer(config | limits | {"transactional.id": name}) for name in "ab")
    with closing(Consumer(config | {"group.id": "copier"})) as consumer:
        group = consumer.consumer_group_metadata()
    first.init_transactions(PATIENCE)
    first.begin_transaction()
    first.produce(topic, b"pending")
    first.send_offsets_to_transaction([TopicPartition(topic, 0, 1)], group, PATIENCE)
    assert first.flush(PATIENCE) == 0
    operator.run("gate", "hold")
    with ThreadPoolExecutor() as pool:
        ends = [pool.submit(first.commit_transaction, PATIENCE)]
        ends.append(pool.submit(second.init_transactions, PATIENCE))
        operator.run("gate", "open", "consumers")
        operator.wait_to_turn_away("EndTxn", "InitProducerId")
        assert not any(end.done() for end in ends)
        assert committed(setup.cluster, "copier").get((topic, 0), -1) < 0
        operator.run("gate", "open", "producers")
        for end in ends:
            end.result()
    setup.wait_for_commit("copier", topic, 1)


def move_share_group(cluster: Cluster, group: str, topic: str, offset: int) -> None:
    body = Writer(flexible=True).string(group).count(1).string(topic).count(1).int32(0)
    request = messages.request(
        ALTER_SHARE_GROUP_OFFSETS, 0, body.int64(offset).tags().tags().tags()
    )
    with raw.Connection(cluster.bootstrap) as broker:
        wait_until(
            lambda: broker.call(request).raw(6)[4:] == bytes(2), "an empty group", timeout=PATIENCE
        )


def start_java_groups(setup: Setup, *topics: str) -> list[str]:
    """Returns the lines that it prints, as they come."""
    setup.cluster.share_from_start("sharers")
    folder = setup.holdfast.folder
    source = Path(__file__).with_name("ShareAndStreamsGroups.java")
    command = java_command(source, setup.holdfast.bootstrap, folder, *topics, jars="streams")
    log = setup.enter_context((folder / "java.log").open("w"))
    java = subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, text=True
    )
    lines: list[str] = []

    def follow() -> None:
        for line in java.stdout or ():
            lines.append(line.strip())

    follower = threading.Thread(target=follow, daemon=True)
    follower.start()
    setup.enter_context(java)
    setup.callback(follower.join)
    setup.callback(java.kill)
    return lines


def share_and_streams_groups_are_held_and_decided(setup: Setup) -> None:
    cluster, topic, other = setup.cluster, setup.topic(b"first"), setup.topic()
    operator = setup.start()
    lines = start_java_groups(setup, topic, other)

    def wait_for(line: str, times: int = 1) -> None:
        wait_until(lambda: lines.count(line) >= times, line, timeout=PATIENCE)

    wait_for("sharers first")
    setup.wait_for_commit("streamers", topic, 1)
    operator.run("gate", "hold")
    operator.wait_to_turn_away("ShareGroupHeartbeat", "StreamsGroupHeartbeat")
    held = len(lines)
    cluster.produce(topic, [b"backlog"])
    move_share_group(cluster, "sharers", topic, 9)
    assert operator.problems()["group sharers"]["codes"] == {"past-end"}
    operator.run("gate", "adopt", "--reason", "test")
    opened = operator.run("gate", "open", "consumers").stdout
    assert {"sharers", "streamers"} <= set(opened.split())
    operator.wait_to_turn_away("ShareGroupHeartbeat")
    assert lines[held:] == []
    operator.run("gate", "decide", "sharers", "replay", "--reason", "test")
    operator.run("gate", "decide", "streamers", "skip", "--reason", "test")
    cluster.produce(topic, [b"later"])
    wait_for("sharers later")
    operator.wait_to_turn_away("StreamsGroupHeartbeat")
    assert lines[held:] == ["sharers first", "sharers backlog", "sharers later"]
    operator.run("gate", "open", "producers")
    setup.wait_for_commit("streamers", topic, 3)
    assert [line for line in lines[held:] if "streamers" in line] == ["streamers later"]
    operator.run("gate", "open", "all")

    # A topic that is held on its own is left out of the share session, until it is released.
    cluster.delete_topic(other)
    cluster.create_topic(other, partitions=2)
    setup.holdfast.wait_for_log("the recovery gate holds a topic", topic=other)

    def has_asked_for_it() -> bool:
        return setup.holdfast.metric("holdfast_gate_held_requests_total", api="ShareFetch") > asked

    asked = setup.holdfast.metric("holdfast_gate_held_requests_total", api="ShareFetch")
    cluster.produce(topic, [b"wakes a parked fetch"])
    wait_for("sharers wakes a parked fetch")
    wait_until(has_asked_for_it, "a ShareFetch to be held", timeout=PATIENCE)
    cluster.produce(other, [b"unread"], partition=0)
    for value in ("beside", "it"):
        cluster.produce(topic, [value.encode()])
        wait_for(f"sharers {value}")
    assert "sharers unread" not in lines
    with raw.Connection(setup.holdfast.bootstrap) as client:
        errors = offset_errors(client, OFFSET_FOR_LEADER_EPOCH, topic, other)
    assert errors == {topic: 0, other: NOT_LEADER_OR_FOLLOWER}
    operator.run("gate", "adopt", "--reason", "test")
    operator.run("gate", "open", "all")
    wait_for("sharers unread")


ALL = (
    a_member_that_has_not_heard_reads_nothing,
    a_member_that_has_not_heard_starts_again_from_its_offsets,
    a_decision_outwaits_a_member_that_has_died,
    a_reader_with_no_group_waits_for_the_settle_time,
    a_client_that_keeps_asking_is_made_to_forget_leaders,
    queues_replay_and_skip,
    queues_are_decided_through_an_instance_that_has_none,
    no_group_skips_what_producers_write_first,
    a_transaction_commits_only_with_the_producers,
    share_and_streams_groups_are_held_and_decided,
)
