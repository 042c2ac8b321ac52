"""A share consumer made of raw frames, for tests that choose each request."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from integration.harness import messages, unique, wait_until
from integration.harness.api_keys import (
    ALTER_SHARE_GROUP_OFFSETS,
    DELETE_GROUPS,
    DELETE_SHARE_GROUP_OFFSETS,
    DESCRIBE_SHARE_GROUP_OFFSETS,
    LIST_GROUPS,
    SHARE_ACKNOWLEDGE,
    SHARE_FETCH,
    SHARE_GROUP_DESCRIBE,
    SHARE_GROUP_HEARTBEAT,
)
from integration.harness.raw import Connection
from integration.harness.wire import Reader, Writer

GAP, ACCEPT, RELEASE, REJECT, RENEW = range(5)


Range = tuple[int, int, Sequence[int]]  # first offset, last offset, types
Login = tuple[str, str] | None


def each(offsets: Sequence[int], verdict: int = ACCEPT) -> list[Range]:
    return [(offset, offset, [verdict]) for offset in sorted(offsets)]


def connect(address: str, login: Login = None) -> Connection:
    connection = Connection(address)
    connection.api_versions()
    if login:
        connection.log_in(*login)
    return connection


def call(connection: Connection, key: int, version: int, body: Writer) -> Reader:
    answer = connection.call(messages.request(key, version, body.tags()))
    answer.int32()  # throttle_time_ms
    return answer


@dataclass
class Fetched:
    error: int
    lease_ms: int = 0
    partition_error: int = 0
    ack_error: int = 0
    deliveries: dict[int, int] = field(default_factory=dict)  # by offset
    records: bytes = b""


class Session:
    """One member's session for one partition, at that partition's leader."""

    def __init__(
        self,
        bootstrap: str,
        group: str,
        topic: str,
        *,
        partition: int = 0,
        member: str | None = None,
        version: int = 2,
        login: Login = None,
        known: messages.Metadata | None = None,
    ) -> None:
        if not known:
            with connect(bootstrap, login) as first:
                known = first.metadata([topic])
        (found,) = known.topics
        leader = next(one.leader for one in found.partitions if one.index == partition)
        self.connection = connect(known.brokers[leader], login)
        self.group, self.topic_id, self.partition = group, found.topic_id, partition
        self.member, self.version, self.epoch = member or unique("m"), version, 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.connection.close()

    def _call(self, key: int, options: Writer, acks: Sequence[Range]) -> Fetched:
        body = Writer(True).string(self.group).string(self.member).int32(self.epoch)
        body.raw(bytes(options)).count(1).raw(self.topic_id).count(1).int32(self.partition)
        body.array(acks, lambda a: body.int64(a[0]).int64(a[1]).blob(bytes(a[2])).tags())
        body.tags().tags()
        answer = call(
            self.connection, key, self.version, body.count(0) if key == SHARE_FETCH else body
        )
        fetched = Fetched(answer.int16())
        answer.string()
        if key == SHARE_FETCH or self.version >= 2:
            fetched.lease_ms = answer.int32()
        for _ in range(answer.count()):
            answer.raw(16)
            for _ in range(answer.count()):
                self._read_partition(answer, key, fetched)
            answer.tags()
        if not fetched.error:
            self.epoch += 1
        return fetched

    def _read_partition(self, answer: Reader, key: int, fetched: Fetched) -> None:
        assert answer.int32() == self.partition
        if key == SHARE_FETCH:
            fetched.partition_error, _ = answer.int16(), answer.string()
        fetched.ack_error, _ = answer.int16(), answer.string()
        answer.raw(8)  # current_leader
        answer.tags()
        if key == SHARE_FETCH:
            records = answer.blob()
            assert records is not None
            fetched.records = records
            for _ in range(answer.count()):
                offsets = range(answer.int64(), answer.int64() + 1)
                fetched.deliveries |= dict.fromkeys(offsets, answer.int16())
                answer.tags()
        answer.tags()

    def fetch(
        self,
        most: int = 500,
        acks: Sequence[Range] = (),
        wait_ms: int = 200,
        renew: bool = False,
        is_strict: bool = True,
    ) -> Fetched:
        options = Writer().int32(wait_ms).int32(0).int32(most and 1 << 20).int32(most).int32(most)
        if self.version >= 2:
            options.int8(is_strict).int8(renew)
        return self._call(SHARE_FETCH, options, acks)

    def take(self, count: int) -> dict[int, int]:
        """Fetches exactly that many records."""
        taken: dict[int, int] = {}

        def enough() -> bool:
            fetched = self.fetch(count - len(taken))
            assert not fetched.error
            assert not taken.keys() & fetched.deliveries
            taken.update(fetched.deliveries)
            return len(taken) >= count

        wait_until(enough, f"{count} records", interval=0.02)
        assert len(taken) == count
        return taken

    def work(self, count: int) -> dict[int, int]:
        """Accepts that many records, five at a time. None may come twice."""
        done: dict[int, int] = {}

        def enough() -> bool:
            taken = self.fetch(5).deliveries
            assert len(taken) <= 5
            assert not done.keys() & taken
            assert self.acknowledge(each(list(taken))) == 0
            done.update(taken)
            return len(done) >= count

        wait_until(enough, f"{count} records", interval=0)
        return done

    def acknowledge(self, acks: Sequence[Range], renew: bool = False) -> int:
        options = Writer().int8(renew) if self.version >= 2 else Writer()
        answer = self._call(SHARE_ACKNOWLEDGE, options, acks)
        return answer.error or answer.ack_error

    def close(self, acks: Sequence[Range] = ()) -> int:
        self.epoch = -1
        return self.acknowledge(acks)

    def keep(self, offset: int, seconds: float) -> None:
        """Renews a record for that long, through both requests."""
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            assert self.acknowledge(each([offset], RENEW), renew=True) == 0
            renewed = self.fetch(0, each([offset], RENEW), wait_ms=0, renew=True)
            assert (renewed.error, renewed.ack_error, renewed.deliveries) == (0, 0, {})
            time.sleep(0.1)


class Coordinator:
    """A group's coordinator: heartbeats of one member, and the admin calls."""

    def __init__(self, bootstrap: str, group: str, login: Login = None, at: str = "") -> None:
        self.group, self.member, self.epoch = group, unique("m"), 0
        self.assignment: dict[bytes, list[int]] | None = None
        self.interval_ms = 0
        with connect(bootstrap, login) as first:
            self.address = at or wait_until(lambda: first.find_coordinator(group), "a coordinator")
        self.connection = connect(self.address, login)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.connection.close()

    def beat(self, topics: Sequence[str] | None = None, epoch: int | None = None) -> int:
        body = Writer(True).string(self.group).string(self.member)
        body.int32(self.epoch if epoch is None else epoch).string(None).array(topics, body.string)
        answer = call(self.connection, SHARE_GROUP_HEARTBEAT, 1, body)
        error, _, _, told = answer.int16(), answer.string(), answer.string(), answer.int32()
        self.interval_ms = answer.int32()
        self.epoch = self.epoch if error else told
        if answer.int8() > 0:
            rows = answer.array(lambda: (answer.raw(16), answer.array(answer.int32), answer.tags()))
            self.assignment = {topic_id: partitions for topic_id, partitions, _ in rows}
        return error

    def describe(self, *others: str) -> dict[str | None, tuple[int, str | None, list[str | None]]]:
        """Each group's error, state and member ids."""
        body = Writer(True)
        body.array([self.group, *others], body.string).int8(False)
        answer = call(self.connection, SHARE_GROUP_DESCRIBE, 1, body)

        def member() -> str | None:
            member_id, *_ = answer.string(), answer.string(), answer.int32()
            answer.string(), answer.string(), answer.array(answer.string)
            answer.array(
                lambda: (answer.raw(16), answer.string(), answer.array(answer.int32), answer.tags())
            )
            answer.tags(), answer.tags()
            return member_id

        groups = {}
        for _ in range(answer.count()):
            error, _, name, state = (
                answer.int16(),
                answer.string(),
                answer.string(),
                answer.string(),
            )
            answer.raw(8), answer.string()
            groups[name] = (error, state, answer.array(member))
            answer.int32(), answer.tags()
        answer.tags()
        answer.end()
        return groups

    def listed(self) -> str | None:
        """The group's state, if it is listed as a share group."""
        answer = call(
            self.connection, LIST_GROUPS, 5, Writer(True).count(0).count(1).string("share")
        )
        assert answer.int16() == 0
        rows = answer.array(lambda: ([answer.string() for _ in range(4)], answer.tags())[0])
        return next((state for name, _, state, _ in rows if name == self.group), None)

    def offsets(self) -> dict[tuple[str | None, int], tuple[int, int]] | int:
        """The start offset and lag of each partition, or the group's error."""
        body = Writer(True).count(1).string(self.group).count(-1).tags()
        answer = call(self.connection, DESCRIBE_SHARE_GROUP_OFFSETS, 1, body)
        assert (answer.count(), answer.string()) == (1, self.group)
        found = {}
        for _ in range(answer.count()):
            topic, _ = answer.string(), answer.raw(16)
            for _ in range(answer.count()):
                index, start, _, lag = (
                    answer.int32(),
                    answer.int64(),
                    answer.int32(),
                    answer.int64(),
                )
                found[topic, index] = (start, lag)
                answer.int16(), answer.string(), answer.tags()
            answer.tags()
        return answer.int16() or found

    def alter(self, topic: str, offsets: Mapping[int, int]) -> int:
        body = Writer(True).string(self.group).count(1).string(topic)
        body.array(list(offsets.items()), lambda p: body.int32(p[0]).int64(p[1]).tags()).tags()
        answer = call(self.connection, ALTER_SHARE_GROUP_OFFSETS, 0, body)
        error, _ = answer.int16(), answer.string()
        if error:
            return error
        answer.count(), answer.string(), answer.raw(16)
        rows = answer.array(
            lambda: (answer.int32(), answer.int16(), answer.string(), answer.tags())
        )
        return max(row[1] for row in rows)

    def delete_offsets(self, topic: str) -> int:
        body = Writer(True).string(self.group).count(1).string(topic).tags()
        answer = call(self.connection, DELETE_SHARE_GROUP_OFFSETS, 0, body)
        error, _ = answer.int16(), answer.string()
        return error or (answer.count(), answer.string(), answer.raw(16), answer.int16())[3]

    def delete(self) -> int:
        answer = call(self.connection, DELETE_GROUPS, 2, Writer(True).count(1).string(self.group))
        return (answer.count(), answer.string(), answer.int16())[2]
