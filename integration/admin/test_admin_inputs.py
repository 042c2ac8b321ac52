"""No route ignores a query parameter or a member. The cases come from openapi.yaml."""

import json
from urllib.parse import urlencode

import pytest
import yaml

from integration.admin.activity import api, call, wait_for_queue, work
from integration.harness import ROOT, unique

DOCUMENT = yaml.safe_load((ROOT / "proxy" / "admin" / "openapi.yaml").read_text())
SAMPLES = {"string": "x", "integer": 1, "boolean": True, "array": ["x"], "object": {}}


def resolved(node):
    if "$ref" not in node:
        return node
    kind, name = node["$ref"].split("/")[-2:]
    return DOCUMENT["components"][kind][name]


def parameters_of(operation):
    return {one["name"]: one["schema"] for one in map(resolved, operation.get("parameters", []))}


def members_of(operation):
    if "requestBody" not in operation:
        return {}
    body = resolved(operation["requestBody"]["content"]["application/json"]["schema"])
    return {name: resolved(schema) for name, schema in body["properties"].items()}


def type_of(schema):
    return schema.get("type", "string")


def too_small(schema):
    return [schema["minimum"] - 1] if "minimum" in schema else [""] * ("minLength" in schema)


OPERATIONS = [
    (method.upper(), path, operation)
    for path, item in DOCUMENT["paths"].items()
    for method, operation in item.items()
]
EVERY_INPUT = {"misspelt": "x"} | {
    name: SAMPLES[type_of(schema)]
    for _, _, operation in OPERATIONS
    for name, schema in (parameters_of(operation) | members_of(operation)).items()
}


@pytest.fixture(scope="module")
def served(kafka, module_holdfast):
    return module_holdfast(kafka)


def assert_refused(holdfast, method, path, name, query=(), body=None):
    headers = {"Authorization": f"Bearer {holdfast.admin_token()}"}
    target = f"{path}?{urlencode(query)}" if query else path
    status, text = holdfast.http(target, method, body and json.dumps(body), headers)
    assert status == 400 and f'"{name}"' in json.loads(text)["error"], (target, body, text[:300])


def test_what_only_other_routes_take_is_refused(served):
    for method, path, operation in OPERATIONS:
        for name in EVERY_INPUT.keys() - parameters_of(operation).keys():
            assert_refused(served, method, path, name, query={name: 1})
        for name in EVERY_INPUT.keys() - members_of(operation).keys():
            assert_refused(served, method, path, name, body={name: EVERY_INPUT[name]})


def test_a_parameter_that_cannot_be_honoured_is_refused(served):
    wrong = {"integer": ["", "1.5", "1h", "9" * 20], "boolean": ["", "1", "yes", "True"]}
    for method, path, operation in OPERATIONS:
        for name, schema in parameters_of(operation).items():
            for value in wrong.get(type_of(schema), []) + too_small(schema):
                assert_refused(served, method, path, name, query={name: value})
            right = str(SAMPLES[type_of(schema)]).lower()
            assert_refused(served, method, path, name, query=[(name, right)] * 2)


def test_a_member_that_cannot_be_honoured_is_refused(served):
    for method, path, operation in OPERATIONS:
        for name, schema in members_of(operation).items():
            others = [value for kind, value in SAMPLES.items() if kind != type_of(schema)]
            for value in [*others, None, 1.5, [1], *too_small(schema)]:
                assert_refused(served, method, path, name, body={name: value})


@pytest.mark.parametrize(
    ("path", "body", "name"),
    [
        ("approve", {"id": "0" * 12, "to": "retention.ms=1", "reason": "r"}, "to"),
        ("approve", {"id": "0" * 12, "resource": "other", "reason": "r"}, "resource"),
        ("drift/accept", {"all": True, "topics": ["one"], "reason": "r"}, "topics"),
        ("queues/replay", {"group": "g", "offset": 1, "time_ms": 1}, "time_ms"),
        ("ledger/import", {"ledger": {"format": 1, "topics": [], "prune": True}}, "prune"),
    ],
)
def test_a_member_that_another_would_override_is_refused(served, path, body, name):
    assert_refused(served, "POST", f"/api/v1/{path}", name, body=body)


def test_a_redrive_with_a_mistaken_limit_redrives_nothing(kafka, served):
    queue = {"group": unique("g"), "topic": kafka.create_topic()}
    kafka.produce(queue["topic"], [b"1", b"2"])
    work(served, *queue.values(), 2, "reject")
    wait_for_queue(served, queue["group"], dead_letters=2)
    for mistake in {"limt": 1}, {"limit": 0}, {"limit": "1"}:
        assert call(served, "queues/redrive", queue | mistake)[0] == 400
    assert api(served, "queues/redrive", queue)["count"] == 2
