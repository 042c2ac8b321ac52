"""base/wire as a shared library, with the types and functions that its headers declare."""

import functools
import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cffi import FFI

from integration.harness import ROOT, run

WIRE = ROOT / "base" / "wire"
PLUMBING = re.compile(r"struct (reader|arena|buffer) \*\w+|int16_t version")

# cffi cannot call a function that returns a struct with unions in it.
FAILED_ROW = (
    "void fail_row(struct admin_part *row, int16_t error, struct slice message, struct arena *a)"
)
ADAPTER = f"""#include "base/wire/admin.h"
{FAILED_ROW} {{ *row = admin_failed_row(row, error, message, a); }}
"""


def declarations() -> str:
    """The headers without what cffi cannot read: the C library's own, and inline functions."""
    with tempfile.TemporaryDirectory() as blanks:
        for header in [*WIRE.glob("*.h"), *(ROOT / "base").glob("*.h")]:
            for name in re.findall(r"#include <(.*)>", header.read_text()):
                (Path(blanks) / name).parent.mkdir(exist_ok=True)
                (Path(blanks) / name).touch()
        text = run(
            ["gcc", "-E", "-P", "-nostdinc", "-I", ROOT, "-I", blanks, "-D__attribute__(x)="]
            + ["-DINT32_MIN=-2147483648", "-DINT32_MAX=2147483647", "-DINT16_MAX=32767", "-"],
            stdin="".join(f'#include "{header}"\n' for header in sorted(WIRE.glob("*.h"))),
        ).stdout
    return re.sub(r"^static inline .*?^}|_Noreturn", "", text, flags=re.DOTALL | re.MULTILINE)


@functools.cache
def prototypes() -> Mapping[str, list[str]]:
    """The parameters of each function in base/wire's headers."""
    found = {}
    for header in sorted(WIRE.glob("*.h")):
        text = re.sub(r"/\*.*?\*/", "", header.read_text(), flags=re.DOTALL)
        for name, listed in re.findall(
            r"^(?!typedef|static)\w[\w *]*?(\w+)\(([^;{]*)\);", text, re.M
        ):
            found[name] = [" ".join(parameter.split()) for parameter in listed.split(",")]
    return found


def is_message_function(name: str) -> bool:
    """Whether it decodes or encodes one API's request or response."""
    any_api = "enum api_key key" in prototypes()[name]
    return bool(re.search(r"_(request|response)_(de|en)code$", name)) and not any_api


def payload_struct(function: str) -> str:
    """Declares a struct of the parameters that a decoder fills or an encoder writes out."""
    parameters = [text for text in prototypes()[function] if not PLUMBING.fullmatch(text)]
    members = []
    for text, following in zip(parameters, [*parameters[1:], ""], strict=False):
        is_array = function.endswith("encode") and following.startswith("size_t ")
        members.append(text if is_array else text.replace("*", "", 1))
    body = "".join(f"{member.removeprefix('const ')};" for member in members)
    return f"struct {function}_payload {{{body}}};"


@dataclass(frozen=True)
class Api:
    key: int
    name: str
    versions: range


def members(struct: Any) -> Iterator[tuple[str, Any, str | None]]:
    """Each member's name and type and, for an array, the name of the count that follows it."""
    fields = list(struct.fields)
    while fields:
        name, field = fields.pop(0)
        is_array = field.type.kind == "pointer" and field.type.cname != "char *"
        yield name, field.type, fields.pop(0)[0] if is_array else None


