"""Shows one of Kafka's messages in the shape of the struct that holdfast has for it.

A member stands for Kafka's field of the same name, and a struct with no such field for more fields
of the same structure. A Shape says what else is so. A member that nothing accounts for is an error.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from integration.codec.binding import members
from integration.codec.oracle import Node

SCALAR_STRUCTS = ("struct slice", "struct uuid", "struct int32_list")

# Kafka's other names for a member, a function that finds its value, or None if the message has
# nothing for it.
Source = str | Callable[[Node], Any] | None


class Unaccounted(AssertionError):
    pass


class Absent:
    """What a source returns for a member that means nothing in this version."""


@dataclass(frozen=True)
class Shape:
    sources: Mapping[str, Source] = field(default_factory=dict)  # by member, or by struct.member
    constants: Mapping[str, object] = field(default_factory=dict)  # which an encoder adds by itself
    versions: Collection[int] | None = None  # if not all that holdfast offers
    applies: Callable[[Node], bool] = lambda _: True  # to this sample
    opaque: bool = False  # keeps bytes in wire form, so the encoder needs what the decoder gave
    null_is_empty: Collection[str] = ()  # members that do not tell the two apart

    def find(self, struct: str, member: str, node: Node) -> Any:
        source = self.sources.get(f"{struct}.{member}", self.sources.get(member, ""))
        if source is None:
            return Absent
        if callable(source):
            return source(node)
        names = [name for name in (*source.split(), member) if name in node]
        if not names:
            raise Unaccounted(f"{struct}.{member} is none of Kafka's {list(node)}: see shapes.py")
        name = next((name for name in names if name in node.present), names[0])
        value = node.take(name)
        # Kafka's default for a string or a list is as often null as empty, and means neither.
        if name not in node.present and value in (None, b"", []):
            return Absent
        return value

    def view(self, kind: Any, value: Any) -> Any:
        if kind.kind != "struct" or kind.cname in SCALAR_STRUCTS or not isinstance(value, Node):
            return value
        made = {}
        for name, inner, count in members(kind):
            try:
                found = self.find(kind.cname.removeprefix("struct "), name, value)
            except Unaccounted:
                if inner.kind != "struct" or inner.cname in SCALAR_STRUCTS:
                    raise
                found = value
            if found is Absent:
                continue
            if count and found is not None:
                made[name] = [self.view(inner.item, item) for item in found]
            else:
                made[name] = self.view(inner, found)
        return made

    def differences(self, expected: Any, got: Any, path: str = "") -> Iterator[str]:
        """`got` may have more members than `expected`."""
        if isinstance(expected, dict) and isinstance(got, dict):
            for name, value in expected.items():
                if name not in self.null_is_empty or value or got.get(name):
                    yield from self.differences(value, got.get(name, Absent), f"{path}.{name}")
        elif isinstance(expected, list) and isinstance(got, list) and len(expected) == len(got):
            for index, pair in enumerate(zip(expected, got, strict=True)):
                yield from self.differences(*pair, f"{path}[{index}]")
        elif expected != got:
            yield f"{path} is {got!r}, not {expected!r}"

    def surprises(self, value: Any, path: str = "") -> Iterator[str]:
        """Fields that no view took, and that hold neither Kafka's default nor a stated constant."""
        if isinstance(value, list):
            for item in value:
                yield from self.surprises(item, path)
        elif isinstance(value, Node):
            for name in value.present:
                usual = self.constants.get(name, value.defaults[name])
                usual = usual(value) if callable(usual) else usual
                if name in value.consulted:
                    yield from self.surprises(value[name], f"{path}.{name}")
                elif value[name] != usual and {repr(value[name]), repr(usual)} - NOTHING:
                    yield f"{path}.{name} is always {value[name]!r}, not {usual!r}"


NOTHING = {"None", "b''", "[]"}
