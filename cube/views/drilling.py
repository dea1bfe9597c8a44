"""Moving through a view's hierarchies, and from a cell to its facts."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pyarrow as pa

from cube.language.conditions import Condition, bind_filter
from cube.language.parse import with_values
from cube.members.picks import Pick
from cube.members.selection import Selection, is_selection, parse_selection, select
from cube.members.tree import ParentTree, Tree
from cube.planner.scanning import Scanner
from cube.sources.need import Need
from cube.star.fields import Field
from cube.views.answer import choose
from cube.views.edges import field_named, find_field, level_name
from cube.views.resolve import Resolved
from cube.views.result import TOTAL_OVER
from cube.views.spec import EDGES, MEASURES, ViewSpec
from warehouse import sql
from warehouse.errors import StarcubeError


def drill_down(spec: ViewSpec, view: Resolved, level: str, members: Sequence[Any]) -> ViewSpec:
    def change(item: Field | Selection, levels: list[Field]) -> Sequence[object]:
        if isinstance(item, Selection) or members:
            return [_as_selection(item).expand(*members)]
        if item == levels[-1]:
            raise StarcubeError(f"'{item.name}' is the finest level; drill_through gives its facts")
        return [levels[len(item.path)].name]

    return _changed(spec, view, level, change)


def roll_up(spec: ViewSpec, view: Resolved, level: str, members: Sequence[Any]) -> ViewSpec:
    def change(item: Field | Selection, levels: list[Field]) -> Sequence[object]:
        if members:
            return [_as_selection(item).collapse(*members)]
        return [item.parent()] if isinstance(item, Selection) else item.path[-2:-1]

    return _changed(spec, view, level, change)


def move(spec: ViewSpec, view: Resolved, level: str, edge: str, index: int | None) -> ViewSpec:
    """A hierarchy, or the measures, taken to a place on an edge."""
    found = [MEASURES] if level.lower() == MEASURES else _items(spec, view, level)[1]
    edges = {name: [x for x in getattr(spec, name) if x not in found] for name in EDGES}
    place = len(edges[edge]) if index is None else index
    edges[edge][place:place] = found
    moved: dict[str, Any] = {name: tuple(items) for name, items in edges.items()}
    return spec._replace(**moved)


def drill_through(
    view: Resolved, cell: Mapping[str, Any], limit: int | None, scanner: Scanner
) -> pa.Table:
    """The first cube's facts under a cell: the view's levels, and the facts' own columns."""
    star, summed = view.stars[0], f" {cell.get(TOTAL_OVER) or ''} "
    known = {*view.measures, TOTAL_OVER}
    members = {
        field_named(name, [star]).name: value
        for name, value in cell.items()
        if name not in known and not _describes(name, view) and f" {name} " not in summed
    }
    tests = []
    for level, selection in view.selections.values():
        tree, picks = choose(level, selection, view, scanner)
        given = {each.name: members.pop(each.name) for each in tree.levels if each.name in members}
        tests.append(_in_any(tree, _matching(picks, given, tree)))
    tests += [_is(name, value) for name, value in members.items()]
    conditions: list[Condition] = [x for test in tests for x in bind_filter(test, star.resolve)]
    for name in (name for each in view.filters for name in each.fields):
        field_named(name, [star])
    shown = [
        f.name
        for f in view.pages + view.rows + view.columns
        if f.name in star.fields.keys() - star.bridged
    ]
    columns = star.column_labels()
    local = scanner.localised(star, (*view.filters, *conditions))
    rows, where = scanner.scan(star, Need(tuple(shown), {}, {}, local, frozenset(columns)))
    outputs = sql.columns(shown) | {label: sql.column(name) for name, label in columns.items()}
    order = [sql.ordered(sql.column(name)) for name in (*shown, *columns)]
    return star.engine.table(sql.select(outputs, rows, where=where, order=order, limit=limit))


def _changed(
    spec: ViewSpec,
    view: Resolved,
    level: str,
    change: Callable[[Field | Selection, list[Field]], Sequence[object]],
) -> ViewSpec:
    """The view with the finest item of a level's hierarchy changed, and its others gone."""
    levels, items = _items(spec, view, level)
    finest = max(items, key=lambda each: len(field_named(level_name(each), view.stars).path))
    item = parse_selection(finest) if is_selection(finest) else field_named(finest, view.stars)
    new = dict.fromkeys(items, ()) | {finest: tuple(map(str, change(item, levels)))}
    edges: dict[str, Any] = {
        e: tuple(x for old in getattr(spec, e) for x in new.get(old, [old])) for e in EDGES
    }
    return spec._replace(**edges)


def _items(spec: ViewSpec, view: Resolved, level: str) -> tuple[list[Field], list[str]]:
    """A level's hierarchy, and the items of the view's edges that belong to it."""
    field = field_named(level, view.stars)
    levels = next(x for x in view.stars if field.name in x.fields).hierarchy_of(field)
    named = [x for edge in EDGES for x in getattr(spec, edge) if x.strip().lower() != MEASURES]
    items = [each for each in named if field_named(level_name(each), view.stars) in levels]
    if not items:
        raise StarcubeError(f"'{field.name}' is not in the view")
    return levels, items


def _as_selection(item: Field | Selection) -> Selection:
    return item if isinstance(item, Selection) else select(item.name)


def _describes(column: str, view: Resolved) -> bool:
    """Whether a tidy column is a caption, a parent or a depth."""
    return column.count(".") > 1 and find_field(column.rpartition(".")[0], view.stars) is not None


def _matching(picks: list[Pick], given: Mapping[str, Any], tree: Tree) -> list[Pick]:
    """The picks that a cell names; for a total, them all."""

    def members(pick: Pick) -> dict[str, str]:
        path = pick.path[-1:] if isinstance(tree, ParentTree) else pick.path
        return {level.name: str(x) for level, x in zip(tree.levels, path, strict=False)}

    wanted = {name: str(value) for name, value in given.items()}
    return [pick for pick in picks if wanted.items() <= members(pick).items()]


def _in_any(tree: Tree, picks: list[Pick]) -> str:
    by_level: dict[Field, list[tuple[Any, ...]]] = {}
    for member in (member for pick in picks for member in pick.members):
        level = tree.level_of(member)
        by_level.setdefault(level, []).append(member[-len(level.path) :])
    tests = []
    for level, paths in by_level.items():
        if len(level.path) > 1:
            tests.append(with_values(f"({', '.join(map(_quoted, level.path))}) IN ?", [paths]))
        else:
            values = [value for (value,) in paths]
            tests.append(with_values(f"{_quoted(level.name)} IN ?", [values]))
            tests += [_is(level.name, None)] if None in values else []
    return " OR ".join(tests) or "false"


def _is(name: str, value: Any) -> str:
    return (
        f"{_quoted(name)} IS NULL"
        if value is None
        else with_values(f"{_quoted(name)} = ?", [value])
    )


def _quoted(field: str) -> str:
    return ".".join(sql.render(sql.name(part)) for part in field.split("."))
