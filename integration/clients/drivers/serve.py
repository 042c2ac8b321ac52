"""What the drivers of the Python clients share. ../driver.py has the protocol."""

import json
import os
import sys
import threading
from collections.abc import Callable, Iterable, Mapping
from typing import Any

POLL_WAIT_MS = 200
HEARTBEAT_INTERVAL_MS = 500

Json = dict[str, Any]


def target() -> Json:
    return dict(json.loads(sys.argv[1]))


def to_bytes(text: str | None) -> bytes | None:
    return None if text is None else text.encode()


def to_text(data: bytes | None) -> str | None:
    return None if data is None else data.decode()


def outgoing(record: Json) -> Json:
    """The keywords that all three libraries take for a record."""
    return {
        "partition": record["partition"],
        "key": to_bytes(record["key"]),
        "value": to_bytes(record["value"]),
        "headers": [(name, value.encode()) for name, value in record["headers"]],
    }


def incoming(
    topic: str,
    partition: int,
    offset: int,
    key: bytes | None,
    value: bytes | None,
    headers: Iterable[tuple[str, bytes]] | None,
) -> Json:
    return {
        "topic": topic,
        "partition": partition,
        "offset": offset,
        "key": to_text(key),
        "value": to_text(value),
        "headers": [(name, to_text(data)) for name, data in headers or ()],
    }


def serve(
    kinds: Mapping[str, Callable[..., object]],
    error_code: Callable[[Exception], int],
    complete: Callable[[Any], object] = lambda result: result,
) -> None:
    """`complete` turns what an operation returned into its result."""
    objects: dict[int, object] = {}
    output = threading.Lock()

    def perform(op: str, handle: int, **arguments: Any) -> object:
        if "consumer" in arguments:
            arguments["consumer"] = objects.get(arguments["consumer"])
        if op != "open":
            return complete(getattr(objects[handle], op)(**arguments))
        objects[handle] = complete(kinds[arguments.pop("kind")](**arguments))
        return None

    def answer(call: Json) -> None:
        reply = {"id": call.pop("id")}
        try:
            reply["result"] = perform(**call)
        except Exception as error:
            reply |= {"error": f"{type(error).__name__}: {error}", "code": error_code(error)}
        with output:
            print(json.dumps(reply), flush=True)

    for line in sys.stdin:
        threading.Thread(target=answer, args=[json.loads(line)], daemon=True).start()
    # A client that a failed test left open would keep the interpreter from ending.
    os._exit(0)
