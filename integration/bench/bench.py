"""Measures what holdfast costs beside HAProxy, in one run. docs/performance.md has the method."""

import argparse
import dataclasses
import json
import os
import random
import resource
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import tables
from backends import BACKENDS, Backend
from harness import ROOT
from loads import LOADS, WARM_CONNECTIONS, Sample, drive, frame_file, idle_bytes, request_for
from peers import CONNECTIONS_MAX, launchers
from rig import TRANSPORTS, Rig


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("scripts/bench", description=__doc__)
    choices = {"backend": list(BACKENDS), "transport": list(TRANSPORTS), "load": list(LOADS)}
    for name, values in choices.items():
        parser.add_argument(f"--{name}", nargs="+", choices=values, default=values)
    parser.add_argument("--rounds", type=int, default=7, help="samples of each peer (%(default)s)")
    parser.add_argument("--seconds", type=float, default=1, help="of a sample (%(default)s)")
    parser.add_argument(
        "--idle", type=int, default=1000, help="connections to weigh; 0 for none (%(default)s)"
    )
    parser.add_argument(
        "--output",
        type=Path,
        default=ROOT / "build" / "bench",
        help="the folder for report.md and samples.json (build/bench)",
    )
    options = parser.parse_args()
    if options.rounds < 1 or not 0 < options.seconds <= 600:
        parser.error("--rounds must be at least 1, and --seconds above 0 and at most 600")
    if not 0 <= options.idle <= CONNECTIONS_MAX - WARM_CONNECTIONS:
        parser.error(f"--idle takes 0 to {CONNECTIONS_MAX - WARM_CONNECTIONS}")
    return options


def say(text: str) -> None:
    print(f"bench: {text}", file=sys.stderr)


def compare_cpu(
    rig: Rig, backend: Backend, transport: str, options: argparse.Namespace
) -> Iterator[tuple[str, dict[str, list[Sample]]]]:
    """Each round gives every peer a turn, so that a slow spell of the machine touches all."""
    order = random.Random(0)
    with ExitStack() as stack:
        peers = {
            name: stack.enter_context(launch(rig, backend.ports[transport], transport))
            for name, launch in launchers(transport).items()
        }
        for load_name in options.load:
            load = LOADS[load_name]
            frame = frame_file(rig, request_for(rig, backend, load))
            samples: dict[str, list[Sample]] = {name: [] for name in peers}
            for _ in range(1 + options.rounds):
                for name in order.sample(list(peers), len(peers)):
                    sample = drive(rig, peers[name], transport, load, frame, options.seconds)
                    samples[name].append(sample)
            # The first round only warms up the relays and the broker's JIT.
            yield load_name, {name: taken[1:] for name, taken in samples.items()}


def compare_memory(rig: Rig, options: argparse.Namespace) -> dict[str, dict[str, float]]:
    costs: dict[str, dict[str, float]] = {transport: {} for transport in options.transport}
    with BACKENDS["sink"](rig) as backend:
        request = request_for(rig, backend, LOADS["produce-16KB"])
        for transport in costs:
            for name, launch in launchers(transport).items():
                with launch(rig, backend.ports[transport], transport) as peer:
                    if peer.pid:
                        cost = idle_bytes(rig, peer, transport, request, options.idle)
                        costs[transport][name] = cost
    return costs


def main() -> None:
    options = parse_options()
    options.output.mkdir(parents=True, exist_ok=True)
    machine = tables.machine(len(os.sched_getaffinity(0)))
    descriptors_max = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (descriptors_max, descriptors_max))
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)

    results = {}
    with tempfile.TemporaryDirectory(prefix="holdfast-bench.") as folder:
        rig = Rig(Path(folder))
        for name in options.backend:
            with BACKENDS[name](rig) as backend:
                for transport in options.transport:
                    for load, samples in compare_cpu(rig, backend, transport, options):
                        case = f"{name}, {transport}, {load}"
                        results[case] = samples
                        say(f"measured {case}")
        memory = compare_memory(rig, options) if options.idle else {}

    method = f"Median (lowest-highest) of {options.rounds} samples of {options.seconds:g} s."
    parts = [machine, method, tables.ratios(results)]
    if memory:
        parts.append(tables.idle_memory(memory))
    print(*parts, sep="\n\n")
    (options.output / "report.md").write_text("\n\n".join([*parts, tables.details(results)]) + "\n")
    everything = {"machine": machine, "samples": results, "idle_bytes": memory}
    (options.output / "samples.json").write_text(json.dumps(everything, default=dataclasses.asdict))
    say(f"every peer's throughput and latency are in {options.output / 'report.md'}")


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
