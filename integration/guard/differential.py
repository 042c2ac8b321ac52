"""Random admin requests through holdfast, judged by what Kafka then really shows.

Nothing here predicts a request's effect. A request that passes must leave no topic weaker. One
that is refused must change nothing, and is then approved and sent again, which must make some topic
weaker: else it was harmless, and should have passed.
"""

import math
import random
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from integration.guard.checks import (
    assert_passed,
    audit,
    catch_up,
    follow_advice,
    log_range,
    refusal_in_audit,
    turn_off_elr,
)
from integration.harness import Cluster, Holdfast, unique, wait_until
from integration.harness.admin_requests import (
    APPEND,
    BROKER,
    CLUSTER,
    DELETE,
    OK,
    ON_TOPIC,
    SET,
    SUBTRACT,
    TOPIC,
    Admin,
    Edit,
    NewTopic,
    Resource,
    Row,
)
from integration.harness.errors import POLICY_VIOLATION
from integration.harness.support import DAY, HOUR

# Each topic key, with its name on a broker and values too mild for Kafka to act on during a test.
KEYS: dict[str, tuple[str, Sequence[object]]] = {
    "retention.ms": ("log.retention.ms", [HOUR, DAY, 7 * DAY, 7 * DAY + 1, 30 * DAY, -1]),
    "retention.bytes": ("log.retention.bytes", [1 << 24, 1 << 32, -1, -7]),
    "cleanup.policy": ("log.cleanup.policy", ["delete", "compact", "compact,delete"]),
    "min.insync.replicas": ("min.insync.replicas", [1, 2]),
    "unclean.leader.election.enable": ("unclean.leader.election.enable", ["true", "FALSE"]),
    "flush.messages": ("log.flush.interval.messages", [1000, 2**63 - 1]),
    "flush.ms": ("log.flush.interval.ms", [HOUR, DAY, 2**63 - 1]),
    "message.timestamp.before.max.ms": (
        "log.message.timestamp.before.max.ms",
        [36500 * DAY, 2**63 - 1],
    ),
    "delete.retention.ms": ("log.cleaner.delete.retention.ms", [HOUR, DAY, 2 * DAY]),
    "min.compaction.lag.ms": ("log.cleaner.min.compaction.lag.ms", [0, HOUR]),
    "message.timestamp.type": ("log.message.timestamp.type", ["CreateTime", "LogAppendTime"]),
    "segment.ms": ("log.roll.ms", [DAY, 9 * DAY]),
    "compression.type": ("compression.type", ["producer", "lz4"]),
}
WEIGHTS = [6, 2, 4] + [1] * (len(KEYS) - 3)

# Keys that only a broker's file can set. Each yields to a key above, or to the one before it.
SYNONYMS: dict[str, Sequence[object]] = {
    "log.retention.minutes": [90, 3 * 24 * 60, 40 * 24 * 60, -1],
    "log.retention.hours": [2, 48, 168, 2000, -1],
    "log.roll.hours": [12, 400],
    "log.flush.scheduler.interval.ms": [2 * HOUR, 2 * DAY],
}

Config = dict[str, tuple[str, int]]


@dataclass
class Topic:
    topic_id: bytes
    configs: list[Config]  # as each broker has it
    replicas: list[int]
    starts: list[int]
    records: int


def policies(config: Config) -> set[str]:
    return {word.strip() for word in config["cleanup.policy"][0].split(",")} - {""}


def number(config: Config, key: str) -> float:
    return math.inf if int(config[key][0]) < 0 else int(config[key][0])


def weakest(configs: Sequence[Config]) -> Config:
    """Each setting's weakest value on any broker."""
    merged = dict(configs[0])
    merged["cleanup.policy"] = (",".join(set.union(*map(policies, configs))), 0)
    for key in KEYS.keys() - {"cleanup.policy", "compression.type"}:
        if key in ("unclean.leader.election.enable", "message.timestamp.type"):
            chosen = max(configs, key=lambda config: config[key][0] in ("true", "CreateTime"))
        else:
            pick = max if key.startswith(("flush.", "message.")) else min
            chosen = pick(configs, key=lambda config: number(config, key))
        merged[key] = chosen[key]
    return merged


