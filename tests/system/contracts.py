"""A contract for import-linter, for rules about methods, which no import shows."""

import ast
import re
from pathlib import Path

from importlinter import Contract, ContractCheck, fields, output


class CallsContract(Contract):
    """A name that matches `pattern`, and not `unless`, is used only in some modules."""

    pattern = fields.StringField()
    unless = fields.StringField(default="")
    allowed_in = fields.ListField(fields.StringField(), default=[])
    forbidden_in = fields.ListField(fields.StringField(), default=["gateway"])

    def check(self, graph, verbose):
        uses = [
            f"{path}:{node.lineno}: {ast.unparse(node)}"
            for path in sorted(Path("gateway").rglob("*.py"))
            if is_within(path, self.forbidden_in) and not is_within(path, self.allowed_in)
            for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
            if isinstance(node, ast.Attribute | ast.Name) and self.matches(ast.unparse(node))
        ]
        return ContractCheck(kept=not uses, metadata={"uses": uses})

    def matches(self, text):
        return re.fullmatch(self.pattern, text) and not re.fullmatch(self.unless, text)

    def render_broken_contract(self, check):
        for use in check.metadata["uses"]:
            output.print_error(use)


def is_within(path, packages):
    module = ".".join(path.with_suffix("").parts)
    return any(f"{module}.".startswith(f"{package}.") for package in packages)
