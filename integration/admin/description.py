"""Calls of the admin API that are checked, both ways, against the description that it serves."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlencode

import yaml
from jsonschema import Draft202012Validator

from integration.admin.activity import call
from integration.harness import ROOT, Holdfast

ROUTE = re.compile(r'\{ADMIN_(GET|POST),\s+(API )?"([^"]+)"')


def routes_in_source() -> set[tuple[str, str]]:
    sources = (path.read_text() for path in (ROOT / "proxy").rglob("*.c"))
    return {
        (method.lower(), f"/api/v1/{path}" if is_api else path)
        for text in sources
        for method, is_api, path in ROUTE.findall(text)
    }


def closed(node: Any) -> Any:
    """Users must expect new members. Here one that is not described is a failure."""
    if isinstance(node, list):
        return [closed(item) for item in node]
    if not isinstance(node, dict):
        return node
    copy = {key: closed(value) for key, value in node.items()}
    return {"additionalProperties": False, **copy} if "properties" in node else copy


class Description:
    def __init__(self, holdfast: Holdfast) -> None:
        self.holdfast = holdfast
        self.document = yaml.safe_load(holdfast.http("/api/v1/openapi.yaml")[1])
        self._closed = closed(self.document)
        self.succeeded: set[tuple[str, str]] = set()
        self.mismatches: set[str] = set()

    def routes(self) -> set[tuple[str, str]]:
        return {(method, path) for path, item in self.document["paths"].items() for method in item}

    def _follow(self, node: Any) -> Any:
        if "$ref" not in node:
            return node
        kind, name = node["$ref"].split("/")[-2:]
        return self._closed["components"][kind][name]

    def _check(self, value: object, holder: Any) -> None:
        schema = self._follow(holder)["content"]["application/json"]["schema"]
        validator = Draft202012Validator({**schema, "components": self._closed["components"]})
        for error in validator.iter_errors(value):
            place = re.sub(r"\[\d+\]", "[]", error.json_path)
            self.mismatches.add(f"{schema['$ref']} at {place}: {error.message}")

    def _call(self, method: str, path: str, fields: Mapping[str, Any], expected: int) -> Any:
        route = method, f"/api/v1/{path}"
        operation = self._closed["paths"][route[1]][method]
        if method == "post":
            self._check(fields, operation["requestBody"])
            status, answer = call(self.holdfast, path, fields)
        else:
            known = {self._follow(one)["name"] for one in operation.get("parameters", [])}
            assert fields.keys() <= known
            status, answer = call(self.holdfast, f"{path}?{urlencode(fields)}")
        assert status == expected, answer
        self._check(answer, operation["responses"]["200" if status == 200 else "default"])
        if status == 200:
            self.succeeded.add(route)
        return answer

    def get(self, path: str, expected: int = 200, /, **query: object) -> Any:
        return self._call("get", path, query, expected)

    def post(self, path: str, expected: int = 200, /, **body: object) -> Any:
        return self._call("post", path, body, expected)
