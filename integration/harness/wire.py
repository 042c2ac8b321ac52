"""Kafka's primitive types. With `flexible`, lengths are compact and structures end in tags."""

import struct
from collections.abc import Callable, Mapping, Sequence
from typing import Self, TypeVar

T = TypeVar("T")


class Writer:
    """Every method returns the writer, so that a message reads as one chain of its fields."""

    def __init__(self, flexible: bool = False) -> None:
        self.flexible = flexible
        self._data = bytearray()

    def __bytes__(self) -> bytes:
        return bytes(self._data)

    def raw(self, data: bytes) -> Self:
        self._data += data
        return self

    def int8(self, value: int) -> Self:
        return self.raw(struct.pack(">b", value))

    def int16(self, value: int) -> Self:
        return self.raw(struct.pack(">h", value))

    def int32(self, value: int) -> Self:
        return self.raw(struct.pack(">i", value))

    def int64(self, value: int) -> Self:
        return self.raw(struct.pack(">q", value))

    def uvarint(self, value: int) -> Self:
        while value > 0x7F:
            self._data.append(value & 0x7F | 0x80)
            value >>= 7
        self._data.append(value)
        return self

    def varint(self, value: int) -> Self:
        return self.uvarint(value << 1 ^ value >> 63)

    def count(self, length: int) -> Self:
        """The length of an array; -1 is null."""
        return self.uvarint(length + 1) if self.flexible else self.int32(length)

    def string(self, text: str | None) -> Self:
        data = (text or "").encode()
        length = -1 if text is None else len(data)
        return (self.count(length) if self.flexible else self.int16(length)).raw(data)

    def blob(self, data: bytes | None) -> Self:
        return self.count(-1) if data is None else self.count(len(data)).raw(data)

    def array(self, items: Sequence[T] | None, write: Callable[[T], object]) -> Self:
        self.count(-1 if items is None else len(items))
        for item in items or ():
            write(item)
        return self

    def tags(self, fields: Mapping[int, bytes] | None = None) -> Self:
        if self.flexible:
            self.uvarint(len(fields or {}))
            for tag, data in sorted((fields or {}).items()):
                self.uvarint(tag).uvarint(len(data)).raw(data)
        return self


class Reader:
    def __init__(self, data: bytes, flexible: bool = False) -> None:
        self.data = data
        self.flexible = flexible
        self.position = 0

    @property
    def left(self) -> int:
        return len(self.data) - self.position

    def raw(self, length: int) -> bytes:
        assert 0 <= length <= self.left, f"a field of {length} bytes, with {self.left} left"
        self.position += length
        return self.data[self.position - length : self.position]

    def int8(self) -> int:
        return int.from_bytes(self.raw(1), signed=True)

    def int16(self) -> int:
        return int.from_bytes(self.raw(2), signed=True)

    def int32(self) -> int:
        return int.from_bytes(self.raw(4), signed=True)

    def int64(self) -> int:
        return int.from_bytes(self.raw(8), signed=True)

    def uvarint(self) -> int:
        value = shift = 0
        while (byte := self.raw(1)[0]) & 0x80:
            value |= (byte & 0x7F) << shift
            shift += 7
        return value | byte << shift

    def varint(self) -> int:
        value = self.uvarint()
        return value >> 1 ^ -(value & 1)

    def count(self) -> int:
        return self.uvarint() - 1 if self.flexible else self.int32()

    def string(self) -> str | None:
        length = self.count() if self.flexible else self.int16()
        return None if length < 0 else self.raw(length).decode()

    def blob(self) -> bytes | None:
        length = self.count()
        return None if length < 0 else self.raw(length)

    def array(self, read: Callable[[], T]) -> list[T]:
        return [read() for _ in range(self.count())]

    def tags(self) -> dict[int, bytes]:
        count = self.uvarint() if self.flexible else 0
        return {self.uvarint(): self.raw(self.uvarint()) for _ in range(count)}

    def end(self) -> None:
        assert self.left == 0, f"{self.left} bytes follow the message"
