"""What stands behind the relays: real Kafka, or a sink that cannot hide a relay's cost."""

import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from integration.harness import Cluster, PortBlock, unique
from tools.bench.workspace import Workspace, server

NODE_ID = 1

# The relays' loads write tens of gigabytes. That fills a thinly provisioned disk however soon it is
# deleted, and adds the disk's stalls to the figures. So it goes to memory, and stays there briefly.
MEMORY, MEMORY_NEEDED = Path("/dev/shm"), 4 << 30
SHORT_LIVED = {"retention.bytes": 128 << 20, "segment.bytes": 128 << 20, "file.delete.delay.ms": 0}


@dataclass(frozen=True)
class Backend:
    ports: Mapping[str, int]  # by transport
    new_topic: Callable[[Mapping[str, object]], str]  # from its configuration


@contextmanager
def cluster(
    workspace: Workspace,
    port: int | None = None,
    brokers: int = 1,
    settings: Mapping[str, object] | None = None,
    in_memory: bool = False,
) -> Iterator[Cluster]:
    if in_memory and shutil.disk_usage(MEMORY).free < MEMORY_NEEDED:
        raise SystemExit(f"bench: this part needs {MEMORY_NEEDED >> 30} GiB free in {MEMORY}")
    with ExitStack() as stack:
        port = port or stack.enter_context(PortBlock())[0]
        folder = (MEMORY if in_memory else workspace.folder) / unique("holdfast-kafka")
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        stack.callback(Cluster("", folder).kill)
        prompt = {"log.retention.check.interval.ms": 1000, "log.initial.task.delay.ms": 0}
        started = Cluster.start(
            folder,
            port,
            brokers=brokers,
            settings={**prompt, **(settings or {})},
            options=["--full-jit"],
        )
        stack.callback(started.close)
        yield started


@contextmanager
def sink(workspace: Workspace, port: int | None = None) -> Iterator[Backend]:
    with PortBlock() as block:
        plain, tls = port or block[0], block[1]
        with (
            server([workspace.sink, plain], plain),
            server([workspace.sink, tls, workspace.certificate.bundle], tls),
        ):
            yield Backend({"plain": plain, "tls": tls}, lambda _: "bench")


@contextmanager
def kafka(workspace: Workspace, port: int | None = None) -> Iterator[Backend]:
    with PortBlock() as block:
        plain, tls = port or block[0], block[1]
        settings = {
            "listeners": f"PLAINTEXT://127.0.0.1:{plain},SSL://127.0.0.1:{tls}",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": workspace.certificate.bundle,
        }
        with cluster(workspace, plain, settings=settings, in_memory=True) as started:
            yield Backend(
                {"plain": plain, "tls": tls},
                lambda config: started.create_topic(unique("bench"), config=config),
            )


BACKENDS = {"sink": sink, "kafka": kafka}