class Wire:
    """Values cross as bytes, numbers, lists and dicts. None is a null slice or array."""

    def __init__(self, folder: Path) -> None:
        (folder / "adapter.c").write_text(ADAPTER)
        sources = [folder / "adapter.c", *WIRE.glob("*.c"), *(ROOT / "base").glob("*.c")]
        packages = ["libevent", "openssl", "libisal", "jansson"]
        libraries = run(["pkg-config", "--libs", *packages]).stdout.split()
        run(
            ["gcc", "-shared", "-fPIC", "-std=gnu17", "-D_GNU_SOURCE", "-I", ROOT, *sources]
            + ['-DHOLDFAST_VERSION="0"', *libraries, "-o", folder / "wire.so"]
        )
        self.ffi: Any = FFI()
        self.ffi.cdef(f"{declarations()}{FAILED_ROW};")
        self.ffi.cdef("".join(map(payload_struct, filter(is_message_function, prototypes()))))
        self.lib: Any = self.ffi.dlopen(str(folder / "wire.so"))
        self.arena = self.ffi.new("struct arena *")
        self._borrowed: list[object] = []

    def apis(self) -> Iterator[Api]:
        for key in range(self.lib.API_KEY_COUNT):
            row = self.lib.api_find(key)
            yield Api(key, self.ffi.string(row.name).decode(), range(row.max_version + 1))

    def offered(self) -> list[tuple[Api, int]]:
        return [(api, version) for api in self.apis() for version in api.versions]

    def api(self, name: str) -> Api:
        return next(api for api in self.apis() if api.name == name)

    def new(self, kind: Any, value: Any) -> Any:
        """A pointer to a copy of `value`, which lasts as long as the library."""
        kind = self.ffi.typeof(kind) if isinstance(kind, str) else kind
        return self._array(kind, [value]) + 0

    def _array(self, kind: Any, items: list[Any]) -> Any:
        made = self.ffi.new(f"{kind.cname}[]", [self._initializer(kind, item) for item in items])
        self._borrowed.append(made)
        return made

    def slice(self, data: bytes | None) -> Any:
        if data is None:
            return self.ffi.NULL, 0
        self._borrowed.append(self.ffi.new("uint8_t[]", data))
        return self._borrowed[-1], len(data)

    def _source(self, data: bytes) -> Any:
        def append(_context: Any, out: Any) -> None:
            self.lib.buffer_append(out, self.slice(data))

        self._borrowed.append(self.ffi.callback("void(const void *, struct buffer *)", append))
        return {"append": self._borrowed[-1], "likely_size": len(data)}

    def _initializer(self, kind: Any, value: Any) -> Any:
        if kind.cname == "struct byte_source":
            return self._source(value or b"")
        if kind.cname == "struct slice":
            return self.slice(value)
        if kind.cname == "struct uuid":
            return [list(value or b"")]
        if kind.cname == "struct int32_list":
            packed = b"".join(number.to_bytes(4, signed=True) for number in value or ())
            return [self.slice(None if value is None else packed)]
        if kind.kind != "struct":
            return value
        made = {}
        for name, inner, count in members(kind):
            if name in value and not count:
                made[name] = self._initializer(inner, value[name])
            elif count and value.get(name) is not None:
                made[name], made[count] = self._array(inner.item, value[name]), len(value[name])
        return made

    def value(self, data: Any) -> Any:
        if not isinstance(data, self.ffi.CData):
            return data
        kind = self.ffi.typeof(data)
        if kind.cname == "char *":
            return self.ffi.string(data) if data else None
        if kind.kind == "array":
            return list(data)
        if kind.cname == "struct byte_source":
            return None  # only encoders have one
        if kind.cname == "struct slice":
            return bytes(self.ffi.buffer(data.data, data.size)) if data.data else None
        if kind.cname == "struct uuid":
            return bytes(data.bytes)
        if kind.cname == "struct int32_list":
            count = self.lib.int32_list_count(data)
            numbers = [self.lib.int32_list_at(data, index) for index in range(count)]
            return numbers if data.packed.data else None
        made = {}
        for name, _, counter in members(kind):
            member = getattr(data, name)
            if not counter:
                made[name] = self.value(member)
            else:
                items = [self.value(member[index]) for index in range(getattr(data, counter))]
                made[name] = items if member else None
        return made

    def reader(self, data: bytes, flexible: bool) -> Any:
        return self.ffi.new("struct reader *", self.lib.reader_of(self.slice(data), flexible))

    def body_reader(self, api: Api, version: int, data: bytes) -> Any:
        return self.reader(data, self.lib.api_is_flexible(api.key, version))

    @contextmanager
    def output(self) -> Iterator[tuple[Any, bytearray]]:
        """A buffer, and what it turns out to hold once the block ends."""
        buffer, written = self.ffi.new("struct buffer *"), bytearray()
        yield buffer, written
        written += self.ffi.buffer(buffer.data, buffer.size)[:]
        self.lib.buffer_fini(buffer)

    def payload_type(self, function: str) -> Any:
        return self.ffi.typeof(f"struct {function}_payload")

    def call(self, function: str, payload: Any, **plumbing: Any) -> Any:
        """`plumbing` has the reader, version and buffer, for a function that wants them."""
        names = iter(name for name, _ in self.payload_type(function).fields)
        wanted = self.ffi.typeof(getattr(self.lib, function)).args
        arguments = []
        for text, kind in zip(prototypes()[function], wanted, strict=True):
            if found := PLUMBING.fullmatch(text):
                arguments.append({"arena": self.arena, **plumbing}[found[1] or "version"])
                continue
            place = self.ffi.addressof(payload[0], next(names))
            arguments.append(place if self.ffi.typeof(place) is kind else place[0])
        return getattr(self.lib, function)(*arguments)
