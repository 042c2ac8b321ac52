"""Apache Kafka's own message classes, as the judge of what bytes mean."""

import functools
import json
import random
import re
import subprocess
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from integration.harness import java_command
from integration.harness.cluster import VERSION
from integration.harness.wire import Writer

# Kafka 4.0 dropped the oldest versions of many messages. holdfast offers them to older brokers.
OLD_RELEASE = "3.9.1"
UNKNOWN_TAG = 77

Layout = Mapping[str, Any]


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()


class Node(dict[str, Any]):
    """A structure with all its fields; those that its version lacks have Kafka's default.

    Strings, bytes and ids are all bytes. `present` names the fields that the version has.
    """

    def __init__(self, tree: Mapping[str, Any], layout: Layout) -> None:
        self.present: Layout = layout.get("fields", {})
        self.defaults = Node(tree["$defaults"], {}) if "$defaults" in tree else {}
        self.consulted: set[str] = set()
        for name, value in tree.items():
            if name != "$defaults":
                self[snake_case(name)] = convert(value, self.present.get(snake_case(name), {}))

    def take(self, name: str) -> Any:
        self.consulted.add(name)
        return self[name]


def convert(value: Any, layout: Layout) -> Any:
    if isinstance(value, str):
        return bytes.fromhex(value)
    if isinstance(value, list):
        return [convert(item, layout.get("items", {})) for item in value]
    return Node(value, layout) if isinstance(value, dict) else value


class Sampler:
    """Writes a random message of a layout. Small numbers are common, so that they can matter."""

    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.full = seed == 0  # no null, no empty array and every tagged field

    def chance(self, likelihood: float) -> bool:
        return not self.full and self.random.random() < likelihood

    def number(self, size: int) -> bytes:
        if self.chance(0.4):
            return self.random.choice([-1, 0, 0, 1, 1, 2, 4]).to_bytes(size, signed=True)
        return self.random.randbytes(size)

    def write(self, out: Writer, layout: Layout) -> None:
        null = layout["nullable"] and self.chance(0.25)
        if "fields" in layout:
            if layout["nullable"]:
                out.int8(-1 if null else 1)
            if not null:
                self.write_structure(out, layout)
        elif "items" in layout:
            count = 2 if self.full else self.random.choice([0, 1, 1, 1, 2, 3])
            out.array(None if null else range(count), lambda _: self.write(out, layout["items"]))
        else:
            self.write_primitive(out, layout["type"], null)

    def write_structure(self, out: Writer, layout: Layout) -> None:
        tagged = {} if self.chance(0.7) else {UNKNOWN_TAG: self.random.randbytes(3)}
        for field in layout["fields"].values():
            if field["tag"] is None:
                self.write(out, field)
            elif not self.chance(0.3):
                inner = Writer(flexible=True)
                self.write(inner, field)
                tagged[field["tag"]] = bytes(inner)
        out.tags(tagged)

    def write_primitive(self, out: Writer, kind: str, null: bool) -> None:
        # From 127 bytes on, a compact length takes two.
        length = 130 if self.chance(0.05) else 0 if self.chance(0.1) else 6
        if kind.endswith("STRING"):
            text = None if null else "".join(self.random.choices("abcdefgh.-é", k=length))
            # A request's header keeps the old form of string beside its tagged fields.
            out.raw(bytes(Writer(kind.startswith("COMPACT")).string(text)))
        elif kind.endswith(("BYTES", "RECORDS")):
            out.blob(None if null else self.random.randbytes(length))
        elif kind == "BOOLEAN":
            out.int8(self.random.randrange(2))
        elif kind == "UUID":
            out.raw(self.random.randbytes(16))
        else:
            out.raw(self.number(int(kind.lstrip("UINTFLOA")) // 8))


class Release:
    """One release of kafka-clients, in a JVM of its own."""

    def __init__(self, version: str) -> None:
        jars = "broker" if version == VERSION else "clients"
        command = java_command(Path(__file__).with_name("Oracle.java"), jars=jars, version=version)
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self.apis: Mapping[str, Any] = self.ask("apis")

    def ask(self, *words: object) -> Any:
        assert self.process.stdout
        print(*words, file=self.process.stdin, flush=True)
        answer = json.loads(self.process.stdout.readline())
        assert "failure" not in answer, f"{bytes.fromhex(answer['failure']).decode()} for {words}"
        return answer


@dataclass(frozen=True)
class Message:
    """One version of one of Kafka's message classes."""

    release: Release
    name: str
    version: int

    @functools.cached_property
    def layout(self) -> Layout:
        return dict(self.release.ask("layout", self.name, self.version))

    @property
    def flexible(self) -> bool:
        return "flexible" in self.layout

    def _read(self, data: bytes) -> tuple[bytes, Node]:
        answer = self.release.ask("read", self.name, self.version, data.hex())
        assert answer["left"] == 0, f"Kafka leaves {answer['left']} bytes of {data.hex()} unread"
        return bytes.fromhex(answer["written"]), Node(answer["tree"], self.layout)

    def read(self, data: bytes) -> Node:
        return self._read(data)[1]

    def samples(self, count: int = 12) -> Iterator[tuple[bytes, Node]]:
        """Random messages, always the same ones, as Kafka writes them and with what they hold."""
        for seed in range(count):
            draft = Writer(self.flexible)
            Sampler(seed).write(draft, self.layout)
            yield self._read(bytes(draft))


class Oracle:
    def __init__(self) -> None:
        self.newest = Release(VERSION)
        self.old = Release(OLD_RELEASE)

    def close(self) -> None:
        for release in (self.newest, self.old):
            release.process.communicate()

    def release_with(self, api: str, version: int) -> Release:
        for release in (self.newest, self.old):
            if str(version) in release.apis.get(api, {}).get("headers", {}):
                return release
        raise AssertionError(f"Kafka has no {api} v{version}")

    def message(self, api: str, direction: str, version: int) -> Message:
        """`direction` is request or response."""
        return Message(self.release_with(api, version), f"{api}{direction.title()}Data", version)

    def header(self, api: str, direction: str, version: int) -> Message:
        request, response = self.release_with(api, version).apis[api]["headers"][str(version)]
        chosen = request if direction == "request" else response
        return Message(self.newest, f"{direction.title()}HeaderData", chosen)
