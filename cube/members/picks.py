"""The members that a selection ends with, as the planner needs them and as a result shows them."""

from collections.abc import Sequence
from functools import partial
from itertools import takewhile
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cube.arrays.table import Array
from cube.members.tree import ParentTree, Path, Tree
from cube.planner.query import Positions
from cube.star.fields import Field


class Pick(NamedTuple):
    """A member of the hierarchy; or, with `parts`, a calculated one, which only its path names."""

    path: Path
    parts: tuple[Path, ...] = ()
    is_rest: bool = False

    @property
    def members(self) -> tuple[Path, ...]:
        return self.parts or (self.path,)

    @property
    def is_unknown(self) -> bool:
        return self.is_rest or self.path[-1] is None


class Labels(NamedTuple):
    """For each position, its tidy columns, and how many of the levels it has."""

    levels: Sequence[Field]
    columns: dict[str, pa.Array]
    depths: Array


def calculated(name: str, members: Sequence[Path], *, under: Path | None = None) -> Pick:
    """Its name fills its path below the members' common ancestor."""
    depth = max(map(len, members))
    if under is None:
        alike = takewhile(lambda steps: len(set(steps)) == 1, zip(*members, strict=False))
        under = tuple(steps[0] for steps in alike)[: depth - 1]
    return Pick((*under, *[name] * max(depth - len(under), 1)), tuple(members))


def positions_of(picks: Sequence[Pick], tree: Tree, start: Field) -> Positions:
    deepest = [max(pick.parts, key=len) if pick.parts else pick.path for pick in picks]
    levels = list(map(tree.level_of, deepest))
    finest = tree.level_of(max(deepest, key=len)) if picks else start
    positions, rows = _pairs(picks, tree.lineages(finest))

    def above(level: str) -> Positions | None:
        if not any(each.name == level for each in tree.levels):
            return None
        ancestor = partial(tree.above, level=tree.level(level))
        lifted = [Pick(p.path, tuple(dict.fromkeys(map(ancestor, p.members)))) for p in picks]
        return positions_of(lifted, tree, start)

    tiers = [
        -1 - i if p.parts and not p.is_rest else len(p.members[0]) for i, p in enumerate(picks)
    ]
    return Positions(
        finest,
        tree.table(finest),
        positions,
        rows,
        tuple(level.name for level in levels),
        lambda: [[(tree.level_of(x).name, x[-1]) for x in pick.members] for pick in picks],
        np.array(tiers, np.int64),
        above,
        tuple(position for position, pick in enumerate(picks) if pick.is_unknown),
    )


def _pairs(picks: Sequence[Pick], lineages: dict[Path, int]) -> tuple[Array, Array]:
    """Each position with each row that is one of its members or lies under one, once."""
    members = [member for pick in picks for member in pick.members]
    owners = np.repeat(np.arange(len(picks)), [len(pick.parts) or 1 for pick in picks] or 0)
    rows = np.fromiter((lineages.get(member, -1) for member in members), np.int64, len(members))
    pairs = [(owners * len(lineages) + rows)[rows >= 0]]
    longest = max(map(len, lineages), default=0)
    higher: dict[Path, list[int]] = {}
    for index in np.flatnonzero(np.fromiter(map(len, members), np.int64) < longest).tolist():
        higher.setdefault(members[index], []).append(int(owners[index]) * len(lineages))
    for depth in set(map(len, higher)):
        under = (
            start + row for path, row in lineages.items() for start in higher.get(path[:depth], ())
        )
        pairs.append(np.fromiter(under, np.int64))
    positions, rows = np.divmod(np.unique(np.concatenate(pairs)), max(len(lineages), 1))
    return positions, rows


def labels_of(picks: Sequence[Pick], tree: Tree, finest: Field) -> Labels:
    table, paths = tree.table(finest), [pick.path for pick in picks]
    columns = {}
    if isinstance(tree, ParentTree):
        kind = table[finest.name].type
        columns[finest.name] = _array([path[-1] for path in paths], kind)
        if finest.caption:
            columns[finest.caption] = _array(
                list(map(tree.caption, paths)), table[finest.caption].type
            )
        parents = [p.path[-2] if len(p.path) > 1 and not p.parts else None for p in picks]
        depths = [0 if pick.parts else len(pick.path) - 1 for pick in picks]
        lineage = _array(parents, kind), _array(depths, pa.int64())
        columns |= zip(finest.lineage_columns, lineage, strict=True)
        return Labels([finest], columns, np.ones(len(picks), np.int64))
    levels = tree.levels[: len(finest.path)]
    for depth, level in enumerate(levels, 1):
        members = [path[:depth] if len(path) >= depth else None for path in paths]
        columns[level.name] = _array([x and x[-1] for x in members], table[level.name].type)
        if level.caption:
            captions = [x and tree.caption(x) for x in members]
            columns[level.caption] = _array(captions, table[level.caption].type)
    return Labels(levels, columns, np.array([len(path) for path in paths], np.int64))


def _array(values: Sequence[object], kind: pa.DataType) -> pa.Array:
    """A calculated member's name makes a column of numbers or dates one of text."""
    if any(isinstance(each, str) for each in values):
        return pa.array([None if each is None else str(each) for each in values], pa.string())
    return pa.array(values, kind)
