"""Finding the rows whose codes pass some tests: first whole blocks, then rows within them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from math import prod
from typing import NamedTuple

import numpy as np

from cube.arrays.table import BLOCK, Array, Segment

# Small enough for a chunk's temporaries to stay in the processor's cache.
_CHUNK_ROWS = 32_768
_CHUNK_BLOCKS = 256
_MOST_RANGES = 4

Reader = Callable[[str], Array]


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

    def blocks(self, low: Array, high: Array) -> tuple[Array, bool]:
        """Which blocks may hold a passing row, and whether those hold nothing else."""
        if self._ranges and len(self._ranges) == 1:
            ((first, end),) = self._ranges
            some = (high >= first) & (low <= end - 1)
            return some, not (some & ((low < first) | (high > end - 1))).any()
        passing = self._below[1:].take(high) - self._below.take(low)
        some = passing > 0
        return some, not (some & (passing <= high - low)).any()

    def rows(self, read: Reader) -> Array:
        codes = read(self.column)
        if not self._ranges:
            return self.passing.take(codes)
        # Comparisons run on many codes at once, and a lookup on one at a time.
        tests = (
            codes == first if end - first == 1 else (codes >= first) & (codes <= end - 1)
            for first, end in self._ranges
        )
        return reduce(np.logical_or, tests)


class Combined(NamedTuple):
    """All of some tests pass, or any of them."""

    tests: Sequence[Test]
    every: bool

    @property
    def share(self) -> float:
        shares = [each.share for each in self.tests]
        return prod(shares) if self.every else min(sum(shares), 1.0)

    def rows(self, read: Reader) -> Array:
        connect = np.logical_and if self.every else np.logical_or
        return reduce(connect, (each.rows(read) for each in self.tests))


Test = OneOf | Combined


class Selection:
    """The rows of some segments that pass all of some tests."""

    def __init__(self, segments: Sequence[Segment], tests: Sequence[Test] = ()) -> None:
        self._plans = [(each, *_prune(each, tests)) for each in segments]
        self.rows_read = sum(s.rows if b is None else len(b) * BLOCK for s, b, _ in self._plans)
        self.any_column = next(iter(segments[0].columns))
        everything = sum(each.rows for each in segments)
        self.expected_rows = min(self.rows_read, everything * prod(each.share for each in tests))

    def chunks(self) -> Iterator[Reader]:
        """For each batch of passing rows, a function that gives a column's values in them."""
        for segment, blocks, tests in self._plans:
            if blocks is None:
                for start in range(0, segment.rows, _CHUNK_ROWS):
                    yield partial(_slice, segment, start, min(start + _CHUNK_ROWS, segment.rows))
                continue
            for start in range(0, len(blocks), _CHUNK_BLOCKS):
                yield from _passing(segment, blocks[start : start + _CHUNK_BLOCKS], tests)


def _prune(segment: Segment, tests: Sequence[Test]) -> tuple[Array | None, list[Test]]:
    """The blocks to read, None for all, and the tests that their rows must still pass."""
    if not tests:
        return None, []
    possible = np.ones(-(-segment.rows // BLOCK), np.bool_)
    remaining: list[Test] = []
    for test in tests:
        settled = False
        if isinstance(test, OneOf):
            some, settled = test.blocks(*segment.zones[test.column])
            possible &= some
        if not settled:
            remaining.append(test)
    return possible.nonzero()[0], remaining


def _passing(segment: Segment, blocks: Array, tests: Sequence[Test]) -> Iterator[Reader]:
    first, last = int(blocks[0]), int(blocks[-1])
    padding = max((last + 1) * BLOCK - segment.rows, 0)
    length = len(blocks) * BLOCK - padding
    unbroken = last - first + 1 == len(blocks)
    read = partial(_blocks, segment, blocks, length)
    if unbroken:
        read = partial(_slice, segment, first * BLOCK, first * BLOCK + length)
    if not tests:
        yield read
        return
    rows = Combined(tests, every=True).rows(read).nonzero()[0]
    if unbroken:
        rows += first * BLOCK
    else:
        gaps = (blocks - np.arange(len(blocks))) * BLOCK
        rows += gaps.take(rows // BLOCK)
    if len(rows):
        yield lambda name: segment.columns[name].take(rows)


def _slice(segment: Segment, start: int, stop: int, name: str) -> Array:
    return segment.columns[name][start:stop]


def _blocks(segment: Segment, blocks: Array, length: int, name: str) -> Array:
    return segment.columns[name].reshape(-1, BLOCK).take(blocks, axis=0).ravel()[:length]
