"""The queues beside Kafka's own share groups, a plain consumer group and RabbitMQ."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from statistics import quantiles
from typing import Any

from tools.bench.queue_clients import STOCK_CLIENTS, Sample, stock_client
from tools.bench.queue_rabbit import rabbitmq
from tools.bench.queue_runs import (
    DRAIN,
    HOLDFAST_SHARE,
    OURS,
    PLAIN_GROUP,
    SHARE_GROUP,
    TUNED_DRAIN,
    TUNED_POLL,
    Backlog,
    QueueBench,
    QueueKind,
    Taken,
    figures,
    queue_bench,
    sized,
    wanted_doors,
)
from tools.bench.results import Comparison, Part, Plan, interleave

KAFKA, PLAIN, RABBIT = "Kafka share group", "plain consumer group", "RabbitMQ quorum queue"
SHARE = "share consumers"
CONTENDERS = {**OURS, KAFKA: SHARE_GROUP}

RABBIT_PREFETCH = 2000  # a quorum queue's most
RABBIT_RECORDS = 50_000
BACKLOGS = {"100 B": (100, 2_000_000), "1 KB": (1000, 500_000)}  # the size and number of records
GROUPS = 20

# The targets: for the rate over that of Kafka's share groups, and for bytes over those in the log.
TUNED_RATES = {"100 B": {SHARE: 2, "lanes": 1.5}, "1 KB": {SHARE: 1, "lanes": 0.8}}
DEFAULT_RATES = {SHARE: 3}
GROUP_RATES = {SHARE: 2}
GROUP_BYTES = 2
COMPRESSED_BYTES = {SHARE: 1.1, "lanes": 2}
LATENESS_MS = 250.0


def race(
    plan: Plan, bench: QueueBench, kinds: Mapping[str, QueueKind], backlog: Backlog, **terms: Any
) -> Taken:
    bench.warm_up(plan)
    peers = {name: partial(bench.sample, kind, backlog, **terms) for name, kind in kinds.items()}
    bench.await_compiler(plan, peers)
    return interleave(peers, plan.rounds)


def compare_rates(
    case: str, taken: Taken, targets: Mapping[str, float], *, steady: bool = False
) -> Iterator[Comparison]:
    """`steady` is for workers whose last ack waits out a long fetch."""
    rates = figures(taken, lambda sample: sample.steady_rate if steady else sample.rate)
    servers = figures(taken, lambda sample: sample.cpu_us("broker", "holdfast"))
    clients = figures(taken, lambda sample: sample.cpu_us("client"))
    for door in (name for name in OURS if name in taken):
        for rival in (name for name in (KAFKA, RABBIT, PLAIN) if name in taken):
            yield Comparison(
                f"{case}, {door}, beside {rival}",
                "records/s",
                {name: rates[name] for name in (door, rival)},
                door,
                rival,
                at_least=targets.get(door) if rival == KAFKA else None,
                more_is_better=True,
            )
        if KAFKA in taken:
            shown = {door: servers[door], KAFKA: servers[KAFKA]}
            shown["of that, holdfast"] = [sample.cpu_us("holdfast") for sample in taken[door]]
            title = f"{case}, {door}, CPU"
            yield Comparison(f"{title} with the brokers'", "µs/record", shown, door, KAFKA)
            shown = {door: clients[door], KAFKA: clients[KAFKA]}
            yield Comparison(f"{title} of the client", "µs/record", shown, door, KAFKA)


def compare_bytes(
    title: str, taken: Taken, door: str, count: Callable[[Sample], int], at_most: float
) -> Comparison:
    shown = {name: each for name, each in taken.items() if name in (door, KAFKA)}
    megabytes = figures(shown, lambda sample: count(sample) / 1e6)
    megabytes["the log"] = [taken[door][0].log_bytes / 1e6]
    return Comparison(title, "MB", megabytes, door, "the log", at_most=at_most)


def rate(plan: Plan) -> Iterator[Comparison]:
    for name, (size, records) in BACKLOGS.items():
        if doors := wanted_doors(plan, case := f"queue rate: {name}"):
            bench, kinds = queue_bench(plan), {**doors, KAFKA: SHARE_GROUP, PLAIN: PLAIN_GROUP}
            taken = race(plan, bench, kinds, bench.fill(sized(plan, records), size), **TUNED_DRAIN)
            yield from compare_rates(case, taken, TUNED_RATES[name])


def compressed(plan: Plan) -> Iterator[Comparison]:
    for codec in "zstd", "lz4":
        if doors := wanted_doors(plan, case := f"queue rate: 1 KB, {codec}"):
            bench = queue_bench(plan)
            backlog = bench.fill(sized(plan, 300_000), 1000, codec=codec)
            taken = race(plan, bench, {**doors, KAFKA: SHARE_GROUP}, backlog, **TUNED_DRAIN)
            yield from compare_rates(case, taken, {})
            for door in doors:
                title, target = f"{case}, {door}, bytes to workers", COMPRESSED_BYTES[door]
                yield compare_bytes(title, taken, door, lambda sample: sample.fetched_bytes, target)


def many_groups(plan: Plan) -> Iterator[Comparison]:
    if doors := wanted_doors(plan, case := f"queue rate: {GROUPS} groups"):
        bench, terms = queue_bench(plan), {**TUNED_DRAIN, "workers": 1, "queues": GROUPS}
        backlog = bench.fill(sized(plan, 200_000), 100)
        taken = race(plan, bench, {**doors, KAFKA: SHARE_GROUP}, backlog, **terms)
        yield from compare_rates(case, taken, GROUP_RATES, steady=True)
        for door in doors:
            title = f"{case}, {door}, bytes read"
            yield compare_bytes(title, taken, door, lambda sample: sample.read_bytes, GROUP_BYTES)


def defaults(plan: Plan, brokers: int = 1) -> Iterator[Comparison]:
    backlog, where = None, "one broker" if brokers == 1 else "three brokers"
    for name in STOCK_CLIENTS:
        if SHARE in wanted_doors(plan, case := f"queue rate: {where}, defaults, {name}"):
            bench, kinds = queue_bench(plan, brokers), {SHARE: HOLDFAST_SHARE, KAFKA: SHARE_GROUP}
            backlog = backlog or bench.fill(sized(plan, 600_000), 100)
            with stock_client(name) as client:
                taken = race(plan, bench, kinds, backlog, client=client, **DRAIN)
            yield from compare_rates(case, taken, DEFAULT_RATES, steady=True)


def three_brokers(plan: Plan) -> Iterator[Comparison]:
    yield from defaults(plan, 3)
    if doors := wanted_doors(plan, case := "queue rate: three brokers, tuned, 100 B"):
        bench = queue_bench(plan, 3)
        backlog = bench.fill(sized(plan, 1_500_000), 100)
        taken = race(plan, bench, {**doors, KAFKA: SHARE_GROUP}, backlog, **TUNED_DRAIN)
        yield from compare_rates(case, taken, TUNED_RATES["100 B"])


def beside_rabbitmq(plan: Plan) -> Iterator[Comparison]:
    cases = {name: wanted_doors(plan, f"queue rate: RabbitMQ, {name}") for name in BACKLOGS}
    if not any(cases.values()):
        return
    bench = queue_bench(plan)
    with rabbitmq(plan.folder, bench.load) as rabbit:
        for name, (size, records) in BACKLOGS.items():
            if cases[name]:
                backlog = bench.fill(sized(plan, records), size)
                peers = {
                    door: partial(bench.sample, kind, backlog, **TUNED_DRAIN)
                    for door, kind in cases[name].items()
                }
                peers[RABBIT] = partial(
                    rabbit.sample, sized(plan, RABBIT_RECORDS), size, batch=RABBIT_PREFETCH, **DRAIN
                )
                yield from compare_rates(f"queue rate: {name}", interleave(peers, plan.rounds), {})


def run_jobs(
    bench: QueueBench, kind: QueueKind, workers: int, job_ms: int, jobs_each: int
) -> Sample:
    backlog = bench.promise(workers * jobs_each, 100)
    return bench.sample(kind, backlog, action="burst", workers=workers, batch=1, job_ms=job_ms)


def many_workers(plan: Plan) -> Iterator[Comparison]:
    count, job_ms = 200, 100
    title = f"queue workers: {count} on one partition, {job_ms} ms jobs"
    if not plan.wants(title):
        return
    jobs_each = 10 * max(round(3 * plan.effort), 1)  # so that a tenth is a whole wave of jobs
    peers = {
        name: partial(run_jobs, queue_bench(plan), kind, count, job_ms, jobs_each)
        for name, kind in OURS.items()
    }
    rates = figures(interleave(peers, plan.rounds), lambda sample: sample.steady_rate)
    for kind in OURS:
        shown = {kind: rates[kind], "ideal": [count * 1000 / job_ms]}
        yield Comparison(
            f"{title}, {kind}",
            "jobs/s",
            shown,
            kind,
            "ideal",
            at_least=0.95,
            more_is_better=True,
        )


def percentile(sample: Sample, rank: int) -> float:
    return quantiles(sample.latencies_ms, n=100)[rank - 1]


def latency(plan: Plan) -> Iterator[Comparison]:
    title = "queue latency: produce to idle worker"
    if not plan.wants(title):
        return
    bench = queue_bench(plan)
    bench.warm_up(plan)

    def trickle(kind: QueueKind) -> Sample:
        backlog = bench.promise(sized(plan, 330), 100)
        return bench.sample(kind, backlog, action="trickle", workers=4, batch=1)

    peers = {name: partial(trickle, kind) for name, kind in CONTENDERS.items()}
    bench.await_compiler(plan, peers)
    taken = interleave(peers, plan.rounds)
    for rank, target in (50, 1), (99, None):
        times = figures(taken, partial(percentile, rank=rank))
        for kind in OURS:
            shown = {name: times[name] for name in (kind, KAFKA)}
            yield Comparison(f"{title}, p{rank}, {kind}", "ms", shown, kind, KAFKA, at_most=target)


def lateness(plan: Plan) -> Iterator[Comparison]:
    """Each sample needs a log of its own, since the times at which records are due are in it."""
    waiting = sized(plan, 1_000_000)
    case = f"queue lateness: p99 among {waiting:,} that wait"
    timing = {"lead_ms": 2000 + waiting // 300, "spread_ms": 3000}

    def sample(kind: QueueKind) -> Sample:
        bench = queue_bench(plan)
        backlog = bench.fill(sized(plan, 5000), 100, shape="delays", extras=waiting, **timing)
        return bench.sample(kind, backlog, **TUNED_DRAIN)

    peers = {door: partial(sample, kind) for door, kind in wanted_doors(plan, case).items()}
    taken = interleave(peers, min(plan.rounds, 3), warming=0)
    for door, times in figures(taken, partial(percentile, rank=99)).items():
        shown = {door: times, "budget": [LATENESS_MS]}
        yield Comparison(f"{case}, {door}", "ms", shown, door, "budget", at_most=1)


def compare_sizes(
    plan: Plan, case: str, thing: str, count: int, prepare: Callable[[int], Callable[[], Sample]]
) -> Iterator[Comparison]:
    """holdfast's own cost for each unit of work, with `count` of a thing and ten times as many."""
    title = f"queue scale: {count:,} and {10 * count:,} {case}"
    if not plan.wants(title):
        return
    counts = {"1x": count, "10x": 10 * count}
    taken = interleave({name: prepare(each) for name, each in counts.items()}, min(plan.rounds, 3))
    cpu = figures(taken, lambda sample: sample.cpu_us("holdfast"))
    yield Comparison(f"{title}, CPU", "µs/record", cpu, "10x", "1x", at_most=1)
    memory = {
        name: [sample.grown_bytes / 1024 / counts[name] for sample in samples]
        for name, samples in taken.items()
    }
    yield Comparison(f"{title}, memory", f"KiB/{thing}", memory, "10x", "1x", at_most=1)


