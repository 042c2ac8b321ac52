"""MirrorMaker 2, as Kafka's connect-mirror-maker.sh runs it."""

import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from integration.harness.cluster import assignments, kafka_classpath
from integration.harness.java import QUICK_JVM

VERSION = "3.9.1"

# These only take waiting out of a test, and let it do with one broker.
QUICK_SETTINGS: Mapping[str, object] = {
    "plugin.discovery": "service_load",
    "refresh.topics.interval.seconds": 1,
    "offset.storage.partitions": 1,
    "status.storage.partitions": 1,
    "sync.topic.acls.enabled": False,
    "replication.factor": 1,
}


@contextmanager
def mirror_maker(folder: Path, settings: Mapping[str, object]) -> Iterator[None]:
    """It is killed when the block ends. A failure in the block shows the end of its log."""
    folder.mkdir(parents=True, exist_ok=True)
    file, log_file = folder / "mirror.properties", folder / "mirror.log"
    file.write_text("\n".join(assignments({**settings, **QUICK_SETTINGS})))
    command = ["java", *QUICK_JVM, "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]
    command += ["-cp", kafka_classpath("mirror", VERSION)]
    command += ["org.apache.kafka.connect.mirror.MirrorMaker", str(file)]
    with (
        log_file.open("wb") as log,
        subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log) as process,
    ):
        try:
            yield
        except AssertionError as failure:
            failure.add_note(log_file.read_text()[-3000:])
            raise
        finally:
            process.kill()
