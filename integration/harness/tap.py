"""A link to a real broker that a test can watch, stall or cut."""

import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from integration.harness import raw


@contextmanager
def tap(target: str, fatal: Callable[[bytes], object]) -> Iterator[str]:
    """Carries connections to a broker, but drops all answers after a request that is `fatal`.

    `fatal` may wait, and so keeps its request from the broker for a while.
    """
    listener = socket.create_server(("127.0.0.1", 0))

    def carry(
        source: socket.socket, sink: socket.socket, cut: threading.Event, watching: bool
    ) -> None:
        with source, suppress(OSError):
            while data := source.recv(1 << 16):
                if watching and fatal(data):
                    cut.set()
                if watching or not cut.is_set():
                    sink.sendall(data)

    def accept() -> None:
        with suppress(OSError):
            while True:
                near, far = (
                    listener.accept()[0],
                    socket.create_connection(raw.split_address(target)),
                )
                cut = threading.Event()
                for ends in ((near, far, cut, True), (far, near, cut, False)):
                    threading.Thread(target=carry, args=ends, daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
    with listener:
        yield f"127.0.0.1:{listener.getsockname()[1]}"
        listener.shutdown(socket.SHUT_RDWR)
