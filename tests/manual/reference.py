"""Generates the tables of docs/reference/ from the code. `scripts/reference` runs it.

A page asks for one by name, between `<!-- generated: NAME -->` and `<!-- end -->`.
"""

import inspect
import json
import re
from collections import defaultdict
from collections.abc import Mapping
from decimal import Decimal
from typing import get_args, get_origin

import typer

from gateway.cli import build_app
from gateway.config.processors import ProcessorSettings
from gateway.config.settings import Settings
from gateway.domain.actions import VERBS
from gateway.domain.actors import Role
from gateway.domain.events import ALERTS, EventType
from gateway.policy.facts import FACT_TYPES, build_facts
from gateway.policy.packs import Pack, Rule
from gateway.policy.terms import Category, Terms
from gateway.registry import PROCESSORS
from gateway.support.tomlfile import Table
from gateway.web.api.endpoints import ENDPOINTS
from gateway.web.mcp.tools import TOOLS
from gateway.web.operations.failures import STATUS_BY_CODE, Error
from tests.helpers.paths import ROOT
from tests.manual import descriptions

PAGES = sorted(ROOT.glob("docs/reference/*.md"))
BLOCK = re.compile(r"<!-- generated: (\S+) -->\n.*?<!-- end -->", re.DOTALL)

TYPE_NAMES = {float: "number", str: "text", bool: "boolean", list: "list", dict: "map"}
TYPE_NAMES[Mapping] = "mixed map"
# The page explains these once, and each command only names them.
COMMON_OPTIONS = {"--config": "The config file.", "--json": "Print JSON."}


def table(headings, rows):
    def line(cells):
        return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"

    return "\n".join([line(headings), "|---" * len(headings) + "|", *map(line, rows)])


def code(*names):
    return ", ".join(f"`{name}`" for name in names)


def grouped(items, key):
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups.items()


def default_of(field):
    if field.is_required():
        return "Required"
    if field.default in (None, "", [], {}):
        return ""
    return code(field.default if isinstance(field.default, Decimal) else json.dumps(field.default))


def keys(*models):
    """Inherited keys are left to the model that defines them."""
    rows = [
        (code(field.alias or name), default_of(field), descriptions.of_attributes(model)[name])
        for model in models
        for name, field in model.model_fields.items()
        if name in inspect.get_annotations(model)
    ]
    return table(("Key", "Default", "Meaning"), rows)


def settings():
    sections = []
    for name, field in Settings.model_fields.items():
        if name == "lists":
            sections.append(f"### `[lists]`\n\n{descriptions.of_attributes(Settings)[name]}")
            continue
        kinds = (field.annotation, *get_args(field.annotation))
        (model,) = (kind for kind in kinds if isinstance(kind, type) and issubclass(kind, Table))
        heading = f"{name}.NAME" if get_origin(field.annotation) is dict else name
        sections.append(f"### `[{heading}]`\n\n{keys(model)}")
        if model is ProcessorSettings:
            sections += (
                f'With `kind = "{kind}"`, also:\n\n{keys(own)}'
                for kind, entry in PROCESSORS.items()
                if (own := entry.settings.load()) is not model
            )
    return "\n\n".join(sections)


def leaves(command, path=()):
    if not hasattr(command, "commands"):
        yield path, command
    for name, inner in getattr(command, "commands", {}).items():
        yield from leaves(inner, (*path, name))


def is_option(parameter):
    return parameter.opts[0].startswith("-")


def is_common(parameter):
    return (parameter.opts[0], parameter.help) in COMMON_OPTIONS.items()


def spelling(parameter):
    if not is_option(parameter):
        return parameter.metavar
    option = parameter.opts[0]
    if parameter.is_flag:
        return option
    placeholder = parameter.metavar or option.removeprefix("--").upper()
    return f"{option}={placeholder if parameter.default is None else parameter.default}"


