"""What each feature of a queue costs, beside a plain queue of the same size and kind of worker."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

from integration.harness import unique
from integration.harness.redis import Redis
from tools.bench.queue_clients import Sample, Task
from tools.bench.queue_runs import (
    HOLDFAST_SHARE,
    TUNED_DRAIN,
    Backlog,
    QueueBench,
    QueueKind,
    Taken,
    check_counts,
    figures,
    queue_bench,
    sized,
    wanted_doors,
)
from tools.bench.results import Comparison, Finding, Part, Plan, interleave

SIZES = {"small": 15_000, "large": 250_000}
RECORD_BYTES = 300
LIMIT_MS = 15_000
PLAIN = "plain queue"


@dataclass(frozen=True)
class Feature:
    shape: str = ""  # of the records: see queue_load/records.go
    extras_counted_as: str = ""  # if set, a further tenth of records are dropped
    rule: Mapping[str, object] = field(default_factory=dict)  # the queue's settings
    workers: Task = field(default_factory=dict)
    first_pass: Task | None = None  # workers that run before the sample
    command: tuple[str, ...] = ()  # of `holdfast queue`, with which the sample begins
    fleet_size: int = 0  # the first instance owns the queue, and workers connect to the last
    reads_at_most: float | None = None  # the target for bytes read over bytes in the log


FEATURES = {
    "delay": Feature("delays", reads_at_most=3),
    "priority": Feature("priorities"),
    "key order": Feature("keys", rule={"order": "key"}),
    "skewed keys": Feature("skewed keys", rule={"order": "key"}, reads_at_most=3),
    "filter": Feature("kinds", "filtered_total", {"match": {"headers": {"kind": "invoice.*"}}}),
    "deduplication": Feature("ids", "duplicates_total"),
    "retries": Feature(rule={"backoff": {"first": "10ms"}}, workers={"release_every": 20}),
    "redrive": Feature(
        rule={"max_outage": "off"}, first_pass={"rejects": True}, command=("redrive",)
    ),
    "replay": Feature(first_pass={}, command=("replay", "--offset", "0")),
    "Redis store": Feature(fleet_size=1),
    "peer": Feature(fleet_size=2),
}


class FeatureBench:
    """The samples of one size."""

    def __init__(self, plan: Plan, bench: QueueBench, records: int) -> None:
        self.plan, self.bench, self.records = plan, bench, records
        self.fill = partial(bench.fill, records, RECORD_BYTES)
        self.fill_once = cache(self.fill)

    def backlog(self, feature: Feature) -> Backlog:
        if feature.shape == "delays":
            # Time to fill the log and read it, and then faster than any queue delivers.
            lead_ms, spread_ms = 1000 + self.records // 150, self.records // 2000
            return self.fill(shape=feature.shape, lead_ms=lead_ms, spread_ms=spread_ms)
        extras = self.records // 10 if feature.extras_counted_as else 0
        return self.fill_once(shape=feature.shape, extras=extras)

    def sample(self, kind: QueueKind, feature: Feature) -> Sample:
        task = self.bench.task(kind, self.backlog(feature), **TUNED_DRAIN)
        (group,) = task["groups"]
        rule = {"group": group, "dead_letter_topic": unique("letters"), **feature.rule}
        config: dict[str, Any] = {"queues": [rule]}
        with ExitStack() as stack:
            if feature.fleet_size:
                redis = stack.enter_context(Redis(self.plan.folder / unique("redis")))
                config["store"] = redis.start().settings
            instances = [owner := stack.enter_context(self.bench.holdfast(**config))]
            if feature.fleet_size > 1:
                sidecar = self.bench.holdfast(**config, fleet={"own_queues": False})
                instances.append(stack.enter_context(sidecar))

            counts, begin = {"accepted_total": 0}, None
            if feature.first_pass is not None:
                self.bench.through(instances, {**task, **feature.first_pass})
                ending = "dead_lettered_total" if feature.first_pass else "accepted_total"
                counts[ending] = self.records
                check_counts(owner, counts)
                begin = partial(owner.cli, "queue", *feature.command, group)

            limit_ms = round(LIMIT_MS * max(self.plan.effort, 1))
            task = {**task, **feature.workers, "limit_ms": limit_ms}
            sample = self.bench.through(instances, task, begin=begin)
            if not sample.unfinished:
                counts["accepted_total"] += self.records
                if feature.extras_counted_as:
                    counts[feature.extras_counted_as] = task["extras"]
                check_counts(owner, counts)
            return sample


def compare(case: str, name: str, taken: Taken, is_large: bool) -> Iterator[Finding]:
    rates = figures(taken, lambda sample: sample.rate)
    yield Comparison(case, "records/s", rates, name, PLAIN, more_is_better=True)
    cpu = figures(taken, lambda sample: sample.cpu_us("holdfast"))
    yield Comparison(f"{case}, holdfast's CPU", "µs/record", cpu, name, PLAIN)
    read = {
        name: [sample.read_bytes / 1e6 for sample in taken[name]],
        "the log": [sample.log_bytes / 1e6 for sample in taken[name]],
    }
    target = FEATURES[name].reads_at_most if is_large else None
    yield Comparison(
        f"{case}, bytes read", "MB", read, name, "the log", target, is_detail=target is None
    )
    if left := max(sample.unfinished for samples in taken.values() for sample in samples):
        yield f"**Unfinished**: {case}, with up to {left:,} records left when it was stopped."


def features(plan: Plan) -> Iterator[Finding]:
    for size, records in SIZES.items():
        cases = {name: f"queue feature: {name}, {size}" for name in FEATURES}
        wanted = [
            (name, door, kind)
            for name, case in cases.items()
            for door, kind in wanted_doors(plan, case).items()
        ]
        if not wanted:
            continue
        bench = FeatureBench(plan, queue_bench(plan), sized(plan, records))
        bench.sample(HOLDFAST_SHARE, Feature())  # warms up the broker
        peers = {}
        for name, door, kind in wanted:
            peers[f"{PLAIN}, {door}"] = partial(bench.sample, kind, Feature())
            peers[f"{name}, {door}"] = partial(bench.sample, kind, FEATURES[name])
        taken = interleave(peers, min(plan.rounds, 3), warming=0)
        for name, door, _ in wanted:
            pair = {each: taken[f"{each}, {door}"] for each in (name, PLAIN)}
            yield from compare(f"{cases[name]}, {door}", name, pair, size == "large")


PARTS: Mapping[str, Part] = {"queue-features": features}
