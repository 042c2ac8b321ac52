"""The processes of a run, each on a host of its own, and what can be done to them."""

import json
import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from integration.harness import run
from integration.harness.certificates import Authority
from integration.harness.cluster import QUICK_SETTINGS, SCRIPT, assignments
from integration.harness.holdfast import environment
from integration.harness.secure import LOGIN_MODULES, password
from tools.faults.disk import Disk
from tools.faults.network import Network, inside
from tools.faults.schedule import BROKERS

PATIENCE_S = 120
# The brokers and the rig use the first, and holdfast the second.
PLAIN_PORT, SECURE_PORT = 9092, 9094
MECHANISM = "SCRAM-SHA-256"
# load/rights.go has their rights.
USERS = ("holdfast", "producer", "worker", "admin")

# Short enough for a fault of a few seconds to move leaders and shrink the in-sync replicas.
BROKER_SETTINGS = {
    **QUICK_SETTINGS,
    "min.insync.replicas": 2,
    "auto.create.topics.enable": False,
    "broker.heartbeat.interval.ms": 500,
    "broker.session.timeout.ms": 3000,
    "replica.lag.time.max.ms": 3000,
    "replica.socket.timeout.ms": 3000,
    "replica.fetch.backoff.ms": 300,
    "request.timeout.ms": 3000,
    "socket.connection.setup.timeout.ms": 1000,
    "socket.connection.setup.timeout.max.ms": 2000,
    "leader.imbalance.check.interval.seconds": 10,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 1000,
    # A broker that was killed reads all since its last checkpoint of a finished segment.
    "log.segment.bytes": 16 << 20,
    "log.flush.offset.checkpoint.interval.ms": 5000,
}


def now_us() -> int:
    return time.monotonic_ns() // 1000


class Notes:
    """The rig's part of the history; history/notes.go says what each kind means."""

    def __init__(self, folder: Path) -> None:
        self.file = folder / "rig.notes"
        self.has_failed = False

    def add(self, kind: str, **members: object) -> None:
        # The time of day is for whoever reads the logs.
        note = {"kind": kind, "at": now_us(), **members, "written": time.strftime("%T")}
        with self.file.open("a") as file:
            file.write(json.dumps(note) + "\n")

    def fail(self, what: str) -> None:
        self.has_failed = True
        self.add("failure", what=what)


def mount_disk(folder: Path, host: str, library: Path) -> Disk:
    disk = Disk(folder, Path("/run/undo") / host, library)
    disk.mount()
    return disk


class Process:
    """A fault holds `lock`, so that two faults of one process come one after the other."""

    disk: Disk | None = None

    def __init__(
        self,
        name: str,
        folder: Path,
        command: Callable[[], Sequence[object]],
        env: Mapping[str, str] | None = None,
    ) -> None:
        self.name, self.command, self.env = name, command, environment(env or {})
        self.log_file = folder / f"{name}.log"
        self.lock = threading.RLock()

    def start(self) -> None:
        self.started_us = now_us()
        with self.log_file.open("ab") as log:
            self.child = subprocess.Popen(
                [*inside(self.name), *map(str, self.command())],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=self.env,
            )

    def status(self) -> int | None:
        return self.child.poll()

    def send(self, number: signal.Signals) -> None:
        self.child.send_signal(number)

    def end(self, number: signal.Signals) -> int | None:
        """The exit status, or None if it had to be killed after all."""
        self.send(number)
        try:
            return self.child.wait(PATIENCE_S)
        except subprocess.TimeoutExpired:
            self.child.kill()
            self.child.wait()
            return None

    @contextmanager
    def paused(self) -> Iterator[None]:
        with self.lock:
            self.send(signal.SIGSTOP)
            yield
            self.send(signal.SIGCONT)


class Broker(Process):
    """Run by scripts/kafka, which returns once it serves."""

    def __init__(self, name: str, folder: Path) -> None:
        super().__init__(name, folder, list)
        self.home = folder / "kafka" / name
        self.which = ["--dir", self.home.parent, "--broker", name.removeprefix("broker-")]

    def start(self) -> None:
        run([SCRIPT, "start", *self.which], timeout=300)

    def status(self) -> int | None:
        return None

    def send(self, number: signal.Signals) -> None:
        os.kill(int((self.home / "pid").read_text()), number)

    def end(self, number: signal.Signals) -> int | None:
        run([SCRIPT, "kill", *self.which])
        with self.log_file.open("ab") as log:
            log.write((self.home / "log").read_bytes())
        return -signal.SIGKILL


def start_brokers(folder: Path, network: Network, authority: Authority) -> list[Broker]:
    hosts = [network.addresses[name] for name in BROKERS]
    assert hosts == [f"10.0.0.{n}" for n in (1, 2, 3)]
    ports = {"PLAINTEXT": PLAIN_PORT, "CONTROLLER": 9093, "SASL_SSL": SECURE_PORT}
    settings = {
        **BROKER_SETTINGS,
        "listeners": ",".join(f"{name}://10.0.0.{{id}}:{port}" for name, port in ports.items()),
        "controller.quorum.voters": ",".join(f"{n}@10.0.0.{n}:9093" for n in (1, 2, 3)),
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": authority.issue("broker", [f"IP:{at}" for at in hosts]).bundle,
        # Without its optimising compiler, the JVM takes four times as long over AES.
        "ssl.cipher.suites": "TLS_CHACHA20_POLY1305_SHA256",
        "sasl.enabled.mechanisms": MECHANISM,
        f"listener.name.sasl_ssl.{MECHANISM.lower()}.sasl.jaas.config": (
            f"{LOGIN_MODULES[MECHANISM]} required;"
        ),
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:admin;User:ANONYMOUS",
    }
    # A broker that is killed leaves its codecs' libraries in its temporary folder.
    under = [*inside("broker-{id}"), "env", "JAVA_TOOL_OPTIONS=-Djava.io.tmpdir=/run"]
    options = ["--port", PLAIN_PORT, "--brokers", 3, "--under", " ".join(under)]
    options += [f"--scram={user}:{password(user)}" for user in USERS]
    run([SCRIPT, "start", "--dir", folder / "kafka", *options, *assignments(settings)], timeout=900)
    return [Broker(name, folder) for name in BROKERS]
