"""What holdfast takes while it waits, and how that grows with connections and topics."""

import resource
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial

from integration.harness import messages
from tools.bench.backends import cluster, sink
from tools.bench.loads import LOADS, PRODUCE_VERSION, drive, frame_file, request_for
from tools.bench.peers import RULES, Launcher, Peer, as_peer, holdfast, launchers, serving
from tools.bench.results import Comparison, Part, Plan, interleave
from tools.bench.workspace import TRANSPORTS, Workspace

WARM_CONNECTIONS = 50
SPARE_DESCRIPTORS = 1000
IDLE_SECONDS = 20

Figures = Mapping[tuple[str, str], float]  # by name and unit


def few_rounds(plan: Plan) -> int:
    """These figures vary little, and each sample takes seconds."""
    return min(plan.rounds, 3)


@contextmanager
def crowd(
    workspace: Workspace, peer: Peer, transport: str, request: messages.Request, count: int
) -> Iterator[None]:
    """Connections that have each made one request, and then stay open."""
    with ExitStack() as stack:
        for _ in range(count):
            answer = stack.enter_context(workspace.connect(peer.port, transport)).call(request)
            assert messages.parse_produce(answer, PRODUCE_VERSION).error == 0
        yield


def idle_percent(peer: Peer, seconds: float) -> float:
    before = peer.cpu_seconds()
    time.sleep(seconds)
    return (peer.cpu_seconds() - before) / seconds * 100


def growth(what: str, samples: Mapping[str, Sequence[Figures]]) -> Iterator[Comparison]:
    """The figures are for each unit of work, so a ratio of 1 is linear growth."""
    small, large = samples
    for key in samples[small][0]:
        values = {size: [sample[key] for sample in taken] for size, taken in samples.items()}
        yield Comparison(f"ten times the {what}: {key[0]}", key[1], values, large, small)


def idle_connections(plan: Plan) -> Iterator[Comparison]:
    workspace, count = Workspace(plan.folder), max(1, min(round(500 * plan.effort), 4000))
    with sink(workspace) as backend:
        request = request_for(workspace, backend, LOADS["produce-16KB"])

        def weigh(launch: Launcher, transport: str) -> float:
            with (
                launch(workspace, backend.ports[transport], transport) as peer,
                crowd(workspace, peer, transport, request, WARM_CONNECTIONS),
            ):
                before = peer.private_bytes()
                with crowd(workspace, peer, transport, request, count):
                    return (peer.private_bytes() - before) / count / 1024

        for transport in filter(plan.wants, TRANSPORTS):
            samples = {
                name: [weigh(launch, transport)]  # it is the same each time
                for name, launch in launchers(transport, {}).items()
                if name not in ("direct", RULES)
            }
            title = f"memory of an idle connection: {transport}"
            yield Comparison(title, "KiB", samples, "holdfast", "HAProxy *", at_most=0.5)


def connections(plan: Plan) -> Iterator[Comparison]:
    allowed = (resource.getrlimit(resource.RLIMIT_NOFILE)[0] - SPARE_DESCRIPTORS) // 2
    workspace, most = (
        Workspace(plan.folder),
        max(10, min(round(10_000 * plan.effort), allowed)) // 10 * 10,
    )
    load = LOADS["produce-200B"]
    with workspace.pinned(), sink(workspace) as backend:
        request = request_for(workspace, backend, load)
        frame = frame_file(workspace, request)

        def sample(count: int) -> Figures:
            limits = {"connections": 2 * most + WARM_CONNECTIONS}
            with (
                holdfast(workspace, backend.ports["plain"], "plain", limits=limits) as peer,
                crowd(workspace, peer, "plain", request, WARM_CONNECTIONS),
            ):
                cpu, memory = peer.cpu_seconds(), peer.private_bytes()
                with crowd(workspace, peer, "plain", request, count):
                    opening = peer.cpu_seconds() - cpu
                    idle = idle_percent(peer, plan.effort)
                    busy = drive(workspace, peer, "plain", load, frame, plan.effort / 2)
                    return {
                        ("CPU to open each", "µs"): opening / count * 1e6,
                        ("memory of each", "KiB"): (peer.private_bytes() - memory) / count / 1024,
                        ("idle CPU of 1,000", "% of a core"): idle / count * 1000,
                        ("CPU of a request", "µs"): busy.cpu_seconds / busy.requests * 1e6,
                    }

        sizes = {f"{count:,}": partial(sample, count) for count in (most // 10, most)}
        yield from growth("connections", interleave(sizes, few_rounds(plan)))


def topics(plan: Plan) -> Iterator[Comparison]:
    """A cluster cannot shrink quickly, so the sizes follow one another."""
    workspace, unit = Workspace(plan.folder), max(1, round(100 * min(plan.effort, 1)))
    with cluster(workspace, settings={"log.index.size.max.bytes": 4096}) as brokers:

        def sample(count: int) -> list[tuple[float, float, float]]:
            brokers.grow_to(count)
            with ExitStack() as stack:
                peers = []
                for _ in range(few_rounds(plan)):
                    relay = stack.enter_context(serving(workspace, brokers.bootstrap))
                    relay.wait_for_log("scanned the cluster", timeout=600, topics=count)
                    peers.append((as_peer(relay), as_peer(relay).cpu_seconds()))
                seconds = IDLE_SECONDS * plan.effort
                before = [peer.cpu_seconds() for peer, _ in peers]
                time.sleep(seconds)
                return [
                    (
                        scan,
                        (peer.cpu_seconds() - cpu) / seconds * 100,
                        peer.resident_bytes() / 2**20,
                    )
                    for (peer, scan), cpu in zip(peers, before, strict=True)
                ]

        _, percents, mebibytes = zip(*sample(unit), strict=True)
        for name, in_unit, values, budget in [
            ("CPU", "% of a core", percents, 0.5),
            ("resident", "MiB", mebibytes, 20),
        ]:
            samples = {"holdfast": values, "budget": [budget]}
            yield Comparison(
                f"idle with {unit} topics: {name}", in_unit, samples, "holdfast", "budget", 1
            )
        keys = [
            ("CPU to scan 1,000", "s"),
            ("idle CPU of 1,000", "% of a core"),
            ("resident for 1,000", "MiB"),
        ]
        by_size = {
            f"{count:,}": [
                {key: value / count * 1000 for key, value in zip(keys, taken, strict=True)}
                for taken in sample(count)
            ]
            for count in (10 * unit, 100 * unit)
        }
        yield from growth("topics", by_size)


PARTS: Mapping[str, Part] = {
    "memory": idle_connections,
    "connections": connections,
    "topics": topics,
}
