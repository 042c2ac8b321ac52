"""Runs Java programs against Kafka's jars, compiling each version of the source once."""

import hashlib
import subprocess
from collections.abc import Sequence
from pathlib import Path

from integration.harness.cluster import VERSION, kafka_classpath
from integration.harness.support import cache_folder, locked, run

QUICK_JVM = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Xmx512m")


def compile_java(sources: Sequence[Path], classpath: str) -> Path:
    digest = hashlib.sha256(classpath.encode())
    for source in sources:
        digest.update(source.read_bytes())
    classes = cache_folder() / "java" / digest.hexdigest()[:20]
    with locked("javac"):
        if not classes.exists():
            partial = classes.with_suffix(".partial")
            partial.mkdir(parents=True, exist_ok=True)
            flags = [f"-J{flag}" for flag in QUICK_JVM] + ["-proc:none", "-encoding", "UTF-8"]
            run(["javac", *flags, "-cp", classpath, "-d", partial, *sources])
            partial.rename(classes)
    return classes


def java_command(
    source: Path,
    *arguments: object,
    also: Sequence[Path] = (),
    jars: str = "clients",
    version: str = VERSION,
) -> list[str]:
    """The command that runs the class in `source`, which has no package, compiled with `also`."""
    classpath = kafka_classpath(jars, version)
    classes = compile_java(sorted({source, *also}), classpath)
    options = [*QUICK_JVM, "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]
    return ["java", *options, "-cp", f"{classes}:{classpath}", source.stem, *map(str, arguments)]


def run_java(
    source: Path,
    *arguments: object,
    also: Sequence[Path] = (),
    jars: str = "clients",
    version: str = VERSION,
    stdin: str = "",
    check: bool = True,
) -> subprocess.CompletedProcess[str]:
    command = java_command(source, *arguments, also=also, jars=jars, version=version)
    return run(command, stdin=stdin, check=check)
