"""A client that holds the server to its OpenAPI document."""

import urllib.parse

import pytest

METHODS = {"get", "put", "post", "delete"}


def closed(schema):
    """The same schema, but refusing members that it does not list."""
    if isinstance(schema, list):
        return [closed(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    extra = {"additionalProperties": False} if "properties" in schema else {}
    return {name: closed(value) for name, value in schema.items()} | extra


class CheckedApi:
    """Calls operations by their id, and checks each request and response against the document."""

    def __init__(self, api, document):
        self.api = api
        self.paths = document["paths"]
        self.components = closed(document["components"])
        self.operations = {
            operation["operationId"]: (method.upper(), path, operation)
            for path, item in document["paths"].items()
            for method, operation in item.items()
            if method in METHODS
        }
        self.succeeded = set()
        self.names = {}

    def check(self, value, schema):
        jsonschema = pytest.importorskip("jsonschema")
        validator = jsonschema.Draft202012Validator(
            closed(schema) | {"components": self.components}
        )
        validator.validate(value)

    def query_names(self, path, operation):
        listed = self.paths[path].get("parameters", []) + operation.get("parameters", [])
        shared = self.components["parameters"]
        found = [shared[one["$ref"].split("/")[-1]] if "$ref" in one else one for one in listed]
        return {parameter["name"] for parameter in found if parameter["in"] == "query"}

    def __call__(self, operation_id, body=None, *, fails=None, **query):
        method, path, operation = self.operations[operation_id]
        if isinstance(body, dict):
            self.check(body, operation["requestBody"]["content"]["application/json"]["schema"])
        assert set(query) <= self.query_names(path, operation)
        target = f"{path.format(**self.names)}?{urllib.parse.urlencode(query)}"
        reply = self.api.call(method, target, body)
        if fails:
            assert reply.json()["error"]["code"] == fails
            described = self.components["responses"]["Error"]
        else:
            assert str(reply.status) in operation["responses"], reply.body
            described = operation["responses"][str(reply.status)]
            self.succeeded.add(operation_id)
        if "content" not in described:
            return None
        content_type = reply.headers["Content-Type"]
        schema = described["content"][content_type].get("schema")
        if schema is None:
            return reply.body
        streamed = content_type == "application/x-ndjson"
        values = reply.lines() if streamed else [reply.json()]
        for value in values:
            self.check(value, schema)
        return values if streamed else values[0]
