"""Resolving the names in a view against one state of the warehouse."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from sqlglot import exp

from cube.language.conditions import Condition, Reference, bind_filter
from cube.language.parse import dotted_name
from cube.measures.binder import BoundMeasure
from cube.measures.formula import cells
from cube.schema import Schema
from cube.star.fields import Field
from cube.star.star import Star
from cube.views.spec import ViewSpec
from warehouse.errors import StarcubeError, find_name, unknown_name

MOST_FIELDS = 30
TOTAL_OVER = "total_over"

_DEFINITION = re.compile(r'\s*(?:"((?:[^"]|"")+)"|([\w%$#&][\w %$#&]*?))\s*=(?!=)(.*)', re.DOTALL)


class SortKey(NamedTuple):
    by: Field | BoundMeasure
    descending: bool


class Resolved(NamedTuple):
    stars: tuple[Star, ...]
    measures: dict[str, BoundMeasure]
    rows: tuple[Field, ...]
    columns: tuple[Field, ...]
    filters: tuple[Condition, ...]
    having: tuple[BoundMeasure, ...]
    top: int | None
    totals: bool
    sort: tuple[SortKey, ...]
    notes: tuple[str, ...]


def resolve(spec: ViewSpec, schema: Schema) -> Resolved:
    star = schema.star(spec.cube) if spec.cube else _only_cube(spec, schema)
    measures: dict[str, BoundMeasure] = {}
    own: dict[str, BoundMeasure] = {}
    for text in spec.measures or star.definition.measures:
        name, measure = _measure(text, star, schema, own)
        if find_name(name, [*measures, TOTAL_OVER]) or star.find_field(name):
            raise StarcubeError(f"the result would have two columns named '{name}'")
        measures[name] = measure
    having = tuple(schema.measures.ad_hoc(star, text, text, own) for text in spec.having)
    if untrue := [each for each in having if each.type != "BOOLEAN"]:
        raise StarcubeError(f"having needs a test, as in `{untrue[0].definition.sql} > 0`")

    stars = _cubes_read(star, [*measures.values(), *having])
    rows = _edge(spec.rows, stars, [])
    columns = _edge(spec.columns, stars, rows)
    if len(rows) + len(columns) > MOST_FIELDS:
        raise StarcubeError(f"a view may have at most {MOST_FIELDS} levels, ancestors included")
    sort = tuple(
        _sort_key(text, stars, schema, own | measures, rows + columns) for text in spec.sort
    )
    stars = _cubes_read(star, [*measures.values(), *having, *(key.by for key in sort)])

    def reference(column: exp.Column) -> Reference:
        field = _find_field(dotted_name(column), stars) if len(stars) > 1 else None
        return Reference(field.name, is_field=True) if field else star.resolve(column)

    filters = tuple(each for text in spec.filters for each in bind_filter(text, reference))
    if spec.top is not None and not (rows or columns):
        raise StarcubeError("top needs a level to rank; add one to the rows")
    crossed = [field.name for name in spec.columns if (field := _field(name, stars)) in rows]
    notes = tuple(f"'{name}' is among the rows, so it is not a column as well" for name in crossed)
    edges = tuple(rows), tuple(columns)
    return Resolved(stars, measures, *edges, filters, having, spec.top, spec.totals, sort, notes)


def _only_cube(spec: ViewSpec, schema: Schema) -> Star:
    """The one cube that has the view's measures; or, of several that do, its levels."""
    cubes = list(schema.model.cubes)
    if not cubes:
        raise StarcubeError("this warehouse has no cubes")
    for text in spec.measures if len(cubes) > 1 else ():
        reading = [name for name in cubes if _reads(text, name, schema)]
        if not reading and text == spec.measures[0]:
            if text.isidentifier():
                known = [name for cube in schema.model.cubes.values() for name in cube.measures]
                raise unknown_name("measure", text, known, within="any cube")
            reading = cubes[:1]  # which will say what is wrong with the formula
        cubes = reading or cubes
    for level in spec.rows + spec.columns if len(cubes) > 1 else ():
        cubes = [name for name in cubes if schema.star(name).find_field(level)] or cubes
    if len(cubes) > 1:
        raise StarcubeError(f"say which cube is meant, with --cube: {', '.join(cubes)}")
    return schema.star(cubes[0])


