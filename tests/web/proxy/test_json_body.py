import pytest
from starlette.requests import Request

from gateway.domain.errors import InvalidRequest
from gateway.web.proxy import json_body


def posting(body):
    async def receive():
        return {"type": "http.request", "body": body}

    return Request({"type": "http", "query_string": b"", "headers": []}, receive)


async def test_an_empty_body_is_an_object_only_where_that_is_allowed():
    assert await json_body.read_object(posting(b""), may_be_empty=True) == {}
    for body, may_be_empty in ((b"", False), (b" ", True), (b"null", True)):
        with pytest.raises(InvalidRequest, match="JSON"):
            await json_body.read_object(posting(body), may_be_empty=may_be_empty)


def test_a_nested_field_is_named_by_its_place():
    checks = (
        lambda: json_body.require({}, ["value"], "amount."),
        lambda: json_body.text({"value": 5}, "value", 32, "amount."),
        lambda: json_body.minor_units(
            {"amount": {"value": 0, "currency": "EUR"}}, "amount", "value"
        ),
    )
    for check in checks:
        with pytest.raises(InvalidRequest) as refusal:
            check()
        assert refusal.value.param == "amount.value"
