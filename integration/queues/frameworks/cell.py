"""One cell of the table: one framework's workers, on a queue of their own, through one mishap.

A job's value is a path. The job prints `job started NAME`, throws if its name is `poison`, lasts
while that file exists, and prints `job finished NAME`. So the test decides when a job ends.
The job that meets the mishap comes first, and three quick ones wait behind it.
"""

import os
import re
import signal
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from integration.harness import Cluster, Holdfast, run, wait_until
from integration.queues.frameworks.catalog import Framework
from integration.queues.queue_under_test import Queue

OTHERS = ("second", "third", "fourth")
SIGNAL_AFTER_S = 8  # by then every client's auto-commit has run
LONG_JOB_S = 130
QUIET_S = 6  # for a job that was acknowledged early to start, or a finished one to start again
PATIENCE_S = 240

starting = threading.Semaphore(os.cpu_count() or 1)


class Worker:
    """A process group, whose output has the jobs that it ran."""

    def __init__(self, command: list[str], env: dict[str, str], output: Path) -> None:
        self.output = output
        with output.open("a") as file:
            self.process = subprocess.Popen(
                command,
                env={**os.environ, **env},
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                start_new_session=True,
            )

    def jobs(self, event: str) -> Counter[str]:
        text = self.output.read_text(errors="replace")
        return Counter(re.findall(rf"job {event} (\w+)$", text, re.M))

    def has_exited(self) -> bool:
        return self.process.poll() is not None

    def kill(self) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


class Cell:
    def __init__(
        self, kafka: Cluster, holdfast: Holdfast, framework: Framework, folder: Path
    ) -> None:
        folder.mkdir()
        self.framework, self.folder = framework, folder
        self.command = framework.command()
        topic = kafka.create_topic()
        self.queue = Queue(kafka, holdfast, framework.group.format(topic=topic), topic)
        self.env = {"BOOTSTRAP": holdfast.bootstrap, "GROUP": self.queue.group, "TOPIC": topic}
        if framework.is_fixed:
            self.env["FIXED"] = "yes"
        self.workers: list[Worker] = []
        self.subject = ""
        self.finished_before_kill: Counter[str] = Counter()

    def outcome(self, mishap: str, *, expects_loss: bool) -> str:
        """A job that is missing is waited for only briefly if that is expected."""
        try:
            MISHAPS[mishap](self)
            is_settled = self.wait_to_settle(5 * QUIET_S if expects_loss else PATIENCE_S / 2)
        finally:
            for worker in self.workers:
                worker.kill()
        assert not self.queue.kafka.partitions(f"{self.queue.topic}.queue"), "it made a real topic"
        return self.judge() if is_settled else f"stuck: {self.story()}"

    def jobs(self, event: str) -> Counter[str]:
        return sum((worker.jobs(event) for worker in self.workers), Counter())

    def story(self) -> str:
        shown = self.queue.show()
        figures = {key: shown.get(key) for key in ("accepted", "dead_lettered", "in_flight")}
        return (
            f"started {dict(self.jobs('started'))}, finished {dict(self.jobs('finished'))}, "
            f"{figures}, {len(self.workers)} workers, group {self.queue.group}, in {self.folder}"
        )

    # The steps of a mishap.

    def start_worker(self) -> Worker:
        """Few start at once. One has started when it runs a job, or the queue counts it."""
        with starting:
            alive = sum(not each.has_exited() for each in self.workers)
            worker = Worker(self.command, self.env, self.folder / f"{len(self.workers)}.log")
            self.workers.append(worker)
            wait_until(
                lambda: (
                    worker.jobs("started")
                    or worker.has_exited()
                    or self.queue.show().get("workers", 0) > alive
                ),
                f"the worker of {worker.output} to start",
                timeout=PATIENCE_S,
                interval=0.25,
            )
        return worker

    def begin(self, subject: str) -> Worker:
        self.subject = subject
        (self.folder / subject).touch()
        paths = [str(self.folder / name) for name in (subject, *OTHERS)]
        if self.framework.sends_its_jobs:
            with starting:
                run([*self.command, *paths], env=self.env)
        else:
            self.queue.kafka.produce(self.queue.topic, [path.encode() for path in paths])
        worker = self.start_worker()
        wait_until(
            lambda: worker.jobs("started")[subject],
            f"the first job in {worker.output}",
            timeout=PATIENCE_S,
            interval=0.25,
        )
        return worker

    def end_job(self) -> None:
        (self.folder / self.subject).unlink()

    def wait_to_settle(self, lost_after_s: float) -> bool:
        """Until the queue is empty and no job stirs. Like a supervisor, it replaces workers."""
        seen, since = Counter[str](), time.monotonic()
        deadline = since + PATIENCE_S
        while time.monotonic() < deadline:
            if all(worker.has_exited() for worker in self.workers):
                began = time.monotonic()
                self.start_worker()
                deadline += time.monotonic() - began  # other cells' workers may be ahead of it
            shown = self.queue.show()
            ended = shown.get("accepted", 0) + shown.get("dead_lettered", 0)
            events = self.jobs("started") + self.jobs("finished")
            if events != seen or ended < 1 + len(OTHERS):
                seen, since = events, time.monotonic()
            elif time.monotonic() - since > (QUIET_S if self.is_complete() else lost_after_s):
                return True
            time.sleep(1)
        return False

    # What came of it.

    def dead_letters(self) -> int:
        kafka, topic = self.queue.kafka, self.framework.dead_letters.format(topic=self.queue.topic)
        return len(kafka.read_all(topic)) if kafka.partitions(topic) else 0

    def is_complete(self) -> bool:
        return len(self.jobs("finished")) + self.dead_letters() > len(OTHERS)

    def judge(self) -> str:
        """What became of the first job, and of the others unless each ran exactly once."""
        started, finished = self.jobs("started"), self.jobs("finished")
        letters = self.dead_letters()
        if finished[self.subject] == 0:
            verdict = {0: "lost", 1: "dead letter"}.get(letters)
        elif (finished[self.subject], letters) == (1, 0):
            verdict = {1: "runs once", 2: "runs again"}.get(started[self.subject])
        else:
            verdict = None
        repeats = [name for name in OTHERS for _ in range(1, started[name])]
        if len(repeats) == 1 and self.finished_before_kill[repeats[0]]:
            repeats = []  # a killed worker's last accept is tentative
        if verdict is None or repeats:
            return f"repeated: {self.story()}"
        return verdict if all(finished[name] for name in OTHERS) else f"{verdict}, others lost"


def throws(cell: Cell) -> None:
    cell.begin("poison")


def sigkill(cell: Cell) -> None:
    worker = cell.begin("first")
    time.sleep(SIGNAL_AFTER_S)
    worker.kill()
    cell.finished_before_kill = worker.jobs("finished")
    cell.end_job()


def sigterm(cell: Cell) -> None:
    """The job ends within any framework's period of grace."""
    worker = cell.begin("first")
    time.sleep(SIGNAL_AFTER_S)
    worker.process.terminate()
    time.sleep(2)
    cell.end_job()
    wait_until(worker.has_exited, f"the worker of {worker.output} to exit", timeout=PATIENCE_S)


def long_job(cell: Cell) -> None:
    """A second worker is there to take whatever is taken from the first."""
    cell.begin("first")
    ends = time.monotonic() + LONG_JOB_S
    cell.start_worker()
    time.sleep(max(0, ends - time.monotonic()))
    cell.end_job()


MISHAPS: dict[str, Callable[[Cell], None]] = {
    "throws": throws,
    "sigkill": sigkill,
    "sigterm": sigterm,
    "long": long_job,
}
