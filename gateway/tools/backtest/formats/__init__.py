"""A report as text, JSON, CSV or HTML. Each is written in pieces, since a history may be long."""

from collections.abc import Callable, Iterator

from gateway.tools.backtest.formats.as_csv import as_csv
from gateway.tools.backtest.formats.as_html import as_html
from gateway.tools.backtest.formats.as_json import as_json
from gateway.tools.backtest.formats.as_text import as_text
from gateway.tools.backtest.report import Report

FORMATS: dict[str, Callable[[Report], Iterator[str]]] = {
    "text": as_text,
    "json": as_json,
    "csv": as_csv,
    "html": as_html,
}
