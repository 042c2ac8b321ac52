"""How long an operator's command takes on a large queue, and what a worker notices of it."""

import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import pairwise

from confluent_kafka import Consumer

from integration.admin.activity import open_worker, settle
from integration.harness import wait_until
from integration.queues.queue_under_test import Queue, record
from tools.bench.queue_runs import LANES, TUNED_DRAIN, QueueBench, queue_bench, sized
from tools.bench.results import Comparison, Finding, Part, Plan

JOBS = 200_000  # more than the worker can do while the commands run
SELECTED = 10
PAUSE_BUDGET_MS = 250.0
QUIET_S = 1


def take_one(worker: Consumer, verb: str) -> None:
    (message,) = wait_until(lambda: worker.consume(1, 0.1), "a delivery", interval=0)
    settle(worker, message, verb)


def beside_worker(worker: Consumer, action: Callable[[], object]) -> tuple[float, float]:
    """The action's time, and the longest time between two confirmed acks meanwhile, in ms."""

    def timed() -> float:
        began = time.monotonic()
        action()
        return time.monotonic() - began

    with ThreadPoolExecutor(1) as pool:
        acks, running = [time.monotonic()], pool.submit(timed)
        while len(acks) == 1 or not running.done():
            take_one(worker, "accept")
            acks.append(time.monotonic())
    return running.result() * 1000, max(b - a for a, b in pairwise(acks)) * 1000


def time_commands(
    queue: Queue, case: str, commands: Mapping[str, Callable[[], object]], rounds: int
) -> Iterator[Finding]:
    actions = {"no command": lambda: time.sleep(QUIET_S), **commands}
    with closing(open_worker(queue.holdfast, queue.group, queue.topic)) as worker:
        take_one(worker, "accept")
        taken = [
            {name: beside_worker(worker, action) for name, action in actions.items()}
            for _ in range(rounds)
        ]
    for name in commands:
        shown = {
            "longest pause": [each[name][1] for each in taken],
            "the same, with no command": [each["no command"][1] for each in taken],
            "the command": [each[name][0] for each in taken],
            "budget": [PAUSE_BUDGET_MS],
        }
        yield Comparison(f"{case}, {name}", "ms", shown, "longest pause", "budget", at_most=1)


def find(plan: Plan, bench: QueueBench, case: str, unfinished: int) -> Iterator[Finding]:
    backlog = bench.fill(100, 100, extras=unfinished)
    with bench.holdfast() as holdfast:
        queue = Queue(bench.cluster, holdfast, topic=backlog.topic)
        with closing(open_worker(holdfast, queue.group, queue.topic)) as worker:
            for _ in range(backlog.records):
                take_one(worker, "accept")
            queue.wait_for(delayed=unfinished, timeout=300)
        queue.send(record(n) for n in range(JOBS))
        queue.send([record("last", key="wanted", id="wanted")])

        def finds(count: int, *flags: object) -> Callable[[], None]:
            def command() -> None:
                response = queue.order("find", *flags)
                assert len(response["records"]) == count, response
                assert "--limit" in flags or not response.get("warnings"), response

            return command

        commands = {
            "by key": finds(1, "--key", "wanted"),
            "by offset": finds(1, "--partition", 0, "--offset", unfinished // 5),
            "by a state that all have": finds(10, "--state", "delayed", "--limit", 10),
            "by a state that none has": finds(0, "--state", "retrying"),
        }
        yield from time_commands(queue, case, commands, min(plan.rounds, 3))


def redrive(plan: Plan, bench: QueueBench, case: str, letters: int) -> Iterator[Finding]:
    """The selected letters are the newest, and each round takes ten more of them."""
    rounds = min(plan.rounds, 3)
    task = bench.task(LANES, bench.fill(letters, 100), **TUNED_DRAIN, rejects=True)
    with bench.holdfast(queue_defaults={"max_outage": "off"}) as holdfast:
        bench.through([holdfast], task)
        queue = Queue(bench.cluster, holdfast, task["groups"][0], task["topic"])
        queue.send(record(n, key="wanted") for n in range(rounds * SELECTED))
        with closing(open_worker(holdfast, queue.group, queue.topic)) as worker:
            for _ in range(rounds * SELECTED):
                take_one(worker, "reject")
        queue.wait_for(dead_letters=letters + rounds * SELECTED, timeout=300)
        queue.send(record(n) for n in range(JOBS))

        def command() -> None:
            response = queue.order("redrive", "--key", "wanted", "--limit", SELECTED)
            assert response["count"] == SELECTED, response

        yield from time_commands(queue, case, {"by key": command}, rounds)
        queue.wait_for(dead_letters=letters, redriven=rounds * SELECTED)


def commands(plan: Plan) -> Iterator[Finding]:
    unfinished, letters = sized(plan, 10_000_000), sized(plan, 1_000_000)
    if plan.wants(case := f"queue command: find among {unfinished:,}"):
        yield from find(plan, queue_bench(plan), case, unfinished)
    if plan.wants(case := f"queue command: redrive {SELECTED} among {letters:,}"):
        yield from redrive(plan, queue_bench(plan), case, letters)


PARTS: Mapping[str, Part] = {"queue-commands": commands}
