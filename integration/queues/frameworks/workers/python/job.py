"""The job that every worker runs. cell.py describes it."""

import asyncio
import os
import time


def note(event: str, path: str) -> None:
    """Some frameworks take over sys.stdout."""
    os.write(1, f"job {event} {os.path.basename(path)}\n".encode())


def begin(path: str) -> None:
    note("started", path)
    if path.endswith("poison"):
        raise RuntimeError("the job failed")


def run(path: str) -> None:
    begin(path)
    while os.path.exists(path):
        time.sleep(0.1)
    note("finished", path)


async def run_async(path: str) -> None:
    begin(path)
    while os.path.exists(path):
        await asyncio.sleep(0.1)
    note("finished", path)
