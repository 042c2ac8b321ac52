"""Starts a cluster that test runs share: python -m integration.harness KIND FOLDER.

KIND is `plain` (three brokers), `single` (one), or `secure` (one with TLS, SASL and ACLs).
"""

import sys
from pathlib import Path

from integration.harness import Cluster, PortBlock, SecureCluster
from integration.harness.cluster import DELETED_TOPICS

kind, folder = sys.argv[1], Path(sys.argv[2]).resolve()
# The claim ends with this process. Kafka holds some of the ports by then, which keeps the block.
with PortBlock() as ports:
    if kind == "secure":
        cluster: Cluster = SecureCluster.start_secured(folder, ports[0])
    else:
        cluster = Cluster.start(folder, ports[0], brokers={"plain": 3, "single": 1}[kind])
        # Only a topic with `delete` lets forget_deleted_topics remove records.
        cluster.create_topic(DELETED_TOPICS, config={"cleanup.policy": "compact,delete"})
    cluster.wait_for_coordinators()
    print(cluster.bootstrap)
    cluster.close()
