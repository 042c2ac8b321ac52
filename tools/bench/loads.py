"""The work that relays are given, and one measurement of each kind."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from integration.harness import messages, run, unique
from tools.bench.backends import SHORT_LIVED, Backend
from tools.bench.peers import Peer
from tools.bench.workspace import Workspace

# The newest versions that holdfast offers. The generator and the sink know these, and Produce v12.
PRODUCE_VERSION, FETCH_VERSION = 13, 15


@dataclass(frozen=True)
class Load:
    record_bytes: int
    in_flight: int
    fetch: bool = False
    connections: int = 1
    acks: int = 1  # gives the default policy work
    produce_version: int = PRODUCE_VERSION


LOADS: Mapping[str, Load] = {
    "produce-200B": Load(200, in_flight=1),
    "produce-16KB": Load(16_000, in_flight=5),
    "produce-1MB": Load(1_000_000, in_flight=5),
    "fetch-1MB": Load(1_000_000, in_flight=1, fetch=True),
}


@dataclass(frozen=True)
class Sample:
    requests: int
    bytes: int  # of requests and answers together
    seconds: float
    p50_us: float
    p99_us: float
    cpu_seconds: float

    @property
    def cpu_per_gb(self) -> float:
        return self.cpu_seconds / self.bytes * 1e9


def request_for(workspace: Workspace, backend: Backend, load: Load) -> messages.Request:
    """Makes the load's topic."""
    values, name = [bytes(load.record_bytes)], backend.new_topic(SHORT_LIVED)
    with workspace.connect(backend.ports["plain"], "plain") as connection:
        topic_id = connection.metadata([name]).topics[0].topic_id
        assert connection.produce(topic_id, values, version=PRODUCE_VERSION).error == 0
    if load.fetch:
        return messages.fetch_request(topic_id, version=FETCH_VERSION, max_bytes=load.record_bytes)
    topic = topic_id if load.produce_version >= 13 else name
    return messages.produce_request(topic, values, version=load.produce_version, acks=load.acks)


def frame_file(workspace: Workspace, request: messages.Request) -> Path:
    file = workspace.folder / unique("frame")
    file.write_bytes(request.frame(client_id="bench"))
    return file


def drive(
    workspace: Workspace, peer: Peer, transport: str, load: Load, frame: Path, seconds: float
) -> Sample:
    command = [workspace.generator, peer.host, peer.port, transport, frame]
    numbers = [load.connections, load.in_flight, round(seconds * 1000), peer.pid or 0]
    sample = Sample(**json.loads(run([*command, *numbers], timeout=seconds + 150).stdout))
    assert sample.bytes >= sample.requests * load.record_bytes, "the answers lacked their records"
    return sample


def drive_stock(workspace: Workspace, peer: Peer, seconds: float, **flags: object) -> Sample:
    """Its `requests` are records."""
    flags |= {"address": f"{peer.host}:{peer.port}", "duration": f"{seconds:f}s"}
    command = [workspace.stock_client, *(f"-{name}={value}" for name, value in flags.items())]
    before = peer.cpu_seconds()
    output = run(command, timeout=seconds + 150).stdout
    return Sample(**json.loads(output), cpu_seconds=peer.cpu_seconds() - before)