def weaker_settings(before: Config, after: Config, same_topic: bool = True) -> Iterator[str]:
    def fell(key: str) -> bool:
        return number(after, key) < number(before, key)

    def rose(key: str) -> bool:
        return number(after, key) > number(before, key)

    def became(key: str, word: str) -> bool:
        return before[key][0].lower() != word == after[key][0].lower()

    harms = {
        "cleanup.policy": bool(policies(after) - policies(before)),
        "min.insync.replicas": fell("min.insync.replicas"),
        "unclean election": became("unclean.leader.election.enable", "true"),
        "flush.messages": rose("flush.messages"),
        "flush.ms": rose("flush.ms"),
        "old timestamps": rose("message.timestamp.before.max.ms")
        and after["message.timestamp.type"][0] == "CreateTime",
        "timestamps": became("message.timestamp.type", "createtime"),
    }
    for key in ("retention.ms", "retention.bytes"):
        on_topic = same_topic and ON_TOPIC in (before[key][1], after[key][1])
        harms[key] = fell(key) and (on_topic or "delete" in policies(after))
    for key in ("delete.retention.ms", "min.compaction.lag.ms"):
        harms[key] = fell(key) and "compact" in policies(after)
    return (key for key, harmed in harms.items() if harmed)


def start_cluster(start: Callable[..., Cluster], seed: int) -> Cluster:
    """Two brokers whose defaults come from each level, and under each name, as the seed has it."""
    chance = random.Random(f"defaults {seed}")

    def some(keys: dict[str, Sequence[object]], share: float) -> dict[str, object]:
        return {key: chance.choice(keys[key]) for key in keys if chance.random() < share}

    dynamic = dict(KEYS.values())
    shared, second = some(dynamic | SYNONYMS, 0.5), some(dynamic | SYNONYMS, 0.25)
    print(f"seed {seed}: both files have {shared}, and the second then {second}")
    cluster = start(settings=shared)
    cluster.start_broker(2, settings=second)
    cluster.wait_for_brokers(2)
    if chance.random() < 0.7:
        turn_off_elr(cluster)
    else:
        del dynamic["min.insync.replicas"]
    levels = [(CLUSTER, cluster.bootstrap)]
    levels += [
        ((BROKER, str(node)), address) for node, address in sorted(cluster.brokers().items())
    ]
    for resource, address in levels:
        settings = some(dynamic, 0.15)
        print(f"{resource} has {settings}")
        with Admin(address) as direct:
            assert_passed(direct.edit(resource, *((key, SET, settings[key]) for key in settings)))
    catch_up(cluster)
    return cluster


