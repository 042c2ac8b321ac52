"""Metrics and logs; and that the manual, the alerts and the dashboard name only what exists."""

import contextlib
import json
import re

import pytest
import yaml
from confluent_kafka import Consumer, TopicPartition

from integration.admin.activity import MARKUP, api, call, cut_retention, wait_for_queue, work
from integration.harness import ROOT, Redis, raw, run, unique, wait_until

MANUAL = (ROOT / "docs" / "monitoring.md").read_text()
ALERTS = ROOT / "conf" / "prometheus" / "alerts.yaml"
DASHBOARD = json.loads((ROOT / "conf" / "grafana" / "holdfast.json").read_text())
SOURCE = "".join(
    path.read_text() for top in ("base", "shadow", "proxy") for path in (ROOT / top).rglob("*.c")
)
NAME = r"(?:holdfast|process)_[a-z_]+"
PASSWORD = "correct-horse"
PAYLOAD = b"card-4111111111111111"


def first_cells(section):
    """What is in backticks in the first column of a section's tables."""
    text = MANUAL.split(f"\n## {section}\n")[1].split("\n## ")[0]
    return re.findall(r"`([^`]+)`", " ".join(re.findall(r"^\| (.*?) \|", text, re.MULTILINE)))


LABELS = {
    name: set(rest) for name, *rest in (re.findall(r"\w+", c) for c in first_cells("Metrics"))
}
LIMITS = set(first_cells("Limits")) - {"limit"}
RULES = [rule for group in yaml.safe_load(ALERTS.read_text())["groups"] for rule in group["rules"]]
TARGETS = [target for panel in DASHBOARD["panels"] for target in panel.get("targets", [])]


def family_of(sample):
    return re.sub(r"(?<=_duration_seconds)_(bucket|sum|count)$", "", sample)


@pytest.fixture(scope="module")
def group():
    return unique(f"größe \\\n{MARKUP}")


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """Redis, so that the fleet's metrics are there too."""
    with Redis(tmp_path_factory.mktemp("redis"), password=PASSWORD) as redis:
        yield redis.start().settings


@pytest.fixture(scope="module")
def busy(kafka, store, module_holdfast, group):
    """It has forced a write, refused a change and dead-lettered a record, and logs all as JSON."""
    holdfast = module_holdfast(kafka, {"store": store, "log": {"format": "json", "level": "debug"}})
    topic = kafka.create_topic()
    with raw.connect_to_leader(holdfast.bootstrap, topic) as connection:
        assert connection.produce(topic, [PAYLOAD], acks=1).error == 0
    assert cut_retention(holdfast, topic, f"{MARKUP}\n")
    work(holdfast, group, topic, 1, "reject")
    wait_for_queue(holdfast, group, dead_letters=1, workers=0)
    assert PAYLOAD.decode() in str(api(holdfast, "queues/dead-letters", {"group": group}))
    return holdfast


def test_promtool_accepts_the_metrics(busy):
    run(["promtool", "check", "metrics"], stdin=busy.metrics().text)


def test_the_manual_lists_the_metrics_that_exist(busy):
    assert LABELS.keys() == set(re.findall(f'"({NAME})"', SOURCE))
    scrape = busy.metrics()
    for sample, labels, _ in scrape.samples:
        assert labels.keys() - {"le"} == LABELS[family_of(sample)], sample
    for name, kind in re.findall(r"^# TYPE (\S+) (\S+)", scrape.text, re.MULTILINE):
        promised = {"_total": "counter", "_duration_seconds": "histogram", "": "gauge"}
        assert kind == next(kind for end, kind in promised.items() if name.endswith(end)), name

    shown = {labels["limit"] for _, labels, _ in scrape.samples if "limit" in labels}
    assert shown | set(re.findall(r'metrics_limit\([^;"]*"([^"]+)"', SOURCE)) <= LIMITS
    assert all(f'"{limit}"' in SOURCE for limit in LIMITS)


def test_no_page_or_manifest_names_a_metric_that_does_not_exist():
    files = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("conf/**/*.yaml")]
    for path in files:
        named = re.findall(r"\bholdfast_[a-z_]*[a-z]\b", path.read_text())
        assert {family_of(name) for name in named} <= LABELS.keys(), path


def test_metrics_count_what_happened(busy, group):
    scrape = busy.metrics()
    assert scrape.value("holdfast_guard_writes_total", verdict="forced") == 1
    assert scrape.value("holdfast_request_duration_seconds_count", api="Produce") == 1
    assert 0 < scrape.value("holdfast_request_duration_seconds_sum", api="Produce") < 300
    label = group.replace("\n", r"\x0a")
    assert scrape.value("holdfast_queue_dead_letters", group=label) == 1
    assert 3 < scrape.value("process_open_fds") < scrape.value("process_max_fds")
    assert scrape.value("process_resident_memory_bytes") > 2**20
    traffic = api(busy, "status")["traffic"]
    assert traffic["forced_writes"] == traffic["refused_changes"] == 1
    assert min(traffic[name] for name in ("requests", "bytes_to_brokers", "bytes_to_clients")) > 0


