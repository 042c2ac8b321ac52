"""message.timestamp.difference.max.ms, which Kafka 4.0 removed."""

import pytest

from integration.guard.checks import assert_passed, assert_refused
from integration.harness import Operator, wait_until
from integration.harness.admin_requests import CLUSTER, TOPIC, Admin
from integration.harness.cluster import OLD_VERSION
from integration.harness.support import DAY, HOUR

KEY = "message.timestamp.difference.max.ms"


@pytest.mark.parametrize(
    "version", [OLD_VERSION, pytest.param("3.9.1", marks=pytest.mark.campaign)]
)
def test_older_timestamps_are_not_let_in(disposable_kafka, start_holdfast, version):
    cluster = disposable_kafka(
        version=version, settings={f"log.{KEY}": DAY, "log.retention.ms": -1}
    )
    heir = cluster.create_topic()
    holdfast = start_holdfast(cluster)
    with Admin(holdfast.bootstrap) as admin, Admin(cluster.bootstrap) as direct:
        assert_refused(admin.set(CLUSTER, f"log.{KEY}", 9 * DAY), "(1 d) to 777600000 (9 d)")
        assert_passed(admin.set(CLUSTER, f"log.{KEY}", HOUR))
        config = wait_until(
            lambda: (
                (now := direct.describe((TOPIC, heir))[TOPIC, heir])[KEY][0] == str(HOUR) and now
            )
        )
        # From 3.6 a topic inherits the limit under a newer key too, which outranks this one.
        newer = "message.timestamp.before.max.ms"
        in_effect = newer if newer in config else KEY
        assert_refused(admin.set(heir, in_effect, 9 * DAY), in_effect, "(1 h) to 777600000 (9 d)")
        if newer in config:
            assert_passed(admin.set(heir, KEY, 9 * DAY))
            assert_refused(admin.set(heir, newer, 2**63 - 1), "shrink-retention")
        assert_refused(admin.set(heir, "retention.ms", 8 * DAY, version=0), "from -1 (unlimited)")
    assert Operator(holdfast).drift(heir) == []
