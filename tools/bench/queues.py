"""The queues beside Kafka's own share groups, a plain consumer group and RabbitMQ."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from statistics import quantiles
from typing import Any

from tools.bench.queue_rabbit import rabbitmq
from tools.bench.queue_runs import (
    HOLDFAST_SHARE,
    LANES,
    PLAIN_GROUP,
    SHARE_GROUP,
    QueueBench,
    QueueKind,
    Sample,
    queue_bench,
)
from tools.bench.results import Comparison, Part, Plan, interleave

KAFKA, PLAIN, RABBIT = "Kafka share group", "plain consumer group", "RabbitMQ quorum queue"
OURS = {"share consumers": HOLDFAST_SHARE, "lanes": LANES}
CONTENDERS = {**OURS, KAFKA: SHARE_GROUP}

PARTITIONS = 4
DRAIN: Mapping[str, Any] = {"action": "drain", "workers": PARTITIONS}
TUNED_POLL, DEFAULT_POLL = 5000, 500  # two of the first fill Kafka's most locks on a partition
RABBIT_PREFETCH = 2000  # a quorum queue's most
BACKLOGS = {"100 B": (100, 2_000_000), "1 KB": (1000, 500_000)}
RABBIT_RECORDS = 50_000

Taken = Mapping[str, Sequence[Sample]]


def sized(plan: Plan, count: int) -> int:
    return max(round(count * plan.effort), 100)


def figures(taken: Taken, figure: Callable[[Sample], float]) -> dict[str, list[float]]:
    return {name: [figure(sample) for sample in samples] for name, samples in taken.items()}


def warm_up(plan: Plan, bench: QueueBench) -> None:
    """A round has too few share fetches to have the JVM compile the broker's code for them."""
    backlog = bench.fill(sized(plan, 80_000), 1000, PARTITIONS)
    bench.sample(SHARE_GROUP, backlog, batch=10, **DRAIN)


def compare_rates(case: str, taken: Taken) -> Iterator[Comparison]:
    rates = figures(taken, lambda sample: sample.rate)
    cpu = figures(taken, lambda sample: sample.cpu_us("broker", "holdfast"))
    for kind in (name for name in OURS if name in taken):
        for rival, target in (KAFKA, 2), (RABBIT, 10), (PLAIN, 0.5):
            if rival in taken:
                title = f"queue rate: {kind}, {case}, beside {rival}"
                shown = {name: rates[name] for name in (kind, rival)}
                yield Comparison(
                    title, "records/s", shown, kind, rival, at_least=target, more_is_better=True
                )
        shown = {kind: cpu[kind], KAFKA: cpu[KAFKA]}
        shown["of that, holdfast"] = [sample.cpu_us("holdfast") for sample in taken[kind]]
        shown["apart from it, the client"] = [sample.cpu_us("client") for sample in taken[kind]]
        title = f"queue CPU: {kind}, {case}, with the broker's"
        yield Comparison(title, "µs/record", shown, kind, KAFKA, at_most=0.5)


def rate(plan: Plan) -> Iterator[Comparison]:
    small_polls = "100 B, small polls"
    if not any(plan.wants(f"queue rate: {case}") for case in (*BACKLOGS, small_polls)):
        return
    with queue_bench(plan.folder) as bench, rabbitmq(bench) as rabbit:
        warm_up(plan, bench)
        for case, (size, records) in BACKLOGS.items():
            if plan.wants(f"queue rate: {case}"):
                backlog = bench.fill(sized(plan, records), size, PARTITIONS)
                peers = {
                    name: partial(bench.sample, kind, backlog, batch=TUNED_POLL, **DRAIN)
                    for name, kind in {**CONTENDERS, PLAIN: PLAIN_GROUP}.items()
                }
                peers[RABBIT] = partial(
                    rabbit.sample, sized(plan, RABBIT_RECORDS), size, batch=RABBIT_PREFETCH, **DRAIN
                )
                yield from compare_rates(case, interleave(peers, plan.rounds))
        if plan.wants(f"queue rate: {small_polls}"):
            backlog = bench.fill(sized(plan, 500_000), 100, PARTITIONS)
            peers = {
                name: partial(bench.sample, CONTENDERS[name], backlog, batch=DEFAULT_POLL, **DRAIN)
                for name in ("share consumers", KAFKA)
            }
            yield from compare_rates(small_polls, interleave(peers, plan.rounds))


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
    with queue_bench(plan.folder) as bench:
        peers = {
            name: partial(run_jobs, bench, kind, count, job_ms, jobs_each)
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
    with queue_bench(plan.folder) as bench:
        warm_up(plan, bench)

        def trickle(kind: QueueKind) -> Sample:
            backlog = bench.promise(sized(plan, 330), 100)
            return bench.sample(kind, backlog, action="trickle", workers=4, batch=1)

        peers = {name: partial(trickle, kind) for name, kind in CONTENDERS.items()}
        taken = interleave(peers, plan.rounds)
    for rank, target in (50, 1), (99, None):
        times = figures(taken, partial(percentile, rank=rank))
        for kind in OURS:
            shown = {name: times[name] for name in (kind, KAFKA)}
            yield Comparison(f"{title}, p{rank}, {kind}", "ms", shown, kind, KAFKA, at_most=target)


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
    with queue_bench(plan.folder) as bench:

        def unfinished(count: int) -> Callable[[], Sample]:
            backlog = bench.fill(count, 100, PARTITIONS, parked=True)
            return partial(bench.sample, HOLDFAST_SHARE, backlog, batch=TUNED_POLL, **DRAIN)

        def workers(kind: QueueKind, count: int) -> Callable[[], Sample]:
            return partial(run_jobs, bench, kind, count, 250, 10)

        def queues(count: int) -> Callable[[], Sample]:
            backlog = bench.fill(sized(plan, 20_000), 100, 1)
            terms: dict[str, Any] = {"action": "drain", "workers": 1, "batch": TUNED_POLL}
            return partial(bench.sample, HOLDFAST_SHARE, backlog, queues=count, **terms)

        records = sized(plan, 100_000)
        yield from compare_sizes(plan, "unfinished records", "record", records, unfinished)
        for name, kind in OURS.items():
            yield from compare_sizes(
                plan, f"workers, {name}", "worker", 100, partial(workers, kind)
            )
        yield from compare_sizes(plan, "queues", "queue", 10, queues)


PARTS: Mapping[str, Part] = {
    "queue-rate": rate,
    "queue-workers": many_workers,
    "queue-latency": latency,
    "queue-scale": scale,
}
