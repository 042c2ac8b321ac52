"""What a part of the benchmark is given, and what it returns."""

import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Any, TypeVar

T = TypeVar("T")


class Kept(ExitStack):
    """Servers that one part leaves running for the next, so that they start and warm up once."""

    name = ""
    servers: Any = None

    def use(self, name: str, start: Callable[[], AbstractContextManager[T]]) -> T:
        """Stops those of any other name."""
        if name != self.name:
            self.close()
            self.servers, self.name = self.enter_context(start()), name
            self.callback(setattr, self, "name", "")
        servers: T = self.servers
        return servers


@dataclass(frozen=True)
class Plan:
    folder: Path  # scratch space, removed at the end
    rounds: int  # samples of each peer
    effort: float  # multiplies the length or size of each sample
    peers: Mapping[str, str] = field(default_factory=dict)  # from --peer: HOST:PORT by name
    only: Sequence[str] = ()
    backend_port: int | None = None  # where those peers expect the broker or the sink
    kept: Kept = field(default_factory=Kept)

    def wants(self, title: str) -> bool:
        """Whether the title has every word of --only."""
        return all(word in title for word in self.only)


@dataclass(frozen=True)
class Comparison:
    """One figure for several peers, and the ratio of one of them to another."""

    title: str  # unique in the run
    unit: str
    samples: Mapping[str, Sequence[float]]  # by peer
    subject: str
    against: str  # with "NAME *", whichever peer of that name did best
    at_most: float | None = None  # the target for the ratio, if it has one
    at_least: float | None = None
    more_is_better: bool = False
    is_detail: bool = False  # left out of the summary and the chart

    def middle(self, peer: str) -> float:
        return median(self.samples[peer])

    @property
    def rival(self) -> str:
        if not self.against.endswith("*"):
            return self.against
        names = [name for name in self.samples if name.startswith(self.against[:-1])]
        return (max if self.more_is_better else min)(names, key=self.middle)

    @property
    def ratio(self) -> float | None:
        """None when the rival's figure is lost in the noise, at or below zero."""
        theirs = self.middle(self.rival)
        return self.middle(self.subject) / theirs if theirs > 0 else None

    @property
    def is_met(self) -> bool | None:
        if self.ratio is None or (self.at_most is None and self.at_least is None):
            return None
        ratio = round(self.ratio, 2)  # as it is printed
        return (self.at_least or 0) <= ratio <= (self.at_most or ratio)


Finding = Comparison | str  # or a table that the part has laid out itself
Part = Callable[[Plan], Iterator[Finding]]


def interleave(
    peers: Mapping[str, Callable[[], T]], rounds: int, *, warming: int = 1
) -> dict[str, list[T]]:
    """Each round gives every peer a turn, in shuffled order, so that a slow spell of the machine
    touches all. The `warming` rounds come first, only to warm up caches and JITs."""
    order = random.Random(0)
    taken: dict[str, list[T]] = {name: [] for name in peers}
    for _ in range(warming + rounds):
        for name in order.sample(list(peers), len(peers)):
            taken[name].append(peers[name]())
    return {name: samples[warming:] for name, samples in taken.items()}
