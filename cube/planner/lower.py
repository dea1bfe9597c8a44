"""Lowering formulas to leaves, and to SQL over the leaves' columns."""

from dataclasses import dataclass, field

from sqlglot import exp

from cube.measures.formula import Apply, Cell, Formula, Shift, Shifted, Terms, operands
from cube.measures.parts import Kind, Part
from cube.planner.query import MASK, GroupingSet, Query
from cube.star.star import Star
from warehouse import sql, types

Shifts = tuple[Shift, ...]


@dataclass
class Leaf:
    """The parts that one scan of one cube gives, under one member map."""

    star: Star
    shifts: Shifts
    sets: tuple[GroupingSet, ...]
    """Those of the query's grouping sets that the cube can answer."""
    lacks: list[str]
    """What the query uses and the cube does not have."""
    parts: dict[Part, str] = field(default_factory=dict)
    """Each part's column."""


def lower(query: Query) -> tuple[list[Leaf], dict[str, sql.Expr]]:
    lowering = _Lowering(query)
    values = {name: lowering.value(formula, ()) for name, formula in query.formulas.items()}
    return list(lowering.leaves.values()), values


class _Lowering:
    def __init__(self, query: Query) -> None:
        self._query = query
        self.leaves: dict[tuple[str, Shifts], Leaf] = {}
        self._columns = 0

    def value(self, formula: Formula, shifts: Shifts) -> sql.Expr:
        match formula:
            case Cell():
                return self._column(formula, self._leaf(formula.star, shifts))
            case Shifted():
                return self.value(formula.formula, _then(formula.shift, shifts))
            case Apply():
                return formula.over([self.value(each, shifts) for each in formula.operands])
        present: list[sql.Expr] = []
        total = formula.over(*(self._zeroed(each, shifts, present) for each in operands(formula)))
        return sql.when(sql.any_of(present), total) if _is_additive(formula) else total

    def _zeroed(self, formula: Formula, shifts: Shifts, present: list[sql.Expr]) -> sql.Expr:
        """The value with empty sums and counts as zero. Adds to `present` a test for each."""
        if not _is_additive(formula):
            return self.value(formula, shifts)
        match formula:
            case Shifted():
                return self._zeroed(formula.formula, _then(formula.shift, shifts), present)
            case Apply():
                return formula.over([self._zeroed(formula.operands[0], shifts, present)])
            case Terms():
                return formula.over(*(self._zeroed(x, shifts, present) for x in operands(formula)))
        leaf = self._leaf(formula.star, shifts)
        present.append(sql.not_null(self._column(formula, leaf)))
        zeroed = exp.Coalesce(this=self._column(formula, leaf), expressions=[sql.literal(0)])
        if not leaf.lacks:
            return zeroed
        # Under a dimension that its cube lacks a sum is not known, which is not the same as none.
        masks = [self._query.mask(each) for each in leaf.sets]
        known = sql.is_in(sql.column(MASK), masks) if masks else exp.false()
        return sql.when(known if len(leaf.sets) < len(self._query.sets) else exp.true(), zeroed)

    def _column(self, cell: Cell, leaf: Leaf) -> sql.Expr:
        if not leaf.sets:
            return sql.cast(exp.Null(), cell.part.type)
        if cell.part not in leaf.parts:
            leaf.parts[cell.part] = f"#{self._columns}"
            self._columns += 1
        return sql.column(leaf.parts[cell.part])

    def _leaf(self, star: Star, shifts: Shifts) -> Leaf:
        if (star.name, shifts) not in self.leaves:
            query = self._query
            tested = [name for each in query.filters for name in sorted(each.fields)]
            tested += [shift.dimension + ".day" for shift in shifts]
            untestable = [name for name in tested if not query.has(star, name)]
            if star is not query.stars[0]:
                untestable += [name for each in query.filters for name in sorted(each.inputs)]
            missing = [each.name for each in query.fields if not query.has(star, each.name)]
            sets = () if untestable else tuple(s for s in query.sets if s.isdisjoint(missing))
            self.leaves[star.name, shifts] = Leaf(star, shifts, sets, untestable + missing)
        return self.leaves[star.name, shifts]


def _then(inner: Shift, outer: Shifts) -> Shifts:
    """The shifts that a fact goes through, in order. Two by the same unit are one."""
    if outer and outer[0][:2] == inner[:2]:
        inner, outer = inner._replace(periods=inner.periods + outer[0].periods), outer[1:]
    return (inner, *outer) if inner.periods else outer


def _is_additive(formula: Formula) -> bool:
    """Whether it is a sum or a count, or such things scaled, shifted, added and subtracted."""
    if isinstance(formula, Cell):
        part = formula.part
        summed = part.kind in (Kind.SUM, Kind.COUNT, Kind.DISTINCT) or part.key.startswith(
            ("COUNT(", "SUM(")
        )
        return summed and types.is_number(part.type)
    if isinstance(formula, Apply) and not formula.scales:
        return False
    return all(map(_is_additive, operands(formula)))
