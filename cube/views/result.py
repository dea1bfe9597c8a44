"""An answer: tidy cells, and what is needed to lay them out."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from cube.model.definitions import Measure
from cube.star.fields import Field
from cube.views.resolve import TOTAL_OVER, Resolved

if TYPE_CHECKING:
    import pyarrow as pa


class Shape(NamedTuple):
    rows: tuple[Field, ...]
    columns: tuple[Field, ...]
    measures: dict[str, Measure]
    totals: bool

    @property
    def tidy_columns(self) -> list[str]:
        fields = self.rows + self.columns
        members = [name for field in fields for name in (field.name, field.caption) if name]
        return [*members, *self.measures, *([TOTAL_OVER] if self.totals else [])]


class Result(NamedTuple):
    shape: Shape
    cells: pa.Table
    """The tidy columns, and after them the mask and the positions where there are any."""
    notes: tuple[str, ...] = ()

    def tidy(self) -> pa.Table:
        return self.cells.select(range(len(self.shape.tidy_columns)))


def shape_of(view: Resolved) -> Shape:
    definitions = {name: each.definition for name, each in view.measures.items()}
    return Shape(view.rows, view.columns, definitions, view.totals)


def plain_result(table: pa.Table) -> Result:
    """Any table, as a result with no levels."""
    return Result(
        Shape((), (), {name: Measure(name, "") for name in table.column_names}, False), table
    )
