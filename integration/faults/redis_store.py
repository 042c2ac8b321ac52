"""Redis with a replica and three Sentinels, and what can befall its data."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fault_schedule import SENTINELS
from harness import wait_until
from harness.redis import Redis, RedisError, SentinelRedis
from network import Network, inside
from processes import PATIENCE_S, Disk, Notes, Process, now_us

NODES = ("redis-1", "redis-2")

# holdfast has database 0. Its snapshot goes in 1, and the times in 2.
SNAPSHOT = """
redis.call('select', 1)
redis.call('flushdb')
redis.call('select', 0)
for _, key in ipairs(redis.call('keys', '*')) do redis.call('copy', key, key, 'db', 1) end
"""
TRACE = """
redis.call('select', 2)
redis.call('set', ARGV[1], ARGV[3])
return redis.call('get', ARGV[2]) or '0'
"""


class Server(Process):
    def __init__(self, name: str, folder: Path, redis: Redis) -> None:
        super().__init__(name, folder, list)
        self.redis = redis
        redis.log_file = self.log_file

    def start(self) -> None:
        self.redis.start(wait=False)
        self.adopt()

    def adopt(self) -> None:
        assert self.redis.process
        self.child = self.redis.process

    def call(self, *words: object) -> None:
        """It may have just been started."""
        wait_until(
            lambda: self.redis.call("PING"), timeout=PATIENCE_S, ignore=(OSError, RedisError)
        )
        self.redis.call(*words)


class RedisStore:
    """Also notes each failover, whether or not a fault asked for it, and what it can have lost.

    Ten times a second the time is written to whichever node takes writes. Replication keeps order,
    so a promoted replica has every commit from before the last such time that reached it. Later
    ones are in doubt until only one node takes writes again.
    """

    def __init__(self, folder: Path, network: Network, notes: Notes) -> None:
        def on(host: str) -> dict[str, object]:
            return {"host": network.addresses[host], "port": 6379, "prefix": inside(host)}

        # The path of a Unix socket must be short.
        self.group = SentinelRedis(Path("/run"), [*map(on, NODES)], [*map(on, SENTINELS)])
        everyone = zip(NODES + SENTINELS, self.group.servers + self.group.sentinels, strict=True)
        self.processes = {name: Server(name, folder, redis) for name, redis in everyone}
        self.disks = {name: Disk(self.processes[name].redis.data_dir) for name in NODES}
        self.group.start()
        for process in self.processes.values():
            process.adopt()
        self.notes = notes
        self.primary, self.replica = NODES
        self._lock = threading.Lock()
        self._takes_writes = {self.primary: True, self.replica: False}
        self._in_doubt_since: int | None = None
        self._last_doubt = 0
        for name in NODES:
            threading.Thread(target=self._keep_tracing, args=[name], daemon=True).start()

    def settle(self) -> None:
        def is_replicating() -> bool:
            return any(node.info().get("master_link_status") == "up" for node in self.group.servers)

        wait_until(is_replicating, timeout=PATIENCE_S, interval=0.2, ignore=(OSError, RedisError))

    def _keep_tracing(self, node: str) -> None:
        while True:
            with suppress(OSError, RedisError):
                self._trace(node)
            time.sleep(0.1)

    def _trace(self, node: str) -> None:
        other = NODES[1 - NODES.index(node)]
        try:
            reached = int(self.processes[node].redis.call("EVAL", TRACE, 0, node, other, now_us()))
            takes_writes = True
        except RedisError as error:
            if "READONLY" not in str(error):
                raise
            reached, takes_writes = 0, False
        with self._lock:
            is_promoted = takes_writes and not self._takes_writes[node]
            self._takes_writes[node] = takes_writes
            if is_promoted and self._in_doubt_since is None:
                # The other cannot have taken writes from before its own promotion.
                self._in_doubt_since = self._last_doubt = max(reached, self._last_doubt)
            if is_promoted or not self._takes_writes[other] and takes_writes:
                self.primary, self.replica = node, other
            if self._in_doubt_since is not None and not all(self._takes_writes.values()):
                since, self._in_doubt_since = self._in_doubt_since, None
                self.notes.add("loss", what="failover", since=since, at=since, until=now_us())

    def finish(self) -> None:
        self.settle()
        wait_until(lambda: self._in_doubt_since is None, "the last failover to be noted")

    @contextmanager
    def full_disk(self, node: str) -> Iterator[None]:
        """With `appendfsync always`, Redis exits when it cannot write."""
        with self.processes[node].lock:
            with self.disks[node].full():
                yield
            if self.processes[node].status() is not None:
                self.processes[node].start()

    def wipe(self, node: str, _: str) -> None:
        self.processes[node].call("FLUSHDB")
        self.processes[node].call("SCRIPT", "FLUSH")

    def take_snapshot(self, node: str) -> None:
        self.processes[node].call("EVAL", SNAPSHOT, 0)

    def restore_snapshot(self, node: str) -> None:
        """Connections stay open, so nothing but the data tells holdfast."""
        self.processes[node].call("SWAPDB", 0, 1)
