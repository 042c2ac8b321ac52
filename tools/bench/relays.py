"""What relaying costs in CPU and latency, and what forcing acks costs a producer."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from statistics import median

from tools.bench.backends import BACKENDS, SHORT_LIVED, cluster, kafka
from tools.bench.loads import LOADS, Sample, drive, drive_stock, frame_file, request_for
from tools.bench.peers import RULES, Peer, all_peers, as_peer, serving
from tools.bench.results import Comparison, Part, Plan, interleave
from tools.bench.workspace import TRANSPORTS, Workspace

Samples = Mapping[str, Sequence[Sample]]

# This machine's speed drifts within seconds, so many short samples agree better than few long ones.
TURNS_A_ROUND = 3
SAMPLE_SECONDS = 0.15
STOCK_SECONDS = 0.5
# A broker speeds up severalfold while its JIT works, and that shares a core with it.
WARMING_SECONDS = {"sink": 0.1, "kafka": 25}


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


def forced_acks(plan: Plan) -> Iterator[Comparison]:
    workspace, seconds = Workspace(plan.folder), STOCK_SECONDS * plan.effort
    with (
        cluster(workspace, brokers=3, in_memory=True) as brokers,
        serving(workspace, brokers.bootstrap) as relay,
    ):
        config = {**SHORT_LIVED, "min.insync.replicas": 2}
        topic = brokers.create_topic(config=config, assignment=[[1, 2, 3]])
        direct = Peer(int(brokers.brokers()[1].rpartition(":")[2]), None)
        ways = {f"direct, acks={acks}": (direct, acks) for acks in ("0", "1", "all")}
        ways |= {f"holdfast, acks={acks}": (as_peer(relay), acks) for acks in ("0", "1")}
        for asked in "0", "1", "all":
            warming = WARMING_SECONDS["kafka"] * plan.effort
            drive_stock(workspace, direct, warming, topic=topic, acks=asked)

        def take(work: str, *names: str) -> Samples:
            run = partial(drive_stock, workspace, topic=topic, work=work)
            turns = {
                name: partial(run, ways[name][0], seconds, acks=ways[name][1]) for name in names
            }
            return interleave(turns, plan.rounds)

        rates = figures(take("stream", *ways), lambda sample: sample.requests / sample.seconds)
        single = take("single", "direct, acks=1", "direct, acks=all", "holdfast, acks=1")
        waits = figures(single, lambda sample: sample.p50_us)
    for asked, against in ("0", "0"), ("1", "1"), ("1", "all"):
        title, names = (
            f"asked {asked}, beside {against}",
            (f"holdfast, acks={asked}", f"direct, acks={against}"),
        )
        yield Comparison(
            f"forced acks, rate: {title}", "records/s", rates, *names, more_is_better=True
        )
        if asked == "1":
            yield Comparison(f"forced acks, p50: {title}", "µs", waits, *names)


PARTS: Mapping[str, Part] = {
    "relay-sink": partial(generated, "sink"),
    "relay-kafka": partial(generated, "kafka"),
    "relay-stock": stock,
    "acks": forced_acks,
}
