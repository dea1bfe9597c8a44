"""The commonest formulas, which only add, subtract and divide, worked out on arrays.

Handing a few cells to the engine takes several times as long as finding them did. Whatever is not
plainly exact here is left to it.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from sqlglot import exp

from cube.arrays.arrow import arrow_type, from_numbers, to_numbers
from cube.arrays.table import Array

_LARGEST_TERM = 1 << 62


class _Numbers(NamedTuple):
    values: Array
    """0 under a null."""
    valid: Array
    scale: int = 0
    """Integer values are a decimal's digits, with this many after the point."""

    @property
    def floats(self) -> Array:
        return self.values / 10.0**self.scale


class _LeftToEngineError(Exception):
    pass


def compute(formula: exp.Expr, columns: Mapping[str, pa.Array], type_name: str) -> pa.Array | None:
    """The formula's values as SQL defines them, in this type; None if the engine must do it."""
    kind = arrow_type("BIGINT" if type_name == "HUGEINT" else type_name)
    if kind not in (pa.int64(), pa.float64()) and not type_name.startswith("DECIMAL(38,"):
        return None
    try:
        with np.errstate(all="ignore"):
            result = _Evaluator(columns).numbers(formula)
    except _LeftToEngineError:
        return None
    if result.scale != getattr(kind, "scale", 0) or result.values.ndim == 0:
        return None
    return from_numbers(result.values, result.valid, kind)


class _Evaluator:
    def __init__(self, columns: Mapping[str, pa.Array]) -> None:
        self._columns = columns
        self._read: dict[str, _Numbers] = {}

    def numbers(self, node: exp.Expr) -> _Numbers:
        match node:
            case exp.Column():
                return self._column(node.name)
            case exp.Paren():
                return self.numbers(node.this)
            case exp.Neg():
                x = self.numbers(node.this)
                return x._replace(values=-x.values)
            case exp.Cast() if node.to.this is exp.DataType.Type.DOUBLE:
                x = self.numbers(node.this)
                return _Numbers(x.floats, x.valid)
            case exp.Coalesce() if [each.this for each in node.expressions] == ["0"]:
                x = self.numbers(node.this)
                return x._replace(valid=np.ones_like(x.valid))
            case exp.Nullif() if node.expression.this == "0":
                x = self.numbers(node.this)
                return x._replace(valid=x.values != 0)
            case exp.Div():
                a, b = self.numbers(node.this), self.numbers(node.expression)
                return _masked(a.floats / b.floats, a.valid & b.valid)
            case exp.Add() | exp.Sub():
                return _sum(self.numbers(node.this), self.numbers(node.expression), node)
            case exp.Case() if len(node.args["ifs"]) == 1 and not (
                node.this or node.args.get("default")
            ):
                (branch,) = node.args["ifs"]
                x = self.numbers(branch.args["true"])
                return _masked(x.values, x.valid & self._holds(branch.this), x.scale)
        raise _LeftToEngineError

    def _holds(self, test: exp.Expr) -> Array:
        """Tests for null, which are never null themselves."""
        match test:
            case exp.Paren():
                return self._holds(test.this)
            case exp.Not():
                return ~self._holds(test.this)
            case exp.Or():
                return np.logical_or(self._holds(test.this), self._holds(test.expression))
            case exp.Is() if isinstance(test.expression, exp.Null):
                return ~self.numbers(test.this).valid
        raise _LeftToEngineError

    def _column(self, name: str) -> _Numbers:
        if name not in self._read:
            array = self._columns[name]
            if array.type not in (pa.int64(), pa.float64()) and not pa.types.is_decimal(array.type):
                raise _LeftToEngineError
            values, valid = to_numbers(array)
            if values is None:
                raise _LeftToEngineError
            flags = np.ones(len(array), np.bool_) if valid is None else valid.view(np.bool_)
            self._read[name] = _Numbers(values, flags, getattr(array.type, "scale", 0))
        return self._read[name]


def _sum(a: _Numbers, b: _Numbers, node: exp.Expr) -> _Numbers:
    operator = np.subtract if isinstance(node, exp.Sub) else np.add
    if "f" in (a.values.dtype.kind, b.values.dtype.kind):
        return _masked(operator(a.floats, b.floats), a.valid & b.valid)
    if a.scale != b.scale or max(abs(x.values).max(initial=0) for x in (a, b)) >= _LARGEST_TERM:
        raise _LeftToEngineError
    return _masked(operator(a.values, b.values), a.valid & b.valid, a.scale)


def _masked(values: Array, valid: Array, scale: int = 0) -> _Numbers:
    return _Numbers(np.where(valid, values, 0), valid, scale)