class Oracle:
    """Reads the cluster directly, and says how it got weaker since the last look."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.by_node = {node: Admin(address) for node, address in cluster.brokers().items()}
        self.brokers = list(self.by_node.values())
        self.last: dict[str, Topic] = {}
        self.recreated: set[str] = set()
        self.topics = self.read()

    def close(self) -> None:
        for broker in self.brokers:
            broker.close()

    def read(self) -> dict[str, Topic]:
        wait_until(self.brokers[0].is_at_rest, "reassignments to end", interval=0.02)
        catch_up(self.cluster)
        listed = self.brokers[0].metadata(None).topics
        resources = [(TOPIC, topic.name or "") for topic in listed]
        configs = [broker.describe(*resources) for broker in self.brokers]
        topics = {}
        for (_, name), topic in zip(resources, listed, strict=True):
            partitions = sorted(topic.partitions, key=lambda partition: partition.index)
            ranges = [
                self.by_node[each.leader].offsets(name, each.index)
                or log_range(self.cluster, name, each.index)
                for each in partitions
            ]
            topics[name] = Topic(
                topic.topic_id,
                [each[TOPIC, name] for each in configs],
                [len(partition.replicas) for partition in partitions],
                [start for start, _ in ranges],
                sum(end - start for start, end in ranges),
            )
        return topics

    def _compare(self, name: str, old: Topic | None, new: Topic | None) -> Iterator[str]:
        if old and new:
            for before, after in zip(old.configs, new.configs, strict=True):
                yield from weaker_settings(before, after)
            if any(now < was for was, now in zip(old.replicas, new.replicas, strict=False)):
                yield "replicas"
            if any(now > was for was, now in zip(old.starts, new.starts, strict=False)):
                yield "records deleted"
            compacted = any("compact" in policies(config) for config in old.configs)
            if len(new.replicas) > len(old.replicas) and (compacted or name in self.recreated):
                yield "keys moved"
        elif old and old.records:
            yield "topic deleted"
        elif new and (last := self.last.get(name)):
            self.recreated.add(name)
            if len(new.replicas) != len(last.replicas):
                yield "re-created"
            # Its partitions may be on any broker, so the weakest counts on each side.
            weakened = any(weaker_settings(weakest(last.configs), weakest(new.configs), False))
            if weakened or min(new.replicas) < min(last.replicas):
                yield "re-created weaker"

    def harm(self) -> set[str]:
        old, self.topics = self.topics, self.read()
        found = {
            harm
            for name in {*old, *self.topics}
            for harm in self._compare(name, old.get(name), self.topics.get(name))
        }
        self.last |= self.topics
        return found


Call = Callable[[Admin], Row]


class Walk:
    def __init__(self, cluster: Cluster, holdfast: Holdfast, seed: int) -> None:
        self.random = random.Random(seed)
        self.holdfast = holdfast
        self.oracle = Oracle(cluster)
        self.nodes = sorted(cluster.brokers())
        self.names = [unique(f"walk{index}") for index in range(3)]
        self.outcomes: Counter[str] = Counter()
        self.trace: list[str] = []

    def send(self, call: Call, node: int | None = None) -> Row:
        with Admin(self.holdfast.broker_address(node or self.random.choice(self.nodes))) as admin:
            return call(admin)

    def expect(self, holds: object, what: object) -> None:
        assert holds, "\n".join([str(what), "after:", *self.trace[-12:]])

    def judge(self, what: object, call: Call, node: int | None = None, **line: object) -> None:
        row = self.send(call, node)
        self.trace.append(f"{what} -> {row}")
        harm = self.oracle.harm()
        self.expect(not harm, f"weaker without an approval: {harm}")
        if row.error != POLICY_VIOLATION:
            self.outcomes["passed" if row.error == OK else "failed at the broker"] += 1
            return
        # An answer with no room for a message leaves the advice to the audit log.
        follow_advice(
            self.holdfast, row if row.message else refusal_in_audit(self.holdfast, **line)
        )
        again = self.send(call, node)
        self.expect(again.error == OK, f"an approved change failed: {again}")
        harm = self.oracle.harm()
        self.expect(harm, "a harmless change was refused")
        self.outcomes.update(["refused", *harm])

    def spell(self, value: object, operation: int) -> str:
        if value in KEYS["cleanup.policy"][1]:
            return str(value).replace(
                ",", self.random.choice([",", ", "][: 1 + (operation == SET)])
            )
        plain = isinstance(value, str) or value == -7 or value == -1
        return self.random.choice(["{}", " {} "] + ([] if plain else ["+{}", "00{}"])).format(value)

    def edits(self, on_topic: bool, legacy: bool) -> list[Edit]:
        edits: list[Edit] = []
        chosen = self.random.choices(list(KEYS), WEIGHTS, k=self.random.randint(1, 3))
        for key in dict.fromkeys(chosen):
            broker_key, values = KEYS[key]
            operations = [SET, SET, DELETE] + [APPEND, SUBTRACT] * (key == "cleanup.policy")
            operation = SET if legacy else self.random.choice(operations)
            value = self.spell(self.random.choice(values), operation)
            if key == "min.insync.replicas":
                value = value.strip()  # with spaces, the controller fails every reassignment
            named = key if on_topic else broker_key
            edits.append((named, operation, None if operation == DELETE else value))
        return edits

    def config_change(self, resource: Resource, legacy: bool) -> tuple[Resource, list[Edit]]:
        edits = self.edits(resource[0] == TOPIC, legacy)
        if (
            legacy
            and resource == CLUSTER
            and all(edit[0] != "min.insync.replicas" for edit in edits)
        ):
            edits.append(("min.insync.replicas", SET, 1))  # the controller insists on one
        return resource, edits

    def configure(self, name: str) -> None:
        node = self.random.choice(self.nodes)
        levels = [(TOPIC, name)] * 3 + [CLUSTER, (BROKER, str(node))]
        legacy = self.random.random() < 0.3
        how = {"legacy": legacy, "version": self.random.randrange(3 if legacy else 2)}
        resource, edits = self.config_change(self.random.choice(levels), legacy)

        def call(admin: Admin) -> Row:
            return admin.edit(resource, *edits, **how)

        if self.oracle.by_node[node].edit(resource, *edits, **how, validate=True).error == OK:
            self.judge((resource, edits, how), call, node)
            return
        # holdfast may refuse it before the broker does, and no approval would let it through.
        self.expect(self.send(call, node).error != OK, f"an invalid change passed: {edits}")
        self.outcomes["invalid"] += 1

    def configure_several(self, name: str) -> None:
        """Items that are each harmless may be harmful together."""
        node = self.random.choice(self.nodes)
        key = self.random.choice(["retention.ms", "retention.bytes", "cleanup.policy"])
        changes = []
        for resource in self.random.sample([(TOPIC, name), CLUSTER, (BROKER, str(node))], 3):
            value = self.random.choice([None, self.random.choice(KEYS[key][1])])
            named = key if resource[0] == TOPIC else KEYS[key][0]
            changes.append((resource, [(named, DELETE if value is None else SET, value)]))
        with Admin(self.holdfast.broker_address(node)) as admin:
            self.trace.append(f"{changes} -> {admin.configure(changes)}")
        self.expect(not (harm := self.oracle.harm()), f"weaker without an approval: {harm}")
        self.outcomes["several at once"] += 1

    def turn_on_elr(self, name: str) -> None:
        self.judge("turn on eligible leader replicas", lambda admin: admin.set_elr(True))

    def create(self, name: str) -> None:
        count, version = self.random.randint(1, 3), self.random.randint(4, 7)
        config = {
            key: value for key, _, value in self.edits(True, True)[: self.random.randrange(3)]
        }
        topic = self.random.choice(
            [
                NewTopic(name, count, self.random.randint(1, 2), config),
                NewTopic(name, config=config),
                NewTopic(name, config=config, assignment=[self.nodes] * count),
            ]
        )
        self.judge(topic, lambda admin: admin.create_all([topic], version=version)[name])

    def refusals(self) -> float:
        return self.holdfast.metric("holdfast_guard_findings_total", verdict="refused")

    def auto_create(self, name: str) -> None:
        version = self.random.randrange(14)
        self.trace.append(f"auto-create {name} at version {version}")
        before = self.refusals()
        with Admin(self.holdfast.bootstrap) as admin:
            admin.auto_create([name], version)
            if self.refusals() == before:
                wait_until(lambda: admin.metadata([name]).topics[0].partitions, "auto-creation")
        self.expect(not (harm := self.oracle.harm()), f"weaker without an approval: {harm}")
        self.outcomes["auto-created" if name in self.oracle.topics else "not auto-created"] += 1

    def delete(self, name: str) -> None:
        topic = name if self.random.random() < 0.5 else self.oracle.topics[name].topic_id
        version = 6 if isinstance(topic, bytes) else self.random.randint(5, 6)
        self.judge(("delete", name), lambda admin: admin.delete(topic, version))

    def grow(self, name: str) -> None:
        count, version = len(self.oracle.topics[name].replicas) + 1, self.random.randrange(4)
        if count <= 4:
            self.judge(("grow", name, count), lambda admin: admin.grow(name, count, version))

    def pick_partition(self, name: str) -> tuple[tuple[str, int], int]:
        partitions = self.oracle.brokers[0].metadata([name]).topics[0].partitions
        chosen = self.random.choice(sorted(partitions, key=lambda partition: partition.index))
        return (name, chosen.index), chosen.leader

    def reassign(self, name: str) -> None:
        partition, _ = self.pick_partition(name)
        moves = {partition: self.random.sample(self.nodes, self.random.randint(1, 2))}
        self.judge(moves, lambda admin: admin.reassign(moves)[partition])

    def write(self, name: str) -> None:
        (_, index), leader = self.pick_partition(name)
        with Admin(self.holdfast.broker_address(leader)) as admin:
            admin.produce(name, [b"record"] * 3, partition=index)
        self.expect(not self.oracle.harm(), "a write did harm")

    def truncate(self, name: str) -> None:
        partition, leader = self.pick_partition(name)
        start, end = log_range(self.oracle.cluster, *partition)
        offsets = {partition: self.random.choice([-1, 0, start, end, (start + end) // 2])}
        # The broker refuses this on a topic that is only compacted, with the guard's own error.
        if all("delete" in policies(config) for config in self.oracle.topics[name].configs):
            line = {"resource": name, "old": str(start), "new": str(offsets[partition])}
            self.judge(
                offsets,
                lambda admin: admin.truncate(offsets)[partition],
                leader,
                partition=partition[1],
                **line,
            )

    def step(self) -> None:
        name = self.random.choice(self.names)
        moves = {self.create: 3, self.auto_create: 1}
        if name in self.oracle.topics:
            moves = {self.configure: 12, self.configure_several: 3, self.write: 4}
            moves |= {self.truncate: 3, self.delete: 2, self.grow: 1, self.reassign: 2}
            moves |= {self.turn_on_elr: 1}
        self.random.choices(list(moves), list(moves.values()))[0](name)


def walk(cluster: Cluster, holdfast: Holdfast, seed: int, steps: int) -> Counter[str]:
    """Returns how often each outcome, and each kind of harm, came up."""
    walker = Walk(cluster, holdfast, seed)
    try:
        for _ in range(steps):
            walker.step()
        assert holdfast.http("/api/v1/drift?fresh=true")[0] == 200
        walker.expect(not (drift := audit(holdfast, verdict="drift")), f"false drift: {drift}")
    finally:
        walker.oracle.close()
    return walker.outcomes
