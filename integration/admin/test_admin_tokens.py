"""Named tokens and their roles, two approvers, and what the audit log says of operators."""

import json
import ssl
import subprocess
import urllib.request

import pytest
import yaml
from confluent_kafka.admin import AdminClient

from integration.fleet.instances import Fleet
from integration.guard.checks import assert_passed, assert_refused
from integration.harness import ROOT, run_holdfast, unique, wait_until
from integration.harness.admin_requests import Admin
from integration.harness.certificates import Authority
from integration.harness.holdfast import holdfast_binary
from integration.harness.secure import matching
from integration.queues.queue_under_test import Queue

ROLES = ["viewer", "queues", "approver", "admin"]
WHY = ["--reason", "a test"]


def add_token(holdfast, name, role):
    return holdfast.cli("token", "add", name, "--role", role).stdout.strip()


def run_as(token, holdfast, *words, check=True):
    return run_holdfast(
        *words, "--admin", holdfast.admin, check=check, env={"HOLDFAST_TOKEN": token}
    )


def audit(holdfast, query):
    return holdfast.api(f"audit?{query}")["lines"]


@pytest.fixture
def pair(kafka, redis, start_holdfast):
    fleet = Fleet(kafka, redis, start_holdfast, policy={"approvers": 2})
    return fleet, fleet.add(), fleet.add()


def test_each_route_is_refused_to_each_role_that_lacks_it(kafka, start_holdfast):
    holdfast = start_holdfast(kafka)
    tokens = {role: add_token(holdfast, f"a-{role}", role) for role in ROLES}
    paths = yaml.safe_load((ROOT / "proxy/admin/openapi.yaml").read_text())["paths"]
    for path, methods in paths.items():
        ((method, operation),) = methods.items()
        needed = operation.get("x-role")
        assert needed or method == "get", path
        for role, token in tokens.items():
            # The unknown parameter keeps a request that is allowed from doing anything.
            headers = {"Authorization": f"Bearer {token}"}
            status, _ = holdfast.http(f"{path}?unknown=1", method.upper(), headers=headers)
            assert status == (400 if needed in (None, role) or role == "admin" else 403), (
                path,
                role,
            )
    assert holdfast.http("/api/v1/tokens")[0] == 401
    refusal = run_as(tokens["viewer"], holdfast, "queue", "pause", "g", check=False).stderr
    assert "the token a-viewer has the role viewer, and this needs queues or admin" in refusal
    denials = audit(holdfast, "verdict=command-denied&operator=a-viewer&text=queues/pause")
    assert [line["count"] for line in denials] == [2]
    holdfast.stop()
    stored = b"".join(file.read_bytes() for file in holdfast.state_dir.glob("store.db*"))
    assert b"a-viewer" in stored and not [t for t in tokens.values() if t.encode() in stored]


def test_a_token_works_and_ends_on_all_instances_at_once(kafka, redis, pair):
    _, first, second = pair
    token = add_token(first, "alice", "queues")
    assert "alice  queues" in second.cli("token", "list").stdout
    queue = Queue(kafka, first)
    with queue.worker():
        queue.wait_for(workers=1)
        run_as(token, second, "queue", "pause", queue.group, *WHY)
    (line,) = audit(first, "verdict=queue-paused")
    assert (line["operator"], line["resource"], line["reason"]) == ("alice", queue.group, "a test")
    assert line["claimed"] != "alice"
    assert "already" in first.cli("token", "add", "alice", "--role", "admin", check=False).stderr

    first.cli("token", "revoke", "alice")
    assert "revoked" in run_as(token, second, "queue", "resume", queue.group, check=False).stderr
    lines = audit(second, "verdict=token-*")
    assert [line["verdict"] for line in lines] == ["token-added", "token-revoked"]
    assert token not in json.dumps(lines) + first.log_text() + second.log_text()


def test_a_permit_needs_two_names_and_an_emergency_is_marked(kafka, pair):
    _, first, second = pair
    alice, bob = (add_token(first, name, "approver") for name in ("alice", "bob"))
    topics = [kafka.create_topic() for _ in range(3)]
    for topic in topics:
        kafka.produce(topic, [b"x"])

    def grant(token, holdfast, *words):
        return json.loads(run_as(token, holdfast, *words, *WHY, "--json").stdout)

    with Admin(first.bootstrap) as client:
        approve = ["approve", "delete-topic", "--topic", topics[0]]
        request = grant(alice, first, *approve)
        assert_refused(client.delete(topics[0]))
        for again in approve, ["approve", request["permit"]]:
            assert "a second name" in run_as(alice, second, *again, *WHY, check=False).stderr
        assert "needs a second name" in second.cli("permits").stdout
        assert grant(bob, second, "approve", request["permit"])["operator"] == "alice and bob"
        assert_passed(client.delete(topics[0]))

        override = ["override", "--actions", "delete-topic", "--match"]
        grant(bob, second, *override, topics[1])
        assert_refused(client.delete(topics[1]))
        grant(alice, first, *override, topics[1])
        assert_passed(client.delete(topics[1]))

        assert grant(alice, first, *override, topics[2], "--emergency")["emergency"]
        assert_passed(client.delete(topics[2]))
    assert first.api("permits")["requests"] == []
    assert len(audit(first, "verdict=*-granted&operator=bob")) == 2
    granted = audit(first, "verdict=override-granted")
    assert [(line["operator"], "emergency" in line) for line in granted] == [
        ("bob and alice", False),
        ("alice", True),
    ]
    assert "EMERGENCY" in first.cli("audit").stdout


