"""Runs of consecutive ports that no other test process will be given.

Asking the kernel for port 0 will not do: holdfast and Kafka derive further ports from the first,
and come back on the same ones after a restart. These ports lie below the ephemeral range, so no
outgoing connection takes one meanwhile. A claim is an abstract Unix socket, which the kernel lets
go however its owner ends.
"""

import random
import socket

FIRST_PORT = 20000
END_PORT = 32000
UNIT = 20


def is_free(port: int) -> bool:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("127.0.0.1", port))
        except OSError:
            return False
    return True


class PortBlock:
    """`block[0]` to `block[count - 1]` are the holder's until `release`."""

    def __init__(self, count: int = UNIT) -> None:
        self.count = count
        self._claims: list[socket.socket] = []
        starts = list(range(FIRST_PORT, END_PORT - count, UNIT))
        # Chance keeps a block that was just released from meeting its last owner's late clients.
        random.SystemRandom().shuffle(starts)
        for self.first in starts:
            if self._claim():
                return
            self.release()
        raise RuntimeError(f"no {count} consecutive ports are free")

    def _claim(self) -> bool:
        for unit in range(self.first, self.first + self.count, UNIT):
            self._claims.append(socket.socket(socket.AF_UNIX))
            try:
                self._claims[-1].bind(f"\0holdfast-test-ports-{unit}")
            except OSError:
                return False
        return all(is_free(port) for port in range(self.first, self.first + self.count))

    def __getitem__(self, index: int) -> int:
        return range(self.first, self.first + self.count)[index]

    def release(self) -> None:
        while self._claims:
            self._claims.pop().close()

    def __enter__(self) -> "PortBlock":
        return self

    def __exit__(self, *_: object) -> None:
        self.release()
