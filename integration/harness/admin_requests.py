"""Admin requests at any version, written by hand: stock clients send only their newest."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from integration.harness import messages, raw
from integration.harness.api_keys import (
    ALTER_CONFIGS,
    ALTER_PARTITION_REASSIGNMENTS,
    ALTER_SHARE_GROUP_OFFSETS,
    CREATE_PARTITIONS,
    CREATE_TOPICS,
    DELETE_GROUPS,
    DELETE_RECORDS,
    DELETE_SHARE_GROUP_OFFSETS,
    DELETE_TOPICS,
    DESCRIBE_CONFIGS,
    ELECT_LEADERS,
    INCREMENTAL_ALTER_CONFIGS,
    LIST_OFFSETS,
    LIST_PARTITION_REASSIGNMENTS,
    OFFSET_DELETE,
    REMOVE_RAFT_VOTER,
    UPDATE_FEATURES,
    WRITE_TXN_MARKERS,
)
from integration.harness.wire import Reader, Writer

K = TypeVar("K")

OK = 0

TOPIC, BROKER, CLIENT_METRICS, GROUP = 2, 4, 16, 32
SET, DELETE, APPEND, SUBTRACT = range(4)
ON_TOPIC, ON_BROKER, ON_CLUSTER = 1, 2, 3  # where a described value comes from
TIMEOUT_MS = 30000

Resource = tuple[int, str]
Edit = tuple[str, int, object]
CLUSTER: Resource = (BROKER, "")


@dataclass(frozen=True)
class Row:
    error: int
    message: str = ""


@dataclass
class NewTopic:
    name: str
    partitions: int = -1
    replicas: int = -1
    config: Mapping[str, object] = field(default_factory=dict)
    assignment: Sequence[Sequence[int]] = ()


def text(value: object) -> str | None:
    return None if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def read_row(answer: Reader, has_message: bool = True) -> Row:
    return Row(answer.int16(), (answer.string() if has_message else None) or "")


def rows_of(answer: Reader, read: Callable[[], tuple[K, Row]]) -> dict[K, Row]:
    rows = [(read(), answer.tags())[0] for _ in range(answer.count())]
    answer.tags()
    answer.end()
    return dict(rows)


def partition_rows(answer: Reader, read: Callable[[], Row]) -> dict[tuple[str, int], Row]:
    rows = {}
    for _ in range(answer.count()):
        topic = answer.string() or ""
        for _ in range(answer.count()):
            index = answer.int32()
            rows[topic, index] = read()
            answer.tags()
        answer.tags()
    answer.tags()
    answer.end()
    return rows


def write_partitions(
    body: Writer, asked: Mapping[tuple[str, int], Any], write: Callable[[Any], object]
) -> None:
    topics = sorted({topic for topic, _ in asked})
    body.count(len(topics))
    for topic in topics:
        own = [(index, value) for (name, index), value in asked.items() if name == topic]
        body.string(topic).array(own, lambda item: (body.int32(item[0]), write(item[1])))
        body.tags()


def config_request(
    key: int, version: int, changes: Sequence[tuple[Resource, Sequence[Edit]]], validate: bool
) -> messages.Request:
    body = Writer(version >= (1 if key == INCREMENTAL_ALTER_CONFIGS else 2))
    body.count(len(changes))
    for (kind, name), edits in changes:
        body.int8(kind).string(name).count(len(edits))
        for setting, operation, value in edits:
            body.string(setting).raw(
                bytes([operation]) if key == INCREMENTAL_ALTER_CONFIGS else b""
            )
            body.string(text(value)).tags()
        body.tags()
    return messages.request(key, version, body.int8(validate).tags())


class Admin(raw.Connection):
    """Methods that take one thing return its row; those that take several, a row for each."""

    def ask(self, key: int, version: int, body: Writer, throttled: bool = True) -> Reader:
        answer = self.call(messages.request(key, version, body.tags()))
        if throttled:
            answer.int32()
        return answer

    def configure(
        self,
        changes: Sequence[tuple[Resource, Sequence[Edit]]],
        *,
        legacy: bool = False,
        version: int = 1,
        validate: bool = False,
    ) -> dict[Resource, Row]:
        key = ALTER_CONFIGS if legacy else INCREMENTAL_ALTER_CONFIGS
        answer = self.call(config_request(key, version, changes, validate))
        answer.int32()

        def read() -> tuple[Resource, Row]:
            row = read_row(answer)
            return (answer.int8(), answer.string() or ""), row

        return rows_of(answer, read)

    def edit(self, on: str | Resource, *edits: Edit, **options: Any) -> Row:
        resource = (TOPIC, on) if isinstance(on, str) else on
        return self.configure([(resource, edits)], **options)[resource]

    def set(self, on: str | Resource, key: str, value: object, **options: Any) -> Row:
        return self.edit(on, (key, SET, value), **options)

    def unset(self, on: str | Resource, key: str, **options: Any) -> Row:
        return self.edit(on, (key, DELETE, None), **options)

    def replace(self, on: str | Resource, config: Mapping[str, object], **options: Any) -> Row:
        edits = [(key, SET, value) for key, value in config.items()]
        return self.edit(on, *edits, legacy=True, **options)

    def describe(self, *resources: Resource) -> dict[Resource, dict[str, tuple[str, int]]]:
        """Each key's value and its source. A resource that does not exist has no keys."""
        body = Writer()
        body.array(resources, lambda each: body.int8(each[0]).string(each[1]).count(-1))
        answer = self.ask(DESCRIBE_CONFIGS, 1, body.int8(False))
        described = {}
        for _ in range(answer.count()):
            read_row(answer)
            config: dict[str, tuple[str, int]] = {}
            described[answer.int8(), answer.string() or ""] = config
            for _ in range(answer.count()):
                key, value, _, source = (
                    answer.string(),
                    answer.string(),
                    answer.int8(),
                    answer.int8(),
                )
                answer.int8(), answer.count()  # is_sensitive, synonyms
                config[key or ""] = (value or "", source)
        return described

    def create_all(
        self, topics: Sequence[NewTopic], *, version: int = 7, validate: bool = False
    ) -> dict[str, Row]:
        body = Writer(version >= 5).count(len(topics))
        for topic in topics:
            body.string(topic.name).int32(topic.partitions).int16(topic.replicas)
            body.count(len(topic.assignment))
            for index, brokers in enumerate(topic.assignment):
                body.int32(index).array(brokers, body.int32).tags()
            body.count(len(topic.config))
            for key, value in topic.config.items():
                body.string(key).string(text(value)).tags()
            body.tags()
        answer = self.ask(CREATE_TOPICS, version, body.int32(TIMEOUT_MS).int8(validate))

        def read() -> tuple[str, Row]:
            name, _, row = answer.string(), answer.raw(16 * (version >= 7)), read_row(answer)
            if version >= 5:
                answer.raw(6)  # the counts
                answer.array(
                    lambda: (answer.string(), answer.string(), answer.raw(3), answer.tags())
                )
            return name or "", row

        return rows_of(answer, read)

    def create(self, name: str, *shape: Any, version: int = 7, **more: Any) -> Row:
        return self.create_all([NewTopic(name, *shape, **more)], version=version)[name]

    def delete_all(self, topics: Sequence[str | bytes], version: int = 6) -> dict[Any, Row]:
        """A topic given as bytes is named by its id."""
        body = Writer(version >= 4).count(len(topics))
        for topic in topics:
            if version < 6:
                body.string(str(topic))
            elif isinstance(topic, bytes):
                body.string(None).raw(topic).tags()
            else:
                body.string(topic).raw(messages.NO_TOPIC_ID).tags()
        answer = self.ask(DELETE_TOPICS, version, body.int32(TIMEOUT_MS))

        def read() -> tuple[Any, Row]:
            name, topic_id = answer.string(), answer.raw(16 * (version >= 6))
            return topic_id if topic_id in topics else name, read_row(answer, version >= 5)

        return rows_of(answer, read)

    def delete(self, topic: str | bytes, version: int = 6) -> Row:
        return self.delete_all([topic], version)[topic]

    def grow(self, topic: str, count: int, version: int = 3, validate: bool = False) -> Row:
        body = Writer(version >= 2).count(1).string(topic).int32(count).count(-1).tags()
        answer = self.ask(CREATE_PARTITIONS, version, body.int32(TIMEOUT_MS).int8(validate))
        return rows_of(answer, lambda: (answer.string(), read_row(answer)))[topic]

    def truncate(
        self, offsets: Mapping[tuple[str, int], int], version: int = 2
    ) -> dict[tuple[str, int], Row]:
        body = Writer(version >= 2)
        write_partitions(body, offsets, lambda offset: body.int64(offset).tags())
        answer = self.ask(DELETE_RECORDS, version, body.int32(TIMEOUT_MS))
        return partition_rows(answer, lambda: (answer.int64(), read_row(answer, False))[1])

    def reassign(
        self, moves: Mapping[tuple[str, int], Sequence[int] | None], version: int = 1
    ) -> dict[tuple[str, int], Row]:
        body = Writer(True).int32(TIMEOUT_MS).raw(b"\1" * version)
        write_partitions(body, moves, lambda brokers: body.array(brokers, body.int32).tags())
        answer = self.ask(ALTER_PARTITION_REASSIGNMENTS, version, body)
        answer.raw(version)  # allow_replication_factor_change
        whole = read_row(answer)
        return partition_rows(answer, lambda: read_row(answer)) or dict.fromkeys(moves, whole)

    def is_at_rest(self) -> bool:
        """Whether no reassignment is under way."""
        answer = self.ask(LIST_PARTITION_REASSIGNMENTS, 0, Writer(True).int32(TIMEOUT_MS).count(-1))
        return read_row(answer).error == OK and answer.count() == 0

    def elect(self, partition: tuple[str, int] | None, *, unclean: bool, version: int = 2) -> Row:
        body = Writer(version >= 2).raw(bytes([unclean]) if version >= 1 else b"")
        if partition is None:
            body.count(-1)
        else:
            write_partitions(body, {partition: None}, lambda _: None)
        answer = self.ask(ELECT_LEADERS, version, body.int32(TIMEOUT_MS))
        whole = Row(answer.int16() if version >= 1 else OK)
        rows = partition_rows(answer, lambda: read_row(answer))
        return rows.get(partition, whole) if partition else whole

    def delete_groups(self, groups: Sequence[str], version: int = 3) -> dict[str | None, Row]:
        body = Writer(version >= 2)
        answer = self.ask(DELETE_GROUPS, version, body.array(groups, body.string))
        return rows_of(answer, lambda: (answer.string(), read_row(answer, version >= 3)))

    def delete_offset(self, group: str, topic: str) -> Row:
        body = Writer().string(group).count(1).string(topic).count(1).int32(0)
        answer = self.ask(OFFSET_DELETE, 0, body, throttled=False)
        error, _ = answer.int16(), answer.int32()
        rows = partition_rows(answer, lambda: read_row(answer, False))
        return Row(error) if error else rows[topic, 0]

    def move_share_offset(self, group: str, topic: str, offset: int) -> Row:
        body = Writer(True).string(group)
        write_partitions(body, {(topic, 0): offset}, lambda start: body.int64(start).tags())
        return read_row(self.ask(ALTER_SHARE_GROUP_OFFSETS, 0, body))

    def delete_share_offsets(self, group: str, topic: str) -> Row:
        return read_row(
            self.ask(
                DELETE_SHARE_GROUP_OFFSETS,
                0,
                Writer(True).string(group).count(1).string(topic).tags(),
            )
        )

    def abort_transaction(self, topic: str, producer: int) -> Row:
        body = Writer(True).count(1).int64(producer).int16(0).int8(False)
        write_partitions(body, {(topic, 0): None}, lambda _: None)
        answer = self.ask(WRITE_TXN_MARKERS, 1, body.int32(0).tags(), throttled=False)
        assert (answer.count(), answer.int64(), answer.count()) == (1, producer, 1)
        assert (answer.string(), answer.count(), answer.int32()) == (topic, 1, 0)
        return read_row(answer, False)

    def update_feature(self, feature: str, level: int, *, downgrade: bool) -> Row:
        """Only validates."""
        body = Writer(True).int32(TIMEOUT_MS).count(1).string(feature).int16(level)
        return read_row(
            self.ask(UPDATE_FEATURES, 2, body.int8(2 if downgrade else 1).tags().int8(True))
        )

    def set_elr(self, is_on: bool) -> Row:
        """Turns eligible leader replicas on or off."""
        body = Writer(True).int32(TIMEOUT_MS).count(1).string("eligible.leader.replicas.version")
        body.int16(is_on).int8(1 if is_on else 2).tags()
        return read_row(self.ask(UPDATE_FEATURES, 2, body.int8(False)))

    def remove_node(self, key: int, node: int) -> Row:
        """UnregisterBroker, UnregisterController or RemoveRaftVoter."""
        body = Writer(True)
        if key == REMOVE_RAFT_VOTER:
            return read_row(self.ask(key, 0, body.string(None).int32(node).raw(b"\1" * 16)))
        return read_row(self.ask(key, 0, body.int32(node)))

    def offsets(self, topic: str, partition: int = 0) -> tuple[int, int] | None:
        """The log's start and end, if this broker leads the partition."""
        found = []
        for moment in (-2, -1):
            body = Writer().int32(-1).count(1).string(topic).count(1).int32(partition)
            answer = self.ask(LIST_OFFSETS, 1, body.int64(moment), throttled=False)
            answer.count(), answer.string(), answer.count(), answer.int32()
            if answer.int16():
                return None
            found.append((answer.int64(), answer.int64())[1])
        return found[0], found[1]

    def auto_create(self, topics: Sequence[str], version: int = 12) -> dict[str | None, int]:
        answer = self.call(messages.metadata_request(topics, version, auto_create=True))
        return {
            topic.name: topic.error for topic in messages.parse_metadata(answer, version).topics
        }
