"""The one search, over requests, outside refunds and returns. Results are newest first.

Signatures say which entries may match. Only the entries themselves say which do.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from gateway.domain import search_words
from gateway.domain.returns import tracking_key
from gateway.domain.search_terms import tag
from gateway.domain.search_words import Reading, Word
from gateway.domain.time import to_millis
from gateway.ledger import owners, search_signatures
from gateway.ledger.db import sql
from gateway.ledger.db.sql import Ledger, Params, Query
from gateway.ledger.owners import OwnerKey
from gateway.ledger.search_signatures import Block

# Entries that are asked for by number at once. A block with more candidates is read whole.
_BATCH = 256
# With no more candidates than this, it is not worth asking whether a filter has fewer.
_FEW = 1000
_MOST_COUNTED = 50_000
_NO_END = 2**62

# The ids that can come after an entry is written, or that have an index in any case.
_NAMED = """
    SELECT number FROM search_entries WHERE kept <> ' ' AND subject IN (
        SELECT CAST(? AS TEXT)
        UNION ALL SELECT request_id FROM movements WHERE id = ?
        UNION ALL SELECT COALESCE(request_id, id) FROM movements WHERE processor_refund_id = ?
        UNION ALL SELECT request_id FROM approvals WHERE id = ?
        UNION ALL SELECT request_id FROM store_credits WHERE id = ?
        UNION ALL SELECT id FROM returns WHERE request_id = ?
        UNION ALL SELECT id FROM returns WHERE rma_number = ?
        UNION ALL SELECT id FROM returns WHERE tracking_key = ?
    ) ORDER BY number DESC LIMIT 1000
"""
_PAYERS_AT = """
    SELECT DISTINCT payer_key FROM (
        SELECT payer_key FROM movements WHERE email_key = ? LIMIT 100
    ) AS some_of_them LIMIT 3
