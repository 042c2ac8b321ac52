"""The forced-acks benchmark's samples, as ratios and as what each process spent."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import median

from tools.bench.acks_cases import CODECS, NETWORKS, ROWS, Case, Row, Sample, Way
from tools.bench.producers import CLIENTS
from tools.bench.results import Comparison, Finding, Plan
from tools.bench.tables import figure, spread, table

Samples = Mapping[Case, Mapping[Way, Sequence[Sample]]]


def rates(samples: Sequence[Sample]) -> list[float]:
    return [sample.records / sample.seconds / 1000 for sample in samples]


def compare(row: Row, case: Case, samples: Samples) -> Comparison:
    return Comparison(
        row.title(case),
        "thousand records/s",
        {str(way): rates(samples[case][way]) for way in (row.subject, row.against)},
        str(row.subject),
        str(row.against),
        at_least=row.at_least.get(case.network),
        more_is_better=True,
        is_detail=True,
    )


def cell(found: Comparison | None) -> str:
    return f"{found.ratio:.2f}{', **missed**' if found.is_met is False else ''}" if found else ""


def costs(samples: Samples) -> str:
    lines = []
    for case, ways in sorted(samples.items()):
        for way, taken in ways.items():
            shares = {
                process: median(one.cpu_seconds[process] / one.seconds for one in taken)
                for process in taken[0].cpu_seconds
            }
            each_us = median(one.cpu_seconds["holdfast"] / one.records * 1e6 for one in taken)
            lines.append(
                [str(case), str(way), spread(rates(taken))]
                + [figure(each_us) if way.is_relayed else ""]
                + [f"{share:.0%}" for share in (*shares.values(), sum(shares.values()))]
            )
    heading = ["case", "producer", "thousand records/s", "holdfast, µs/record"]
    return table([*heading, *shares, "of a core in all"], lines)


def findings(plan: Plan, samples: Samples) -> Iterator[Finding]:
    """Of a row that has a target, the summary and the chart get the worst client and codec."""
    lines = []
    for network, row in itertools.product(NETWORKS, ROWS):
        of_row: list[Comparison] = []
        for codec in CODECS:
            cases = [Case(network, row.size, codec, client) for client in CLIENTS]
            found = [compare(row, c, samples) if plan.wants(row.title(c)) else None for c in cases]
            if any(found):
                target = f"≥ {row.at_least[network]:g}" if network in row.at_least else ""
                acks = [f"`acks={asked}`" for asked in (row.asked, row.beside)]
                lines.append([network, f"{row.size}, {codec}", *acks, target, *map(cell, found)])
                of_row += filter(None, found)
        yield from of_row
        if of_row and network in row.at_least:
            worst = min(of_row, key=lambda one: one.ratio or 0)
            yield replace(worst, title=f"worst: {worst.title}", is_detail=False)
    yield costs(samples)
    yield table(["network", "requests", "holdfast", "beside direct", "target", *CLIENTS], lines)
