"""Samples as Markdown tables."""

import os
import platform
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from statistics import median

from harness import run, run_holdfast
from loads import Sample

# Samples by case, such as "sink, tls, fetch-1MB", and then by peer.
Results = Mapping[str, Mapping[str, Sequence[Sample]]]


def table(heading: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(heading, *rows, strict=True)]
    lines = [heading, ["-" * width for width in widths], *rows]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def spread(values: Sequence[float]) -> str:
    return f"{figure(median(values))} ({figure(min(values))}-{figure(max(values))})"


def cpu_per_gb(samples: Sequence[Sample]) -> list[float]:
    return [sample.cpu_seconds / sample.bytes * 1e9 for sample in samples]


def best_haproxy(costs: Mapping[str, float]) -> str:
    return min((name for name in costs if name.startswith("HAProxy ")), key=costs.__getitem__)


def machine(cores: int) -> str:
    models = [
        line for line in Path("/proc/cpuinfo").read_text().split("\n") if "model name" in line
    ]
    processor = models[0].partition(": ")[2] if models else platform.machine()
    congestion = Path("/proc/sys/net/ipv4/tcp_congestion_control").read_text().strip()
    return (
        f"{run_holdfast('--version').stdout.strip()}; "
        f"HAProxy {run(['haproxy', '-v']).stdout.split()[2]}; {processor}, {cores} cores, "
        f"load {os.getloadavg()[0]:.1f} at the start; Linux {platform.release()}, {congestion}"
    )


def ratios(results: Results) -> str:
    rows = []
    for case, by_peer in results.items():
        costs = {name: cpu_per_gb(samples) for name, samples in by_peer.items()}
        medians = {name: median(values) for name, values in costs.items()}
        best = best_haproxy(medians)
        ratio = f"{medians['holdfast'] / medians[best]:.2f}"
        rows.append([case, spread(costs["holdfast"]), spread(costs[best]), best.split()[1], ratio])
    return table(["CPU s/GB", "holdfast", "best HAProxy", "its setting", "ratio"], rows)


def details(results: Results) -> str:
    columns: Mapping[str, Callable[[Sample], float]] = {
        "CPU µs/request": lambda sample: sample.cpu_seconds / sample.requests * 1e6,
        "MB/s": lambda sample: sample.bytes / sample.seconds / 1e6,
        "p50 µs": lambda sample: sample.p50_us,
        "p99 µs": lambda sample: sample.p99_us,
    }
    rows = []
    for case, by_peer in results.items():
        for name, samples in by_peer.items():
            values = [list(map(column, samples)) for column in columns.values()]
            rows.append([case, name, *(spread(found) if any(found) else "" for found in values)])
    return table(["case", "peer", *columns], rows)


def idle_memory(by_transport: Mapping[str, Mapping[str, float]]) -> str:
    rows = []
    for transport, costs in by_transport.items():
        best = best_haproxy(costs)
        ours, theirs = costs["holdfast"] / 1024, costs[best] / 1024
        ratio = f"{ours / theirs:.2f}" if theirs > 0 else ""
        rows.append([transport, figure(ours), figure(theirs), best.split()[1], ratio])
    return table(["KiB/idle connection", "holdfast", "best HAProxy", "its setting", "ratio"], rows)
