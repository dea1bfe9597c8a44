"""From the planner's cells to a result, with members in place of a selection's positions."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from cube.arrays.arrow import from_numbers, from_texts, plain, take, to_numbers
from cube.arrays.table import Array
from cube.members.picks import Labels
from cube.planner.query import MASK
from cube.star.fields import Field
from cube.views.arrange import COLUMN, PAGE, ROW, value_column
from cube.views.resolve import Resolved
from cube.views.result import TOTAL_OVER, Shape


def shape_of(view: Resolved, labels: Mapping[str, Labels]) -> Shape:
    def shown(edge: Sequence[Field]) -> tuple[Field, ...]:
        return tuple(x for f in edge for x in (labels[f.name].levels if f.name in labels else [f]))

    measures_at = view.measures_at
    if measures_at:
        edge, before = measures_at
        measures_at = edge, len(shown(getattr(view, edge)[:before]))
    definitions = {name: each.definition for name, each in view.measures.items()}
    return Shape(shown(view.pages), shown(view.rows), shown(view.columns), definitions, measures_at)


def tidied(table: pa.Table, view: Resolved, shape: Shape, labels: Mapping[str, Labels]) -> pa.Table:
    fields, present = view.pages + view.rows + view.columns, table.schema.names
    columns: dict[str, pa.Array] = {}
    for field in fields:
        if field.name in labels:
            columns |= {
                n: take(x, table[field.name]) for n, x in labels[field.name].columns.items()
            }
        else:
            columns |= {name: table[name] for name in (field.name, field.caption) if name}
    columns |= {name: table[value_column(index)] for index, name in enumerate(view.measures)}
    if view.totals or any((each.depths < len(each.levels)).any() for each in labels.values()):
        masks = plain(table[MASK]) if MASK in present else np.zeros(table.num_rows, np.int64)
        masks = _by_level(masks, table, fields, labels) if labels else masks
        columns |= {TOTAL_OVER: _total_over(shape.fields, masks), MASK: from_numbers(masks)}
    columns |= {name: table[name] for name in (PAGE, ROW, COLUMN) if name in present}
    return pa.Table.from_arrays(list(columns.values()), list(columns))


def _by_level(
    masks: Array, table: pa.Table, fields: Sequence[Field], labels: Mapping[str, Labels]
) -> Array:
    """Masks with a bit for each level of a selection, in place of one for them all."""
    result, offset = np.zeros(len(masks), np.int64), 0
    for bit, field in enumerate(fields):
        depths, width = 1 - (masks.astype(np.int64) >> bit & 1), 1
        if field.name in labels:
            width = len(labels[field.name].levels)
            if len(masks):
                positions, _ = to_numbers(table[field.name].combine_chunks())
                depths *= np.append(labels[field.name].depths, 0)[positions]
        result |= ((1 << width) - (1 << depths)) << offset
        offset += width
    return result


def _total_over(fields: Sequence[Field], masks: Array) -> pa.Array:
    """For each cell, the levels that are summed away."""
    changes = masks[np.flatnonzero(masks[1:] != masks[:-1])]
    kinds = sorted({*changes.tolist(), *masks[-1:].tolist()})
    names = [" ".join(f.name for bit, f in enumerate(fields) if kind >> bit & 1) for kind in kinds]
    return take(from_texts(names), from_numbers(np.searchsorted(kinds, masks)))
