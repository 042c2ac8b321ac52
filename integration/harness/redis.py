"""Redis under test: one server, or a master and a replica with Sentinels.

TEST_REDIS_SERVER names another program, such as valkey-server.
"""

import os
import signal
import socket
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any, Self

from integration.harness.ports import PortBlock
from integration.harness.support import run, wait_until

DURABLE = {"appendonly": "yes", "appendfsync": "always", "save": '""'}

# The least that holdfast needs, as docs/store.md gives it.
LEAST_ACL = (
    "~holdfast:* +script|load +evalsha +info +config|get +select +type +exists +unlink +get"
    " +getrange +set +pexpire +hget +hmget +hset +hdel +hlen +hexists +hincrby +zadd +zrem"
    " +zcard +zscore +zrangebylex +sadd +srem +smembers +sismember"
)


class RedisError(Exception):
    pass


def read_reply(stream: IO[bytes]) -> Any:
    line = stream.readline()
    kind, text = line[:1], line[1:-2].decode()
    if kind == b"*":
        return [read_reply(stream) for _ in range(int(text))]
    if kind == b"$":
        if int(text) < 0:
            return None
        return stream.read(int(text) + 2)[:-2].decode(errors="surrogateescape")
    if kind == b":":
        return int(text)
    if kind == b"+":
        return text
    raise RedisError(text or "the connection was closed")


