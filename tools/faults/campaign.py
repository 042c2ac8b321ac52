"""The fault campaign: seeded runs, each judged by the checker, whose results add up."""

import argparse
import json
import shutil
import signal
import statistics
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from typing import Any

from integration.harness import ROOT, holdfast_binary, kafka_classpath, run
from tools.faults.deployment import Plan
from tools.faults.disk import build_library
from tools.faults.schedule import SHAPES, kinds, schedule
from tools.faults.unfenced import CUTS, STALL, build_copy
from tools.namespaces import isolated

HERE = Path(__file__).resolve().parent
# As the client tests and the lint build, so that all share Go's cache.
UNOPTIMISED = "-gcflags=all=-N -l -dwarf=false"
# Of each run. A write at acks=0 counts before it is in the log, and a fault may come to nothing.
FAULTS, RECORDS = 255, 2_550_000

Result = dict[str, Any]


def carry_out(plan: Plan, keep: bool) -> Result:
    """Leaves FOLDER.json and, unless the run passed, its logs and history in FOLDER."""
    folder, started = Path(plan.folder), time.monotonic()
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    command = [
        *isolated(),
        sys.executable,
        "-P",
        str(HERE / "one_run.py"),
        json.dumps(asdict(plan)),
    ]
    process = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    checker = run([Path(plan.tools) / "check", folder / "history"], check=False)
    result: Result = json.loads(checker.stdout or '{"violations":{},"counts":{},"outages":{}}')
    if process.returncode != 0 or not checker.stdout:
        cause = (process.stderr + checker.stderr)[-3000:]
        result["violations"]["the run did not finish"] = {"count": 1, "examples": [cause]}
    result |= {"shape": plan.shape, "seed": plan.seed}
    result["counts"] |= {"runs": 1, "seconds": round(time.monotonic() - started)}
    folder.with_suffix(".json").write_text(json.dumps(result, indent=1))
    counts, broken = result["counts"], ", ".join(result["violations"])
    print(
        f"{folder.name}: {counts.get('faults', 0)} faults, {counts.get('records', 0):,} records,"
        f" {counts['seconds']} s: {f'{broken}; see {folder}' if broken else 'no violation'}",
        flush=True,
    )
    if not broken and not keep:
        shutil.rmtree(folder)
    return result


