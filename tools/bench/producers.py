"""A process for each client library, which lives through a part so that Java's JIT warms once.

Each takes a command a line, and responds with `ok`. Any failed record ends the process.

    open ADDRESS TOPIC ACKS SIZE IS_SINGLE CODEC   makes a producer
    send FIRST COUNT                               sends the records of these numbers, and flushes
    close

A record's key is its number in 20 digits. Its value is cut from a text that all are given.
"""

import random
import select
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from tools.bench.workspace import Workspace, java

SOURCES = Path(__file__).with_name("drivers")
CLIENTS = ("franz-go", "sarama", "librdkafka", "Java")
PATIENCE_S = 120


class Producer:
    def __init__(self, process: subprocess.Popen[str]) -> None:
        self.process = process

    def ask(self, *words: object) -> None:
        assert self.process.stdout
        print(*words, file=self.process.stdin, flush=True)
        is_ready = select.select([self.process.stdout], [], [], PATIENCE_S)[0]
        assert is_ready and self.process.stdout.readline() == "ok\n", f"a producer failed: {words}"


def text() -> str:
    """It shrinks, as most events do. A client may send uncompressed what does not."""
    chance = random.Random(0)
    return "".join(
        f'{{"sensor":"hall-{chance.randrange(100)}","status":"ok","reading":{chance.random():.5f}}}'
        for _ in range(80_000)
    )


def command_of(workspace: Workspace, client: str) -> Sequence[object]:
    if client == "Java":
        return java(SOURCES / "JavaProducer.java")
    if client == "librdkafka":
        return [workspace.compile("drivers/librdkafka", "-lrdkafka")]
    return [workspace.build_go(SOURCES / "go"), client]


@contextmanager
def producer(workspace: Workspace, client: str) -> Iterator[Producer]:
    if not (file := workspace.folder / "text").exists():
        file.write_text(text())
    words = [*map(str, command_of(workspace, client)), str(file)]
    with subprocess.Popen(
        words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            yield Producer(process)
        finally:
            process.kill()
