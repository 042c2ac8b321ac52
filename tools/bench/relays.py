"""What relaying costs in CPU and latency."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from statistics import median

from tools.bench import kroxylicious
from tools.bench.backends import BACKENDS, SHORT_LIVED, kafka, sink
from tools.bench.loads import LOADS, Sample, drive, drive_stock, frame_file, request_for
from tools.bench.peers import RULES, all_peers
from tools.bench.results import Comparison, Part, Plan, interleave
from tools.bench.workspace import TRANSPORTS, Workspace

Samples = Mapping[str, Sequence[Sample]]

# This machine's speed drifts within seconds, so many short samples agree better than few long ones.
TURNS_A_ROUND = 3
SAMPLE_SECONDS = 0.15
STOCK_SECONDS = 0.5
# A broker speeds up severalfold while its JIT works, and that shares a core with it.
WARMING_SECONDS = {"sink": 0.1, "kafka": 25}
# So does Kroxylicious, most of all under its first load.
KROXYLICIOUS_WARMING_SECONDS = (35, 7)

ASKING_FOR_ALL = {
    **{name: load for name, load in LOADS.items() if not load.fetch},
    "produce-200B, 200 connections": replace(LOADS["produce-200B"], connections=200),
    "produce-16KB, 200 connections": replace(LOADS["produce-16KB"], connections=200),
}


def figures(samples: Samples, figure: Callable[[Sample], float]) -> dict[str, list[float]]:
    """Without the peers that have no such figure, as direct has no CPU."""
    found = {name: list(map(figure, taken)) for name, taken in samples.items()}
    return {name: values for name, values in found.items() if any(values)}


def costs(case: str, samples: Samples) -> Iterator[Comparison]:
    cpu = figures(samples, lambda sample: sample.cpu_per_gb)
    yield Comparison(f"CPU: {case}", "s/GB", cpu, "holdfast", "HAProxy *", at_most=1)
    yield Comparison(f"CPU with 100 rules: {case}", "s/GB", cpu, RULES, "holdfast", at_most=1.3)
    rates = figures(samples, lambda sample: sample.bytes / sample.seconds / 1e6)
    yield Comparison(
        f"throughput: {case}", "MB/s", rates, "holdfast", "HAProxy *", more_is_better=True
    )


def latencies(case: str, samples: Samples) -> Iterator[Comparison]:
    for name, at_most, times in [
        ("p50", 1, figures(samples, lambda sample: sample.p50_us)),
        ("p99", None, figures(samples, lambda sample: sample.p99_us)),
    ]:
        direct = median(times.pop("direct"))
        added = {peer: [time - direct for time in taken] for peer, taken in times.items()}
        yield Comparison(f"added {name}: {case}", "µs", added, "holdfast", "HAProxy *", at_most)


def generated(backend_name: str, plan: Plan) -> Iterator[Comparison]:
    workspace, seconds = Workspace(plan.folder), SAMPLE_SECONDS * plan.effort
    with workspace.pinned(), BACKENDS[backend_name](workspace, plan.backend_port) as backend:
        for transport in TRANSPORTS:
            with all_peers(workspace, backend.ports[transport], transport, plan.peers) as peers:
                for name, load in LOADS.items():
                    case = f"{backend_name}, {transport}, {name}"
                    if not plan.wants(case):
                        continue
                    frame = frame_file(workspace, request_for(workspace, backend, load))
                    warming = WARMING_SECONDS[backend_name] * plan.effort
                    for peer in peers["direct"], peers["holdfast"]:
                        drive(workspace, peer, transport, load, frame, warming / 2)
                    turns = {
                        name: partial(drive, workspace, peer, transport, load, frame, seconds)
                        for name, peer in peers.items()
                    }
                    samples = interleave(turns, plan.rounds * TURNS_A_ROUND)
                    yield from costs(case, samples)
                    if load.in_flight == 1 and not load.fetch:
                        yield from latencies(case, samples)


def stock(plan: Plan) -> Iterator[Comparison]:
    workspace, seconds = Workspace(plan.folder), STOCK_SECONDS * plan.effort
    with (
        workspace.pinned(),
        kafka(workspace, plan.backend_port) as backend,
        all_peers(workspace, backend.ports["plain"], "plain", plan.peers) as peers,
    ):
        backlog = backend.new_topic({})
        drive_stock(workspace, peers["direct"], seconds * 6, topic=backlog)
        for work, topic in ("stream", backend.new_topic(SHORT_LIVED)), ("consume", backlog):
            case = f"franz-go, {'produce' if work == 'stream' else work} 1 KB records"
            if plan.wants(case):
                run = partial(drive_stock, workspace, topic=topic, work=work, acks=1, pinned=True)
                for peer in peers["direct"], peers["holdfast"]:
                    run(peer, WARMING_SECONDS["kafka"] * plan.effort / 2)
                turns = {name: partial(run, peer, seconds) for name, peer in peers.items()}
                yield from costs(case, interleave(turns, plan.rounds))


def asking_for_all(plan: Plan) -> Iterator[Comparison]:
    """Requests with nothing to force, which should cost what plain relaying does."""
    workspace, seconds = Workspace(plan.folder), SAMPLE_SECONDS * plan.effort
    with (
        workspace.pinned(),
        sink(workspace) as backend,
        all_peers(workspace, backend.ports["plain"], "plain", {}) as peers,
        kroxylicious.kroxylicious(workspace, backend.ports["plain"]) as peers["Kroxylicious"],
    ):
        del peers["direct"], peers[RULES]
        warming, later_warming = KROXYLICIOUS_WARMING_SECONDS
        for name, usual in ASKING_FOR_ALL.items():
            if not plan.wants(case := f"acks=all, {name}"):
                continue
            load = replace(usual, acks=-1, produce_version=kroxylicious.PRODUCE_VERSION)
            frame = frame_file(workspace, request_for(workspace, backend, load))
            turns = {
                name: partial(drive, workspace, peer, "plain", load, frame)
                for name, peer in peers.items()
            }
            turns["Kroxylicious"](warming * plan.effort)
            warming = later_warming
            samples = interleave(
                {name: partial(turn, seconds) for name, turn in turns.items()},
                plan.rounds * TURNS_A_ROUND,
            )
            cpu = figures(samples, lambda sample: sample.cpu_per_gb)
            yield Comparison(f"CPU: {case}", "s/GB", cpu, "holdfast", "HAProxy *", at_most=1)
            title = f"CPU to Kroxylicious: {case}"
            yield Comparison(title, "s/GB", cpu, "holdfast", "Kroxylicious", at_most=1)


PARTS: Mapping[str, Part] = {
    "relay-sink": partial(generated, "sink"),
    "relay-kafka": partial(generated, "kafka"),
    "relay-stock": stock,
    "relay-all": partial(kroxylicious.in_own_network, asking_for_all),
}
