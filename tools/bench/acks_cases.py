"""The cases of the forced-acks benchmark, and its targets."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

NETWORKS = {"loopback": 1, "2ms": 2}  # the broker that leads
SIZES = {"small": 200, "full": 1000}  # bytes of a value. A small request has one record.
CODECS = {"plain": "none", "lz4": "lz4"}


class Case(NamedTuple):
    network: str
    size: str
    codec: str
    client: str

    def __str__(self) -> str:
        return ", ".join(self)


class Way(NamedTuple):
    is_relayed: bool
    acks: str

    def __str__(self) -> str:
        return f"{'holdfast' if self.is_relayed else 'direct'}, acks={self.acks}"


@dataclass(frozen=True)
class Row:
    """The rate through holdfast at `asked`, over the direct rate at `beside`."""

    size: str
    asked: str
    beside: str
    at_least: Mapping[str, float]  # by network

    @property
    def subject(self) -> Way:
        return Way(True, self.asked)

    @property
    def against(self) -> Way:
        return Way(False, self.beside)

    def title(self, case: Case) -> str:
        return f"{case}, acks={self.asked} beside {self.beside}"


ROWS = (
    Row("small", "0", "0", dict.fromkeys(NETWORKS, 2)),
    Row("small", "1", "all", dict.fromkeys(NETWORKS, 2)),
    Row("small", "1", "1", {"loopback": 0.8}),
    Row("full", "0", "0", {"loopback": 0.8}),
    Row("full", "1", "1", {"loopback": 0.8}),
    Row("full", "1", "all", {}),
)


@dataclass(frozen=True)
class Sample:
    records: int
    seconds: float
    cpu_seconds: Mapping[str, float]  # by process