def _reads(text: str, cube: str, schema: Schema) -> bool:
    if text.isidentifier():
        return find_name(text, schema.model.cubes[cube].measures) is not None
    try:
        _, measure = _measure(text, schema.star(cube), schema, {})
    except StarcubeError:
        return False
    return any(cell.star.name == cube for cell in cells(measure.formula))


def _measure(
    text: str, star: Star, schema: Schema, own: dict[str, BoundMeasure]
) -> tuple[str, BoundMeasure]:
    """A measure from `name`, `formula` or `name = formula`. The last kind is added to `own`."""
    text = text.strip()
    if known := schema.measures.named(star, text, own):
        return known.definition.name, known
    if definition := _DEFINITION.fullmatch(text):
        quoted, bare, formula = definition.groups()
        name = bare or quoted.replace('""', '"')
        if not name.upper().startswith("CASE "):
            own[name] = schema.measures.ad_hoc(star, name, formula, own)
            return name, own[name]
    return text, schema.measures.ad_hoc(star, text, text, own)


def _cubes_read(first: Star, used: Sequence[BoundMeasure | Field]) -> tuple[Star, ...]:
    formulas = [each.formula for each in used if isinstance(each, BoundMeasure)]
    return tuple(dict.fromkeys([first, *(cell.star for each in formulas for cell in cells(each))]))


def _edge(names: Sequence[str], stars: Sequence[Star], taken: Sequence[Field]) -> list[Field]:
    """The named fields, each after those of its ancestors that are not yet in the view."""
    edge: list[Field] = []
    for name in names:
        placed = {each.name for each in (*taken, *edge)}
        edge += [_field(level, stars) for level in _field(name, stars).path if level not in placed]
    return edge


def _field(name: str, stars: Sequence[Star]) -> Field:
    star = stars[0]
    if field := _find_field(name.strip(), stars) or _find_field(name.replace('"', ""), stars):
        return _field(field.owner, stars) if field.is_property else field
    known = [each for star in stars for each in star.field_names()]
    if dimension := find_name(name, star.describers):
        choices = ", ".join(each for each in known if each.startswith(f"{dimension}."))
        raise StarcubeError(f"'{dimension}' is a dimension; name one of {choices}")
    if find_name(name, star.definition.measures):
        raise StarcubeError(f"'{name}' is a measure, and a level or an attribute is needed here")
    raise unknown_name("level or attribute", name, known, within=star.facts.label)


def _find_field(name: str, stars: Sequence[Star]) -> Field | None:
    return next(filter(None, (star.find_field(name) for star in stars)), None)


def _sort_key(
    text: str,
    stars: Sequence[Star],
    schema: Schema,
    measures: dict[str, BoundMeasure],
    shown: Sequence[Field],
) -> SortKey:
    descending = text.strip().startswith("-")
    name = text.strip().removeprefix("-").strip()
    if measure := schema.measures.named(stars[0], name, measures):
        return SortKey(measure, descending)
    if field := _find_field(name, stars):
        if not any(field.owner == each.name for each in shown):
            raise StarcubeError(f"cannot sort by '{field.name}': it is not in the rows or columns")
        return SortKey(field, descending)
    if re.fullmatch(r"[\w.]+", name) and not find_name(name.partition(".")[0], schema.model.cubes):
        known = [*measures, *stars[0].definition.measures, *(each.name for each in shown)]
        raise unknown_name("measure or level", name, known, within="the view")
    return SortKey(schema.measures.ad_hoc(stars[0], name, name, measures), descending)
