"""A bit-sliced signature file, which says which search entries are worth reading.

An entry's signature is a Bloom filter of its terms, and of each few letters of its names. A block
of entries is stored as one bitmap for each bit of the filter. So a search reads a few bitmaps for
each word and intersects them, at a cost that does not depend on how common the words are.

Signatures only save time. A block has none until it is full, and loses them when one of its entries
changes, which is how erasure reaches them. Search reads such a block's entries instead, until a
background job has built them again.
"""

import asyncio
import struct
from base64 import b64encode
from binascii import a2b_base64
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from hashlib import blake2b
from itertools import chain

from gateway.domain.search_terms import WIDE
from gateway.domain.search_words import Reading, Word
from gateway.ledger.db import sql
from gateway.ledger.db.sql import Ledger, Query, Row, Transaction

# These two, and `_bits`, are part of the stored format.
BLOCK_SIZE = 4096
_SIGNATURE_BITS = 2048
# For a word, and for each of many, which narrow one another. More bits would cost more to read
# than the entries that they rule out.
_BITS_TO_READ, _BITS_FOR_EACH_OF_MANY = 8, 3
_SLICES_PER_INSERT = 128
# The features of a whole block would take megabytes, which the process would keep.
_ROWS_AT_ONCE = 512
# After an upgrade all are due, and refunds need the processor too.
_BLOCKS_PER_PASS = 20
_IN_BLOCK = "FROM search_entries WHERE number >= ? AND number < ?"


@dataclass(frozen=True, slots=True)
class Block:
    # The number of its first entry.
    start: int
    earliest: int
    latest: int
    # A bit for each entry that may match.
    candidates: int

    def numbers(self) -> Iterator[int]:
        left = self.candidates
        while left:
            yield self.start + (place := left.bit_length() - 1)
            left ^= 1 << place


def candidates(words: Sequence[Word]) -> Query[list[Block]]:
    """Every block that has signatures, in order."""
    names = sum(bool(reading.parts) for word in words for reading in word.readings)
    most = _BITS_TO_READ if names <= 3 else _BITS_FOR_EACH_OF_MANY
    needs = [[_bits_of(reading, most) for reading in word.readings] for word in words]
    bits = sorted({bit for word in needs for reading in word for bit in reading})

    def read(row: Row) -> Block:
        slices = {
            bit: int.from_bytes(a2b_base64(row[f"slice_{place}"] or ""))
            for place, bit in enumerate(bits)
        }
        start = row["block"] * BLOCK_SIZE
        of_all_words = everything = (1 << BLOCK_SIZE) - 1
        for word, readings in zip(words, needs, strict=True):
            of_word = sum(1 << n - start for n in set(word.named) if 0 <= n - start < BLOCK_SIZE)
            for reading in readings:
                of_reading = everything
                for bit in reading:
                    of_reading &= slices[bit]
                of_word |= of_reading
            of_all_words &= of_word
        return Block(start, row["earliest"], row["latest"], of_all_words)

    # As subqueries, they are looked up by key whatever the planner believes.
    columns = "".join(
        f", (SELECT entries FROM search_slices WHERE block = b.block AND bit = ?) AS slice_{place}"
        for place in range(len(bits))
    )
    statement = f"SELECT b.*{columns} FROM search_blocks AS b ORDER BY b.block"
    return Query(statement, bits, sql.each(read))


