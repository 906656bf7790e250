"""A processor is one entry in the registry, and modules that bear its name."""

import ast
import re
from dataclasses import fields
from pathlib import Path

import pytest

from gateway.policy.facts import FACT_TYPES
from gateway.processors.base import HasOrders
from gateway.registry import PROCESSORS, Part
from tests.helpers.paths import ROOT

# Stripe has features that no other has.
OTHERS = PROCESSORS.keys() - {"stripe"}
# The sandboxes may import nothing of the gateway's, so they have a list of their own.
LISTS = (Path("registry.py"), Path("sandbox/__init__.py"))
PLAIN_ENGLISH = "square brackets"


def mentions(source, kinds):
    """The lines whose imports, identifiers or strings name one of them."""
    name, prose, lines = re.compile("|".join(kinds), re.IGNORECASE), set(), set()
    for node in ast.walk(ast.parse(source)) if name.search(source) else ():
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            prose.add(node.value)
        texts = (value for _, value in ast.iter_fields(node) if isinstance(value, str))
        if node not in prose and name.search(" ".join(texts).replace(PLAIN_ENGLISH, "")):
            lines.add(node.lineno)
    return sorted(lines)


@pytest.mark.parametrize("kind", PROCESSORS)
def test_an_entry_leads_to_parts_and_facts_that_exist(kind):
    entry = PROCESSORS[kind]
    values = (getattr(entry, field.name) for field in fields(entry))

    assert all(value.load() for value in values if isinstance(value, Part))
    assert entry.adapter.load().kind == kind
    assert issubclass(entry.adapter.load(), HasOrders) == entry.has_orders
    assert {*entry.unknown_facts, *entry.orders_lack} <= FACT_TYPES.keys()


def test_only_its_own_modules_name_a_processor():
    package, found = ROOT / "gateway", []
    for file in package.rglob("*.py"):
        path = file.relative_to(package)
        strangers = OTHERS - set(re.split(r"[\W_]", str(path)))
        if strangers and path not in LISTS:
            found += (f"{path}:{line}" for line in mentions(file.read_text("utf-8"), strangers))

    assert found == []


def test_a_mention_is_found_in_code_and_not_in_prose():
    source = [
        '"""Acme."""  # Acme',
        "import processors.acme",
        "from processors.acme import api",
        "class AcmeTill: ...",
        "def relay(to_acme): ...",
        "settings.ACME_KEY",
        'say(f"{kind} is not Acme")',
    ]

    assert mentions("\n".join(source), ["acme"]) == [2, 3, 4, 5, 6, 7]
