"""Approvals, overrides and the audit log."""

import json
import re
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from integration.harness import Operator, holdfast_binary, raw, run_holdfast, unique, wait_until
from integration.harness.errors import POLICY_VIOLATION
from integration.harness.holdfast import environment
from integration.harness.operator import refusal_id
from integration.harness.support import DAY
from integration.ledger.changes import (
    admin_of,
    retention_request,
    set_behind_back,
    set_config,
    set_retention,
)

HOSTILE = "x'); DROP TABLE entries; --\n2030-01-01 approved \x1b[2J\u202e $(id) %s%n \"\\"


@pytest.fixture
def topic(kafka):
    return kafka.create_topic(config={"retention.ms": 14 * DAY})


def test_an_approval_covers_one_change_once_and_survives_a_kill(kafka, start_holdfast, topic):
    holdfast = start_holdfast(kafka)
    operator = Operator(holdfast)
    refused = refusal_id(set_config(admin_of(holdfast), topic, {"retention.ms": 7 * DAY}))
    holdfast.restart(kill=True)
    assert f"holdfast approve {refused} " in operator.run("audit", "--verdict", "refused").stdout
    approved = operator.run("approve", refused, "--reason", "agreed").stdout
    assert f"topic {topic}: retention.ms would go from" in approved
    holdfast.restart(kill=True)

    admin = admin_of(holdfast)
    assert "POLICY_VIOLATION" in set_config(admin, topic, {"retention.ms": 1})
    assert set_config(admin, topic, {"retention.ms": 7 * DAY}) == ""
    holdfast.restart(kill=True)

    set_behind_back(kafka, topic, {"retention.ms": 14 * DAY})
    assert refusal_id(set_config(admin_of(holdfast), topic, {"retention.ms": 7 * DAY})) == refused
    lines = operator.json("audit", "--topic", topic)["lines"]
    assert [line["verdict"] for line in lines] == [
        "refused",
        "approval-granted",
        "refused",
        "approval-spent",
        "approved",
        "refused",
    ]
    expected = {
        "old": str(14 * DAY),
        "new": str(7 * DAY),
        "reason": "agreed",
        "result": "done",
        "client": "rdkafka",
        "address": "127.0.0.1",
    }
    assert {key: lines[4][key] for key in expected} == expected


def test_an_approval_that_could_never_be_used_is_not_granted(operator, topic):
    words = ["approve", "shrink-retention", "--topic", topic, "--to", "retention=1d"]
    result = operator.run(*words, "--reason", "r", check=False)
    assert result.returncode == 1 and 'nothing named "retention"' in result.stderr
    assert topic not in operator.run("permits").stdout


def test_an_approval_comes_back_when_the_broker_refuses_the_change(operator, admin, topic):
    permit = operator.json(
        "approve", "shrink-retention", "--topic", topic, "--to", "retention.ms=1d", "--reason", "r"
    )["permit"]
    assert "INVALID_CONFIG" in set_config(admin, topic, {"retention.ms": DAY, "no.such.key": 1})
    assert permit in operator.run("permits").stdout
    assert "POLICY_VIOLATION" in set_config(admin, topic, {"retention.ms": 2 * DAY})
    assert set_config(admin, topic, {"retention.ms": DAY}) == ""
    assert permit not in operator.run("permits").stdout


def test_of_many_clients_at_once_one_spends_the_approval(operator, topic):
    operator.run("approve", "shrink-retention", "--topic", topic, "--reason", "r")

    def cut(days):
        with raw.Connection(operator.holdfast.bootstrap) as connection:
            return set_retention(connection, topic, days * DAY)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(cut, range(7, 1, -1)))
    assert sum(line["count"] for line in operator.audit(f"verdict=approved&topic={topic}")) == 1
    assert cut(1) == POLICY_VIOLATION


def test_permits_end_with_their_time_or_when_revoked(operator, admin, topic):
    approve = ("approve", "shrink-retention", "--topic", topic, "--reason", "r")
    override = ("override", "--match", topic, "--actions", "shrink-retention", "--reason", "r")
    for grant in (approve, override):
        operator.run(*grant, "--ttl", "1ms")
        operator.run("revoke", operator.json(*grant)["permit"])
    assert "POLICY_VIOLATION" in set_config(admin, topic, {"retention.ms": DAY})

    permit = operator.json(*override)["permit"]
    assert set_config(admin, topic, {"retention.ms": 2 * DAY}) == ""
    assert set_config(admin, topic, {"retention.ms": DAY}) == ""
    assert "POLICY_VIOLATION" in set_config(
        admin, topic, {"retention.bytes": 1, "unclean.leader.election.enable": "true"}
    )
    assert operator.holdfast.metric("holdfast_permits", kind="override") == 1
    operator.run("revoke", permit)
    assert operator.drift(topic) == []


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("approve 0123456789ab --reason r", "no refusal with the id"),
        ("approve shrink --topic t --reason r", "shrink-retention"),
        ("approve delete-topic --reason r", "give one of --topic"),
        ("approve delete-topic --topic t* --reason r", "an approval is for one topic"),
        ("approve delete-topic --topic t --reason r --ttl 8d", "to 7d"),
        ("override --match * --actions delete-topic,nap --reason r", '"nap" is not an action'),
        ("revoke nothing", "there is no approval or override"),
        ("audit --limit 10001", "from 0 to 10000"),
    ],
)
def test_a_mistaken_command_names_its_cause(operator, words, cause):
    result = operator.run(*words.split(), check=False)
    assert result.returncode != 0 and cause in result.stderr


