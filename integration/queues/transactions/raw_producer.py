"""A transactional producer that takes one step at a time, under either transaction protocol."""

from collections.abc import Callable

from integration.harness import messages, unique, wait_until
from integration.harness.api_keys import (
    ADD_OFFSETS_TO_TXN,
    END_TXN,
    FIND_COORDINATOR,
    INIT_PRODUCER_ID,
    TXN_OFFSET_COMMIT,
)
from integration.harness.errors import (
    CONCURRENT_TRANSACTIONS,
    COORDINATOR_LOAD_IN_PROGRESS,
    COORDINATOR_NOT_AVAILABLE,
    NOT_COORDINATOR,
)
from integration.harness.raw import Connection
from integration.harness.wire import Reader, Writer
from integration.queues.workers import RawWorker

RETRIABLE = (
    CONCURRENT_TRANSACTIONS,
    COORDINATOR_LOAD_IN_PROGRESS,
    COORDINATOR_NOT_AVAILABLE,
    NOT_COORDINATOR,
)


class RawProducer:
    """Its transactions have offsets only. Methods return Kafka's error codes, after the retries
    that any client makes. Each request has a new connection, by way of `address`.

    `protocol` is 1 for the one before KIP-890, and 2 for the one after.
    """

    def __init__(
        self,
        address: str,
        protocol: int = 1,
        *,
        name: str | None = None,
        timeout_ms: int = 300_000,
        login: tuple[str, str] | None = None,
    ) -> None:
        self.address, self.protocol, self.login = address, protocol, login
        self.name = name or unique("txn")
        self.id = self.epoch = -1

        def take_id(answer: Reader) -> int:
            error, self.id, self.epoch = answer.int16(), answer.int64(), answer.int16()
            return error

        body = Writer().string(self.name).int32(timeout_ms)
        assert self._call(INIT_PRODUCER_ID, 1, body, take_id) == 0

    def _connect(self, address: str) -> Connection:
        connection = Connection(address)
        if self.login:
            connection.log_in(*self.login)
        return connection

    def _coordinator(self, group: str | None) -> str | None:
        body = Writer().string(group or self.name).int8(group is None)
        with self._connect(self.address) as connection:
            answer = connection.call(messages.request(FIND_COORDINATOR, 1, body))
        _, error, _, _ = answer.int32(), answer.int16(), answer.string(), answer.int32()
        return None if error else f"{answer.string()}:{answer.int32()}"

    def _call(
        self,
        key: int,
        version: int,
        body: Writer,
        read: Callable[[Reader], int] = Reader.int16,
        group: str | None = None,
    ) -> int:
        def attempt() -> list[int]:
            # A client that may not look the coordinator up can still send to any broker.
            address = self._coordinator(group) or (self.address if self.login else None)
            if address is None:
                return []
            with self._connect(address) as connection:
                answer = connection.call(messages.request(key, version, body))
            answer.int32()  # throttle_time_ms
            return [error for error in [read(answer)] if error not in RETRIABLE]

        return wait_until(attempt, f"an answer to request {key}", ignore=(OSError,))[0]

    def _as_producer(self, body: Writer) -> Writer:
        return body.int64(self.id).int16(self.epoch)

    def send_offsets(
        self,
        worker: RawWorker,
        offset: int | None = None,
        metadata: str | None = None,
        *,
        as_member: bool = True,
    ) -> int:
        """The worker's position, unless it is given another offset."""
        if self.protocol == 1:
            body = self._as_producer(Writer().string(self.name)).string(worker.group)
            if error := self._call(ADD_OFFSETS_TO_TXN, 1, body):
                return error
        body = self._as_producer(Writer(True).string(self.name).string(worker.group))
        body.int32(worker.generation if as_member else -1).string(worker.member * as_member)
        body.string(worker.instance).count(1).string(worker.queue).count(1).int32(worker.lane)
        body.int64(worker.position if offset is None else offset).int32(-1).string(metadata)

        def read_error(answer: Reader) -> int:
            assert (answer.count(), answer.string()) == (1, worker.queue)
            assert (answer.count(), answer.int32()) == (1, worker.lane)
            return answer.int16()

        version = 3 if self.protocol == 1 else 5
        return self._call(
            TXN_OFFSET_COMMIT, version, body.tags().tags().tags(), read_error, worker.group
        )

    def end(self, *, commit: bool) -> int:
        def take_epoch(answer: Reader) -> int:
            if (error := answer.int16()) == 0 and self.protocol == 2:
                self.id, self.epoch = answer.int64(), answer.int16()
            return error

        body = self._as_producer(Writer(True).string(self.name)).int8(commit).tags()
        return self._call(END_TXN, 3 if self.protocol == 1 else 5, body, take_epoch)