@pytest.mark.parametrize("is_added_again", [False, True])
def test_the_request_of_a_revoked_token_is_no_first_name(pair, is_added_again):
    _, first, second = pair
    alice, bob = (add_token(first, name, "approver") for name in ("alice", "bob"))
    override = ["override", "--actions", "delete-topic", "--match", "x", *WHY]
    run_as(alice, first, *override)
    first.cli("token", "revoke", "alice")
    if is_added_again:
        add_token(first, "alice", "approver")
    run_as(bob, second, *override)
    permits = second.api("permits")
    assert (permits["overrides"], [one["operator"] for one in permits["requests"]]) == ([], ["bob"])


def test_a_change_of_policy_is_audited_and_a_fleet_that_differs_says_so(pair):
    fleet, first, second = pair
    changed = fleet.config(policy={"rules": [{"topics": "logs.*", "allow": ["delete-topic"]}]})
    first.reload(changed)
    (line,) = wait_until(lambda: audit(second, "verdict=policy-changed"))
    assert line["text"] == "now approvers=1; rule 1: topics='logs.*' allow=delete-topic"
    assert line["detail"] == "no longer approvers=2"
    for instance in first, second:
        wait_until(lambda one=instance: one.metric("holdfast_policy_differs") == 1)
        assert "has another policy" in instance.cli("status").stdout
    second.write_config(changed)
    second.restart()
    wait_until(lambda: first.api("status")["policy"]["warnings"] == [])
    assert len(audit(second, "verdict=policy-changed")) == 1


def test_deleted_acls_are_audited(secure_kafka, start_holdfast):
    login = secure_kafka.credentials("admin", "SASL_PLAINTEXT", "PLAIN")
    config = {"upstream": {"credentials": login}}
    holdfast = start_holdfast(secure_kafka.address("SASL_PLAINTEXT"), config)
    topic = unique()
    acls = secure_kafka.allow("alice", ["write"], topic=topic)
    client = AdminClient({"bootstrap.servers": holdfast.bootstrap, **login})
    (deleted,) = client.delete_acls([matching(acls[0])]).values()
    assert len(deleted.result()) == 1
    (line,) = audit(holdfast, f"verdict=acl-deleted&topic={topic}")
    assert line["text"] == f"allowed Write to User:alice from * on topic {topic}"
    assert line["principal"] == "admin"


def test_the_audit_log_reaches_its_topic_over_a_crash_and_follow_resumes(kafka, start_holdfast):
    topic = unique("audit")
    holdfast = start_holdfast(kafka, {"audit": {"topic": topic}})
    for number in range(6):
        add_token(holdfast, f"t{number}", "viewer")
        if number == 2:
            holdfast.restart(kill=True)
    lines = audit(holdfast, "verdict=token-added")
    assert len(lines) == 6

    def copied():
        found = {int(one.key()): json.loads(one.value()) for one in kafka.read_all(topic)}
        return all(found.get(line["seq"]) == line for line in lines)

    wait_until(lambda: kafka.partitions(topic) and copied(), "every line", interval=0.5)

    flags = ["--verdict", "token-added", "--after", lines[1]["seq"], "--limit", 2, "--json"]
    assert json.loads(holdfast.cli("audit", *flags).stdout)["lines"] == lines[2:4]
    command = [holdfast_binary(), "audit", "--follow", "--admin", holdfast.admin, *map(str, flags)]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as follow:
        assert [json.loads(follow.stdout.readline()) for _ in range(4)] == lines[2:]
        holdfast.stop()
        assert "to go on from here, add --after" in follow.stderr.read()


def test_the_admin_port_speaks_tls(kafka, start_holdfast, tmp_path):
    authority, other = Authority(tmp_path / "ca"), Authority(tmp_path / "other")
    own = authority.issue("holdfast")
    config = {"admin_tls": {"certificate": own.cert, "key": own.key}}
    holdfast = start_holdfast(kafka, config, start=False)
    holdfast.spawn()
    trust = ["--admin-tls-ca", authority.cert]
    holdfast.cli("ready", "--wait", "60s", *trust)
    assert holdfast.cli("token", "add", "alice", "--role", "viewer", *trust).stdout.startswith(
        "hf_"
    )
    assert "alice" in holdfast.cli("token", "list", "--config", holdfast.config_file).stdout
    context = ssl.create_default_context(cafile=authority.cert)
    with urllib.request.urlopen(f"https://{holdfast.admin}/metrics", context=context) as response:
        assert b"holdfast_" in response.read()
    assert "--admin-tls-ca" in holdfast.cli("status", check=False).stderr
    distrust = holdfast.cli("status", "--admin-tls-ca", other.cert, check=False)
    assert "is not trusted" in distrust.stderr

    renewed = other.issue("holdfast")
    own.cert.write_bytes(renewed.cert.read_bytes())
    own.key.write_bytes(renewed.key.read_bytes())
    holdfast.reload()
    holdfast.cli("status", "--admin-tls-ca", other.cert)
