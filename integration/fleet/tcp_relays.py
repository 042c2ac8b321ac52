"""TCP relays for a fleet's tests: a load balancer, and a link whose bytes can be held back."""

import itertools
import selectors
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Self

from integration.harness import Holdfast
from integration.harness.ports import PortBlock


class Wires:
    """Listens on a block of ports. `choices(index)` lists where a connection to one may go."""

    def __init__(self, count: int, choices: Callable[[int], list[int]]) -> None:
        self.ports = PortBlock(count)
        self._choices = choices
        self._sockets: list[socket.socket] = []
        self._selector = selectors.DefaultSelector()
        for index in range(count):
            listener = socket.create_server(("127.0.0.1", self.ports[index]))
            self._selector.register(listener, selectors.EVENT_READ, index)
            self._sockets.append(listener)
        self._is_closed = False
        self._thread = threading.Thread(target=self._accept)
        self._thread.start()

    @property
    def address(self) -> str:
        return f"127.0.0.1:{self.ports[0]}"

    def _accept(self) -> None:
        while not self._is_closed:
            for key, _ in self._selector.select(0.1):
                assert isinstance(key.fileobj, socket.socket)
                self._join(key.fileobj.accept()[0], self._choices(key.data))

    def _join(self, near: socket.socket, ports: list[int]) -> None:
        for port in ports:
            with suppress(OSError):
                far = socket.create_connection(("127.0.0.1", port))
                self._sockets += [near, far]
                for ends in ((near, far, True), (far, near, False)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._pump, args=ends, daemon=True).start()
                return
        near.close()

    def _pump(self, source: socket.socket, sink: socket.socket, is_outward: bool) -> None:
        with suppress(OSError):
            while data := source.recv(1 << 16):
                self.carry(data, source, sink, is_outward)
        self.hang_up(sink)

    def hang_up(self, sink: socket.socket) -> None:
        with suppress(OSError):
            sink.shutdown(socket.SHUT_WR)

    def carry(
        self, data: bytes, source: socket.socket, sink: socket.socket, is_outward: bool
    ) -> None:
        sink.sendall(data)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._is_closed = True
        self._thread.join()
        for one in self._sockets:
            with suppress(OSError):
                one.shutdown(socket.SHUT_RDWR)
            one.close()
        self.ports.release()


class Balancer(Wires):
    """Gives each connection, to the bootstrap port or a broker's, to the next instance in turn."""

    def __init__(self) -> None:
        self.instances: list[Holdfast] = []
        self._turns = itertools.count()
        super().__init__(10, self._in_turn)

    def _in_turn(self, index: int) -> list[int]:
        ports = [instance.port + index for instance in self.instances]
        first = next(self._turns) % len(ports)
        return ports[first:] + ports[:first]


class Link(Wires):
    """Leads to one port. Between `hold` and `release`, what is sent there waits on its way."""

    def __init__(self, port: int) -> None:
        self.sent = bytearray()
        self._held: dict[socket.socket, bytes] = {}
        self._unanswered: set[socket.socket] = set()
        self._lock = threading.Lock()
        self._is_holding = False
        self._is_cut = False
        super().__init__(1, lambda _: [] if self._is_cut else [port])

    def carry(
        self, data: bytes, source: socket.socket, sink: socket.socket, is_outward: bool
    ) -> None:
        with self._lock:
            self._unanswered.discard(source)
            self.sent += data if is_outward else b""
            if is_outward and self._is_holding:
                self._held[sink] = self._held.get(sink, b"") + data
                return
        sink.sendall(data)

    def hang_up(self, sink: socket.socket) -> None:
        if sink not in self._held:
            super().hang_up(sink)

    @contextmanager
    def cut(self) -> Iterator[None]:
        """Ends the connections that it carries, and each new one meanwhile."""
        self._is_cut = True
        for one in self._sockets[1:]:
            with suppress(OSError):
                one.shutdown(socket.SHUT_RDWR)
        yield
        self._is_cut = False

    def hold(self) -> None:
        self._is_holding = True

    def holds(self, text: str) -> bool:
        with self._lock:
            return any(text.encode() in data for data in self._held.values())

    def release(self) -> None:
        """Delivers it all, even what its sender has long given up on."""
        with self._lock:
            for sink, data in self._held.items():
                sink.sendall(data)
            self._unanswered = set(self._held)
            self._held.clear()
            self._is_holding = False

    def is_answered(self) -> bool:
        return not self._unanswered
