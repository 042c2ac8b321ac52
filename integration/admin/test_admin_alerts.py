"""The alerts, under promtool: a healthy instance raises none, and each trouble only its own."""

import re

import yaml

from integration.harness import ROOT, run

ALERTS = ROOT / "conf" / "prometheus" / "alerts.yaml"
MINUTES = 90
QUEUE = '{group="mailers",topic="emails"}'
COMMITS = "holdfast_store_commit_duration_seconds_bucket"

# A number stands all the time. "A+B" starts at A, and rises by B a minute.
HEALTHY = {
    "up": 1,
    "holdfast_build_info": 1,
    "holdfast_ready": 1,
    "holdfast_cluster_connected": 1,
    'holdfast_login_provider_up{login="own"}': 1,
    "holdfast_brokers_without_port": 0,
    "holdfast_unheard_failures_total": 7,
    'holdfast_limit_hits_total{limit="limits.memory"}': 7,
    "holdfast_connections": 500,
    "holdfast_connections_limit": 1000,
    "process_open_fds": 1100,
    "process_max_fds": 4096,
    "holdfast_gate_stage": 3,
    "holdfast_gate_held_topics": 0,
    "holdfast_cluster_id_changed": 0,
    'holdfast_topics{protection="sound"}': 40,
    "holdfast_drifted_topics": 0,
    "holdfast_ledger_fresh_timestamp_seconds": "0+60",
    'holdfast_guard_findings_total{action="add-partitions",verdict="audited"}': "0+1",
    'holdfast_guard_writes_total{verdict="forced"}': "0+100",
    'holdfast_permits{kind="approval"}': 1,
    "holdfast_store_up": 1,
    "holdfast_ledger_up": 1,
    "holdfast_store_durable": 1,
    COMMITS + '{le="0.01"}': "0+100",
    COMMITS + '{le="1"}': "0+100",
    COMMITS + '{le="+Inf"}': "0+100",
    "holdfast_fleet_unowned_groups": 0,
    "holdfast_fleet_lease_lapses_total": "0x85 1x5",
    "holdfast_fleet_peer_failures_total": 7,
    "holdfast_consumer_at_risk_records" + QUEUE: 0,
    "holdfast_consumer_overtaken_records" + QUEUE: 0,
    "holdfast_consumer_resets_total": 7,
    "holdfast_consumer_check_incomplete": 0,
    "holdfast_queue_up" + QUEUE: 1,
    "holdfast_queue_paused" + QUEUE: 0,
    "holdfast_queue_warnings" + QUEUE: 0,
    "holdfast_queue_ready_records" + QUEUE: 50,
    "holdfast_queue_at_risk_records" + QUEUE: 0,
    "holdfast_queue_accepted_total" + QUEUE: "0+100",
    "holdfast_queue_gone_total" + QUEUE: 7,
    "holdfast_queue_dead_lettered_total" + QUEUE: 7,
}

