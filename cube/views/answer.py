"""Running a view: plan it, have the engine compute it, and put members in place of codes."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, TypeVar

from sqlglot import exp

from cube.planner.plan import plan
from cube.planner.query import MASK
from cube.planner.scanning import Scanner
from cube.session import State
from cube.views.arrange import COLUMN, ROW, UNRANKED, Arrangement, value_column
from cube.views.resolve import TOTAL_OVER, Resolved, resolve
from cube.views.result import Result, shape_of
from cube.views.spec import ViewSpec
from warehouse import sql
from warehouse.errors import EngineError, ResourceError, StarcubeError

if TYPE_CHECKING:
    import pyarrow as pa

T = TypeVar("T")

_WORTH_TUNING_ROWS = 1_000_000


class Statement:
    """A view planned against one state. It can be run once."""

    def __init__(
        self,
        view: Resolved,
        state: State,
        policy: tuple[str, ...],
        *,
        positions: bool,
        careful: bool,
    ) -> None:
        self._view = view
        self._state = state
        arrangement = Arrangement(view, policy)
        scanner = Scanner(state, policy, careful=careful)
        self._plan = plan(arrangement.query, scanner, may_stay_coded=arrangement.may_stay_coded)
        self.scans = scanner.scans
        self.decodes = self._plan.members is not None and bool(self._plan.keys)
        self.shape = shape_of(view)
        values = dict(self._plan.values)
        for index, measure in enumerate(view.measures.values()):
            if measure.type == "HUGEINT" and not careful:  # too large a sum fails, and is run again
                values[value_column(index)] = sql.cast(values[value_column(index)], "BIGINT")
        self.select = arrangement.select(self._plan, values, positions=positions)
        if view.totals:
            total_over = exp.Alias(this=_total_over(arrangement), alias=sql.name(TOTAL_OVER))
            self.select.append("expressions", total_over)

    def run(self) -> Result:
        table = self._state.engine.table(self.select)
        return Result(self.shape, self._decoded(table), self._notes(table))

    def stream(self) -> Iterator[Result]:
        """The answer in pieces. The first is empty, and the second has the notes."""
        for table in self._state.engine.batches(self.select):
            yield Result(self.shape, self._decoded(table), self._notes(table))

    def _decoded(self, table: pa.Table) -> pa.Table:
        import pyarrow as pa

        keys, members = self._plan.keys, self._plan.members
        fields = self._view.rows + self._view.columns
        columns = {}
        for index, field in enumerate(fields):
            coded = next(each.name for each in fields[index:] if keys[each.name])
            for name in filter(None, (field.name, field.caption)):
                if members is None:
                    columns[name] = table[name]
                else:
                    columns[name] = members.values(coded, name).take(table[coded])
        for index, name in enumerate(self._view.measures):
            columns[name] = table[value_column(index)]
        present = table.schema.names
        rest = [name for name in (TOTAL_OVER, MASK, ROW, COLUMN) if name in present]
        arrays = [*columns.values(), *(table[name] for name in rest)]
        return pa.Table.from_arrays(arrays, [*columns, *rest])

    def _notes(self, table: pa.Table) -> tuple[str, ...]:
        view, notes = self._view, [*self._view.notes, *self._plan.notes]
        if view.top is not None and table.num_rows and table[UNRANKED][0].as_py():
            notes.append(f"top {view.top} leaves out the unknown member")
        if view.totals and (view.having or view.top is not None):
            notes.append("totals include the rows that are not shown")
        state = self._state
        if state.uses_aggregates and not state.manifest and view.stars[0].size > _WORTH_TUNING_ROWS:
            notes.append("this warehouse has no current aggregates; `starcube tune` builds them")
        return tuple(notes)


def execute(
    spec: ViewSpec,
    state: State,
    policy: tuple[str, ...],
    use: Callable[[Statement], T],
    *,
    positions: bool = False,
) -> T:
    """Plan a view and use the statement. If that fails, do so again from the star alone.

    So a damaged or vanished cache file costs time, and never an answer.
    """
    view = resolve(spec, state.schema)
    try:
        return use(Statement(view, state, policy, positions=positions, careful=False))
    except ResourceError:
        raise
    except EngineError:
        pass
    try:
        return use(Statement(view, state, policy, positions=positions, careful=True))
    except ResourceError:
        raise
    except EngineError as error:
        raise _explained(error, view) from None


def _explained(error: EngineError, view: Resolved) -> StarcubeError:
    star = view.stars[0]
    for condition in view.filters if len(view.stars) == 1 else ():
        try:
            star.type_of(condition.test)
        except EngineError as cause:
            return StarcubeError(f"cannot filter by `{star.as_written(condition.test)}`: {cause}")
    return StarcubeError(f"the query failed: {error}")


def _total_over(arrangement: Arrangement) -> sql.Expr:
    query = arrangement.query
    labels = [
        exp.If(this=sql.literal(query.mask(each)), true=sql.literal(" ".join(summed)))
        for each in query.sets
        if (summed := [field.name for field in query.fields if field.name not in each])
    ]
    if not labels:
        return sql.literal("")
    return exp.Case(this=sql.column(MASK), ifs=labels, default=sql.literal(""))
