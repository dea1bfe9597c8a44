"""A query as one SELECT: its leaves, joined on their members, under its formulas."""

from typing import NamedTuple

from sqlglot import exp

from cube.measures.parts import ROW_COUNT
from cube.planner.leaves import LeafCells, plan_leaf
from cube.planner.lower import Leaf, lower
from cube.planner.query import Query
from cube.planner.scanning import Scanner
from warehouse import sql
from warehouse.errors import StarcubeError


class Plan(NamedTuple):
    """`values` are the formulas, as SQL over the columns of `cells`."""

    cells: exp.Select
    values: dict[str, sql.Expr]
    ready: str | None
    """The name of a reading that `cells` only passes on, in the order of the query's fields."""
    notes: list[str]


def plan(query: Query, scanner: Scanner) -> Plan:
    leaves, values = lower(query)
    if not leaves:
        raise StarcubeError("a query needs a measure that reads the facts")
    notes = list(dict.fromkeys(_note(leaf) for leaf in leaves if leaf.lacks))
    able = [leaf for leaf in leaves if leaf.sets]
    # Where no cube can answer a grouping set, the first that has its fields lists the members.
    if not any(leaf.sets == query.sets for leaf in able):
        able += _member_lists(query)
    planned = [plan_leaf(leaf, query, scanner) for leaf in able]
    ready = planned[0].ready if len(planned) == 1 else None
    # With no fields there is one row even if there are no facts, and joining gives that.
    if len(planned) == 1 and query.fields:
        return Plan(planned[0].select, values, ready, notes)
    return Plan(_joined(query, able, planned), values, ready, notes)


def _joined(query: Query, leaves: list[Leaf], planned: list[LeafCells]) -> exp.Select:
    """A full outer join that is safe for nulls: stack the leaves' cells, and group by member."""
    parts = {
        column: sql.call("any_value", sql.column(column))
        for leaf in leaves
        for column in leaf.parts.values()
    }
    stacked = sql.union_all([each.select for each in planned])
    group = [sql.column(name) for name in query.keys]
    return sql.select(sql.columns(query.keys) | parts, stacked, group=group)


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
