"""Finding the rows whose codes pass some tests: first whole blocks, then rows within them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial, reduce
from math import prod
from typing import NamedTuple

import numpy as np

from cube.arrays.table import BLOCK, Array, Segment

# Small enough for a chunk's temporaries to stay in the processor's cache.
_CHUNK_ROWS = 32_768
_TESTED_ROWS = 262_144
_MOST_RANGES = 4
_FEW = 40

# glibc returns large blocks to the system, and faults them in again, until it has once seen a
# larger one freed. Doing that now, at no cost, up to halves the time of a scan.
np.empty(1 << 24, np.uint8)

Reader = Callable[[str], Array]
ZoneReader = Callable[[str], tuple[Array, Array]]


class OneOf:
    """A column's code is one of those marked."""

    def __init__(self, column: str, passing: Array) -> None:
        self.column = column
        self.passing = passing
        self._below = np.zeros(len(passing) + 1, np.int32)
        passing.cumsum(out=self._below[1:])
        self.share = int(self._below[-1]) / len(passing)
        steps = (passing[1:] != passing[:-1]).nonzero()[0]
        self._ranges = None
        if len(steps) <= 2 * _MOST_RANGES:
            edges = [0] * int(passing[0]) + (steps + 1).tolist() + [len(passing)] * int(passing[-1])
            self._ranges = list(zip(edges[::2], edges[1::2], strict=True))

    def blocks(self, zone: ZoneReader) -> tuple[Array, Array]:
        """Which blocks may hold a passing row, and which hold nothing else."""
        low, high = zone(self.column)
        if self._ranges and len(self._ranges) == 1:
            ((first, end),) = self._ranges
            return (high >= first) & (low <= end - 1), (low >= first) & (high <= end - 1)
        passing = self._below[1:].take(high) - self._below.take(low)
        return passing > 0, passing > high - low

    def rows(self, read: Reader) -> Array:
        codes = read(self.column)
        if not self._ranges:
            return self.passing.take(codes)
        # Comparisons run on many codes at once, and a lookup on one at a time.
        tests = (
            codes == first if end - first == 1 else (codes >= first) & (codes <= end - 1)
            for first, end in self._ranges
        )
        passing: Array = reduce(np.logical_or, tests)
        return passing


class Combined(NamedTuple):
    """All of some tests pass, or any of them."""

    tests: Sequence[Test]
    every: bool

    @property
    def share(self) -> float:
        shares = [each.share for each in self.tests]
        return prod(shares) if self.every else min(sum(shares), 1.0)

    def blocks(self, zone: ZoneReader) -> tuple[Array, Array]:
        some, only = zip(*(each.blocks(zone) for each in self.tests), strict=True)
        return self._connected(some), self._connected(only)

    def rows(self, read: Reader) -> Array:
        return self._connected(each.rows(read) for each in self.tests)

    def _connected(self, verdicts: Iterable[Array]) -> Array:
        return reduce(np.logical_and if self.every else np.logical_or, verdicts)


Test = OneOf | Combined


class Selection:
    """The rows of some segments that pass all of some tests."""

    def __init__(self, segments: Sequence[Segment], tests: Sequence[Test] = ()) -> None:
        self._segments = segments
        tests = sorted(tests, key=lambda each: each.share)
        self._blocks = [_sorted_blocks(each, tests) for each in segments] if tests else None
        self.any_column = next(iter(segments[0].columns))
        self.rows_read = everything = sum(each.rows for each in segments)
        if self._blocks is not None:
            blocks = sum(len(whole) + len(mixed) for whole, mixed, _ in self._blocks)
            self.rows_read = min(blocks * BLOCK, everything)
        self.expected_rows = min(self.rows_read, everything * prod(each.share for each in tests))

    def chunks(self) -> Iterator[Reader]:
        """For each batch of passing rows, a function that gives a column's values in them."""
        for index, segment in enumerate(self._segments):
            if self._blocks is None:
                for start in range(0, segment.rows, _CHUNK_ROWS):
                    yield partial(_slice, segment, start, min(start + _CHUNK_ROWS, segment.rows))
                continue
            whole, mixed, tests = self._blocks[index]
            for blocks in _batches(whole, _CHUNK_ROWS // BLOCK):
                yield partial(_gather, segment, blocks)
            for blocks in _batches(mixed, _TESTED_ROWS // BLOCK):
                if len(rows := _passing_rows(segment, blocks, tests)):
                    yield partial(_take, segment, rows)


def _sorted_blocks(segment: Segment, tests: Sequence[Test]) -> tuple[Array, Array, list[Test]]:
    """The blocks in which every row passes, the others that may hold one, and their tests."""
    blocks: Array | None = None
    settled: list[Array] = []

    def zone(column: str) -> tuple[Array, Array]:
        low, high = segment.zones[column]
        return (low, high) if blocks is None else (low.take(blocks), high.take(blocks))

    for test in tests:
        some, only = test.blocks(zone)
        kept = some.nonzero()[0]
        blocks = kept if blocks is None else blocks.take(kept)
        settled = [each.take(kept) for each in (*settled, only)]
    assert blocks is not None
    whole = reduce(np.logical_and, settled, blocks < segment.rows // BLOCK)  # not the padded one
    open_tests = [test for test, only in zip(tests, settled, strict=True) if not only.all()]
    return blocks[whole], blocks[~whole], open_tests or list(tests[:1])


def _passing_rows(segment: Segment, blocks: Array, tests: Sequence[Test]) -> Array:
    """Tests whole blocks until few rows are left, and then only those rows."""
    read = partial(_gather, segment, blocks)
    passing, done = tests[0].rows(read), 1
    while done < len(tests) and np.count_nonzero(passing) * _FEW > len(passing):
        passing &= tests[done].rows(read)
        done += 1
    rows = passing.nonzero()[0]
    rows += ((blocks - np.arange(len(blocks))) * BLOCK).take(rows // BLOCK)
    rows = rows[: rows.searchsorted(segment.rows)]
    for test in tests[done:]:
        rows = rows.compress(test.rows(partial(_take, segment, rows)))
    return rows


def _batches(blocks: Array, size: int) -> Iterator[Array]:
    return (blocks[start : start + size] for start in range(0, len(blocks), size))


def _slice(segment: Segment, start: int, stop: int, name: str) -> Array:
    return segment.columns[name][start:stop]


def _gather(segment: Segment, blocks: Array, name: str) -> Array:
    first, last = int(blocks[0]), int(blocks[-1])
    if last - first + 1 == len(blocks):
        return _slice(segment, first * BLOCK, (last + 1) * BLOCK, name)
    return segment.columns[name].reshape(-1, BLOCK).take(blocks, axis=0).ravel()


def _take(segment: Segment, rows: Array, name: str) -> Array:
    return segment.columns[name].take(rows, mode="wrap")  # the mode with no check of bounds