"""

_Condition = tuple[str, Params]


@dataclass(frozen=True, slots=True, order=True)
class Position:
    """A place in the order of the results. With no id, it is after all those of its moment."""

    created_at: int
    id: str = ""


@dataclass(frozen=True, slots=True)
class Filter:
    """By what entries do not hold, such as a state. Both statements take `params`."""

    # A condition on `e.subject`.
    test: str
    params: Params = ()
    # A SELECT of all that can pass, if an index has them.
    subjects: str | None = None
    # Or terms, of which all that can pass have one.
    terms: Collection[str] = ()

    @classmethod
    def on(cls, table: str, subject: str, condition: str, params: Params = ()) -> "Filter":
        # As a value, so that neither planner starts from the condition's index.
        test = f"(SELECT {condition} FROM {table} WHERE {subject} = e.subject)"
        return cls(test, params, f"SELECT {subject} FROM {table} WHERE {condition}")


@dataclass(frozen=True, slots=True, kw_only=True)
class Search:
    text: str | None = None
    metadata: Mapping[str, str] = field(default_factory=dict)
    # Kinds of movement, or `RETURN`.
    kinds: Collection[str] | None = None
    # Or `OUTSIDE`.
    agent_id: str | None = None
    processor_ids: Collection[str] | None = None
    owner: OwnerKey | None = None
    filters: Sequence[Filter] = ()
    since: datetime | None = None
    until: datetime | None = None
    after: Position | None = None


async def page(ledger: Ledger, search: Search, limit: int, offset: int) -> list[str]:
    """The ids of the requests, outside refunds and returns. Raises `InvalidRequest`."""
    return [hit.id for hit in (await find(ledger, search, offset + limit))[offset:]]


async def find(ledger: Ledger, search: Search, limit: int) -> list[Position]:
    """Raises `InvalidRequest`."""
    typed = await _typed_words(ledger, search.text) if search.text else []
    if search.text and not typed:
        return []
    words = [*typed, *_required_tags(search)]
    first, last = _span(search)
    conditions = [*map(_fits, words), ("e.created_at BETWEEN ? AND ?", [first, last])]
    if after := search.after:
        conditions.append(("(e.created_at < ? OR e.subject < ?)", [after.created_at, after.id]))
    filters = list(search.filters)
    if search.owner:
        owned = f"SELECT subject FROM search_entries WHERE {owners.is_owned('subject')}"
        filters.append(Filter(owners.is_owned("e.subject"), search.owner.params, owned))
    conditions += [(one.test, one.params) for one in filters]

    async def among(entries: _Condition) -> list[Position]:
        return await ledger.report(_hits([entries, *conditions], limit))

    built = await ledger.report(search_signatures.candidates(words))
    blocks = [one for one in built if one.earliest <= last and one.latest >= first]
    if narrower := await _narrower(ledger, filters, blocks):
        return await among((f"e.subject IN ({narrower.subjects})", narrower.params))

    found = [hit for entries in _unbuilt(built) for hit in await among(entries)]
    found.sort(reverse=True)
    for latest, entries in _newest_first(blocks):
        if len(found) >= limit and found[limit - 1].created_at > latest:
            break
        found = sorted(found + await among(entries), reverse=True)
    return found[:limit]


async def _typed_words(ledger: Ledger, text: str) -> list[Word]:
    # A tracking number is often written in groups.
    by_all = await ledger.report(_named(text)) if " " in text else ()
    words = []
    for typed in search_words.split(text):
        # A merchant's own id for a customer can have any shape, and may be known only by its hash.
        keys = [ledger.customer_key(typed)]
        if "@" in typed:
            # Credit may have been given to a customer's id alone.
            keys += await ledger.report(Query(_PAYERS_AT, keys, sql.each(lambda r: r["payer_key"])))
        keys.append(ledger.customer_key(text.strip()))
        readings = (*search_words.readings(typed), *(Reading((key,)) for key in sorted(set(keys))))
        words.append(Word(readings, by_all + await ledger.report(_named(typed))))
    return words


def _named(typed: str) -> Query[tuple[int, ...]]:
    params = [*[typed] * 6, typed.upper(), tracking_key(typed)]
    return Query(_NAMED, params, lambda rows: tuple(row["number"] for row in rows))


def _required_tags(search: Search) -> Iterator[Word]:
    if pairs := tuple(tag("metadata", *pair) for pair in search.metadata.items()):
        yield Word((Reading(pairs),))
    yield from (Word.any_of(one.terms) for one in search.filters if one.terms)
    agents = [search.agent_id] if search.agent_id else None
    choices = {"kind": search.kinds, "agent": agents, "processor": search.processor_ids}
    for name, values in choices.items():
        if values is not None:
            yield Word.any_of(tag(name, str(value)) for value in values)


def _span(search: Search) -> tuple[int, int]:
    ends = [to_millis(search.until) - 1 if search.until else _NO_END]
    ends += [search.after.created_at] if search.after else []
    return to_millis(search.since) if search.since else 0, min(ends)


def _fits(word: Word) -> _Condition:
    """No term or part has a character that is special to LIKE."""
    ways, params = [f"e.number IN ({_marks(word.named)})"] if word.named else [], []
    for reading in word.readings:
        tests = ["e.kept || e.terms LIKE ?"] * len(reading.terms)
        ways.append(" AND ".join(tests + ["e.names LIKE ?"] * len(reading.parts)))
        params += [f"% {term} %" for term in reading.terms]
        params += [f"%{part}%" for part in reading.parts]
    return f"({' OR '.join(ways)})", [*word.named, *params]


def _hits(conditions: Sequence[_Condition], limit: int) -> Query[list[Position]]:
    return Query(
        f"""SELECT e.created_at, e.subject FROM search_entries AS e
            WHERE {" AND ".join(text for text, _ in conditions)}
            ORDER BY e.created_at DESC, e.subject DESC LIMIT ?""",
        [*(param for _, params in conditions for param in params), limit],
        sql.each(lambda row: Position(row["created_at"], row["subject"])),
    )


async def _narrower(
    ledger: Ledger, filters: Sequence[Filter], blocks: Sequence[Block]
) -> Filter | None:
    """The filter that leaves the fewest to read, if that is fewer than the words do."""
    narrowest, fewest = None, min(_MOST_COUNTED, sum(one.candidates.bit_count() for one in blocks))
    for one in filters:
        if one.subjects and fewest > _FEW:
            statement = f"SELECT COUNT(*) AS count FROM ({one.subjects} LIMIT ?) AS passing"
            query = Query(statement, [*one.params, fewest], lambda rows: int(rows[0]["count"]))
            if (count := await ledger.report(query)) < fewest:
                narrowest, fewest = one, count
    return narrowest


def _unbuilt(built: Sequence[Block]) -> Iterator[_Condition]:
    starts = [0, *(block.start + search_signatures.BLOCK_SIZE for block in built)]
    ends = [*(block.start for block in built), _NO_END]
    return (_between(start, end) for start, end in zip(starts, ends, strict=True) if start < end)


def _newest_first(blocks: Sequence[Block]) -> Iterator[tuple[int, _Condition]]:
    """Candidates to read at once, each with a time that neither they nor the rest are after."""
    numbers: list[int] = []
    latest = 0
    for block in sorted(blocks, key=lambda one: one.latest, reverse=True):
        count = block.candidates.bit_count()
        if numbers and len(numbers) + count > _BATCH:
            yield latest, _numbered(numbers)
            numbers = []
        if count > _BATCH:
            yield block.latest, _between(block.start, block.start + search_signatures.BLOCK_SIZE)
        else:
            latest = latest if numbers else block.latest
            numbers += block.numbers()
    if numbers:
        yield latest, _numbered(numbers)


def _between(start: int, end: int) -> _Condition:
    return "e.number >= ? AND e.number < ?", [start, end]


def _numbered(numbers: Sequence[int]) -> _Condition:
    # Always as many marks, so that the statement is prepared once.
    padded = [*numbers, *[-1] * (_BATCH - len(numbers))]
    return f"e.number IN ({_marks(padded)})", padded


def _marks(values: Collection[object]) -> str:
    return ", ".join("?" * len(values))
