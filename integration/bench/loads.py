"""The work that relays are given, and one measurement of each kind."""

import json
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from backends import Backend
from harness import messages, run, unique
from peers import Peer
from rig import Rig

# The newest versions that holdfast offers, which the generator and the sink are written for.
PRODUCE_VERSION, FETCH_VERSION = 13, 15
WARM_CONNECTIONS = 50


@dataclass(frozen=True)
class Load:
    record_bytes: int
    in_flight: int
    fetch: bool = False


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


def request_for(rig: Rig, backend: Backend, load: Load) -> messages.Request:
    """Makes the load's topic. A Produce asks for acks=1, which gives the default policy work."""
    values = [bytes(load.record_bytes)]
    with rig.connect(backend.ports["plain"], "plain") as connection:
        topic_id = connection.metadata([backend.new_topic()]).topics[0].topic_id
        assert connection.produce(topic_id, values, version=PRODUCE_VERSION).error == 0
    if load.fetch:
        return messages.fetch_request(topic_id, version=FETCH_VERSION, max_bytes=load.record_bytes)
    return messages.produce_request(topic_id, values, version=PRODUCE_VERSION, acks=1)


def frame_file(rig: Rig, request: messages.Request) -> Path:
    file = rig.folder / unique("frame")
    file.write_bytes(request.frame(client_id="bench"))
    return file


def drive(rig: Rig, peer: Peer, transport: str, load: Load, frame: Path, seconds: float) -> Sample:
    command = [rig.generator, peer.port, transport, frame, load.in_flight, round(seconds * 1000)]
    before = peer.cpu_seconds()
    output = run(command, timeout=seconds + 120).stdout
    sample = Sample(**json.loads(output), cpu_seconds=peer.cpu_seconds() - before)
    assert sample.bytes >= sample.requests * load.record_bytes, "the answers lacked their records"
    return sample


def idle_bytes(
    rig: Rig, peer: Peer, transport: str, request: messages.Request, connections: int
) -> float:
    """How much a fresh relay grows by, for each connection that it has served and still holds."""
    with ExitStack() as stack:

        def after_opening(count: int) -> int:
            for _ in range(count):
                answer = stack.enter_context(rig.connect(peer.port, transport)).call(request)
                assert messages.parse_produce(answer, PRODUCE_VERSION).error == 0
            return peer.private_bytes()

        before = after_opening(WARM_CONNECTIONS)
        return (after_opening(connections) - before) / connections
