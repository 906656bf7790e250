"""Every published name is permanent, so each is pinned in `public_names.txt`.

After adding one, run: UPDATE_PUBLIC_NAMES=1 scripts/test tests/compat/test_public_names.py
A line that goes from that file breaks somebody's integration.
"""

import os
from pathlib import Path
from typing import get_args

import typer
from pydantic import BaseModel

from gateway.cli import build_app
from gateway.config.settings import Settings
from gateway.domain.events import EventType
from gateway.domain.states import State
from gateway.policy.facts import FACT_TYPES
from gateway.policy.packs import Pack
from gateway.registry import PROCESSORS
from gateway.web.api import openapi
from gateway.web.api.endpoints import ENDPOINTS
from gateway.web.app import create_app
from gateway.web.mcp.tools import TOOLS
from gateway.web.operations import schemas
from gateway.web.operations.failures import STATUS_BY_CODE

SNAPSHOT = Path(__file__).with_name("public_names.txt")


def names_in(schema, path=""):
    """Each property, and each value of an enumeration."""
    for name, inner in schema.get("properties", {}).items():
        yield f"{path}{name}"
        yield from names_in(inner, f"{path}{name}.")
    for inner in (*schema.get("anyOf", ()), *filter(None, [schema.get("items")])):
        yield from names_in(inner, path)
    yield from (f"{path.removesuffix('.')}={value}" for value in schema.get("enum", ()))


def settings_in(kind, path=""):
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        for name, field in kind.model_fields.items():
            yield f"{path}{field.alias or name}"
            yield from settings_in(field.annotation, f"{path}{field.alias or name}.")
    for inner in get_args(kind):
        yield from settings_in(inner, path)


def every_setting():
    yield from settings_in(Settings)
    for kind in PROCESSORS.values():
        yield from settings_in(kind.settings.load(), "processors.")


def commands_in(command, path):
    yield path
    for parameter in command.params:
        yield from (f"{path} {option}" for option in parameter.opts if option.startswith("-"))
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands_in(inner, f"{path} {name}")


def paths_in(routes, prefix=""):
    for route in routes:
        yield prefix + route.path
        yield from paths_in(getattr(route, "routes", ()), prefix + route.path)


def public_names(runtime):
    operations = {one.operation.name: one.operation for one in (*ENDPOINTS, *TOOLS)}
    views = openapi.document("")["components"]["schemas"]
    groups = {
        "path": paths_in(create_app(runtime).routes),
        "route": (f"{e.method} /api{e.path} {e.operation.name}" for e in ENDPOINTS),
        "tool": (f"{tool.name} {tool.operation.name}" for tool in TOOLS),
        "argument": (
            f"{name} {argument}"
            for name, operation in operations.items()
            for argument in names_in(schemas.of_arguments(operation.arguments))
            if "reason=" not in argument or name in ("create_refund", "create_return")
        ),
        "field": (
            f"{name} {field}"
            for name, view in views.items()
            for field in names_in(view)
            if not field.startswith("code=")
        ),
        "code": (f"{code} {status}" for code, status in STATUS_BY_CODE.items()),
        "state": State,
        "event": EventType,
        "fact": FACT_TYPES,
        "processor": PROCESSORS,
        "setting": every_setting(),
        "pack-key": settings_in(Pack),
        "command": commands_in(typer.main.get_command(build_app()), "refund-gateway"),
    }
    return sorted({f"{group} {name}" for group, names in groups.items() for name in names})


def test_no_public_name_has_come_or_gone_unnoticed(gateway):
    names = public_names(gateway.runtime)
    if os.environ.get("UPDATE_PUBLIC_NAMES"):
        SNAPSHOT.write_text("".join(f"{name}\n" for name in names))
    pinned = set(SNAPSHOT.read_text().splitlines())
    assert sorted(pinned - set(names)) == [], "these were published, and are gone"
    assert sorted(set(names) - pinned) == [], "these are new: see the top of this file"
