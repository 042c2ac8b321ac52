"""A link that makes a real broker behave like one that the tests cannot run."""

import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from integration.harness import messages, raw

Rewrite = Callable[[bytes], bytes]


@contextmanager
def rewriting(target: str, *, request: Rewrite = bytes, answer: Rewrite = bytes) -> Iterator[str]:
    """Carries connections to a broker. Each frame, without its length, goes through a function."""
    listener = socket.create_server(("127.0.0.1", 0))

    def carry(source: socket.socket, sink: socket.socket, rewrite: Rewrite) -> None:
        with suppress(OSError), source, source.makefile("rb") as stream:
            while length := stream.read(4):
                sink.sendall(messages.frame(rewrite(stream.read(int.from_bytes(length)))))
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def accept() -> None:
        with suppress(OSError):
            while True:
                near = listener.accept()[0]
                far = socket.create_connection(raw.split_address(target))
                for ends in ((near, far, request), (far, near, answer)):
                    threading.Thread(target=carry, args=ends, daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
    with listener:
        yield f"127.0.0.1:{listener.getsockname()[1]}"
        listener.shutdown(socket.SHUT_RDWR)
