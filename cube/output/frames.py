"""A result as pandas data frames."""

from typing import Any

import pandas as pd
import pyarrow as pa

from cube.output.grid import TOTAL, UNKNOWN, Grid, Heading
from cube.star.fields import Field
from cube.views.result import Result


def tidy_frame(result: Result) -> pd.DataFrame:
    """Decimal measures become floats, which pandas can compute with; integers stay integers."""
    table = _with_floats(result).tidy()
    frame: pd.DataFrame = table.to_pandas()
    for name in table.column_names:
        if pa.types.is_integer(table[name].type) and table[name].null_count:
            frame[name] = table[name].to_pandas(integer_object_nulls=True).convert_dtypes()
    return frame


def pivot_frame(result: Result) -> pd.DataFrame:
    grid = Grid(_with_floats(result))
    shape = grid.shape
    names: list[str | None] = [field.name for field in shape.columns]
    across = [_key(heading, shape.columns) for heading in grid.columns] if names else [()]
    if len(shape.measures) > 1 or not names:
        across = [(*key, measure) for key in across for measure in shape.measures]
        names.append(None)
    down = [_key(heading, shape.rows) for heading in grid.rows]
    index = _index(down, [field.name for field in shape.rows]) if shape.rows else None
    frame = pd.DataFrame(grid.values, index=index, columns=_index(across, names), dtype=object)
    return frame.where(frame.notna(), float("nan")).infer_objects()


def _with_floats(result: Result) -> Result:
    cells = result.cells
    for name in result.shape.measures:
        if pa.types.is_decimal(cells[name].type):
            # Through text, which gives the nearest float; a direct cast can be one step off.
            floats = cells[name].cast(pa.string()).cast(pa.float64())
            cells = cells.set_column(cells.column_names.index(name), name, floats)
    return result._replace(cells=cells)


def _key(heading: Heading, edge: tuple[Field, ...]) -> tuple[Any, ...]:
    labels = heading.labels(len(edge))
    members = [
        UNKNOWN if member is None else member if caption is None else label
        for member, caption, label in zip(heading.members, heading.captions, labels, strict=False)
    ]
    return tuple([*members, TOTAL, *[""] * len(edge)][: len(edge)])


def _index(keys: list[tuple[Any, ...]], names: list[Any]) -> pd.Index:
    if len(names) == 1:
        flat: pd.Index = pd.Index([key[0] for key in keys], name=names[0])
        return flat
    return pd.MultiIndex.from_tuples(keys, names=names)
