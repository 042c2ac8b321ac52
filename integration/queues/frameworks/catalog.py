"""The frameworks under test, and how each one's worker is built and started.

A worker reads BOOTSTRAP, GROUP and TOPIC from its environment. With FIXED, it applies the fix that
docs/queues.md gives for its framework. It has no other setting.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from integration.clients import catalog
from integration.harness import java_command, run

WORKERS = Path(__file__).parent / "workers"


def spring(name: str) -> Callable[[], list[str]]:
    sources = list((WORKERS / "java").glob("*.java"))
    return lambda: java_command(WORKERS / "java" / f"{name}.java", also=sources, jars="spring")


def install_packages(folder: Path) -> None:
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--only-binary", ":all:"]
    for pins in folder.glob("*.txt"):
        run([*pip, "--target", folder / f"{pins.stem}-packages", "-r", pins], timeout=900)


def python(name: str, *arguments: str) -> Callable[[], list[str]]:
    """NAME_worker.py, with the packages of NAME.txt before those of the tests."""

    def command() -> list[str]:
        folder = catalog.built(WORKERS / "python", install_packages)
        path = f"PYTHONPATH={folder / name}-packages"
        return ["env", path, sys.executable, str(folder / f"{name}_worker.py"), *arguments]

    return command


def go(library: str) -> Callable[[], list[str]]:
    return lambda: [*catalog.go(WORKERS / "go"), library]


def kafkajs() -> list[str]:
    modules = Path(catalog.node()[1]).with_name("node_modules")
    return ["env", f"NODE_PATH={modules}", "node", str(WORKERS / "kafkajs.js")]


@dataclass(frozen=True)
class Framework:
    name: str
    title: str  # in docs/queues.md
    command: Callable[[], list[str]]
    is_fixed: bool = False
    group: str = "{topic}-workers"
    dead_letters: str = "{topic}.dlq"
    sends_its_jobs: bool = False  # its program does, when it is given them as arguments


def with_fix(framework: Framework) -> tuple[Framework, Framework]:
    return framework, replace(framework, name=f"{framework.name}-fixed", is_fixed=True)


FRAMEWORKS = {
    framework.name: framework
    for framework in (
        Framework("spring", "Spring, default container", spring("SpringDefault")),
        Framework(
            "spring-retryable",
            "Spring, `@RetryableTopic`",
            spring("SpringRetryable"),
            dead_letters="{topic}.queue-dlt",
        ),
        Framework("spring-share", "Spring, share container", spring("SpringShare")),
        Framework("kafkajs", "kafkajs", kafkajs),
        Framework("sarama", "sarama", go("sarama")),
        *with_fix(Framework("confluent-kafka", "confluent-kafka", python("confluent"))),
        *with_fix(Framework("kafka-go", "kafka-go", go("kafka-go"))),
        *with_fix(Framework("faststream", "FastStream on aiokafka", python("faststream", "kafka"))),
        *with_fix(
            Framework(
                "faststream-confluent",
                "FastStream on confluent-kafka",
                python("faststream", "confluent"),
            )
        ),
        *with_fix(
            Framework(
                "celery",
                "Celery",
                python("celery"),
                group="{topic}.queue-consumer-group",
                sends_its_jobs=True,
            )
        ),
    )
}
