"""Running the steps of a selection."""

from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from typing import Any

from cube.arrays.arrow import python_values
from cube.language.conditions import Condition, bind_filter
from cube.measures.binder import BoundMeasure
from cube.measures.formula import cells
from cube.members.picks import Pick, calculated, positions_of
from cube.members.selection import Selection, Step
from cube.members.tree import ParentTree, Path, Tree
from cube.planner.plan import fetch
from cube.planner.query import Query
from cube.planner.scanning import Scanner
from cube.star.fields import Field
from warehouse.errors import StarcubeError

OTHERS = "(others)"


class Selector:
    """`measure` binds a formula, or for None gives the view's first measure."""

    def __init__(
        self,
        tree: Tree,
        measure: Callable[[str | None], BoundMeasure],
        filters: tuple[Condition, ...],
        scanner: Scanner,
    ) -> None:
        self._tree = tree
        self._measure = measure
        self._filters = filters
        self._scanner = scanner

    def run(self, selection: Selection) -> list[Pick]:
        start, *steps = selection.steps
        level = self._tree.level(start.arguments[0])
        picks = list(map(Pick, self._named(start.arguments[1:], self._tree.at(level))))
        for step in steps:
            picks = list(dict.fromkeys(self._step(picks, step, level)))
        return picks

    def _step(self, picks: list[Pick], step: Step, level: Field) -> list[Pick]:
        tree, (name, arguments, options) = self._tree, step
        real = [pick.path for pick in picks if not pick.parts]
        match name:
            case "append":
                return picks + self.run(*arguments)
            case "prepend":
                return self.run(*arguments) + picks
            case "intersect" | "subtract":
                other = set(self.run(*arguments))
                return [pick for pick in picks if (pick in other) == (name == "intersect")]
            case "where":
                return [Pick(each) for each in tree.passing(real, *arguments)]
            case "having":
                verdicts = self._values(picks, arguments[0], options.get("where"), is_test=True)
                return [pick for pick, verdict in zip(picks, verdicts, strict=True) if verdict]
            case "top" | "bottom" | "ends":
                return self._ranked(picks, name, *arguments, **options)
            case "sort":
                return self._sorted(picks, arguments, options.get("where"))
            case "calculated":
                parts = [x for each in arguments[1:] for x in self._parts(each, level)]
                if not parts:
                    raise StarcubeError(f"'{arguments[0]}' has no members")
                return [*picks, calculated(arguments[0], list(dict.fromkeys(parts)))]
            case "expand":
                opened = set(self._named(arguments, real))
                shown = [
                    [p, *map(Pick, tree.children(p.path))] if p.path in opened else [p]
                    for p in picks
                ]
                return [pick for each in shown for pick in each]
            case "collapse":
                closed = set(self._named(arguments, real))
                return [
                    p for p in picks if closed.isdisjoint(p.path[:n] for n in range(len(p.path)))
                ]
        return [
            Pick(x) for pick in picks for each in pick.members for x in self._drilled(each, step)
        ]

    def _drilled(self, member: Path, step: Step) -> Iterable[Path]:
        tree = self._tree
        match step.name:
            case "children":
                return tree.children(member)
            case "descendants":
                return tree.descendants(member)
            case "parent":
                return tree.ancestors(member)[-1:]
            case "ancestors":
                return tree.ancestors(member)
            case "siblings":
                return tree.children(tree.parent(member))
            case "roots":
                return tree.ancestors(member)[:1] or [member]
            case "leaves":
                return [x for x in (member, *tree.descendants(member)) if not tree.children(x)]
        return tree.relatives(member, tree.level(*step.arguments))

    def _ranked(
        self,
        picks: list[Pick],
        end: str,
        count: int | None = None,
        *,
        by: str | None = None,
        percent: float | None = None,
        within: str | None = None,
        where: str | None = None,
        others: bool = False,
    ) -> list[Pick]:
        found = zip(picks, self._values(picks, by, where), strict=True)
        values = {pick: value for pick, value in found if value is not None}
        if unranked := [pick for pick in values if pick.is_unknown]:
            self._scanner.note(f"{end} leaves the unknown member unranked")
            for pick in unranked:
                del values[pick]
        groups: dict[Path, list[Pick]] = {}
        depth = len(self._tree.level(within).path) if within else 0
        if within and isinstance(self._tree, ParentTree):
            depth = -1
        for pick in picks:
            groups.setdefault(pick.path[:depth], []).append(pick)

        def first(ranked: list[Pick]) -> list[Pick]:
            if percent is None:
                return ranked[:count]
            sums = list(accumulate(float(values[pick]) for pick in ranked))
            enough = (i for i, total in enumerate(sums, 1) if total >= sums[-1] * percent / 100)
            return ranked[: next(enough, len(ranked))]

        chosen = []
        for parent, group in groups.items():
            known = [pick for pick in group if pick in values]
            kept = (
                first(sorted(known, key=values.__getitem__, reverse=True))
                if end != "bottom"
                else []
            )
            if end != "top":
                smallest = first(sorted(known, key=values.__getitem__))
                kept = list(dict.fromkeys([*kept, *(smallest[::-1] if kept else smallest)]))
            chosen += kept
            shown = set(kept)
            if others and _overlap(group):
                raise StarcubeError(
                    "others needs members that do not overlap, such as siblings or leaves"
                )
            if others and (
                rest := [x for pick in group if pick not in shown for x in pick.members]
            ):
                chosen.append(calculated(OTHERS, rest, under=parent)._replace(is_rest=True))
        return chosen

    def _sorted(self, picks: list[Pick], keys: Sequence[str], where: str | None) -> list[Pick]:
        """By the first key, and where that ties by the next. Empty values come last."""
        tree = self._tree
        names = [key.strip().removeprefix("-").strip() for key in keys]
        for name, key in reversed(list(zip(names, keys, strict=True))):
            descending = key.strip().startswith("-")
            if name == "hierarchy":
                alone = name == names[-1]
                picks = self._under_parents(picks, tree.order if alone else None, descending)
                continue
            field = tree.stars[0].find_field(name)
            found = (
                tree.values(field, [p.path for p in picks])
                if field
                else self._values(picks, name, where)
            )
            values = {
                p: x for p, x in zip(picks, found, strict=True) if x is not None and not p.is_rest
            }
            empty = [pick for pick in picks if pick not in values]
            picks = sorted(values, key=values.__getitem__, reverse=descending) + empty
        return picks

    def _under_parents(
        self, picks: list[Pick], natural: Callable[[Path], tuple[int, ...]] | None, descending: bool
    ) -> list[Pick]:
        """Siblings keep the order that they have, unless `natural` gives one."""
        places = {pick.path: place for place, pick in enumerate(picks)}

        def key(pick: Pick) -> list[int]:
            ranks = self._tree.order(pick.path)
            paths = [pick.path[:depth] for depth in range(1, len(ranks) + 1)]
            if not natural:
                ranks = tuple(
                    places.get(p, len(picks) + r) for p, r in zip(paths, ranks, strict=True)
                )
            return [-each if descending else each for each in ranks]

        return sorted(picks, key=key)

    def _values(
        self, picks: list[Pick], formula: str | None, where: str | None, *, is_test: bool = False
    ) -> list[Any]:
        tree, measure = self._tree, self._measure(formula)
        if is_test and measure.type != "BOOLEAN":
            raise StarcubeError(f"having needs a test, as in `{formula} > 0`")
        stars = tuple(dict.fromkeys([*(cell.star for cell in cells(measure.formula)), *tree.stars]))
        field = position_field(tree.levels[0], 0)
        query = Query(
            stars,
            (field,),
            (frozenset(field.path),),
            {"#value": measure.formula},
            self._filters if where is None else bind_filter(where, stars[0].resolve),
            {field.name: positions_of(picks, tree, tree.levels[0])},
            along=field.path,
        )
        found = fetch(query, self._scanner)
        values = dict(
            zip(found[field.name].to_pylist(), python_values(found["#value"]), strict=True)
        )
        return [values.get(position) for position in range(len(picks))]

    def _named(self, references: Sequence[Any], among: list[Path]) -> list[Path]:
        return list(dict.fromkeys(self._tree.find(references, among))) if references else among

    def _parts(self, reference: Any, level: Field) -> list[Path]:
        if isinstance(reference, Selection):
            return [member for pick in self.run(reference) for member in pick.members]
        return self._tree.find([reference], self._tree.at(level))


def _overlap(picks: Sequence[Pick]) -> bool:
    members = [member for pick in picks for member in pick.members]
    unique = set(members)
    depths = sorted(set(map(len, unique)))[:-1]
    nested = any(len(x) > depth and x[:depth] in unique for depth in depths for x in unique)
    return nested or len(unique) < len(members)


def position_field(level: Field, number: int) -> Field:
    """The field that holds a selection's positions."""
    name = f"{level.dimension}.#selection{number}"
    return Field(name, level.dimension, (name,))
