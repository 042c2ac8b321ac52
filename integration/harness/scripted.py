"""A broker that does as a test says, for what a real one cannot be made to do.

Like a real one, it takes one request of a connection at a time. Unscripted, it is a cluster with no
topics that accepts every write. holdfast's own clients always get that behaviour.
"""

import contextlib
import socket
import ssl
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Self

from integration.harness import messages
from integration.harness.api_keys import API_VERSIONS, FETCH, METADATA, PRODUCE
from integration.harness.errors import UNSUPPORTED_VERSION
from integration.harness.raw import Connection
from integration.harness.wire import Reader, Writer

# An API whose bodies holdfast has no reason to read, so tests may fill them with anything.
OPAQUE = 72
TEST_CLIENT = "raw"
CLUSTER_ID = "scripted-cluster-00000"
VERSIONS = {
    PRODUCE: (0, 13),
    FETCH: (4, 18),
    METADATA: (0, 13),
    API_VERSIONS: (0, 4),
    OPAQUE: (0, 0),
}
FIRST_FLEXIBLE = {PRODUCE: 9, FETCH: 12, METADATA: 9, API_VERSIONS: 3, OPAQUE: 0}


def opaque_request(body: bytes = b"ping") -> messages.Request:
    """The unscripted broker answers it with the same body."""
    return messages.Request(OPAQUE, 0, body, flexible=True)


@dataclass
class Received:
    key: int
    version: int
    correlation_id: int
    client_id: str
    flexible: bool
    body: bytes

    @classmethod
    def parse(cls, frame: bytes) -> Self:
        header = Reader(frame)
        key, version, correlation_id = header.int16(), header.int16(), header.int32()
        client_id = header.string() or ""
        header.flexible = key in FIRST_FLEXIBLE and version >= FIRST_FLEXIBLE[key]
        header.tags()
        return cls(
            key, version, correlation_id, client_id, header.flexible, header.raw(header.left)
        )

    def answer(self, body: bytes) -> bytes:
        """The whole frame."""
        header = Writer(self.flexible and self.key != API_VERSIONS).int32(self.correlation_id)
        return messages.frame(bytes(header.tags()) + body)


class Session:
    """One connection. `read_size` is asked before each read, and may wait."""

    def __init__(self, peer: socket.socket) -> None:
        self.socket = peer
        self.read_size: Callable[[], int] = lambda: 1 << 16

    def _read(self, length: int) -> bytes:
        data = bytearray()
        while len(data) < length:
            piece = self.socket.recv(min(length - len(data), self.read_size()))
            if not piece:
                raise ConnectionError("holdfast closed the connection")
            data += piece
        return bytes(data)

    def receive(self) -> Received:
        return Received.parse(self._read(int.from_bytes(self._read(4))))

    def send(self, data: bytes) -> None:
        self.socket.sendall(data)

    def hang_up(self) -> None:
        self.socket.shutdown(socket.SHUT_RDWR)


def produce_answer(version: int, topic: str, error: int = 0, offset: int = 0) -> bytes:
    """For partition 0, from version 8 to 12."""
    body = Writer(version >= 9).count(1).string(topic).count(1).int32(0).int16(error).int64(offset)
    return bytes(body.int64(-1).int64(0).count(0).string(None).tags().tags().int32(0).tags())


def metadata_answer(
    version: int, brokers: Mapping[int, tuple[str, int]], tail: bytes = b""
) -> bytes:
    """From version 9, `tail` travels in a tagged field that nobody knows."""
    body = Writer(version >= 9)
    if version >= 3:
        body.int32(0)
    body.count(len(brokers))
    for node, (host, port) in brokers.items():
        body.int32(node).string(host).int32(port)
        if version >= 1:
            body.string(None).tags()
    if version >= 2:
        body.string(CLUSTER_ID)
    if version >= 1:
        body.int32(min(brokers))
    body.count(0)
    if 8 <= version <= 10:
        body.int32(0)
    if version >= 13:
        body.int16(0)
    return bytes(body.tags({99: tail} if tail else None))


class ScriptedBroker:
    """`script` is given each request whose client id starts with TEST_CLIENT.

    `brokers` is what Metadata lists, and `versions` what ApiVersions does; both may be changed.
    """

    def __init__(
        self,
        *,
        node: int = 1,
        host: str = "127.0.0.1",
        port: int = 0,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self._listener = socket.create_server((host, port), family=family, backlog=4096)
        # Small, so that a broker which stops reading is soon felt.
        self._listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 17)
        self.port: int = self._listener.getsockname()[1]
        self.address = f"[{host}]:{self.port}" if ":" in host else f"{host}:{self.port}"
        self.brokers = {node: (host, self.port)}
        self.versions = dict(VERSIONS)
        self.script: Callable[[Session, Received], object] = self.behave
        self.tls = tls
        self.sessions: set[Session] = set()
        self._mistakes: list[Exception] = []
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def behave(self, session: Session, request: Received) -> None:
        if request.key == API_VERSIONS:
            session.send(request.answer(self._api_versions(request.version)))
        elif request.key == METADATA:
            session.send(request.answer(metadata_answer(request.version, self.brokers)))
        elif request.key == OPAQUE:
            session.send(request.answer(request.body))
        elif request.key == PRODUCE:
            body = Reader(request.body, request.flexible)
            _, acks, _, _ = body.string(), body.int16(), body.int32(), body.count()
            if acks != 0:
                session.send(request.answer(produce_answer(request.version, body.string() or "")))
        else:
            session.hang_up()

    def _api_versions(self, version: int) -> bytes:
        oldest, newest = self.versions[API_VERSIONS]
        if version > newest:
            body = Writer().int16(UNSUPPORTED_VERSION).count(1)
            return bytes(body.int16(API_VERSIONS).int16(oldest).int16(newest))
        body = Writer(version >= 3).int16(0).count(len(self.versions))
        for key, (oldest, newest) in self.versions.items():
            body.int16(key).int16(oldest).int16(newest).tags()
        return bytes((body.int32(0) if version >= 1 else body).tags())

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                peer, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=[Session(peer)], daemon=True).start()

    def _serve(self, session: Session) -> None:
        self.sessions.add(session)
        try:
            session.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if self.tls:
                session.socket = self.tls.wrap_socket(session.socket, server_side=True)
            while True:
                request = session.receive()
                scripted = request.client_id.startswith(TEST_CLIENT)
                (self.script if scripted else self.behave)(session, request)
        except OSError:
            pass
        except Exception as mistake:
            self._mistakes.append(mistake)
        finally:
            self.sessions.discard(session)
            session.socket.close()

    def close(self) -> None:
        """Raises what a script raised, if one did."""
        with contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._acceptor.join()
        self._listener.close()
        for session in list(self.sessions):
            with contextlib.suppress(OSError):
                session.hang_up()
        if self._mistakes:
            raise self._mistakes.pop(0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def echoes(connection: Connection, body: bytes = b"ping") -> bool:
    """Whether a request reaches the unscripted broker, and its answer comes back."""
    answer = connection.call(opaque_request(body))
    return answer.raw(answer.left) == body