def test_nothing_is_granted_without_the_token(operator, tmp_path):
    body = json.dumps({"match": "*", "actions": ["delete-topic"], "reason": "r"})
    for path in ("approve", "override", "revoke", "drift/accept", "ledger/import"):
        assert operator.holdfast.http(f"/api/v1/{path}", "POST", body)[0] == 401
    result = run_holdfast(
        "override",
        "--match",
        "*",
        "--actions",
        "delete-topic",
        "--reason",
        "r",
        "--admin",
        operator.holdfast.admin,
        "--state-dir",
        tmp_path,
        check=False,
    )
    assert result.returncode != 0
    assert operator.get("permits")["overrides"] == []


def test_floods_become_counts_that_outlive_a_restart(kafka, start_holdfast, topic):
    holdfast = start_holdfast(kafka)
    operator = Operator(holdfast)
    with raw.connect_to_leader(holdfast.bootstrap, topic) as connection:
        assert {set_retention(connection, topic, 1) for _ in range(30)} == {POLICY_VIOLATION}
        for _ in range(200):
            assert connection.produce(topic, [b"x"], acks=1).error == 0
    holdfast.restart()

    [refusal] = operator.audit(f"topic={topic}")
    assert refusal["count"] == 30 and refusal["last_time"] > refusal["time"]
    assert [line["count"] for line in operator.audit("verdict=acks-forced")] == [200]
    rows = [line.split() for line in operator.run("audit", "--summary").stdout.splitlines()]
    assert [(row[1], row[3], row[5]) for row in rows[1:]] == [
        ("acks-forced", "200", "raw"),
        ("refused", "30", "raw"),
    ]


def test_the_summary_shows_by_principal_what_observe_mode_would_do(secure_kafka, start_holdfast):
    topic = secure_kafka.create_topic()
    credentials = secure_kafka.credentials("holdfast", "SASL_PLAINTEXT")
    config = {"upstream": {"credentials": credentials}, "policy": {"mode": "observe"}}
    holdfast = start_holdfast(secure_kafka.address("SASL_PLAINTEXT"), config)
    with raw.Connection(holdfast.broker_address(1), client_id="cleanup") as connection:
        assert connection.log_in("admin", secure_kafka.password("admin")) == 0
        assert set_retention(connection, topic, DAY) == 0
        assert connection.produce(topic, [b"x"], acks=1).error == 0

    operator = Operator(holdfast)
    summary = operator.json("audit", "--summary", "--principal", "*admin", "--since", "1h")[
        "summary"
    ]
    assert [
        (row["verdict"], row["count"], row["clients"], row["resources"]) for row in summary
    ] == [
        ("would-force-acks", 1, ["cleanup"], []),
        ("would-refuse", 1, ["cleanup"], [topic]),
    ]
    assert operator.json("audit", "--principal", "nobody")["lines"] == []
    assert operator.drift(topic) == []


def test_follow_prints_each_new_line_once(operator, admin, topic, tmp_path):
    set_config(admin, topic, {"retention.ms": 1})
    output = tmp_path / "followed"
    command = [holdfast_binary(), "audit", "--follow", "--json", "--topic", topic, *operator.flags]
    with (
        output.open("w") as file,
        subprocess.Popen(command, stdout=file, env=environment({})) as process,
    ):
        try:
            for value in (2, 3, 4):
                wait_until(lambda seen=value - 1: output.read_text().count("\n") >= seen)
                set_config(admin, topic, {"retention.ms": value})
            wait_until(lambda: output.read_text().count("\n") >= 4)
        finally:
            process.terminate()
    assert [json.loads(line)["new"] for line in output.read_text().splitlines()] == [
        "1",
        "2",
        "3",
        "4",
    ]


def test_hostile_names_and_reasons_stay_text(operator, topic):
    client = HOSTILE.encode() + b"\xff\xfe"
    request = retention_request(topic, 1)
    plain = request.frame(client_id="x" * len(client))
    with raw.Connection(operator.holdfast.bootstrap) as connection:
        connection.send_bytes(plain.replace(b"x" * len(client), client))
        assert struct.unpack_from(">h", connection.read_frame(), 12) == (POLICY_VIOLATION,)
    group = unique() + HOSTILE
    permit = operator.json("approve", "reset-offsets", "--group", group, "--reason", HOSTILE)[
        "permit"
    ]

    assert operator.audit(f"topic={topic}")[0]["client"] == HOSTILE + "\ufffd\ufffd"
    [granted] = operator.audit(f"id={permit}")
    assert (granted["resource"], granted["reason"]) == (group, HOSTILE)
    for words in (["audit", "--topic", topic], ["audit", "--summary"], ["permits"]):
        shown = operator.run(*words).stdout
        assert "DROP TABLE" in shown
        assert "\x1b" not in shown and "\u202e" not in shown and "\n2030" not in shown
    assert re.search(r" \| client \$?'x", operator.run("audit", "--topic", topic).stdout)
    log = operator.holdfast.log_text()
    assert "\x1b" not in log and "\n2030" not in log
