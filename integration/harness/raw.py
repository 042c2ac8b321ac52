"""A Kafka connection with no mind of its own, for what a real client would never send."""

import socket
import ssl
from collections.abc import Sequence
from typing import Any, Self

from integration.harness import messages
from integration.harness.api_keys import (
    API_VERSIONS,
    FIND_COORDINATOR,
    SASL_AUTHENTICATE,
    SASL_HANDSHAKE,
)
from integration.harness.messages import Request
from integration.harness.wire import Reader, Writer


def split_address(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    return host.strip("[]"), int(port)


class Connection:
    """`preamble` is sent before anything else, TLS included. Of a list, the first is dialled."""

    def __init__(
        self,
        address: str,
        *,
        tls: ssl.SSLContext | None = None,
        server_name: str | None = None,
        preamble: bytes = b"",
        client_id: str | None = "raw",
        timeout: float = 60,
    ) -> None:
        host, port = split_address(address.split(",")[0])
        self.socket = socket.create_connection((host, port), timeout)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if preamble:
            self.socket.sendall(preamble)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_hostname=server_name or host)
        self.client_id = client_id
        self._last_id = 0
        self._unanswered: dict[int, Request] = {}

    def close(self) -> None:
        self.socket.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def send_bytes(self, data: bytes) -> None:
        self.socket.sendall(data)

    def encode(self, request: Request, *, answered: bool = True) -> bytes:
        """The request's frame under the next correlation id, for `send_bytes` in any pieces."""
        self._last_id += 1
        if answered:
            self._unanswered[self._last_id] = request
        return request.frame(self._last_id, self.client_id)

    def send(self, request: Request, *, answered: bool = True) -> int:
        """Returns the correlation id. A Produce with acks=0 is not `answered`."""
        self.send_bytes(self.encode(request, answered=answered))
        return self._last_id

    def read_exactly(self, length: int) -> bytes:
        data = bytearray()
        while len(data) < length:
            piece = self.socket.recv(min(length - len(data), 1 << 20))
            if not piece:
                raise ConnectionError(f"closed after {len(data)} of {length} bytes")
            data += piece
        return bytes(data)

    def read_frame(self) -> bytes:
        """The next frame, without its length."""
        return self.read_exactly(int.from_bytes(self.read_exactly(4)))

    def receive(self) -> Reader:
        """The body of the next answer, which must be to the oldest unanswered request."""
        answer = Reader(self.read_frame())
        got, expected = answer.int32(), next(iter(self._unanswered), None)
        assert got == expected, f"an answer to request {got} came in place of {expected}"
        request = self._unanswered.pop(got)
        answer.flexible = request.flexible
        if request.key != API_VERSIONS:
            answer.tags()
        return answer

    def call(self, request: Request) -> Reader:
        self.send(request)
        return self.receive()

    def wait_closed(self) -> bytes:
        """Returns what came before the peer closed. Raises TimeoutError if it does not close."""
        data = bytearray()
        try:
            while piece := self.socket.recv(1 << 20):
                data += piece
        except (ConnectionError, ssl.SSLError):
            pass
        return bytes(data)

    def api_versions(self, version: int = 3) -> dict[int, tuple[int, int]]:
        return messages.parse_api_versions(self.call(messages.api_versions_request(version)))

    def metadata(self, topics: Sequence[str] | None = (), version: int = 12) -> messages.Metadata:
        answer = self.call(messages.metadata_request(topics, version))
        return messages.parse_metadata(answer, version)

    def produce(
        self, topic: str | bytes, values: Sequence[bytes], *, version: int = 9, **options: Any
    ) -> messages.Produced:
        answer = self.call(messages.produce_request(topic, values, version=version, **options))
        return messages.parse_produce(answer, version)

    def fetch(
        self, topic: str | bytes, offset: int = 0, *, version: int = 12, **options: Any
    ) -> messages.Fetched:
        answer = self.call(messages.fetch_request(topic, offset, version=version, **options))
        return messages.parse_fetch(answer, version)

    def find_coordinator(self, group: str) -> str | None:
        """HOST:PORT, if the group has one yet."""
        answer = self.call(messages.request(FIND_COORDINATOR, 0, Writer().string(group)))
        error, _, host, port = answer.int16(), answer.int32(), answer.string(), answer.int32()
        return None if error else f"{host}:{port}"

    def log_in(self, user: str, password: str) -> int:
        """SASL PLAIN. Returns the session's lifetime in milliseconds; 0 is unlimited."""
        handshake = messages.request(SASL_HANDSHAKE, 1, Writer().string("PLAIN"))
        if error := self.call(handshake).int16():
            raise PermissionError(f"SaslHandshake failed with error {error}")
        token = Writer().blob(f"\0{user}\0{password}".encode())
        answer = self.call(messages.request(SASL_AUTHENTICATE, 1, token))
        error, message, _ = answer.int16(), answer.string(), answer.blob()
        if error:
            raise PermissionError(f"error {error}: {message}")
        return answer.int64()


def connect_to_leader(bootstrap: str, topic: str, partition: int = 0) -> Connection:
    """A connection to the address that `bootstrap` gives for the partition's leader."""
    with Connection(bootstrap) as connection:
        metadata = connection.metadata([topic])
    leaders = {found.index: found.leader for found in metadata.topics[0].partitions}
    return Connection(metadata.brokers[leaders[partition]])
