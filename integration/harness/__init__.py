"""What the integration tests stand on: real Kafka, a holdfast process, and ways to talk to both."""

from integration.harness.certificates import Authority, Certificate
from integration.harness.cluster import Cluster, kafka_classpath, kafka_tool, run_kafka_tool
from integration.harness.holdfast import Holdfast, holdfast_binary, run_holdfast
from integration.harness.java import java_command, run_java
from integration.harness.operator import Operator
from integration.harness.ports import PortBlock
from integration.harness.redis import Redis, SentinelRedis
from integration.harness.secure import SecureCluster
from integration.harness.support import ROOT, cache_folder, locked, run, unique, wait_until
from integration.harness.telemetry import LogLine, Metrics

__all__ = [
    "ROOT",
    "Authority",
    "Certificate",
    "Cluster",
    "Holdfast",
    "LogLine",
    "Metrics",
    "Operator",
    "PortBlock",
    "Redis",
    "SecureCluster",
    "SentinelRedis",
    "cache_folder",
    "holdfast_binary",
    "java_command",
    "kafka_classpath",
    "kafka_tool",
    "locked",
    "run",
    "run_holdfast",
    "run_java",
    "run_kafka_tool",
    "unique",
    "wait_until",
]
