"""What stands behind the relays: real Kafka, or a sink that cannot hide a relay's cost."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass

from harness import Cluster, PortBlock
from rig import Rig, server

NODE_ID = 1

# The loads write gigabytes, which must not pile up.
SHORT_LIVED = {"retention.bytes": 128 << 20, "segment.bytes": 128 << 20, "file.delete.delay.ms": 0}


@dataclass(frozen=True)
class Backend:
    ports: Mapping[str, int]  # by transport
    new_topic: Callable[[], str]


@contextmanager
def sink(rig: Rig) -> Iterator[Backend]:
    with (
        PortBlock() as ports,
        server([rig.sink, ports[0]], ports[0]),
        server([rig.sink, ports[1], rig.certificate.bundle], ports[1]),
    ):
        yield Backend({"plain": ports[0], "tls": ports[1]}, lambda: "bench")


@contextmanager
def kafka(rig: Rig) -> Iterator[Backend]:
    with ExitStack() as stack:
        ports = stack.enter_context(PortBlock())
        folder = rig.folder / "kafka"
        stack.callback(Cluster("", folder).kill)
        settings = {
            "listeners": f"PLAINTEXT://127.0.0.1:{ports[0]},SSL://127.0.0.1:{ports[1]}",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": rig.certificate.bundle,
            "log.retention.check.interval.ms": 1000,
            "log.initial.task.delay.ms": 0,
        }
        cluster = Cluster.start(folder, ports[0], settings=settings, options=["--full-jit"])
        stack.callback(cluster.close)
        yield Backend(
            {"plain": ports[0], "tls": ports[1]}, lambda: cluster.create_topic(config=SHORT_LIVED)
        )


BACKENDS: Mapping[str, Callable[[Rig], AbstractContextManager[Backend]]] = {
    "sink": sink,
    "kafka": kafka,
}
