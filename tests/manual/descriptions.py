"""Reads the descriptions that stand beside definitions, and that Python does not keep."""

import ast
import inspect
import re
from itertools import pairwise

_COMMENTED_KEY = re.compile(r'((?:^ *#: .*\n)+) *"([^"]+)":', re.MULTILINE)


class Descriptions(dict):
    def __missing__(self, name):
        raise LookupError(f"`{name}` has no description; add one as its neighbours have")


def of_attributes(kind):
    """The docstring under each attribute that this class itself defines."""
    (definition,) = ast.parse(inspect.getsource(kind)).body
    found = Descriptions()
    for pair in pairwise(definition.body):
        match pair:
            case (
                ast.AnnAssign(target=ast.Name(name)) | ast.Assign(targets=[ast.Name(name)]),
                ast.Expr(ast.Constant(str(text))),
            ):
                found[name] = " ".join(text.split())
    return found


def of_keys(neighbour):
    """The `#:` comment above each dictionary key in the module that defines `neighbour`."""
    source = inspect.getsource(inspect.getmodule(neighbour))
    return Descriptions(
        (key, " ".join(comment.replace("#:", "").split()))
        for comment, key in _COMMENTED_KEY.findall(source)
    )