def scale(plan: Plan) -> Iterator[Comparison]:
    bench = queue_bench(plan)

    def unfinished(count: int) -> Callable[[], Sample]:
        backlog = bench.fill(count, 100, extras=count)
        return partial(bench.sample, HOLDFAST_SHARE, backlog, **TUNED_DRAIN)

    def workers(kind: QueueKind, count: int) -> Callable[[], Sample]:
        return partial(run_jobs, bench, kind, count, 250, 10)

    def queues(count: int) -> Callable[[], Sample]:
        backlog = bench.fill(sized(plan, 20_000), 100, 1)
        terms: dict[str, Any] = {"action": "drain", "workers": 1, "batch": TUNED_POLL}
        return partial(bench.sample, HOLDFAST_SHARE, backlog, queues=count, **terms)

    records = sized(plan, 100_000)
    yield from compare_sizes(plan, "unfinished records", "record", records, unfinished)
    for name, kind in OURS.items():
        yield from compare_sizes(plan, f"workers, {name}", "worker", 100, partial(workers, kind))
    yield from compare_sizes(plan, "queues", "queue", 10, queues)


PARTS: Mapping[str, Part] = {
    "queue-rate": rate,
    "queue-defaults": defaults,
    "queue-compressed": compressed,
    "queue-groups": many_groups,
    "queue-rabbit": beside_rabbitmq,
    "queue-workers": many_workers,
    "queue-latency": latency,
    "queue-lateness": lateness,
    "queue-scale": scale,
    "queue-three-brokers": three_brokers,  # last, since all the others share one broker
}
