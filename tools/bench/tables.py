"""Comparisons as Markdown tables."""

import os
import platform
from collections.abc import Sequence
from pathlib import Path
from statistics import median, quantiles

from integration.harness import run, run_holdfast
from tools.bench.results import Comparison


def table(heading: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(heading, *rows, strict=True)]
    lines = [heading, ["-" * width for width in widths], *rows]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:#.3g}"


def spread(values: Sequence[float]) -> str:
    """The median, and the middle half."""
    if len(values) == 1:
        return figure(values[0])
    low, _, high = quantiles(values, method="inclusive")
    return f"{figure(median(values))} ({figure(low)}-{figure(high)})"


def machine() -> str:
    models = [
        line for line in Path("/proc/cpuinfo").read_text().split("\n") if "model name" in line
    ]
    processor = models[0].partition(": ")[2] if models else platform.machine()
    congestion = Path("/proc/sys/net/ipv4/tcp_congestion_control").read_text().strip()
    return (
        f"{run_holdfast('--version').stdout.strip()}; "
        f"HAProxy {run(['haproxy', '-v']).stdout.split()[2]}; "
        f"{processor}, {len(os.sched_getaffinity(0))} cores, "
        f"load {os.getloadavg()[0]:.1f} at the start; Linux {platform.release()}, {congestion}"
    )


def verdict(found: Comparison) -> str:
    if found.at_most is None and found.at_least is None:
        return ""
    target = f"≤ {found.at_most:g}" if found.at_most is not None else f"≥ {found.at_least:g}"
    return f"{target}: {({True: 'met', False: '**missed**', None: 'unclear'})[found.is_met]}"


def ratios(comparisons: Sequence[Comparison]) -> str:
    rows = [
        [
            found.title,
            found.unit,
            spread(found.samples[found.subject]),
            found.rival,
            spread(found.samples[found.rival]),
            f"{found.ratio:.2f}" if found.ratio is not None else "",
            verdict(found),
        ]
        for found in comparisons
        if not found.is_detail
    ]
    return table(["work", "unit", "holdfast", "beside", "its figure", "ratio", "target"], rows)


def details(comparisons: Sequence[Comparison]) -> str:
    rows = [
        [found.title, peer, spread(values), found.unit]
        for found in comparisons
        for peer, values in found.samples.items()
    ]
    return table(["work", "peer", "figure", "unit"], rows)
