"""The kinds of processor, as the commands' options and help name them."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Literal, TypeVar

from gateway.registry import DEFAULT_KIND, PROCESSORS
from gateway.support.text import listed

F = TypeVar("F", bound=Callable[..., None])

if TYPE_CHECKING:
    KindChoice = str
else:
    KindChoice = Literal[tuple(PROCESSORS)]

KINDS = listed(list(PROCESSORS), "or")
WITH_REPORTS = [kind for kind, entry in PROCESSORS.items() if entry.audits_reports]


def _key_variables(*but_for: str) -> str:
    others = "; ".join(
        f"for {entry.brand}, {entry.key_variable}"
        for kind, entry in PROCESSORS.items()
        if kind not in (DEFAULT_KIND, *but_for)
    )
    return f"{PROCESSORS[DEFAULT_KIND].key_variable} ({others})"


def naming_processors(command: F) -> F:
    """Fills in `{brands}`, `{key_variables}` and `{audit_variables}` in a command's help."""
    command.__doc__ = (command.__doc__ or "").format(
        brands=listed([entry.brand for entry in PROCESSORS.values()], "or"),
        key_variables=_key_variables(),
        audit_variables=_key_variables(*WITH_REPORTS),
    )
    return command