def drop(tx: Transaction, number: int) -> None:
    """Those of the block that has this entry."""
    if tx.execute("DELETE FROM search_blocks WHERE block = ?", [number // BLOCK_SIZE]):
        tx.execute("DELETE FROM search_slices WHERE block = ?", [number // BLOCK_SIZE])


async def build_due(ledger: Ledger) -> None:
    """One pass of the background job. The newest blocks come first."""
    statement = f"SELECT number, created_at, revision, kept, names, terms {_IN_BLOCK}"
    for _ in range(_BLOCKS_PER_PASS):
        if (block := await ledger.report(next_due())) is None:
            return
        rows: list[Row] = await ledger.report(Query(statement, _span(block), list))
        slices = await asyncio.to_thread(_slices, rows)
        await ledger.write(partial(_store, block=block, rows=rows, slices=slices))


def _span(block: int) -> list[int]:
    return [block * BLOCK_SIZE, (block + 1) * BLOCK_SIZE]


def next_due() -> Query[int | None]:
    # The block of the next entry is not full, and each that is due lies just before that one or
    # before one that is built.
    return Query(
        """SELECT MAX(block) - 1 AS due FROM (
               SELECT block FROM search_blocks
               UNION ALL SELECT ((SELECT MAX(number) FROM search_entries) + 1) / ?
           ) AS later
           WHERE block > 0 AND block - 1 NOT IN (SELECT block FROM search_blocks)""",
        [BLOCK_SIZE],
        lambda rows: rows[0]["due"],
    )


def _slices(rows: Sequence[Row]) -> list[tuple[int, str]]:
    slices: dict[int, int] = defaultdict(int)
    for first in range(0, len(rows), _ROWS_AT_ONCE):
        for feature, entries in _by_feature(rows[first : first + _ROWS_AT_ONCE]).items():
            for bit in _bits(feature):
                slices[bit] |= entries
    return [
        (bit, b64encode(entries.to_bytes((entries.bit_length() + 7) // 8)).decode())
        for bit, entries in sorted(slices.items())
    ]


def _by_feature(rows: Sequence[Row]) -> dict[str, int]:
    by_feature: dict[str, int] = defaultdict(int)
    by_name: dict[str, int] = defaultdict(int)
    for row in rows:
        own = 1 << row["number"] % BLOCK_SIZE
        for term in (row["kept"] + row["terms"]).split():
            by_feature[term] |= own
        for name in row["names"].split():
            by_name[name] |= own
    for name, entries in by_name.items():
        for gram in _grams_in(name):
            by_feature[gram] |= entries
    return by_feature


def _store(
    tx: Transaction, block: int, rows: Sequence[Row], slices: Sequence[tuple[int, str]]
) -> None:
    statement = f"SELECT SUM(revision) AS revisions {_IN_BLOCK}"
    revisions = tx.read(Query(statement, _span(block), lambda found: found[0]["revisions"]))
    # Otherwise it could bring back what has been erased since the entries were read.
    if revisions != sum(row["revision"] for row in rows):
        return
    times = [row["created_at"] for row in rows]
    statement = "INSERT INTO search_blocks VALUES (?, ?, ?) ON CONFLICT DO NOTHING"
    if tx.execute(statement, [block, min(times), max(times)]):
        for start in range(0, len(slices), _SLICES_PER_INSERT):
            some = slices[start : start + _SLICES_PER_INSERT]
            tx.execute(
                f"INSERT INTO search_slices VALUES {', '.join(['(?, ?, ?)'] * len(some))}",
                [value for bit, entries in some for value in (block, bit, entries)],
            )


def _bits_of(reading: Reading, most: int) -> list[int]:
    features = [*reading.terms, *(gram for part in reading.parts for gram in _grams_of(part))]
    # A bit of each feature, before a second of any.
    in_turn = chain.from_iterable(zip(*map(_bits, features), strict=True))
    return list(in_turn)[: max(most, 2 * len(reading.terms))]


def _bits(feature: str) -> list[int]:
    hashes = struct.unpack(">4H", blake2b(feature.encode(), digest_size=8).digest())
    return [one % _SIGNATURE_BITS for one in hashes]


def _grams_in(name: str) -> list[str]:
    """All that `_grams_of` can give for a part of it."""
    if WIDE.match(name):
        return _runs(name, 1) + _runs(name, 2)
    return _runs(f" {name[0]}", 2) + _runs(f" {name}", 3)


def _grams_of(part: str) -> list[str]:
    return _runs(part, min(len(part), 2 if WIDE.match(part) else 3))


def _runs(text: str, length: int) -> list[str]:
    """Marked, so that none is taken for a term."""
    return [f"~{text[start : start + length]}" for start in range(len(text) - length + 1)]
