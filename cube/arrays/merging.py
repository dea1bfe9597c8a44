"""Merging the rows of each group into one."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from cube.arrays.grouping import Grouping, is_first
from cube.arrays.selection import Reader
from cube.arrays.table import Array, Coded

_MOST_FLAGS = 200_000_000
_FLAGS_PER_ROW = 40


class Fold(NamedTuple):
    """A column folded by `add`, `fmin` or `maximum`, in which NaN is the greatest, as in SQL."""

    ufunc: np.ufunc
    column: str | None
    """None stands for a column of ones."""
    floats: bool = False
    valid: str | None = None
    """A column that is 0 where the row has no value."""
    weights: str | None = None


class Spread(NamedTuple):
    """The weighted squares of a column about its mean in each group."""

    total: Fold
    weight: Fold


class Distinct(NamedTuple):
    """How many of a field's codes occur. The last code, if it stands for null, does not count."""

    codes: Coded
    last_is_null: bool


Reduction = Fold | Spread | Distinct


def merge(
    grouping: Grouping, reductions: Mapping[str, Reduction]
) -> tuple[list[Array], dict[str, Array]]:
    """The keys' codes and the reductions' values, for each group that has rows."""
    wanted = reductions.values()
    folds = [x for each in wanted for x in (each if isinstance(each, Spread) else [each])]
    totals = {each: _initial(each, grouping.slots) for each in folds if isinstance(each, Fold)}
    counters = {n: _Counter(r, grouping) for n, r in reductions.items() if isinstance(r, Distinct)}
    rows = totals.get(Fold(np.add, None))
    seen = np.zeros(grouping.slots, np.bool_)
    with np.errstate(all="ignore"):
        for read, slots in grouping.chunks():
            if rows is None:
                seen[slice(None) if grouping.slots == 1 else slots] = True
            for fold, total in totals.items():
                _accumulate(fold, total, read, slots)
            for counter in counters.values():
                counter.add(read, slots)
        groups = np.flatnonzero(seen if rows is None else rows > 0)
        results = {}
        for name, each in reductions.items():
            if isinstance(each, Spread):
                values = _squares(each, totals[each.total] / totals[each.weight], grouping)
            else:
                values = counters[name].counts() if isinstance(each, Distinct) else totals[each]
            results[name] = values.take(groups)
    return grouping.codes(groups), results


def _initial(fold: Fold, slots: int) -> Array:
    kind = np.float64 if fold.floats else np.int64
    return np.zeros(slots, kind) if fold.ufunc is np.add else np.full(slots, _identity(fold), kind)


def _identity(fold: Fold) -> float:
    if fold.ufunc is np.fmin:
        return np.nan if fold.floats else np.iinfo(np.int64).max
    return -np.inf if fold.floats else np.iinfo(np.int64).min


def _accumulate(fold: Fold, total: Array, read: Reader, slots: Array) -> None:
    if fold.column is None:
        values = np.ones(len(slots), total.dtype)
    else:
        values = read(fold.column).astype(total.dtype, copy=False)
    if fold.weights:
        values = values * read(fold.weights)
    if fold.valid:
        values = np.where(read(fold.valid), values, _identity(fold))
    if len(total) == 1:
        total[0] = fold.ufunc.reduce(values, initial=total[0])
    else:
        fold.ufunc.at(total, slots, values)


def _squares(spread: Spread, means: Array, grouping: Grouping) -> Array:
    """A second pass, because a sum of plain squares loses the digits that matter."""
    squares = np.zeros(grouping.slots)
    means = np.nan_to_num(means)
    for read, slots in grouping.chunks():
        deviations = np.square(read(spread.total.column or "") - means.take(slots))
        weights = read(spread.weight.column) if spread.weight.column else 1.0
        np.add.at(squares, slots, deviations * weights)
    return squares


class _Counter:
    """A flag for each pair of group and code while that is little memory; else a list of pairs."""

    def __init__(self, distinct: Distinct, grouping: Grouping) -> None:
        self._codes, self._size = distinct.codes, distinct.codes.size
        self._counted = self._size - distinct.last_is_null
        self._slots = grouping.slots
        pairs = self._slots * self._size
        small = pairs <= min(_MOST_FLAGS, _FLAGS_PER_ROW * grouping.expected_rows)
        self._flags = np.zeros(pairs, np.bool_) if small else None
        self._pairs = [np.empty(0, np.intp)]

    def add(self, read: Reader, slots: Array) -> None:
        pairs = slots * self._size
        pairs += self._codes.of(read(self._codes.column))
        if self._flags is None:
            self._pairs.append(pairs)
        else:
            self._flags[pairs] = True

    def counts(self) -> Array:
        if self._flags is not None:
            flags = self._flags.reshape(self._slots, self._size)[:, : self._counted]
            counts: Array = np.bitwise_count(np.packbits(flags, axis=1)).sum(axis=1, dtype=np.int64)
            return counts
        pairs = np.concatenate(self._pairs)
        pairs.sort()
        pairs = pairs[is_first(pairs)]
        slots = pairs // self._size
        counted = pairs - slots * self._size < self._counted
        return np.bincount(slots[counted], minlength=self._slots)
