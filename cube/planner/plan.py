"""A query as one SELECT: its leaves, joined on their members, under its formulas."""

from typing import NamedTuple

from sqlglot import exp

from cube.measures.parts import ROW_COUNT
from cube.planner.leaves import LeafCells, plan_leaf
from cube.planner.lower import Leaf, lower
from cube.planner.query import MASK, Query
from cube.planner.scanning import Scanner
from cube.sources.members import Members
from warehouse import sql
from warehouse.errors import StarcubeError


class Plan(NamedTuple):
    """`values` are the formulas, as SQL over the columns of `cells`."""

    cells: exp.Select
    values: dict[str, sql.Expr]
    keys: dict[str, tuple[str, ...]]
    """For each field, its columns in `cells`."""
    members: Members | None
    """The meaning of those columns, if they hold codes."""
    notes: list[str]


def plan(query: Query, scanner: Scanner, *, may_stay_coded: bool = False) -> Plan:
    """Codes sort as their members do, so a caller that only sorts may let them stay to the end."""
    leaves, values = lower(query)
    if not leaves:
        raise StarcubeError("a query needs a measure that reads the facts")
    notes = list(dict.fromkeys(_note(leaf) for leaf in leaves if leaf.lacks))
    able = [leaf for leaf in leaves if leaf.sets]
    # Where no cube can answer a grouping set, the first that has its fields lists the members.
    if not any(leaf.sets == query.sets for leaf in able):
        able += _member_lists(query)
    alone = len(able) == 1 and not able[0].lacks
    planned = [
        plan_leaf(leaf, query, scanner, may_stay_coded=may_stay_coded and alone) for leaf in able
    ]
    if alone:
        return Plan(planned[0].select, values, planned[0].keys, planned[0].members, notes)
    keys = {field.name: field.columns for field in query.fields}
    return Plan(_joined(query, able, planned, keys), values, keys, None, notes)


def _joined(
    query: Query, leaves: list[Leaf], planned: list[LeafCells], keys: dict[str, tuple[str, ...]]
) -> exp.Select:
    """A full outer join that is safe for nulls: stack the leaves' cells, and group by member."""
    names = [column for each in keys.values() for column in each]
    names += [MASK] if len(query.sets) > 1 else []
    parts = {
        column: sql.call("any_value", sql.column(column))
        for leaf in leaves
        for column in leaf.parts.values()
    }
    stacked = sql.union_all([each.select for each in planned])
    return sql.select(sql.columns(names) | parts, stacked, group=[sql.column(n) for n in names])


def _member_lists(query: Query) -> list[Leaf]:
    names = [field.name for field in query.fields]
    names += [name for each in query.filters for name in each.fields]
    on_columns = any(each.inputs for each in query.filters)
    for star in query.stars[:1] if on_columns else query.stars:
        if all(query.has(star, name) for name in names):
            return [Leaf(star, (), query.sets, [], {ROW_COUNT: "#rows"})]
    raise StarcubeError(f"no one cube has all of {', '.join(dict.fromkeys(names))}")


def _note(leaf: Leaf) -> str:
    lacked = dict.fromkeys(name.partition(".")[0].rpartition(":")[2] for name in leaf.lacks)
    names = ", ".join(f"'{each}'" for each in lacked)
    return f"cube '{leaf.star.name}' has no {names}, so its measures are empty there"
