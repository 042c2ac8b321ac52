"""Redis with a replica and three Sentinels, and what can befall its data."""

import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from integration.harness import wait_until
from integration.harness.redis import Redis, RedisError, SentinelRedis
from tools.faults.network import Network, inside
from tools.faults.processes import PATIENCE_S, Notes, Process, mount_disk, now_us
from tools.faults.schedule import SENTINELS

NODES = ("redis-1", "redis-2")
LEASE_US = 5_000_000
# An owner gives its lease up this much sooner than the store does.
SPLIT_US = 500_000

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


def other_than(node: str) -> str:
    return NODES[1 - NODES.index(node)]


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
    ones are in doubt for as long as holdfast went on using the node that is demoted in the end.
    """

    def __init__(self, folder: Path, network: Network, notes: Notes, disk_library: Path) -> None:
        def on(host: str) -> dict[str, object]:
            return {"host": network.addresses[host], "port": 6379, "prefix": inside(host)}

        # The path of a Unix socket must be short.
        self.group = SentinelRedis(Path("/run"), [*map(on, NODES)], [*map(on, SENTINELS)])
        everyone = zip(NODES + SENTINELS, self.group.servers + self.group.sentinels, strict=True)
        self.processes = {name: Server(name, folder, redis) for name, redis in everyone}
        self.disks = {}
        for name in NODES:
            server = self.processes[name]
            server.disk = self.disks[name] = mount_disk(server.redis.data_dir, name, disk_library)
            server.redis.prefix += ["env", *map("=".join, server.disk.env.items())]
        self.group.start()
        for process in self.processes.values():
            process.adopt()
        self.notes = notes
        self.primary, self.replica = NODES
        self._lock = threading.Lock()
        self._takes_writes = {self.primary: True, self.replica: False}
        self._in_doubt_since: int | None = None
        self._last_doubt = 0
        self._last_used = dict.fromkeys(NODES, 0)
        for name in NODES:
            threading.Thread(target=self._keep_tracing, args=[name], daemon=True).start()

    def settle(self) -> None:
        def is_replicating() -> bool:
            return any(node.info().get("master_link_status") == "up" for node in self.group.servers)

        wait_until(is_replicating, timeout=PATIENCE_S, interval=0.2, ignore=(OSError, RedisError))

    def _keep_tracing(self, node: str) -> None:
        calls: list[str] = []
        while True:
            last_calls, calls = calls, []
            with suppress(OSError, RedisError):
                # Only holdfast calls scripts by their hash.
                reached = self._trace(node)
                statistics = self.processes[node].redis.call("INFO", "commandstats")
                calls = re.findall(r"evalsha:calls=\d+", statistics)
                self._see(node, reached, is_used=calls != last_calls)
                last_calls = []
            if last_calls:
                self._last_used[node] = now_us()  # it has died, perhaps while in use
            time.sleep(0.1)

    def _trace(self, node: str) -> int | None:
        """The last time from the other node that this one has; None if it takes no writes."""
        try:
            redis = self.processes[node].redis
            return int(redis.call("EVAL", TRACE, 0, node, other_than(node), now_us()))
        except RedisError as error:
            if "READONLY" not in str(error):
                raise
            return None

    def _see(self, node: str, reached: int | None, is_used: bool) -> None:
        with self._lock:
            if is_used:
                self._last_used[node] = now_us()
            if reached is not None and not self._takes_writes[node]:
                self.primary, self.replica = node, other_than(node)
                if self._in_doubt_since is None:
                    # The other cannot have taken writes from before its own promotion.
                    self._in_doubt_since = self._last_doubt = max(reached, self._last_doubt)
            self._takes_writes[node] = reached is not None
            if self._in_doubt_since is not None and not all(self._takes_writes.values()):
                self.replica = node if reached is None else other_than(node)
                self.primary = other_than(self.replica)
                self._note_failover(self._in_doubt_since)
                self._in_doubt_since = None

    def _note_failover(self, since: int) -> None:
        until = max(since, self._last_used[self.replica])
        if until - since > SPLIT_US:
            until += LEASE_US  # which an owner may have renewed there, unknown to the others
        self.notes.add("loss", what="failover", since=since, at=since, until=until)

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
