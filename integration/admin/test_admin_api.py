"""The API against its description, and who may call it."""

import base64
import http.client

import pytest
from openapi_spec_validator import validate

from integration.admin.activity import MARKUP, cut_retention, wait_for_queue, work
from integration.admin.description import Description, routes_in_source
from integration.harness import run_holdfast, unique, wait_until
from integration.harness.scripted import ScriptedBroker
from integration.harness.support import DAY
from integration.ledger.changes import set_behind_back

ELSEWHERE = {"Host": "holdfast.example"}
HEALTH = {("get", "/healthz"), ("get", "/readyz")}
BUILT_IN = {("get", "/"), ("get", "/api/v1/openapi.yaml")}
WHY = {"reason": MARKUP, "operator": "ada"}


@pytest.fixture(scope="module")
def idle(module_holdfast):
    with ScriptedBroker() as broker:
        yield module_holdfast(broker.address)


def headers_of(holdfast, path, headers):
    connection = http.client.HTTPConnection("127.0.0.1", holdfast.admin_port, timeout=60)
    connection.request("GET", path, headers=headers)
    return connection.getresponse().headers


def test_the_description_is_valid_and_has_every_route(idle):
    description = Description(idle)
    validate(description.document)
    for path in "status", "queues":  # with the embedded store; the long test below has Redis
        description.get(path)
    assert not description.mismatches
    assert description.routes() == routes_in_source() | BUILT_IN


def test_beyond_loopback_every_route_but_health_needs_the_token(idle):
    password = base64.b64encode(f"ada:{idle.admin_token()}".encode()).decode()
    for method, path in (Description(idle).routes() | {("get", "/page/main.js")}) - HEALTH:
        assert idle.http(path, method.upper(), headers=ELSEWHERE)[0] == 401, path
        if method == "post":
            for headers in ({}, {"Authorization": f"Basic {password}"}):
                assert idle.http(path, "POST", headers=headers)[0] == 401, path
    assert headers_of(idle, "/", ELSEWHERE)["WWW-Authenticate"].startswith("Basic")
    assert headers_of(idle, "/metrics", ELSEWHERE)["WWW-Authenticate"] == "Bearer"


def test_instances_can_share_a_token(idle, start_holdfast, tmp_path):
    secret = tmp_path / "secret"
    secret.write_text("too-short\n")
    holdfast = start_holdfast(idle.upstream, {"admin_token_file": secret}, start=False)
    refusal = run_holdfast(*holdfast.command()[1:], check=False).stderr
    assert f"{secret} must hold one word" in refusal and "too-short" not in refusal

    secret.write_text(idle.admin_token())
    secret.chmod(0o440)
    holdfast.start()
    bearer = {"Authorization": f"Bearer {idle.admin_token()}"}
    assert holdfast.http("/metrics", headers=ELSEWHERE | bearer)[0] == 200
    assert holdfast.admin_token() == idle.admin_token()


def use_permits(api, topic):
    refusal = cut_retention(api.holdfast, topic)
    api.post("approve", 404, id="0" * 12, **WHY)
    api.post("approve", id=refusal, ttl_ms=600_000, **WHY)
    named = {"action": "add-partitions", "kind": "topic", "resource": topic, "to": "partitions=2"}
    approval = api.post("approve", **named, **WHY)
    override = api.post("override", match=topic, actions=["delete-records"], **WHY)
    assert len(api.get("permits")["approvals"]) == 2
    assert cut_retention(api.holdfast, topic) == ""
    for permit in approval, override:
        api.post("revoke", permit=permit["permit"], **WHY)


def use_ledger(api, kafka, topic):
    assert api.get("topics", match=topic, fresh="true", limit=1)["topics"]
    set_behind_back(kafka, topic, {"retention.ms": DAY // 2})
    wait_until(lambda: api.get("drift", match=topic, fresh="true")["drift"], interval=0.5)
    api.post("drift/accept", topics=[topic], **WHY)
    ledger = api.get("ledger", match=topic)["ledger"]
    assert api.post("ledger/import", ledger=ledger, **WHY)["unchanged"] == 1


def use_queues(api, kafka):
    queue = {"group": unique(MARKUP), "topic": kafka.create_topic()}
    kafka.produce(queue["topic"], [b"\xff", b"2"])
    work(api.holdfast, *queue.values(), 2, "reject")
    wait_for_queue(api.holdfast, queue["group"], dead_letters=2, workers=0)
    assert api.get("queues")["queues"] and api.get("queues/show", **queue)["partitions"]
    assert api.get("fleet")["groups"]
    assert api.post("queues/dead-letters", limit=1, **queue)["dead_letters"]
    assert api.post("queues/dead-letters", whole=True, **queue)["dead_letters"]
    assert api.post("queues/discard", limit=1, **queue)["count"] == 1
    api.post("queues/set", settings={"lease": "1m"}, **queue)
    api.get("queues/settings", **queue)
    api.post("queues/replay", offset=0, partition=0, **queue)
    assert api.post("queues/find", offset=0, **queue)["records"]
    for verb in "pause", "resume", "redrive", "purge", "delete":
        api.post(f"queues/{verb}", **queue)
    api.post("queues/delete", 404, **queue)
    queue["group"] = unique()
    work(api.holdfast, *queue.values(), 1, "accept")
    wait_for_queue(api.holdfast, queue["group"], workers=0)
    api.post("queues/eject", **queue)


def use_gate(api, topic, standby):
    group = unique()
    assert api.post("gate/check", against=standby)["is_standby"]
    assert api.post("failover", to=standby, dry_run=True)["obstacle"]
    api.post("gate/hold", **WHY)
    assert api.get("status")["gate"]["closed_unix_ms"]
    assert api.post("gate/check")["verdicts"]
    assert api.post("restore", dry_run=True, topics={topic: True})["topics"]
    api.post("gate/adopt", drop_missing=True, **WHY)
    api.post("gate/decide", group=group, decision="skip", topics=[topic], **WHY)
    api.post("gate/open", stage="consumers", **WHY)


def test_real_answers_match_the_description(
    shared_cluster, disposable_kafka, redis, start_holdfast
):
    """On a cluster of its own, since the gate's commands look at every topic and group."""
    kafka = disposable_kafka()
    topic = kafka.create_topic()
    api = Description(start_holdfast(kafka, {"store": redis.settings}))
    api.get("status")
    api.post("tokens/add", name="ada", role="viewer", **WHY)
    assert api.get("whoami")["name"] == api.get("tokens")["tokens"][0]["name"]
    api.post("tokens/revoke", name="ada")
    use_permits(api, topic)
    use_ledger(api, kafka, topic)
    use_queues(api, kafka)
    use_gate(api, topic, shared_cluster.bootstrap.split(",")[0])
    assert (
        api.get("audit", since_ms=DAY, limit=1000)["lines"] and api.get("audit/summary")["summary"]
    )
    assert not api.mismatches, "\n".join(sorted(api.mismatches))
    assert api.succeeded == routes_in_source() - HEALTH - {("get", "/metrics")}
