"""Types for columns of text, judged on every value so that none is rounded or changed."""

from sqlglot import exp

from warehouse import sql, types
from warehouse.engine import Engine

_MISSING = ("", "NULL")
# Words for a gap among numbers or dates. In text they are values: NA is also Namibia.
_GAPS = ("", "null", "na", "n/a", "nan", "\\n")

# A leading zero or plus marks an identifier, and so does an exponent like that of 1E5.
_DIGITS = r"-?((0|[1-9]\d*)(\.\d+)?|\.\d+)"
_SHAPES = {
    "integer": r"-?(0|[1-9]\d{0,17})(\.0+)?",
    "money": r"-?((0|[1-9]\d{0,13})(\.\d{1,4}0*)?|\.\d{1,4}0*)",
    "float": r"-?((0|[1-9]\d{0,14})(\.\d+)?|\.\d+)|" + _DIGITS + r"[eE][-+]\d+",
    "wide": r"-?(0|[1-9]\d{0,27})\.\d{1,10}|-?(0|[1-9]\d{0,17})",
    "DATE": r"\d{4}-\d\d?-\d\d?([ T]00:00(:00(\.0+)?)?)?",
    "TIMESTAMP": r"\d{4}-\d\d?-\d\d?([ T]\d\d?:\d\d(:\d\d(\.\d{1,6}0*)?)?)?",
    "TIMESTAMPTZ": r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(\.\d{1,6}0*)?(Z|[-+]\d\d(:?\d\d)?)",
    "BOOLEAN": r"(?i)true|false",
}
_SAMPLE_ROWS = 4096


def typed(engine: Engine, text: sql.Expr) -> sql.Expr:
    """The query with each column cast to the narrowest type that all its values fit."""
    names = list(engine.types(text.copy()))
    sample = sql.select([exp.Star()], text.copy(), limit=_SAMPLE_ROWS)
    shapes = {name: list(_SHAPES) for name in names}
    for rows in sample, text.copy():  # the sample only rules shapes out, which saves work
        shapes = _fitting(engine, rows, shapes)
    scales = _scales(engine, text.copy(), [n for n in names if shapes[n][:1] == ["money"]])
    return sql.select({name: _cast(name, shapes[name], scales) for name in names}, text)


def _fitting(engine: Engine, rows: sql.Expr, shapes: dict[str, list[str]]) -> dict[str, list[str]]:
    pairs = [(name, shape) for name, candidates in shapes.items() for shape in candidates]
    if not pairs:
        return shapes
    tests = [sql.call("bool_and", _fits(name, shape)) for name, shape in pairs]
    (verdicts,) = engine.rows(sql.select(tests, rows))
    fitting: dict[str, list[str]] = {name: [] for name in shapes}
    for (name, shape), verdict in zip(pairs, verdicts, strict=True):
        if verdict is not False:
            fitting[name].append(shape)
    return fitting


def _fits(name: str, shape: str) -> sql.Expr:
    fits = sql.call("regexp_full_match", _value(name), sql.literal(_SHAPES[shape]))
    if not types.is_dated(shape):
        return fits
    # The 45th of a month has the shape of a date.
    return sql.fill(
        "CASE WHEN fits THEN try(x) IS NOT NULL ELSE fits END",
        fits=fits,
        x=sql.cast(_value(name), shape),
    )


def _scales(engine: Engine, rows: sql.Expr, names: list[str]) -> dict[str, int]:
    if not names:
        return {}
    decimals = sql.literal(r"\.(\d*?)0*$")
    longest = [
        sql.call(
            "max",
            sql.call(
                "length", sql.call("regexp_extract", _value(name), decimals.copy(), sql.literal(1))
            ),
        )
        for name in names
    ]
    return dict(zip(names, engine.rows(sql.select(longest, rows))[0], strict=True))


def _cast(name: str, shapes: list[str], scales: dict[str, int]) -> sql.Expr:
    if not shapes or len(shapes) == len(_SHAPES):  # text, or no value to judge by
        return sql.when(sql.negate(sql.is_in(sql.column(name), _MISSING)), sql.column(name))
    numbers = {
        "integer": "BIGINT",
        "money": f"DECIMAL(18, {scales.get(name)})",
        "float": "DOUBLE",
        "wide": "DECIMAL(38, 10)",
    }
    return sql.cast(_value(name), numbers.get(shapes[0], shapes[0]))


def _value(name: str) -> sql.Expr:
    trimmed = sql.call("trim", sql.column(name))
    gap = sql.is_in(sql.call("lower", trimmed.copy()), _GAPS)
    return sql.when(sql.negate(gap), trimmed)
