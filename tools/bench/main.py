"""Measures what holdfast costs beside its peers. docs/performance.md has the method."""

import argparse
import dataclasses
import json
import resource
import signal
import sys
import tempfile
import time
from pathlib import Path

from integration.harness import ROOT
from tools.bench import (
    acks,
    chart,
    creations,
    footprint,
    queue_commands,
    queue_features,
    queue_transactions,
    queues,
    relays,
    tables,
)
from tools.bench.results import Comparison, Kept, Plan

QUEUE_PARTS = {
    **queue_features.PARTS,
    **queue_commands.PARTS,
    **queues.PARTS,
    **queue_transactions.PARTS,
}
PARTS = {**relays.PARTS, **acks.PARTS, **footprint.PARTS, **creations.PARTS, **QUEUE_PARTS}


def named_address(text: str) -> tuple[str, str]:
    name, _, address = text.partition("=")
    host, _, port = address.rpartition(":")
    if not (name and host and port.isdigit()) or name.startswith(
        ("direct", "holdfast", "HAProxy ")
    ):
        raise argparse.ArgumentTypeError(f"'{text}' is not NAME=HOST:PORT with a name of its own")
    return name, address


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("scripts/bench", description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)} (all)")
    add("--only", action="append", default=[], metavar="WORD", help="only cases with this word")
    add("--rounds", type=int, default=5, help="turns of each peer (%(default)s)")
    add("--effort", type=float, default=1, help="multiplies each sample's size (%(default)s)")
    add(
        "--peer",
        action="append",
        default=[],
        type=named_address,
        metavar="NAME=HOST:PORT",
        help="a plaintext proxy that you run, in front of --backend-port",
    )
    add("--backend-port", type=int, help="the relay parts' backend listens here, on loopback")
    add(
        "--output",
        type=Path,
        default=ROOT / "build" / "bench",
        help="the folder for the samples, report.md and chart.svg (build/bench)",
    )
    options = parser.parse_args()
    if unknown := set(options.parts) - PARTS.keys():
        parser.error(f"no part is named {min(unknown)}; choose from {', '.join(PARTS)}")
    if options.rounds < 1 or not 0 < options.effort <= 100:
        parser.error("--rounds must be at least 1, and --effort above 0 and at most 100")
    if options.peer and not options.backend_port:
        parser.error("--peer needs --backend-port, the port to which that proxy forwards")
    return options


def run_part(name: str, options: argparse.Namespace, kept: Kept) -> None:
    if name not in QUEUE_PARTS:
        kept.close()
    machine, began = tables.machine(), time.monotonic()
    with tempfile.TemporaryDirectory(prefix="holdfast-bench.") as folder:
        plan = Plan(
            Path(folder),
            options.rounds,
            options.effort,
            dict(options.peer),
            options.only,
            options.backend_port,
            kept,
        )
        findings = list(PARTS[name](plan))
    comparisons = [found for found in findings if isinstance(found, Comparison)]
    own_tables = [found for found in findings if isinstance(found, str)]
    if comparisons:
        method = f"{machine}; {plan.rounds} rounds at effort {plan.effort:g}"
        record = json.dumps(
            {"method": method, "comparisons": comparisons, "tables": own_tables},
            default=dataclasses.asdict,
        )
        (options.output / f"{name}.json").write_text(record)
        print(
            f"{name} ({time.monotonic() - began:.0f} s): {method}",
            *own_tables,
            tables.ratios(comparisons),
            sep="\n\n",
            end="\n\n",
            flush=True,
        )


def write_report(output: Path) -> None:
    """It has the latest run of each part."""
    sections = ["Each figure is a median, with the middle half of its samples.", "![](chart.svg)"]
    everything = []
    for name in PARTS:
        if (file := output / f"{name}.json").exists():
            record = json.loads(file.read_text())
            found = [Comparison(**fields) for fields in record["comparisons"]]
            sections += [
                f"## {name}",
                record["method"],
                tables.ratios(found),
                *record.get("tables", ()),
                tables.details(found),
            ]
            everything += found
    (output / "report.md").write_text("\n\n".join(sections) + "\n")
    (output / "chart.svg").write_text(chart.draw(everything))


def main() -> None:
    options = parse_options()
    options.output.mkdir(parents=True, exist_ok=True)
    descriptors_max = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (descriptors_max, descriptors_max))
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    with Kept() as kept:
        for name in options.parts or PARTS:
            run_part(name, options, kept)
            write_report(options.output)
    print(f"bench: every peer's figures are in {options.output / 'report.md'}", file=sys.stderr)


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
