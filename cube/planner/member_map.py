"""Member maps: each cell of a source goes, before merging, to every target that it is part of.

    source: state    target: position    bits
    CA               0  (CA)             0
    CA               1  (West)           0
    OR               1  (West)           0
    CA               total               1
    OR               total               1

A source is paired with a target at most once, so no total counts a fact twice.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cube.arrays.arrow import from_numbers, take
from cube.language.conditions import Condition
from cube.planner.query import GroupingSet, Query
from cube.planner.scanning import Scanner
from cube.star.bridge import Bridge
from warehouse import sql

BITS = "#bits"
"""The target's part of the mask."""


class MemberMap(NamedTuple):
    relation: sql.Expr
    """The `source_column` of each source, the targets and BITS."""
    sources: tuple[str, ...]
    fields: tuple[str, ...]
    """The query's fields that it gives."""
    targets: tuple[str, ...]
    """Those fields' columns, and any others that tell its targets apart."""
    tested: tuple[str, ...] = ()
    """Further columns, which filters read."""


def source_column(name: str) -> str:
    return f"#from {name}"


def position_map(
    name: str, sets: Sequence[GroupingSet], query: Query, scanner: Scanner
) -> MemberMap:
    """The total of some positions holds each member that any of them does."""
    positions = query.positions[name]
    pieces = []
    if any(name in each for each in sets):
        pieces.append((positions.rows, positions.positions, 0))
    if any(name not in each for each in sets):
        rows = np.unique(positions.rows)
        pieces.append((rows, np.full(len(rows), -1), query.bits([name])))
    rows, targets = (np.concatenate([piece[index] for piece in pieces]) for index in (0, 1))
    path = positions.level.path
    columns = [take(positions.members[level], from_numbers(rows)) for level in path]
    bits = np.concatenate([np.full(len(piece[0]), piece[2]) for piece in pieces])
    columns += [from_numbers(targets, targets >= 0), from_numbers(bits)]
    table = pa.Table.from_arrays(columns, [*map(source_column, path), name, BITS])
    return MemberMap(scanner.table("members", table), path, (name,), (name,))


def bridge_map(
    bridge: Bridge,
    names: Sequence[str],
    sets: Sequence[GroupingSet],
    tests: Sequence[Condition],
    query: Query,
    scanner: Scanner,
) -> MemberMap:
    """From the fact's key to the members that it has, and that pass the tests."""
    fields = {field.name: field for field in query.fields}
    levels = [level for name in names for level in bridge.fields[query.level_of(name)].path]
    read = [column for level in levels for column in bridge.fields[level].columns]
    read += [name for each in tests for name in sorted(each.fields)]
    pieces = []
    for kept in dict.fromkeys(each & set(names) for each in sets):
        outputs = {source_column(bridge.key): sql.column(bridge.key)}
        joins = []
        for name in names:
            if name in query.positions:
                chosen = position_map(name, [kept], query, scanner)
                on = [sql.same(sql.column(x), sql.column(source_column(x))) for x in chosen.sources]
                joins.append(sql.join(chosen.relation, name, on))
            if name in kept:
                outputs |= {each: sql.column(each) for each in fields[name].columns}
        pairs = sql.aliased(bridge.pairs(list(dict.fromkeys(read))), "#pairs")
        where = [each.test.copy() for each in tests]
        bits = {BITS: sql.literal(query.bits(set(names) - kept))}
        pieces.append(
            sql.select({**outputs, **bits}, pairs, joins=joins, where=where, distinct=True)
        )
    targets = tuple(column for name in names for column in fields[name].columns)
    return MemberMap(sql.union_all(pieces), (bridge.key,), tuple(names), targets)
