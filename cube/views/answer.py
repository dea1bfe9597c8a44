"""Running a view: plan it, have the engine compute it, and put members in place of codes."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np
import pyarrow as pa
from sqlglot import exp

from cube.arrays.arithmetic import compute
from cube.arrays.arrow import from_numbers, from_texts, plain, take
from cube.arrays.table import Array
from cube.planner.leaves import typed_parts
from cube.planner.plan import plan
from cube.planner.query import MASK, Query
from cube.planner.scanning import Scanner
from cube.session import State
from cube.views.arrange import COLUMN, ROW, UNRANKED, Arrangement, value_column
from cube.views.resolve import TOTAL_OVER, Resolved, resolve
from cube.views.result import Result, shape_of
from cube.views.spec import ViewSpec
from warehouse import sql
from warehouse.errors import EngineError, ResourceError, StarcubeError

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
        self._positions = positions
        self._careful = careful
        self._arrangement = Arrangement(view, policy)
        self.scanner = Scanner(state, policy, careful=careful)
        self._plan = plan(self._arrangement.query, self.scanner)
        self.shape = shape_of(view)

    @property
    def is_ready(self) -> bool:
        """Whether one reading has the cells as they are shown, so that only formulas remain."""
        return bool(self._plan.ready) and self._arrangement.keeps_order and not self._positions

    def select(self) -> exp.Select:
        return self._arrangement.select(self._plan.cells, self._values(), positions=self._positions)

    def run(self) -> Result:
        inputs = self._inputs()
        if self.is_ready and (cells := inputs[self._plan.ready or ""]).num_rows:
            return self._result(self._finished(cells))
        return self._result(self._state.engine.table(self.select(), inputs))

    def stream(self) -> Iterator[Result]:
        """The answer in pieces. The first is empty, and the second has the notes."""
        for batch in self._state.engine.batches(self.select(), self._inputs()):
            yield self._result(pa.Table.from_batches([batch]))

    def _inputs(self) -> dict[str, pa.Table]:
        return {name: reading.cells() for name, reading in self.scanner.readings.items()}

    def _values(self) -> dict[str, sql.Expr]:
        values = dict(self._plan.values)
        for index, measure in enumerate(self._view.measures.values()):
            if measure.type == "HUGEINT" and not self._careful:  # too large a sum is run again
                values[value_column(index)] = sql.cast(values[value_column(index)], "BIGINT")
        return values

    def _finished(self, cells: pa.Table) -> pa.Table:
        """A reading with its values. The engine sees only the parts, and only if it must."""
        (reading,) = self.scanner.readings.values()
        parts = {name: cells[name].chunk(0) for name in reading.need.parts.values()}
        values = self._plan.values
        columns = [
            parts[value.name]
            if isinstance(value, exp.Column)
            else compute(value, parts, measure.type)
            for value, measure in zip(values.values(), self._view.measures.values(), strict=True)
        ]
        if any(each is None for each in columns):
            typed = typed_parts(reading.need.parts)
            formulas = [sql.substitute(each, typed) for each in self._values().values()]
            columns = self._state.engine.project(cells.select([MASK, *typed]), formulas).columns
        return pa.Table.from_arrays([*cells.columns, *columns], [*cells.column_names, *values])

    def _result(self, table: pa.Table) -> Result:
        view, query = self._view, self._arrangement.query
        names = [name for field in query.fields for name in (field.name, field.caption) if name]
        columns = {name: table[name] for name in names}
        columns |= {name: table[value_column(index)] for index, name in enumerate(view.measures)}
        present = table.schema.names
        if view.totals:
            masks = plain(table[MASK]) if MASK in present else np.zeros(table.num_rows, np.int64)
            columns[TOTAL_OVER] = _total_over(query, masks)
        columns |= {name: table[name] for name in (MASK, ROW, COLUMN) if name in present}
        cells = pa.Table.from_arrays(list(columns.values()), list(columns))
        return Result(self.shape, cells, self._notes(table))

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


def _total_over(query: Query, masks: Array) -> pa.Array:
    """For each cell, the levels that are summed away."""
    sets = sorted(query.sets, key=query.mask)
    labels = [" ".join(f.name for f in query.fields if f.name not in each) for each in sets]
    positions = np.searchsorted([query.mask(each) for each in sets], masks)
    return take(from_texts(labels), from_numbers(positions))
