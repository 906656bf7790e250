"""Prints to a terminal. Agents and customers wrote some of this text, so it is kept inert."""

import io
import json
import sys
from collections.abc import Sequence

import typer

from gateway.support.text import printable


def escape_what_cannot_be_encoded() -> None:
    """Without this, a name that the terminal's encoding lacks would crash the command."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def print_json(value: object) -> None:
    typer.echo(json.dumps(value, indent=2))


def print_columns(rows: Sequence[Sequence[object]], *, indent: str = "") -> None:
    """Aligned, and never wrapped or cut, so that an id can be copied or piped."""
    cells = [[printable("-" if cell is None else str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        typer.echo(indent + "  ".join(padded).rstrip())