def parameter_line(parameter):
    text = re.sub(r"\s*\[default: (.*)\]", r" Default: \1.", parameter.help)
    if parameter.envvar:
        text += f" Default: ${parameter.envvar}."
    elif parameter.required and is_option(parameter):
        text += " Required."
    return f"- {code(spelling(parameter))}: {text}"


def commands():
    sections = []
    for path, command in leaves(typer.main.get_command(build_app())):
        shown = [one for one in command.params if not one.hidden]
        arguments = [spelling(one) for one in shown if not is_option(one)]
        common = [f"[{one.opts[0]}]" for one in shown if is_common(one)]
        usage = code(" ".join([*path, *arguments, *sorted(common)]))
        lines = [parameter_line(one) for one in shown if one.help and not is_common(one)]
        sections += [f"**{usage}**\n" + command.help.replace("\n\n", "\n"), "\n".join(lines)]
    return "\n\n".join(filter(None, sections))


def facts():
    meanings = descriptions.of_keys(build_facts)
    rows = [
        (code(name), TYPE_NAMES[FACT_TYPES[name]], meanings[name.removesuffix("_usd")])
        for name in sorted(FACT_TYPES)
        if not name.endswith("_home")
    ]
    merged = [
        (", ".join(row[0] for row in alike), *alike[0][1:])
        for _, alike in grouped(rows, lambda row: (row[0].partition(".")[0], *row[1:]))
    ]
    return table(("Fact", "Type", "Meaning"), merged)


def verbs():
    rows = [(code(one.kind), code(verb), one.phrase.capitalize()) for verb, one in VERBS.items()]
    return table(("Kind", "Verb", "Asks to"), rows)


def by_role(entries):
    """Each entry is the roles that may use it, its names and its purpose."""
    sections = []
    for roles, group in grouped(entries, lambda entry: entry[0]):
        heading = "Any key" if set(roles) == set(Role) else " or ".join(roles).capitalize()
        lines = (f"- {code(*names)}: {purpose}" for _, names, purpose in group)
        sections += [f"**{heading}**", "\n".join(lines)]
    return "\n\n".join(sections)


def first_clause(description):
    return re.split(r"[.:]|, (?:and|if|newest|oldest|such|which|with) ", description)[0]


def routes():
    entries = []
    for _, same in grouped(ENDPOINTS, lambda endpoint: endpoint.operation.name):
        operation = same[0].operation
        names = [f"{one.method} {one.path.removeprefix('/v1')}" for one in same]
        entries.append((operation.roles, names, first_clause(operation.description)))
    return by_role(entries)


def tools():
    return by_role(
        ((tool.only_for,) if tool.only_for else tool.operation.roles, [tool.name], tool.title)
        for tool in TOOLS
    )


def error_codes():
    meanings = descriptions.of_keys(Error)
    rows = [(f"{status} {code(name)}", meanings[name]) for name, status in STATUS_BY_CODE.items()]
    return table(("Error", "Meaning"), rows)


def events():
    meanings = descriptions.of_attributes(EventType)
    rows = [
        (code(event) + (" (alert)" if event in ALERTS else ""), meanings[event.name])
        for event in EventType
    ]
    return table(("Type", "When"), rows)


GENERATORS = {
    "settings": settings,
    "pack-keys": lambda: keys(Pack),
    "rule-keys": lambda: keys(Rule),
    "return-terms": lambda: keys(Category, Terms),
    "commands": commands,
    "facts": facts,
    "verbs": verbs,
    "routes": routes,
    "tools": tools,
    "error-codes": error_codes,
    "events": events,
}


def regenerated(text):
    def block(found):
        return f"<!-- generated: {found[1]} -->\n\n{GENERATORS[found[1]]()}\n\n<!-- end -->"

    return BLOCK.sub(block, text)


def main():
    for page in PAGES:
        text = page.read_text(encoding="utf-8")
        if (fresh := regenerated(text)) != text:
            page.write_text(fresh, encoding="utf-8")
            print(f"Updated {page.relative_to(ROOT)}")


if __name__ == "__main__":
    main()
