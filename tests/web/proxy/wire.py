"""Calls to a surface that no SDK would make."""

import http.client
import json
import re
from contextlib import closing

from tests.helpers.deployment import AGENT


def send(gateway, call, body=None, headers=None):
    """The status and the JSON of the answer. Not by httpx, which would tidy the path."""
    headers = {"Authorization": f"Bearer {gateway.keys[AGENT]}"} if headers is None else headers
    content = json.dumps(body) if isinstance(body, dict) else body
    address = gateway.url.removeprefix("http://")
    with closing(http.client.HTTPConnection(address, timeout=30)) as connection:
        connection.request(*call.split(), content, headers)
        answer = connection.getresponse()
        return answer.status, json.loads(answer.read())


def with_id(path, object_id):
    return re.sub(r"\{\w+\}", object_id, path)