class Redis:
    """Keeps its port and its files from one `start` to the next.

    `config` adds to or replaces the durable defaults. `prefix` is a command to run Redis under,
    such as `ip netns exec NAME`; `call` goes through a Unix socket, so it works from outside a
    namespace and across a partition. `password` is the default user's.
    """

    def __init__(
        self,
        folder: Path,
        config: Mapping[str, object] | None = None,
        *,
        host: str = "127.0.0.1",
        port: int | None = None,
        prefix: Sequence[object] = (),
        password: str | None = None,
        sentinel: bool = False,
    ) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.host = host
        self.ports = PortBlock()
        self.port = port or self.ports[0]
        self.prefix = list(prefix)
        self.password = password
        self.sentinel = sentinel
        self.process: subprocess.Popen[bytes] | None = None
        self.data_dir = folder / "data"
        self.data_dir.mkdir(exist_ok=True)
        self.config_file = folder / "redis.conf"
        self.log_file = folder / "redis.log"
        self.socket_file = folder / "socket"
        settings = {
            "bind": host,
            "port": self.port,
            "protected-mode": "no",
            "dir": self.data_dir,
            "unixsocket": self.socket_file,
            **({} if sentinel else {**DURABLE, "repl-diskless-sync-delay": 0}),
            **({"requirepass": password, "masterauth": password} if password else {}),
            **(config or {}),
        }
        self.config_file.write_text("".join(f"{key} {value}\n" for key, value in settings.items()))

    @property
    def address(self) -> str:
        return f"{self.host}:{self.port}"

    @property
    def url(self) -> str:
        return f"redis://{self.address}"

    @property
    def settings(self) -> dict[str, Any]:
        """holdfast's `store:` section."""
        return {"url": self.url, **({"password": self.password} if self.password else {})}

    @property
    def pid(self) -> int:
        assert self.process, "Redis is not running"
        return self.process.pid

    def start(self, *, wait: bool = True) -> Self:
        """Also after Redis has ended by itself, as it does on a full disk."""
        assert not self.is_running(), "Redis is already running"
        program = os.environ.get("TEST_REDIS_SERVER", "redis-server")
        words = [*self.prefix, program, self.config_file, *(["--sentinel"] * self.sentinel)]
        with self.log_file.open("ab") as log:
            self.process = subprocess.Popen(
                [str(word) for word in words], stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

        def answers() -> bool:
            assert self.is_running(), self.log_file.read_text()[-2000:]
            return bool(self.call("PING"))

        if wait:
            wait_until(answers, "Redis to start", interval=0.01, ignore=(OSError, RedisError))
        return self

    def is_running(self) -> bool:
        return self.process is not None and self.process.poll() is None

    def call(self, *words: object, timeout: float = 30) -> Any:
        """One command. Bytes that are not UTF-8 come and go as surrogate escapes."""
        commands = [("AUTH", self.password)] * bool(self.password) + [words]
        with socket.socket(socket.AF_UNIX) as link, link.makefile("rb") as stream:
            link.settimeout(timeout)
            link.connect(str(self.socket_file))
            for command in commands:
                parts = [str(word).encode(errors="surrogateescape") for word in command]
                body = b"".join(b"$%d\r\n%s\r\n" % (len(part), part) for part in parts)
                link.sendall(b"*%d\r\n%s" % (len(parts), body))
                reply = read_reply(stream)
        return reply

    def info(self) -> dict[str, str]:
        return dict(line.split(":", 1) for line in self.call("INFO").splitlines() if ":" in line)

    def add_user(self, name: str, password: str, rules: str = LEAST_ACL) -> None:
        self.call("ACL", "SETUSER", name, "reset", "on", f">{password}", *rules.split())

    def contents(self) -> dict[str, str]:
        return {key: self.call("DUMP", key) for key in self.call("KEYS", "*")}

    def pause(self) -> None:
        os.kill(self.pid, signal.SIGSTOP)

    def resume(self) -> None:
        os.kill(self.pid, signal.SIGCONT)

    def kill(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()
            self.process = None

    def wipe(self) -> None:
        self.call("FLUSHALL")

    def back_up(self, folder: Path) -> None:
        """A copy of its files, as a crash at this moment would leave them."""
        self.pause()
        try:
            run(["cp", "-a", "--no-target-directory", self.data_dir, folder])
        finally:
            self.resume()

    def roll_back(self, folder: Path) -> None:
        """Restarts on the files of `back_up`."""
        self.kill()
        run(["find", self.data_dir, "-mindepth", "1", "-delete"])
        run(["cp", "-a", "--no-target-directory", folder, self.data_dir])
        self.start()

    def close(self) -> None:
        self.kill()
        self.ports.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class SentinelRedis:
    """Servers, of which the first starts as the master, and Sentinels that watch them.

    `servers` and `sentinels` hold the keywords of `Redis` for each, such as `host` and `prefix`.
    """

    MASTER_NAME = "holdfast"

    def __init__(
        self,
        folder: Path,
        servers: Sequence[Mapping[str, Any]] = ({}, {}),
        sentinels: Sequence[Mapping[str, Any]] = ({},),
        *,
        down_after_ms: int = 2000,
    ) -> None:
        self.servers = [Redis(folder / f"r{i}", **options) for i, options in enumerate(servers)]
        first = self.servers[0]
        for replica in self.servers[1:]:
            with replica.config_file.open("a") as file:
                file.write(f"replicaof {first.host} {first.port}\n")
        name = self.MASTER_NAME
        watching = {
            f"sentinel monitor {name}": f"{first.host} {first.port} {len(sentinels) // 2 + 1}",
            f"sentinel down-after-milliseconds {name}": down_after_ms,
            f"sentinel failover-timeout {name}": 2 * down_after_ms,
            **({f"sentinel auth-pass {name}": first.password} if first.password else {}),
        }
        self.sentinels = [
            Redis(folder / f"s{i}", watching, sentinel=True, **options)
            for i, options in enumerate(sentinels)
        ]

    @property
    def url(self) -> str:
        return "redis://" + ",".join(sentinel.address for sentinel in self.sentinels)

    @property
    def settings(self) -> dict[str, Any]:
        """holdfast's `store:` section."""
        password = self.sentinels[0].password
        sentinel = {"master": self.MASTER_NAME, **({"password": password} if password else {})}
        return {**self.servers[0].settings, "url": self.url, "sentinel": sentinel}

    def start(self) -> Self:
        """Returns once a failover would work."""
        for server in self.servers:
            server.start()
        wait_until(
            lambda: all(each.info()["master_link_status"] == "up" for each in self.servers[1:]),
            "the replicas to catch up",
        )
        for sentinel in self.sentinels:
            sentinel.start()
        wait_until(lambda: all(map(self._knows_all, self.sentinels)), "the Sentinels to meet")
        return self

    def _knows_all(self, sentinel: Redis) -> bool:
        replicas = sentinel.call("SENTINEL", "REPLICAS", self.MASTER_NAME)
        ready = [fields for fields in replicas if "ok" in fields and "?" not in fields]
        others = sentinel.call("SENTINEL", "SENTINELS", self.MASTER_NAME)
        return (len(ready), len(others)) == (len(self.servers) - 1, len(self.sentinels) - 1)

    def close(self) -> None:
        for process in (*self.sentinels, *self.servers):
            process.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
