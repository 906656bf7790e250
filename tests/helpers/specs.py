"""Requests and answers held against OpenAPI 3.0 or 3.1 documents. An unknown field is an error.

Each check returns a list of problems. A test that uses one is `slow`.
"""

import json
import re
from contextlib import suppress
from functools import cache
from urllib.parse import unquote, urlsplit

from jsonschema import Draft4Validator, Draft202012Validator

from tests.helpers.tools import public_data

_HTTP_HEADERS = {
    *("accept", "accept-encoding", "authorization", "connection"),
    *("content-length", "content-type", "host", "user-agent"),
}


def load(name):
    """The documents in one file or folder under `specs`, such as `paypal`."""
    return _load(public_data(f"specs/{name}"))


def problems_in_requests(documents, requests):
    """`requests` are those that a sandbox recorded."""
    return [
        f"{request.method} {request.path}: {problem}"
        for request in requests
        for problem in _problems_in_request(documents, request)
    ]


def problems_in_answer(documents, method, path, status, body):
    if not (found := find_operation(documents, method, path)):
        return ["no such operation"]
    document, operation, _ = found
    for name in (str(status), "default"):
        if schema := document.json_schema(operation["responses"].get(name, {})):
            return document.problems(body, schema)
    return [f"no answer with the status {status}"]


def writes(documents):
    """The method and the path of each operation but a GET, with its parameters left in braces."""
    return [
        (method.upper(), urlsplit(document.root["servers"][0]["url"]).path + path)
        for document in documents
        for path, item in document.root.get("paths", {}).items()
        for method in item.keys() & {"post", "put", "patch", "delete"}
    ]


def find_operation(documents, method, path):
    """The document, the operation and the path's parameters. A path written out wins."""
    found = [one for document in documents for one in document.operations(method, path)]
    return min(found, key=lambda one: len(one[2]), default=None)


class Document:
    def __init__(self, path):
        self.root = json.loads(path.read_text())
        is_modern = self.root["openapi"].startswith("3.1")
        self._validator = (Draft202012Validator if is_modern else Draft4Validator)(self.root)
        schemes = self.root["components"].get("securitySchemes", {}).values()
        self.key_headers = {one["name"].lower() for one in schemes if one.get("in") == "header"}
        flows = [one.get("flows", {}).get("clientCredentials") for one in schemes]
        self.token_paths = {urlsplit(flow["tokenUrl"]).path for flow in flows if flow}

    def operations(self, method, path):
        # PayPal's search repeats its server's path in each operation's, so that is optional.
        bases = "|".join(urlsplit(one["url"]).path for one in self.root.get("servers", ()))
        for template, item in self.root.get("paths", {}).items():
            pattern = re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", template)
            if method.lower() in item and (match := re.fullmatch(f"(?:{bases})?{pattern}", path)):
                operation = item[method.lower()]
                parameters = [*item.get("parameters", ()), *operation.get("parameters", ())]
                operation = operation | {"parameters": [self.resolve(one) for one in parameters]}
                yield self, operation, {k: unquote(v) for k, v in match.groupdict().items()}

    def resolve(self, part):
        if "$ref" not in part:
            return part
        target = self.root
        for name in part["$ref"].split("/")[1:]:
            target = target[name]
        return self.resolve(target)

    def json_schema(self, part):
        return self.resolve(part).get("content", {}).get("application/json", {}).get("schema")

    def problems(self, value, schema):
        """`schema` may be the name of one of the document's."""
        if isinstance(schema, str):
            schema = {"$ref": f"#/components/schemas/{schema}"}
        errors = self._validator.evolve(schema=schema).iter_errors(value)
        invalid = [f"{error.json_path}: {error.message}" for error in errors]
        return invalid + list(self._unknown_fields(value, [schema], "$"))

    def problems_in_parameters(self, operation, place, given):
        fold = str.lower if place == "header" else str
        known = {fold(one["name"]): one for one in operation["parameters"] if one["in"] == place}
        for name in known.keys() - given.keys():
            if known[name].get("required"):
                yield f"{place} {name} is missing"
        for name, value in given.items():
            if name not in known:
                yield f"{place} {name} is unknown"
                continue
            schema = self.resolve(known[name]["schema"])
            if schema.get("type") in ("integer", "number", "boolean"):
                with suppress(ValueError):
                    value = json.loads(value)
            yield from (f"{place} {name} {problem}" for problem in self.problems(value, schema))

    def _unknown_fields(self, value, schemas, where):
        """`additionalProperties: false` cannot do this, since it does not see through `allOf`."""
        parts = [part for schema in schemas for part in self._parts(schema)]
        if isinstance(value, list):
            inner = [part["items"] for part in parts if "items" in part]
            for index, item in enumerate(value):
                yield from self._unknown_fields(item, inner, f"{where}[{index}]")
        elif isinstance(value, dict):
            described = [part["properties"] for part in parts if "properties" in part]
            is_left_alone = not described or any("additionalProperties" in part for part in parts)
            for name, item in value.items():
                if inner := [fields[name] for fields in described if name in fields]:
                    yield from self._unknown_fields(item, inner, f"{where}.{name}")
                elif not is_left_alone:
                    yield f"{where}.{name} is unknown"

    def _parts(self, schema):
        yield (schema := self.resolve(schema))
        for keyword in ("allOf", "anyOf", "oneOf"):
            for inner in schema.get(keyword, ()):
                yield from self._parts(inner)


@cache
def _load(path):
    return [Document(one) for one in (sorted(path.glob("*.json")) if path.is_dir() else [path])]


def _problems_in_request(documents, request):
    if any(request.path in document.token_paths for document in documents):
        # The documents only name this route. RFC 6749 says what it takes.
        if (request.method, request.body) != ("POST", b"grant_type=client_credentials"):
            yield "not a client credentials grant"
        return
    if not (found := find_operation(documents, request.method, request.path)):
        yield "no such operation"
        return
    document, operation, in_path = found
    usual = _HTTP_HEADERS | document.key_headers
    headers = {name: text for name, text in request.headers.items() if name not in usual}
    # A sandbox records the query only of a request with no body.
    query = {} if request.body else request.params
    for place, given in (("path", in_path), ("query", query), ("header", headers)):
        yield from document.problems_in_parameters(operation, place, given)
    expected = document.resolve(operation.get("requestBody", {}))
    if not request.body:
        if expected.get("required"):
            yield "the body is missing"
    elif not (schema := document.json_schema(expected)):
        yield "it takes no body"
    elif request.malformed or "application/json" not in request.headers.get("content-type", ""):
        yield "the body is not JSON"
    else:
        yield from document.problems(request.params, schema)