CASES = [
    (None, {}),
    (None, {"up": 0, "holdfast_build_info": None, "process_open_fds": 4000}),  # another program
    (None, {"holdfast_queue_accepted_total" + QUEUE: 7, "holdfast_queue_paused" + QUEUE: 1}),
    (None, {"holdfast_queue_accepted_total" + QUEUE: 7, "holdfast_queue_ready_records" + QUEUE: 0}),
    ("Down", {"up": "1x9 0x80", "holdfast_build_info": "1x9 stale"}),
    ("NotReady", {"holdfast_ready": 0}),
    ("ClusterOutOfSight", {"holdfast_cluster_connected": 0}),
    ("LoginProviderDown", {'holdfast_login_provider_up{login="own"}': 0}),
    ("BrokerWithoutPort", {"holdfast_brokers_without_port": 1}),
    ("WritesLost", {"holdfast_unheard_failures_total": "0x85 1x5"}),
    ("LimitHit", {'holdfast_limit_hits_total{limit="limits.memory"}': "0+1"}),
    ("ConnectionsNearLimit", {"holdfast_connections": 950}),
    ("ConnectionsNearLimit", {"process_open_fds": 4000}),
    ("GateClosed", {"holdfast_gate_stage": 2}),
    ("TopicHeld", {"holdfast_gate_held_topics": 1}),
    ("ClusterReplaced", {"holdfast_cluster_id_changed": 1}),
    ("TopicsAtRisk", {'holdfast_topics{protection="at-risk"}': 1}),
    ("TopicsWeak", {'holdfast_topics{protection="below-floor"}': 1}),
    ("Drift", {"holdfast_drifted_topics": 1}),
    ("PoliciesDiffer", {"holdfast_policy_differs": 1}),
    ("AuditTopicFailing", {"holdfast_audit_topic_failing": 1}),
    ("LedgerStale", {"holdfast_ledger_fresh_timestamp_seconds": 60}),
    ("ChangeRefused", {'holdfast_guard_findings_total{verdict="refused"}': "0x85 1x5"}),
    ("WritesRefused", {'holdfast_guard_writes_total{verdict="refused"}': "0+1"}),
    ("OverrideInForce", {'holdfast_permits{kind="override"}': 1}),
    ("StoreDown", {"holdfast_store_up": 0}),
    ("StoreDown", {"holdfast_ledger_up": 0}),
    ("StoreNotDurable", {"holdfast_store_durable": 0}),
    ("StoreSlow", {COMMITS + '{le="0.01"}': "0+10"}),
    ("GroupsUnowned", {"holdfast_fleet_unowned_groups": 1}),
    ("LeaseLapsing", {"holdfast_fleet_lease_lapses_total": "0+1"}),
    ("PeersUnreachable", {"holdfast_fleet_peer_failures_total": "0+1"}),
    ("ConsumerRecordsAtRisk", {"holdfast_consumer_at_risk_records" + QUEUE: 9}),
    ("ConsumerOvertaken", {"holdfast_consumer_overtaken_records" + QUEUE: 9}),
    ("ConsumerRecordsSkipped", {"holdfast_consumer_resets_total": "0x85 1x5"}),
    ("ConsumersUnchecked", {"holdfast_consumer_check_incomplete": 1}),
    ("QueueDown", {"holdfast_queue_up" + QUEUE: 0, "holdfast_queue_warnings" + QUEUE: 1}),
    ("QueueRecordsAtRisk", {"holdfast_queue_at_risk_records" + QUEUE: 9}),
    ("QueueRecordsGone", {"holdfast_queue_gone_total" + QUEUE: "7x85 8x5"}),
    ("QueueFailing", {"holdfast_queue_probing" + QUEUE: 1, "holdfast_queue_warnings" + QUEUE: 1}),
    ("QueueStalled", {"holdfast_queue_accepted_total" + QUEUE: 7}),
    ("QueueDeadLetters", {"holdfast_queue_dead_lettered_total" + QUEUE: "7x85 8x5"}),
    ("QueueWarning", {"holdfast_queue_warnings" + QUEUE: 1}),
]


def series(name, values):
    metric, _, labels = name.partition("{")
    text = str(values)
    return {
        "series": f'{metric}{{job="kafka-proxy",instance="a:17091",{labels or "}"}',
        "values": text if "x" in text else f"{text}x{MINUTES}",
    }


def scenario(alert, trouble):
    firing = [{"labels": f'{{alertname="Holdfast{alert}"}}', "value": 1}] if alert else []
    question = 'count by (alertname) (ALERTS{alertstate="firing"})'
    given = (HEALTHY | trouble).items()
    return {
        "name": f"{alert} on {trouble}",
        "interval": "1m",
        "input_series": [series(name, values) for name, values in given if values is not None],
        "promql_expr_test": [{"expr": question, "eval_time": f"{MINUTES}m", "exp_samples": firing}],
    }


def test_the_alerts_are_valid_and_each_has_a_case():
    run(["promtool", "check", "rules", "--lint-fatal", ALERTS])
    names = set(re.findall(r"alert: Holdfast(\w+)", ALERTS.read_text()))
    assert names == {alert for alert, _ in CASES if alert}


def test_each_trouble_raises_its_alert_and_no_other(tmp_path):
    path = tmp_path / "cases.yaml"
    tests = [scenario(*case) for case in CASES]
    suite = {"rule_files": [str(ALERTS)], "evaluation_interval": "5m", "tests": tests}
    path.write_text(yaml.safe_dump(suite))
    run(["promtool", "test", "rules", path])
