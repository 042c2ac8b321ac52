"""The requests whose responses carry addresses."""

from collections.abc import Sequence
from dataclasses import dataclass

from integration.harness import messages, raw, unique
from integration.harness.api_keys import (
    DESCRIBE_CLUSTER,
    DESCRIBE_QUORUM,
    FIND_COORDINATOR,
    SHARE_ACKNOWLEDGE,
    SHARE_FETCH,
)
from integration.harness.wire import Reader, Writer

GROUP, TRANSACTION = 0, 1


def brokers_at(address: str) -> dict[int, str]:
    with raw.Connection(address) as connection:
        return connection.metadata().brokers


def read_endpoints(answer: Reader, *, fenced_flag: bool = False) -> dict[int, str]:
    endpoints = {}
    for _ in range(answer.count()):
        node, host, port, _ = answer.int32(), answer.string(), answer.int32(), answer.string()
        endpoints[node] = f"{host}:{port}"
        answer.raw(fenced_flag)
        answer.tags()
    return endpoints


@dataclass
class Coordinator:
    error: int
    node: int
    address: str


def find_coordinators(
    connection: raw.Connection, keys: Sequence[str], version: int, key_type: int = GROUP
) -> list[Coordinator]:
    """Before version 4 there is room for one key."""
    body = Writer(version >= 3)
    if version < 4:
        body.string(keys[0])
    if version >= 1:
        body.int8(key_type)
    if version >= 4:
        body.array(keys, body.string)
    answer = connection.call(messages.request(FIND_COORDINATOR, version, body.tags()))

    def error() -> int:
        code = answer.int16()
        if version >= 1:
            answer.string()
        return code

    def endpoint() -> tuple[int, str]:
        return answer.int32(), f"{answer.string()}:{answer.int32()}"

    def listed() -> Coordinator:
        _, where, code, _ = answer.string(), endpoint(), error(), answer.tags()
        return Coordinator(code, *where)

    if version >= 1:
        answer.int32()  # throttle_time_ms
    found = answer.array(listed) if version >= 4 else [Coordinator(error(), *endpoint())]
    answer.tags()
    answer.end()
    return found


def describe_cluster(connection: raw.Connection, version: int) -> dict[int, str]:
    body = Writer(True).int8(False)
    if version >= 1:
        body.int8(1)  # endpoint_type: brokers
    if version >= 2:
        body.int8(True)  # include_fenced_brokers
    answer = connection.call(messages.request(DESCRIBE_CLUSTER, version, body.tags()))
    _, error, _ = answer.int32(), answer.int16(), answer.string()
    assert error == 0
    answer.raw(version >= 1), answer.string(), answer.int32()  # type, cluster and controller ids
    brokers = read_endpoints(answer, fenced_flag=version >= 2)
    answer.int32(), answer.tags()
    answer.end()
    return brokers


def describe_quorum(connection: raw.Connection) -> dict[int, list[str]]:
    """Each controller's addresses."""
    body = Writer(True).count(1).string("__cluster_metadata").count(1).int32(0).tags().tags()
    answer = connection.call(messages.request(DESCRIBE_QUORUM, 2, body.tags()))
    assert (answer.int16(), answer.string(), answer.count())[::2] == (0, 1)
    answer.string(), answer.count(), answer.raw(6), answer.string(), answer.raw(16)
    for _ in ("voters", "observers"):
        answer.array(lambda: (answer.raw(44), answer.tags()))
    answer.tags(), answer.tags()

    def listener() -> str:
        _, host, port, _ = answer.string(), answer.string(), answer.raw(2), answer.tags()
        return f"{host}:{int.from_bytes(port)}"

    nodes = answer.array(lambda: (answer.int32(), answer.array(listener), answer.tags()))
    answer.tags()
    answer.end()
    return {node: addresses for node, addresses, _ in nodes}


@dataclass
class Redirect:
    error: int
    endpoints: dict[int, str]


def produce(connection: raw.Connection, topic: str | bytes, value: bytes, version: int) -> Redirect:
    """Versions 10 and later."""
    answer = connection.call(messages.produce_request(topic, [value], version=version))
    error = messages.parse_produce(answer, version).error
    answer.tags(), answer.tags(), answer.int32()
    listed = answer.tags().get(0)
    answer.end()
    return Redirect(error, read_endpoints(Reader(listed, True)) if listed else {})


class ShareSession:
    """A new member of a new share group, with partition 0 of a topic."""

    def __init__(self, connection: raw.Connection, topic_id: bytes, version: int) -> None:
        self.connection, self.topic_id, self.version = connection, topic_id, version
        self.group, self.epoch = unique("share"), 0

    def _call(self, key: int, options: bytes, acknowledgements: int, tail: bytes) -> Redirect:
        body = Writer(True).string(self.group).string("A" * 22).int32(self.epoch).raw(options)
        body.count(1).raw(self.topic_id).count(1).int32(0)
        body.array(
            range(acknowledgements), lambda n: body.int64(n).int64(n).count(1).int8(1).tags()
        )
        body.tags().tags().raw(tail).tags()
        self.epoch += 1
        answer = self.connection.call(messages.request(key, self.version, body))
        _, error, message = answer.int32(), answer.int16(), answer.string()
        assert error == 0, (error, message)
        if key == SHARE_FETCH or self.version >= 2:
            answer.int32()  # acquisition_lock_timeout_ms
        for _ in range(answer.count()):
            answer.raw(16)
            for _ in range(answer.count()):
                error = self._read_partition(answer, key)
            answer.tags()
        endpoints = read_endpoints(answer)
        answer.tags()
        answer.end()
        return Redirect(error, endpoints)

    @staticmethod
    def _read_partition(answer: Reader, key: int) -> int:
        _, error, _ = answer.int32(), answer.int16(), answer.string()
        if key == SHARE_FETCH:
            answer.int16(), answer.string()  # the acknowledgements' error
        answer.raw(8), answer.tags()  # current_leader
        if key == SHARE_FETCH:
            answer.blob(), answer.array(lambda: (answer.raw(18), answer.tags()))
        answer.tags()
        return error

    def fetch(self) -> Redirect:
        options = Writer().int32(20).int32(1).int32(1 << 20).int32(100).int32(100)
        if self.version >= 2:
            options.int8(0).int8(False)  # share_acquire_mode, is_renew_ack
        return self._call(SHARE_FETCH, bytes(options), 0, bytes(Writer(True).count(0)))

    def acknowledge(self) -> Redirect:
        return self._call(SHARE_ACKNOWLEDGE, bytes(self.version >= 2), 1, b"")
