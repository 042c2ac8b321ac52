"""The clients under test, what each one lacks, and how its driver is built and started."""

import hashlib
import shutil
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from integration.harness import ROOT, cache_folder, java_command, locked, run

DRIVERS = Path(__file__).parent / "drivers"

CODECS = ("none", "gzip", "snappy", "lz4", "zstd")
FEATURES = (
    *CODECS,
    "idempotence",
    "transactions",
    "read-committed",
    "classic",
    "consumer",  # KIP-848 groups
    "share",  # KIP-932 groups
    "static-members",
    "commit-metadata",
    "delete-records",
    "group-offsets",
    "delete-groups",
    "error-messages",  # shows the text that comes with a refused change of configuration
)


def built(source: Path, build: Callable[[Path], object]) -> Path:
    """The folder that `build` filled from this state of `source`."""
    digest = hashlib.sha256()
    for file in sorted(source.iterdir()):
        digest.update(file.read_bytes() if file.is_file() else b"")
    folder = cache_folder() / "drivers" / f"{source.name}-{digest.hexdigest()[:20]}"
    with locked(f"driver-{source.name}"):
        if not folder.exists():
            partial = folder.with_suffix(".partial")
            shutil.copytree(source, partial, dirs_exist_ok=True)
            build(partial)
            partial.rename(folder)
    return folder


def go(source: Path = DRIVERS / "go") -> list[str]:
    # Optimising the three libraries would take longer than all of their tests.
    command = ["go", "build", "-gcflags=all=-N -l -dwarf=false", "-ldflags=-s -w", "-o", "driver"]
    folder = built(source, lambda work: run(command, cwd=work, timeout=1200))
    return [str(folder / "driver")]


def node() -> list[str]:
    command = ["npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund"]
    folder = built(DRIVERS / "node", lambda work: run(command, cwd=work))
    return ["node", str(folder / "driver.js")]


def java() -> list[str]:
    # The broker's jars include the client's, and a JSON library.
    sources = list((DRIVERS / "java").glob("*.java"))
    return java_command(DRIVERS / "java" / "JavaDriver.java", also=sources, jars="broker")


def python(script: str, interpreter: str = sys.executable) -> Callable[[], list[str]]:
    return lambda: ["env", f"PYTHONPATH={ROOT}", interpreter, "-B", str(DRIVERS / script)]


@dataclass(frozen=True)
class Client:
    name: str
    command: Callable[[], list[str]]
    lacks: tuple[str, ...] = ()
    mechanism: str = "SCRAM-SHA-256"

    def __post_init__(self) -> None:
        assert set(self.lacks) <= set(FEATURES)

    def has(self, feature: str) -> bool:
        assert feature in FEATURES, f"no feature is named {feature}"
        return feature not in self.lacks


NEW_GROUPS = ("consumer", "share")

CLIENTS: Mapping[str, Client] = {
    client.name: client
    for client in (
        Client("java", java),
        Client("librdkafka", python("librdkafka_driver.py")),
        Client(
            "librdkafka-debian",
            python("librdkafka_driver.py", "/usr/bin/python3"),
            (*NEW_GROUPS, "commit-metadata", "delete-records", "group-offsets", "delete-groups"),
            "PLAIN",  # Kafka 4 refuses this release's SCRAM
        ),
        Client("franz-go", go),
        # sarama and kafka-go leave SCRAM to another library.
        Client("sarama", go, NEW_GROUPS, "PLAIN"),
        Client(
            "kafka-go",
            go,
            (*NEW_GROUPS, "idempotence", "transactions", "read-committed")
            + ("static-members", "commit-metadata", "delete-records"),
            "PLAIN",
        ),
        Client(
            "kafkajs",
            node,
            (*NEW_GROUPS, "snappy", "lz4", "zstd", "static-members", "error-messages"),
        ),
        Client("kafka-python", python("kafka_python_driver.py"), NEW_GROUPS),
        Client("aiokafka", python("aiokafka_driver.py"), (*NEW_GROUPS, "delete-groups")),
    )
}
