"""A consume-transform-produce loop on lanes, beside the same loop on a plain consumer group."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

from tools.bench.queue_clients import Sample
from tools.bench.queue_runs import (
    LANES,
    PLAIN_GROUP,
    QueueBench,
    QueueKind,
    figures,
    queue_bench,
    sized,
)
from tools.bench.results import Comparison, Part, Plan, interleave

PARTITIONS = 4
OURS, PLAIN = "lanes", "plain consumer group"


@dataclass(frozen=True)
class Loop:
    workers: int
    batch: int  # the most records in one transaction
    job_ms: int
    records: int
    plain_records: int
    target: float


LOOPS = {
    "4 workers, 500 records each": Loop(4, 500, 0, 300_000, 300_000, 0.8),
    "4 workers, 1 record each": Loop(4, 1, 0, 1000, 1000, 0.8),
    "50 workers, 10 jobs of 10 ms each": Loop(50, 10, 10, 15_000, 1500, 5),
}


def sample(plan: Plan, bench: QueueBench, kind: QueueKind, loop: Loop) -> Sample:
    """Fails unless the output has one committed record for each input."""
    records = sized(plan, loop.records if kind.by_holdfast else loop.plain_records)
    backlog, output = (bench.promise(records, 100, PARTITIONS) for _ in range(2))
    taken = bench.sample(
        replace(kind, protocol="transactions"),
        backlog,
        action="burst",
        output=output.topic,
        workers=loop.workers,
        batch=loop.batch,
        job_ms=loop.job_ms,
    )
    values = [message.value() for message in bench.cluster.read_all(output.topic)]
    assert len(values) == len(set(values)) == records, f"{len(values)} outputs of {records} inputs"
    return taken


def transactions(plan: Plan, brokers: int) -> Iterator[Comparison]:
    where = "one broker" if brokers == 1 else "three brokers"
    for name, loop in LOOPS.items():
        if plan.wants(title := f"queue transactions: {where}, {name}"):
            bench, kinds = queue_bench(plan, brokers), {OURS: LANES, PLAIN: PLAIN_GROUP}
            peers = {n: partial(sample, plan, bench, kind, loop) for n, kind in kinds.items()}
            rates = figures(interleave(peers, plan.rounds), lambda taken: taken.steady_rate)
            yield Comparison(
                title, "records/s", rates, OURS, PLAIN, at_least=loop.target, more_is_better=True
            )


PARTS: Mapping[str, Part] = {
    "queue-transactions": partial(transactions, brokers=1),
    "queue-transactions-three-brokers": partial(transactions, brokers=3),
}
