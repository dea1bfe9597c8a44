"""Giving each selected row the number of its group. Groups are numbered in their keys' order."""

from collections.abc import Iterator, Sequence
from math import prod

import numpy as np

from cube.arrays.selection import Reader, Selection
from cube.arrays.table import Array, Coded, sort_order

MOST_COMBINATIONS = 1 << 62

_MOST_SLOTS = 16_000_000
_FREE_SLOTS = 30_000
_SLOTS_PER_ROW = 4


class Grouping:
    """Few combinations of codes each get a slot. Many are sorted, to find those that occur."""

    def __init__(self, selection: Selection, keys: Sequence[Coded]) -> None:
        self._selection = selection
        self._keys = keys
        self.expected_rows = selection.expected_rows
        self.slots = prod(key.size for key in keys)
        self._narrowest = (
            np.uint16 if self.slots < 1 << 16 else np.int32 if self.slots < 1 << 31 else np.intp
        )
        self._found: Array | None = None
        self._numbered: list[tuple[Reader, Array]] = []
        if self.slots > min(_MOST_SLOTS, _FREE_SLOTS + _SLOTS_PER_ROW * selection.expected_rows):
            self._number_by_sorting()

    def chunks(self) -> Iterator[tuple[Reader, Array]]:
        """Each batch of rows with their slots."""
        if self._found is not None:
            yield from self._numbered
            return
        for read in self._selection.chunks():
            yield read, self._combined(read)

    def codes(self, slots: Array) -> list[Array]:
        """Each key's codes in these slots."""
        combined = slots if self._found is None else self._found.take(slots)
        codes = []
        for key in reversed(self._keys[1:]):
            rest = combined // key.size
            codes.append(combined - rest * key.size)
            combined = rest
        return [combined, *reversed(codes)][: len(self._keys)]

    def _combined(self, read: Reader) -> Array:
        if not self._keys:
            return np.zeros(len(read(self._selection.any_column)), np.intp)
        first, *others = self._keys
        if not others:
            return first.of(read(first.column)).astype(np.intp)
        combined: Array = first.of(read(first.column)).astype(self._narrowest)
        for key in others:
            combined *= key.size
            np.add(combined, key.of(read(key.column)), out=combined, casting="unsafe")
        return combined.astype(np.intp, copy=False)

    def _number_by_sorting(self) -> None:
        readers = list(self._selection.chunks())
        pieces = [self._combined(read) for read in readers]
        ends = np.cumsum([len(each) for each in pieces], dtype=np.intp)
        combined = np.concatenate([*pieces, np.empty(0, np.intp)])
        del pieces
        order = sort_order(combined)
        ordered = combined.take(order)
        starts = is_first(ordered)
        self._found = ordered[starts]
        self.slots = len(self._found)
        starts.cumsum(out=ordered)
        ordered -= 1
        combined[order] = ordered
        self._numbered = list(zip(readers, np.split(combined, ends), strict=False))


def is_first(ordered: Array) -> Array:
    """Marks the first of each run of equal values."""
    starts = np.ones(len(ordered), np.bool_)
    np.not_equal(ordered[1:], ordered[:-1], out=starts[1:])
    return starts