def report(results: list[Result]) -> str:
    shapes = [shape for shape in SHAPES if any(result["shape"] == shape for result in results)]
    columns = {shape: [one for one in results if one["shape"] == shape] for shape in shapes}
    columns |= {"all": results} if len(shapes) > 1 else {}
    rows: dict[str, dict[str, str]] = {}
    for column, chosen in columns.items():
        counts: Counter[str] = Counter(violations=0)
        outages: dict[str, list[float]] = {}
        for result in chosen:
            counts.update(result["counts"])
            counts["violations"] += sum(found["count"] for found in result["violations"].values())
            for how, seconds in result["outages"].items():
                outages.setdefault(how, []).extend(seconds)
        for name, count in counts.items():
            rows.setdefault(name, {})[column] = f"{count:,}"
        for how, seconds in outages.items():
            figures = f"{len(seconds)}, {statistics.median(seconds):.1f}, {max(seconds):.1f}"
            rows.setdefault(f"still after {how}: times, median s, most s", {})[column] = figures
    lines = [f"{'':50}" + "".join(f"{column:>16}" for column in columns)]
    for name, cells in sorted(rows.items()):
        lines.append(f"{name:50}" + "".join(f"{cells.get(column, '-'):>16}" for column in columns))
    for result in results:
        for kind, found in result["violations"].items():
            lines.append(f"\n{result['shape']}-{result['seed']}: {kind}: {found['count']:,}")
            lines += [f"  {example}" for example in found["examples"]]
    return "\n".join(lines)


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "scripts/faults",
        description="Runs holdfast under faults, and exits with 1 if it broke a promise.",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("--shape", choices=[*SHAPES, "both"], default="both", help="on Redis, or alone")
    add("--seed", type=int, default=1, help="of the first run")
    add("--runs", type=positive, default=2, help="of each shape, with consecutive seeds")
    add(
        "--faults",
        type=positive,
        default=argparse.SUPPRESS,
        help=f"in each run (default: {FAULTS}, and more until it has {RECORDS:,} records)",
    )
    add("--kinds", default="", help="only these faults, as KIND,KIND; --list names them")
    add("--rate", type=positive, default=7500, help="records a second in each run")
    add("--jobs", type=positive, default=2, help="runs at once; each wants a core")
    add("--direct", action="store_true", help="control: add an acks=1 producer without holdfast")
    add("--stalled", action="store_true", help="test a copy that is slow to learn of a lost lease")
    add("--unfenced", action="store_true", help="control: the same, with its fencing cut out")
    add("--ignore-syncs", action="store_true", help="control: the stores' disks ignore syncs")
    add("--commit-outside", action="store_true", help="control: ack outside the transaction")
    add("--quick-build", action="store_true", help="do not optimise the clients and the checker")
    add("--out", type=Path, default=ROOT / "build" / "faults", help="for results and evidence")
    add("--keep", action="store_true", help="keep the evidence of runs that pass too")
    add("--list", action="store_true", help="only print the schedules")
    add("--report", action="store_true", help="only add up all the results in --out")
    arguments = parser.parse_args()
    arguments.records = 0 if "faults" in arguments else RECORDS
    arguments.faults = getattr(arguments, "faults", FAULTS)
    arguments.shapes = SHAPES if arguments.shape == "both" else [arguments.shape]
    arguments.kinds = [kind for kind in arguments.kinds.split(",") if kind]
    for shape in arguments.shapes:
        known = [kind.name for kind in kinds(shape)]
        if unknown := set(arguments.kinds) - set(known):
            parser.error(f"{shape} has no fault {min(unknown)}; it has {', '.join(known)}")
    return arguments


def run_campaign(arguments: argparse.Namespace, runs: list[tuple[str, int]]) -> list[Result]:
    out = arguments.out.resolve()
    tools = out / "tools"
    tools.mkdir(parents=True, exist_ok=True)
    flags = [UNOPTIMISED] if arguments.quick_build else []
    run(["go", "build", *flags, "-o", f"{tools}/", "./load", "./check"], cwd=HERE, timeout=1200)
    kafka_classpath("broker")  # a run has no network to download it from
    edits = [STALL, *CUTS] if arguments.unfenced else [STALL] if arguments.stalled else []
    holdfast = build_copy(tools, edits) if edits else holdfast_binary()
    options = ("faults", "records", "kinds", "rate", "direct", "ignore_syncs", "commit_outside")
    same = {option: getattr(arguments, option) for option in options}
    same |= {"holdfast": str(holdfast), "tools": str(tools)}
    plans = [Plan(str(out / f"{shape}-{seed}"), shape, seed, **same) for shape, seed in runs]
    build_library(plans[0].disk_library)
    with ThreadPoolExecutor(arguments.jobs) as threads:
        return list(threads.map(lambda plan: carry_out(plan, arguments.keep), plans))


def main() -> int:
    arguments = parse_arguments()
    seeds = range(arguments.seed, arguments.seed + arguments.runs)
    runs = [(shape, seed) for seed in seeds for shape in arguments.shapes]
    if arguments.list:
        for shape, seed in runs:
            for number, faults in enumerate(
                schedule(seed, shape, arguments.faults, arguments.kinds)
            ):
                for fault in faults:
                    print(f"{shape}-{seed}", number, *asdict(fault).values(), sep="\t")
        return 0
    if arguments.report:
        results = [json.loads(file.read_text()) for file in sorted(arguments.out.glob("*.json"))]
        if not results:
            sys.exit(f"scripts/faults: {arguments.out} has no results")
    else:
        results = run_campaign(arguments, runs)
    print(report(results))
    return int(any(result["violations"] for result in results))


if __name__ == "__main__":
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    sys.exit(main())
