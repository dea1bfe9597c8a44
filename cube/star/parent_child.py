"""A hierarchy in which each row of a table names its parent, to any depth."""

from functools import cached_property
from typing import Any

from cube.star.describers import Linked
from cube.star.fields import Field
from cube.star.scope import ForeignKey
from warehouse import sql
from warehouse.errors import StarcubeError, at

MOST_DEPTH = 500

Path = tuple[Any, ...]


class ParentChild:
    """A root is a row whose parent is null, is itself, or is no row."""

    def __init__(self, level: Field, members: Linked, parent: ForeignKey, place: str) -> None:
        self.level = level
        self._members = members
        self._parent = parent
        self._place = place

    @cached_property
    def paths(self) -> dict[Any, Path]:
        """Each member's ancestors and itself. A parent comes before its children."""
        extra = {"#key": self._parent.right[0].copy(), "#parent": self._parent.left[0].copy()}
        order = [sql.ordered(sql.column(each)) for each in self.level.sort_columns]
        names = sql.columns([self.level.name, *extra])
        known = [sql.not_null(sql.column("#key"))]
        rows = self._run(sql.select(names, self._rows(extra), where=known, order=order))
        members = {key: member for member, key, _ in rows}
        parents = {m: members.get(parent) if parent != key else None for m, key, parent in rows}
        children: dict[Any, list[Any]] = {}
        for member, parent in parents.items():
            children.setdefault(parent, []).append(member)
        paths: dict[Any, Path] = {}
        pending: list[Path] = [(root,) for root in reversed(children.get(None, []))]
        with at(self._place):
            while pending:
                path = pending.pop()
                paths[path[-1]] = path
                if len(path) > MOST_DEPTH:
                    raise StarcubeError(f"the hierarchy is over {MOST_DEPTH} deep")
                pending += [(*path, child) for child in reversed(children.get(path[-1], []))]
            if len(paths) < len(parents):
                raise StarcubeError(f"the parents form a cycle: {_cycle(parents, paths)}")
        return paths

    @cached_property
    def captions(self) -> dict[Any, Any]:
        names = sql.columns([self.level.name, self.level.caption or ""])
        return dict(self._run(sql.select(names, self._rows({})))) if self.level.caption else {}

    def under(self, test: sql.Expr) -> sql.Expr:
        """A test of the level: whether the member, or one of its ancestors, passes."""
        level = sql.column(self.level.name)
        rows = sql.union_all([self._rows({}), sql.select({self.level.name: sql.literal(None)})])
        passing = {
            member for (member,) in self._run(sql.select([level], rows, where=[test.copy()]))
        }
        inside = [member for member, path in self.paths.items() if not passing.isdisjoint(path)]
        tests = [sql.is_in(level.copy(), inside)] if inside else []
        return sql.any_of([*tests, sql.is_null(level.copy())] if None in passing else tests)

    def _rows(self, extra: dict[str, sql.Expr]) -> sql.Expr:
        return self._members.members(self.level.columns, extra)

    def _run(self, query: sql.Expr) -> list[tuple[Any, ...]]:
        return self._parent.source.tables.engine.rows(query)


def _cycle(parents: dict[Any, Any], reached: dict[Any, Path]) -> str:
    member = next(each for each in parents if each not in reached)
    seen: dict[Any, None] = {}
    while member not in seen:
        seen[member] = None
        member = parents[member]
    loop = [*list(seen)[list(seen).index(member) :], member]
    return " -> ".join(map(str, loop if len(loop) <= 8 else [*loop[:6], "...", member]))
