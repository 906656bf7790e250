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
_OTHER_VARIABLES = "; ".join(
    f"for {entry.brand}, {entry.key_variable}"
    for kind, entry in PROCESSORS.items()
    if kind != DEFAULT_KIND
)


def naming_processors(command: F) -> F:
    """Fills in `{brands}` and `{key_variables}` in a command's help."""
    command.__doc__ = (command.__doc__ or "").format(
        brands=listed([entry.brand for entry in PROCESSORS.values()], "or"),
        key_variables=f"{PROCESSORS[DEFAULT_KIND].key_variable} ({_OTHER_VARIABLES})",
    )
    return command
