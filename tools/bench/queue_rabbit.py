"""A RabbitMQ of the benchmark's own, and its quorum queue as a peer."""

import os
import signal
import socket
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from integration.harness import PortBlock, unique, wait_until
from tools.bench.queue_clients import FranzGo, Sample, measure


@contextmanager
def session(
    command: Sequence[object], env: Mapping[str, str], log: Path, port: int
) -> Iterator[None]:
    """A server that has children, which end with it."""
    with log.open("ab") as output:
        process = subprocess.Popen(
            [str(word) for word in command],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env=env,
            start_new_session=True,
        )

    def listens() -> bool:
        assert process.poll() is None, f"{command[0]} exited:\n{log.read_text()[-3000:]}"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        wait_until(listens, f"port {port}", timeout=180)
        yield
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


class Rabbit:
    def __init__(self, load: FranzGo, port: int, pid: int) -> None:
        self.load = load
        self.address = f"127.0.0.1:{port}"
        self.pid = pid

    def sample(self, records: int, size: int, **terms: object) -> Sample:
        queue = {"protocol": "amqp", "address": self.address, "topic": unique("q")}
        backlog = {**queue, "records": records, "size": size}
        self.load.fill(**backlog)
        return measure(self.load, {"broker": [self.pid]}, {**backlog, "groups": [""], **terms})


@contextmanager
def rabbitmq(scratch: Path, load: FranzGo) -> Iterator[Rabbit]:
    """The one that scripts/bench has installed, with every port on loopback."""
    folder = scratch / "rabbitmq"
    folder.mkdir()
    with PortBlock() as ports, ExitStack() as stack:
        (folder / "rabbitmq.conf").write_text(f"listeners.tcp.1 = 127.0.0.1:{ports[0]}\n")
        env = {
            "PATH": os.environ["RABBITMQ_PATH"] + os.pathsep + os.environ["PATH"],
            "HOME": str(folder),
            "LC_ALL": "C.UTF-8",
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "ERL_EPMD_PORT": str(ports[1]),
            "RABBITMQ_DIST_PORT": str(ports[2]),
            "RABBITMQ_NODENAME": "bench@localhost",
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "-kernel inet_dist_use_interface {127,0,0,1}",
            "RABBITMQ_CONF_ENV_FILE": str(folder / "none"),
            "RABBITMQ_CONFIG_FILE": str(folder / "rabbitmq.conf"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(folder / "plugins"),
            "RABBITMQ_MNESIA_BASE": str(folder / "data"),
            "RABBITMQ_LOG_BASE": str(folder),
            "RABBITMQ_PID_FILE": str(folder / "pid"),
        }
        stack.enter_context(session(["epmd"], env, folder / "output", ports[1]))
        stack.enter_context(session(["rabbitmq-server"], env, folder / "output", ports[0]))
        yield Rabbit(load, ports[0], int((folder / "pid").read_text()))