def test_a_deleted_queue_leaves_the_metrics(kafka, busy):
    group, topic = unique(), kafka.create_topic()
    kafka.produce(topic, [b"x"])
    work(busy, group, topic, 1, "accept")
    series = f'{{group="{group}",topic='
    wait_until(lambda: series in busy.metrics().text)
    wait_until(lambda: call(busy, "queues/delete", {"group": group})[0] == 200)
    wait_until(lambda: series not in busy.metrics().text)


def test_a_configured_queue_shows_its_backlog_before_any_worker(kafka, start_holdfast):
    """And that must not begin it: it starts where the plain group has got to by then."""
    group, topic = unique(), kafka.create_topic(partitions=2)
    kafka.produce(topic, [b"%d" % number for number in range(5)], partition=0)
    kafka.produce(topic, [b"5"], partition=1)
    holdfast = start_holdfast(kafka, {"queues": [{"group": group, "topic": topic}]})

    def wait_for_backlog(count):
        labels = f'{{group="{group}",topic="{topic}"}}'
        ready, held = (f"holdfast_queue_{name}_records{labels}" for name in ("ready", "in_flight"))
        wait_until(
            lambda: {f"{ready} {count}", f"{held} 0"} <= set(page().split("\n")), interval=0.3
        )

    def page():
        return holdfast.metrics().text

    wait_for_backlog(6)
    with contextlib.closing(Consumer({**kafka.client_config(), "group.id": group})) as plain:
        plain.commit(offsets=[TopicPartition(topic, 0, 3)], asynchronous=False)
    wait_for_backlog(3)
    assert api(holdfast, "queues")["queues"] == []
    assert sorted(work(holdfast, group, topic, 3, "accept")) == [b"3", b"4", b"5"]
    wait_for_backlog(0)


def test_logs_are_json_with_a_line_for_a_decision_and_no_secrets(busy):
    wrong = busy.admin_token()[:-1]
    assert (
        busy.http("/api/v1/revoke", "POST", headers={"Authorization": f"Bearer {wrong}"})[0] == 401
    )
    text = busy.log_text()
    lines = [json.loads(line) for line in text.split("\n")[:-1]]
    assert all(list(line)[:3] == ["time", "level", "msg"] for line in lines)
    (refusal,) = (line for line in lines if line.get("verdict") == "refused")
    assert refusal["client_id"] == f"{MARKUP}\n"
    told = text + busy.metrics().text + str(api(busy, "status"))
    assert [secret for secret in (wrong, PASSWORD, PAYLOAD.decode()) if secret in told] == []


def test_no_log_line_names_a_field_twice():
    """JSON readers would keep only one of the two."""
    calls = re.findall(r"\blog_(?:debug|info|warn|error|at)\((.*?)\);", SOURCE, re.DOTALL)
    assert len(calls) > 50
    for text in calls:
        names = ["time", "level", "msg", "suppressed", *re.findall(r'log_\w+\("(\w+)"', text)]
        assert len(names) == len(set(names)), text


def test_a_flood_is_thinned_and_counted(start_holdfast, ports):
    holdfast = start_holdfast(f"127.0.0.1:{ports[0]}", ready=False)
    sent = 0
    while holdfast.metric("holdfast_log_suppressed_lines_total") == 0 and sent < 20_000:
        sent += sum(holdfast.http("/", "POST")[0] == 401 for _ in range(50))
    written = len(holdfast.logs("refused an admin request"))
    assert holdfast.metric("holdfast_admin_denied_requests_total") == sent > written >= 100
    assert holdfast.metric("holdfast_log_suppressed_lines_total") == sent - written


def test_alerts_and_panels_ask_for_what_holdfast_exports(busy):
    """Each metric, each label and each value that a label is compared with."""
    samples = busy.metrics().samples
    queries = [(rule["expr"], str(rule["annotations"])) for rule in RULES]
    queries += [(target["expr"], target["legendFormat"]) for target in TARGETS]
    for expression, caption in queries:
        known = {"job", "instance", "le"}
        for name, matchers in re.findall(rf"({NAME})(?:\{{(.*?)\}})?", expression):
            known |= LABELS[family_of(name)]
            for label, values in re.findall(r'(\w+)=~?"([^$"]+)"', matchers):
                exported = {labels.get(label) for sample, labels, _ in samples if sample == name}
                assert set(values.split("|")) <= exported, expression
        used = re.findall(r"\w+", " ".join(re.findall(r"\b(?:by|on) \((.*?)\)", expression)))
        used += re.findall(r'(\w+)=~?"', expression)
        used += re.findall(r"(?:\$labels\.|\{\{)(\w+)", caption)
        assert set(used) <= known, expression


def test_the_dashboards_queries_are_promql(tmp_path):
    expressions = [re.sub(r"\$__\w+", "5m", target["expr"]) for target in TARGETS]
    rules = [{"record": f"panel_{n}", "expr": text} for n, text in enumerate(expressions)]
    path = tmp_path / "panels.yaml"
    path.write_text(yaml.safe_dump({"groups": [{"name": "panels", "rules": rules}]}))
    assert f"{len(TARGETS)} rules found" in run(["promtool", "check", "rules", path]).stdout
