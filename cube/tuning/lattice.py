"""Choosing cuboids from the lattice of a cube's levels, with no query seen.

The expected workload is a seeded sample of views over a few hierarchies. Each round takes the
cuboid that most lowers the geometric mean of their times for its share of the budget.
"""

from __future__ import annotations

import math
import random
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from cube.star.fields import Field

_VIEWS = 3000
_CANDIDATES = 1500
_MOST_CUBOIDS = 80
# How often a view groups or filters by one, two, ... five hierarchies.
_WIDTHS = (0.12, 0.28, 0.32, 0.2, 0.08)
# What a query costs before it reads anything, what a file does, and what writing a row does.
_QUERY_ROWS = 150_000
_FILE_BYTES = 60_000
_WRITE_ROWS = 25
_LEAST_GAIN = 0.002

Grain = tuple[int, ...]
"""For each axis, how many of its levels are kept."""


class Axis(NamedTuple):
    """A hierarchy, or an attribute as a hierarchy of one level."""

    levels: tuple[str, ...]
    members: tuple[int, ...]
    weight: float


class Budget(NamedTuple):
    bytes: float
    rows_read: float
    """Time, as the number of rows that could be scanned in it."""


def axes_of(fields: Mapping[str, Field], counts: Mapping[str, int]) -> list[Axis]:
    """Each dimension is as likely as another; within it, the first hierarchy is likeliest."""
    ancestors = {level for name in counts for level in fields[name].path[:-1]}
    leaves = [fields[name] for name in counts if name not in ancestors]
    axes = []
    for dimension in dict.fromkeys(each.dimension for each in leaves):
        mine = [each for each in leaves if each.dimension == dimension]
        weights = [2.0 * len(each.path) if each is mine[0] else 1.0 for each in mine]
        for leaf, weight in zip(mine, weights, strict=True):
            members = tuple(counts[level] for level in leaf.path)
            axes.append(Axis(leaf.path, members, weight / sum(weights) * len(mine[0].path) ** 0.5))
    return axes


def cut(axis: Axis, fields: Sequence[str]) -> Axis:
    """The axis down to the finest of these fields."""
    depth = sum(level in fields for level in axis.levels)
    return Axis(axis.levels[:depth], axis.members[:depth], axis.weight)


def cells(axes: Sequence[Axis], rows: int) -> float:
    """The estimated size of the cuboid that keeps every level of these axes."""
    return _cells(axes, [len(axis.levels) for axis in axes], rows)


def sort_order(axes: Sequence[Axis], rows: float) -> list[str]:
    """The levels to sort by: every hierarchy's top, then its next, while runs are still long."""
    steps = [
        (len(axis.levels) == 1, depth, axis.members[depth] > 30, -axis.weight, index)
        for index, axis in enumerate(axes)
        for depth in range(len(axis.levels))
    ]
    # A hierarchy beside a dimension's first repeats it, as weeks do months.
    firsts = {
        axis.levels[0].partition(".")[0]: index for index, axis in reversed(list(enumerate(axes)))
    }
    steps.sort(key=lambda step: (step[-1] not in firsts.values(), *step))
    order, runs, positions = [], 1.0, 1
    for _, depth, _, _, index in steps:
        members = axes[index].members
        fan_out = members[depth] / (members[depth - 1] if depth else 1)
        positions *= members[depth]
        if runs * 256 > rows or positions >= 1 << 62:
            break
        if fan_out > 1:
            order.append(axes[index].levels[depth])
            runs *= fan_out
    return order


def choose(axes: Sequence[Axis], rows: int, cell_bytes: float, budget: Budget) -> list[list[str]]:
    """The fields of each cuboid to build, largest first, so that small ones can be built from them."""
    if not axes:
        return []
    seeded = random.Random(0)
    views = np.array([_view(axes, seeded) for _ in range(_VIEWS)], dtype=np.int8)
    grains = list(dict.fromkeys(_candidates(axes, views, rows, seeded)))
    if not grains:
        return []
    candidates = np.array(grains, dtype=np.int8)
    sizes = np.array([_cells(axes, grain, rows) for grain in grains])
    covers = np.ones((len(grains), _VIEWS), dtype=np.bool_)
    for axis in range(len(axes)):
        covers &= candidates[:, axis, None] >= views[None, :, axis]
    overhead = min(_QUERY_ROWS, rows / 20)
    answer_times = np.log(sizes + overhead)
    gains = covers * (np.log(rows + overhead) - answer_times).astype(np.float32)[:, None]
    disk = _FILE_BYTES + sizes * (cell_bytes + (candidates > 0).sum(axis=1))
    parent_sizes = np.full(len(grains), float(rows))
    left = np.array(budget)
    chosen: list[int] = []
    while len(chosen) < _MOST_CUBOIDS:
        costs = np.stack([disk, parent_sizes + _WRITE_ROWS * sizes + 10 * overhead], axis=1)
        benefits = gains.mean(axis=1) * (costs <= left).all(axis=1)
        benefits[benefits < _LEAST_GAIN] = 0
        best = int(np.argmax(benefits / (costs / np.array(budget)).sum(axis=1)))
        if not benefits[best]:
            break
        chosen.append(best)
        left -= costs[best]
        helped = np.flatnonzero(gains[best])
        gains[:, helped] = np.maximum(gains[:, helped] - gains[best, helped], 0)
        below = (candidates <= candidates[best]).all(axis=1)
        parent_sizes[below] = np.minimum(parent_sizes[below], sizes[best])
    return [
        [
            level
            for axis, depth in zip(axes, grains[index], strict=True)
            for level in axis.levels[:depth]
        ]
        for index in sorted(chosen, key=lambda index: -sizes[index])
    ]


def _view(axes: Sequence[Axis], seeded: random.Random) -> list[int]:
    grain = [0] * len(axes)
    (width,) = seeded.choices(range(1, len(_WIDTHS) + 1), _WIDTHS)
    for index in seeded.choices(range(len(axes)), [each.weight for each in axes], k=width):
        members = axes[index].members
        # People pivot on what fits a screen more often than on thousands of members.
        (depth,) = seeded.choices(
            range(len(members)), [1 / (1 + (n / 500) ** 0.5) for n in members]
        )
        grain[index] = max(grain[index], depth + 1)
    return grain


def _candidates(
    axes: Sequence[Axis], views: np.ndarray, rows: int, seeded: random.Random
) -> Iterator[Grain]:
    """Sampled views, each merged with others for as long as it stays under a random size."""
    largest = rows / 6
    for _ in range(_CANDIDATES):
        limit = largest / 300 ** seeded.random()
        grain = views[seeded.randrange(_VIEWS)].tolist()
        for other in views[[seeded.randrange(_VIEWS) for _ in range(12)]].tolist():
            merged = list(map(max, grain, other))
            grain = merged if _cells(axes, merged, rows) <= limit else grain
        if _cells(axes, grain, rows) <= largest:
            yield tuple(grain)


def _cells(axes: Sequence[Axis], grain: Sequence[int], rows: int) -> float:
    """How many cells the facts would fill if they fell at random (Cardenas' estimate)."""
    space = float(
        math.prod(a.members[depth - 1] for a, depth in zip(axes, grain, strict=True) if depth)
    )
    return -space * math.expm1(-rows / space)
