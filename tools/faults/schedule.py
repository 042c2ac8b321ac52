"""Which faults a seed stands for. Pure: who is primary, or owns a queue, is looked up later."""

import random
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

SHAPES = ("fleet", "embedded")
QUEUES = ("lanes", "shares", "ordered", "auto-commit", "transactional")
BROKERS = ("broker-1", "broker-2", "broker-3")
SENTINELS = ("sentinel-1", "sentinel-2", "sentinel-3")
WORKERS = ("worker-1", "worker-2")
OWNERS = tuple(f"owner of {queue}" for queue in QUEUES)

# In seconds. A blip is noticed by no timeout; a spell outlasts those of Sentinel and of the
# in-sync replicas; a long one outlasts an owner's lease and a worker's session too.
BLIP, SPELL, LONG = (0.2, 1.2), (2.0, 5.0), (6.5, 9.0)
ANY_LENGTH = (BLIP, BLIP, SPELL, SPELL, LONG)
CLOCK_STEPS_S = (-30 * 86400, -3600, -20, 20, 3600, 30 * 86400)
ROUND_SIZES = (9, 10, 11)
# Short faults start anywhere in a round, so some fall into the recovery from a long one.
ROUND_S = 9.5


def instances(shape: str) -> tuple[str, ...]:
    return ("holdfast-1", "holdfast-2", "holdfast-3")[: 3 if shape == "fleet" else 1]


@dataclass(frozen=True)
class Kind:
    """`name` starts with the verb. A fault takes one of `targets`, and one of any `peers`."""

    name: str
    targets: tuple[str, ...]
    peers: tuple[str, ...] = ()
    lengths: tuple[tuple[float, float], ...] = ANY_LENGTH
    variants: tuple[str, ...] = ("",)
    weight: int = 1


@dataclass(frozen=True)
class Fault:
    kind: str
    target: str
    peer: str
    variant: str
    start_s: float
    length_s: float

    @property
    def verb(self) -> str:
        return self.kind.split("-")[0]

    @property
    def is_alone(self) -> bool:
        """It has a round to itself, which starts from full health."""
        return self.verb in ("time", "strand")


def kinds(shape: str) -> list[Kind]:
    holdfasts = instances(shape)
    processes = {"broker": BROKERS, "producer": ("producer",), "worker": WORKERS}
    processes |= {"admin": ("admin",), "holdfast": holdfasts}
    links = [("producer", "holdfast"), ("worker", "holdfast"), ("admin", "holdfast")]
    links += [("holdfast", "broker"), ("broker", "broker")]
    store, wipes = holdfasts, ("running", "stopped", "killed")
    own = []
    if shape == "fleet":
        processes |= {"primary": ("primary",), "replica": ("replica",), "sentinel": SENTINELS}
        links += [("holdfast", "holdfast"), ("holdfast", "primary"), ("holdfast", "sentinel")]
        links += [("primary", "replica"), ("primary", "sentinel"), ("replica", "sentinel")]
        links += [("sentinel", "sentinel")]
        store = ("primary",)
        own = [
            Kind("pause-owner", OWNERS, lengths=(LONG,), weight=2),
            Kind("isolate-owner", OWNERS, lengths=(SPELL, LONG), variants=("all", "store")),
            Kind("isolate-primary", store, lengths=(SPELL, LONG), variants=("redis",)),
        ]
    often = {"holdfast": 2, "worker": 2}
    ways = ("both", "both", "out", "in", "reset")
    return [
        *own,
        *(
            Kind(f"{verb}-{name}", targets, weight=often.get(name, 1))
            for verb in ("kill", "pause")
            for name, targets in processes.items()
        ),
        *(Kind(f"cut-{a}-{b}", processes[a], processes[b], variants=ways) for a, b in links),
        Kind("stop-holdfast", holdfasts, lengths=(BLIP, SPELL)),
        Kind("isolate-broker", BROKERS, lengths=(LONG,), variants=("brokers",)),
        Kind("fill-disk", store, lengths=(SPELL, LONG)),
        Kind("step-clock", holdfasts, variants=tuple(map(str, CLOCK_STEPS_S)), weight=2),
        Kind("wipe-store", store, lengths=(BLIP,), variants=wipes if shape != "fleet" else ("",)),
        Kind("rewind-store", store, lengths=(BLIP, SPELL)),
        Kind("strand-owner", OWNERS, BROKERS, lengths=(SPELL,)),
        # These time how long the owner's queues stand still.
        Kind("time-kill", OWNERS, lengths=(BLIP,), variants=("kill",)),
        Kind("time-stop", OWNERS, lengths=(BLIP,), variants=("stop",)),
    ]


def draw(chance: random.Random, deck: list[Kind]) -> Iterator[Fault]:
    """Goes through the whole deck before any kind comes again."""
    while True:
        for kind in chance.sample(deck, len(deck)):
            target = chance.choice(kind.targets)
            length_s = chance.uniform(*chance.choice(kind.lengths))
            yield Fault(
                kind.name,
                target,
                chance.choice([peer for peer in kind.peers if peer != target] or [""]),
                chance.choice(kind.variants),
                round(chance.uniform(0, ROUND_S - length_s), 2),
                round(length_s, 2),
            )


def schedule(seed: int, shape: str, count: int, only: Collection[str] = ()) -> list[list[Fault]]:
    """Rounds of faults that overlap. Between two rounds all is healed, and every queue flows."""
    chance = random.Random(f"{shape} {seed}")
    chosen = [kind for kind in kinds(shape) if not only or kind.name in only]
    faults = draw(chance, [kind for kind in chosen for _ in range(kind.weight)])
    rounds: list[list[Fault]] = []
    room = 0
    for _ in range(count):
        fault = next(faults)
        if fault.is_alone:
            rounds.append([replace(fault, start_s=0)])
            continue
        if room == 0:
            room = chance.choice(ROUND_SIZES)
            rounds.append(mixed := [])
        mixed.append(fault)
        room -= 1
    return rounds
