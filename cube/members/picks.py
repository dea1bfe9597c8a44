"""The members that a selection ends with, as the planner needs them and as a result shows them."""

from collections.abc import Sequence
from functools import partial
from itertools import chain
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
        common = [
            steps[0] if len(set(steps)) == 1 else ... for steps in zip(*members, strict=False)
        ]
        under = tuple(common[: min([*common, ...].index(...), depth - 1)])
    return Pick((*under, *[name] * max(depth - len(under), 1)), tuple(members))


def positions_of(picks: Sequence[Pick], tree: Tree, start: Field) -> Positions:
    levels = [max(map(tree.level_of, pick.members), key=_depth) for pick in picks]
    finest = max(levels, key=_depth, default=start)
    members = list({member: None for pick in picks for member in pick.members})
    under = dict(zip(members, tree.rows_under(members, finest), strict=True))
    rows = [
        sorted({*chain(*map(under.__getitem__, p.parts))}) if p.parts else under[p.path]
        for p in picks
    ]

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
        np.repeat(np.arange(len(picks)), np.array([len(each) for each in rows], np.int64)),
        np.fromiter(chain(*rows), np.int64),
        tuple(level.name for level in levels),
        [[(tree.level_of(each).name, each[-1]) for each in pick.members] for pick in picks],
        np.array(tiers, np.int64),
        above,
        tuple(position for position, pick in enumerate(picks) if pick.is_unknown),
    )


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
        parent, depth = finest.lineage_columns
        columns |= {parent: _array(parents, kind), depth: _array(depths, pa.int64())}
        return Labels([finest], columns, np.ones(len(picks), np.int64))
    levels = tree.levels[: len(finest.path)]
    for depth_, level in enumerate(levels, 1):
        members = [path[:depth_] if len(path) >= depth_ else None for path in paths]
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


def _depth(level: Field) -> int:
    return len(level.path)
