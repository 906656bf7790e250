"""Refund search."""

import re
from dataclasses import replace
from urllib.parse import urlencode

from starlette.responses import Response

from gateway.domain.errors import InvalidRequest
from gateway.domain.records import ExternalRefund, RequestRecord
from gateway.domain.states import NEXT_STATES, State
from gateway.domain.time import from_millis
from gateway.ledger import Ledger
from gateway.ledger.queries import lookup
from gateway.ledger.queries.lookup import Position, Search
from gateway.services import periods
from gateway.web.console.visit import Visit

PAGE_SIZE = 25
# Stands in the list of agents for refunds that had none. No agent can have this name.
OUTSIDE = "*outside"

_FILTERS = ("q", "agent", "state", "from", "to")
# The most that one page reads for a filter that no index leads with.
_SCAN_ROWS = 50_000


async def show(visit: Visit) -> Response:
    filters = {name: visit.query(name) for name in _FILTERS}
    found: list[RequestRecord | ExternalRefund] = []
    following = None
    try:
        found, following = await _find(visit.context.ledger, _read_search(visit))
    except InvalidRequest as error:
        visit = replace(visit, problem=str(error), status=400)
    given = {name: value for name, value in filters.items() if value}
    return await visit.render(
        "search.html",
        filters=filters,
        agents=[*visit.context.config.policies],
        outside=OUTSIDE,
        states=list(NEXT_STATES),
        found=found,
        older=following and urlencode(given | {"after": f"{following.created_at}.{following.id}"}),
        stopped_at=from_millis(following.created_at) if following and not following.id else None,
    )


def _read_search(visit: Visit) -> Search:
    context, term, agent = visit.context, visit.query("q"), visit.query("agent")
    zone, state = context.config.settings.server.timezone, visit.query("state")
    if state and state not in NEXT_STATES:
        raise InvalidRequest("Choose a state from the list.")
    period = periods.days(visit.query("from"), visit.query("to"), zone)
    after = re.fullmatch(r"([0-9]{1,14})\.(\w*)", visit.query("after"))
    payer = term.lower() if "@" in term else term
    return Search(
        term=(term, context.ledger.payer_key(payer)) if term else None,
        agent_id=agent if agent and agent != OUTSIDE else None,
        only_external=agent == OUTSIDE,
        state=State(state) if state else None,
        since=period.start,
        until=period.end,
        after=after and Position(int(after[1]), after[2]),
    )


async def _find(
    ledger: Ledger, search: Search
) -> tuple[list[RequestRecord | ExternalRefund], Position | None]:
    """One page, and where the next would start."""
    horizon = None
    if search.needs_scan:
        horizon = await ledger.report(lookup.horizon(search, _SCAN_ROWS))
    hits = await ledger.report(lookup.hits(search, PAGE_SIZE + 1, horizon))
    following = None if horizon is None else Position(horizon)
    if len(hits) > PAGE_SIZE:
        hits, following = hits[:PAGE_SIZE], hits[PAGE_SIZE - 1].position
    # A split is listed once, however many of its legs were found.
    distinct = dict.fromkeys(hit.found for hit in hits)
    ids = [one for one in distinct if isinstance(one, str)]
    records = {record.id: record for record in await ledger.report(lookup.requests(ids))}
    return [records[one] if isinstance(one, str) else one for one in distinct], following
