"""Renders a template with the headers that every page needs."""

import base64
import hashlib
from datetime import datetime, timedelta, tzinfo
from pathlib import Path

import jinja2
from markupsafe import Markup
from starlette.responses import HTMLResponse, Response

from gateway.domain import action_wording
from gateway.domain.action_outcomes import outcome
from gateway.domain.money import Money
from gateway.domain.order_wording import has_nominal_amount
from gateway.domain.records import ApprovalStatus, RequestRecord
from gateway.domain.requests import Item
from gateway.domain.wording import (
    describe_dispute,
    describe_nameless,
    explain_earlier_leg,
    explain_wait,
    is_refunded_in_full,
    side_effects,
)
from gateway.support.text import counted, listed

_TEMPLATES = Path(__file__).with_name("templates")

HEADERS = {
    "X-Frame-Options": "DENY",
    # The address of a page is a credential.
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
    "X-Robots-Tag": "noindex, nofollow",
    "X-Content-Type-Options": "nosniff",
}


def _day(moment: datetime, zone: tzinfo) -> str:
    local = moment.astimezone(zone)
    return f"{local.day} {local:%b %Y}"


def _moment(moment: datetime, zone: tzinfo) -> str:
    return f"{_day(moment, zone)}, {moment.astimezone(zone):%H:%M %Z}"


def _span(length: timedelta) -> str:
    minutes = max(1, round(length / timedelta(minutes=1)))
    if minutes < 120:
        return f"{minutes} minute{'s' if minutes > 1 else ''}"
    return f"{round(minutes / 60)} hours" if minutes < 48 * 60 else f"{round(minutes / 1440)} days"


def _person(actor: str) -> str:
    """A name from the journal, without its role."""
    return actor.partition(":")[2] or f"the {actor}"


def _item(item: Item, currency: str) -> str:
    """All that the agent said of it."""
    count = f"{item.quantity} of " if item.quantity > 1 else ""
    category = f" ({item.category})" if item.category else ""
    amount = f" for {Money(item.amount, currency)}" if item.amount else ""
    return f"{count}{item.sku}{category}{amount}"


def _said_yes(record: RequestRecord) -> list[str]:
    """With the one whose yes a recheck then denied, which left no vote."""
    if (approval := record.approval) is None:
        return []
    last = approval.decided_by if approval.status is not ApprovalStatus.REJECTED else None
    return list(dict.fromkeys(filter(None, [*approval.approved_by, last])))


class Templates:
    """The shared templates and style, and those in any further directories."""

    def __init__(self, *more: Path) -> None:
        directories = [_TEMPLATES, *more]
        self._environment = jinja2.Environment(
            loader=jinja2.FileSystemLoader(directories),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
        )
        wording = (describe_dispute, describe_nameless, explain_wait, side_effects, counted, listed)
        of_records = (explain_earlier_leg, has_nominal_amount, is_refunded_in_full, _said_yes)
        filters = (_day, _moment, _span, _person, _item, *wording, *of_records)
        self._environment.filters |= {one.__name__.lstrip("_"): one for one in filters}
        self._environment.filters |= {
            "action_title": action_wording.title,
            "action_figure": action_wording.figure,
            "action_outcome": outcome,
            "fallen_value": action_wording.fallen_value,
        }
        # Inline, so that a page is one request and works under any path prefix.
        style = "".join((one / "style.css").read_text(encoding="utf-8") for one in directories)
        style_hash = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
        self._environment.globals["style"] = Markup(style)
        self._headers = HEADERS | {
            "Content-Security-Policy": (
                f"default-src 'none'; style-src 'sha256-{style_hash}'; form-action 'self'; "
                "frame-ancestors 'none'; base-uri 'none'"
            )
        }

    def page(self, template: str, status: int = 200, /, **values: object) -> Response:
        html = self._environment.get_template(template).render(**values)
        return HTMLResponse(html, status, self._headers)


page = Templates().page


def notice(status: int, title: str, text: str, *, way_on: str | None = None) -> Response:
    """`way_on` is the address of the console, for those who came from it."""
    return page("notice.html", status, title=title, text=text, way_on=way_on)
