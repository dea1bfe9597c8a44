"""One cube's facts and dimensions as a single wide relation."""

from collections.abc import Iterable, Sequence
from functools import cached_property

from sqlglot import exp

from cube.language.conditions import Reference
from cube.language.parse import columns_of, dotted_name
from cube.model.definitions import CubeDefinition, Link
from cube.star.calendar import Calendar
from cube.star.describers import Describer, Expressions, Linked, Projection
from cube.star.fields import Field
from cube.star.scope import ForeignKey, Integrity, Scope
from warehouse import sql
from warehouse.errors import StarcubeError, at, find_name, unknown_name
from warehouse.storage.snapshot import Tables

_VALUE_OF = "="


class Star:
    """Its columns are fields, named `region.state`, and inputs, which aggregates read.

    An input is a fact column, `sales:units`, or the value of a field, `=region.state`.
    """

    def __init__(self, definition: CubeDefinition, tables: Tables, integrity: Integrity) -> None:
        self.definition = definition
        self.name = definition.name
        self.engine = tables.engine
        with at(definition.place):
            label = f"cube '{self.name}'"
            self.facts = Scope(tables, integrity, label, definition.table, definition.joins)
        self.describers: dict[str, list[Describer]] = {}
        self.calendars: dict[str, Calendar] = {}
        self.links: dict[str, ForeignKey] = {}
        for link in definition.links.values():
            self.describers[link.name] = self._bind(link)
        self.fields: dict[str, Field] = {
            name: field
            for describers in self.describers.values()
            for describer in describers
            for name, field in describer.fields.items()
        }
        self._spellings = {name.lower(): field for name, field in self.fields.items()}
        self._columns = {
            f"{alias}:{name}": (alias, name)
            for alias, columns in self.facts.columns.items()
            for name in columns
        }

    @cached_property
    def size(self) -> int:
        return self.facts.tables.count(self.facts.table)

    def find_field(self, name: str) -> Field | None:
        return self._spellings.get(name.lower())

    def field_names(self) -> list[str]:
        return [name for name, field in self.fields.items() if not field.is_property]

    def with_ancestors(self, names: Iterable[str]) -> tuple[str, ...]:
        """The levels and attributes that identify the members of these fields."""
        return tuple(dict.fromkeys(level for name in names for level in self.fields[name].path))

    def finest(self, names: Sequence[str]) -> list[str]:
        """Those of the fields that are not an ancestor of another."""
        ancestors = {level for name in names for level in self.fields[name].path[:-1]}
        return [name for name in names if name not in ancestors]

    def resolve(self, column: exp.Column) -> Reference:
        """What a name means in a filter or inside an aggregate."""
        name = dotted_name(column)
        if field := self.find_field(name):
            return Reference(field.name, is_field=True)
        if column.table and not find_name(column.table, self.facts.columns):
            within = self.facts.label
            raise unknown_name("level or attribute", name, self.field_names(), within=within)
        if not column.table and not find_name(name, self.facts.names()):
            if find_name(name, self.definition.measures):
                raise StarcubeError(
                    f"no column '{name}' in {self.facts.label}; the measure of that name can be "
                    "tested with having, or used outside an aggregate"
                )
            if isinstance(column.parent, exp.Predicate) and column.arg_key != "this":
                raise StarcubeError(f"no column '{name}'; text goes in single quotes: '{name}'")
            known = [*self.facts.names(), *self.field_names()]
            raise unknown_name("column", name, known, within=self.facts.label)
        return Reference(":".join(self.facts.resolve(column)), is_field=False)

    def projection(self, fields: Iterable[str]) -> Projection:
        return Projection((each for group in self.describers.values() for each in group), fields)

    def rows(self, fields: Iterable[str] = (), inputs: Iterable[str] = ()) -> exp.Select:
        """One row for each fact, with no join that these columns do not need."""
        return self.rows_with(list(fields), list(inputs), {})

    def rows_with(
        self, fields: list[str], inputs: list[str], extra: dict[str, sql.Expr]
    ) -> exp.Select:
        """Likewise, with further expressions over the fact row."""
        values = {
            each: each.removeprefix(_VALUE_OF) for each in inputs if each not in self._columns
        }
        columns = {
            each: sql.column(*reversed(self._columns[each]))
            for each in inputs
            if each not in values
        }
        rows = self.projection([*fields, *values.values()]).of(self.facts, {**columns, **extra})
        if not values:
            return rows
        renamed = {name: sql.column(field) for name, field in values.items()}
        return sql.select({**sql.columns([*fields, *columns, *extra]), **renamed}, rows)

    def type_of(self, expression: sql.Expr) -> str:
        """The type of an expression over fields and inputs. Raises if the engine cannot bind it."""
        query = sql.select({"value": expression.copy()}, self.rows_for(expression))
        return self.engine.types(query)["value"]

    def rows_for(self, expression: sql.Expr) -> exp.Select:
        names = dict.fromkeys(each.name for each in columns_of(expression))
        fields = [each for each in names if each in self.fields]
        return self.rows(fields, [each for each in names if each not in self.fields])

    def as_written(self, expression: sql.Expr) -> str:
        """SQL over fields and inputs, in the names that the user knows."""

        def plain(node: sql.Expr) -> sql.Expr:
            if not isinstance(node, exp.Column):
                return node
            known = self._columns.get(node.name)
            return exp.var(known[1] if known else node.name.removeprefix(_VALUE_OF))

        return sql.render(expression.transform(plain))

    def _bind(self, link: Link) -> list[Describer]:
        dimension = link.dimension
        scope = self.facts
        with at(dimension.place):
            if dimension.table:
                label = f"dimension '{dimension.name}'"
                scope = Scope(
                    scope.tables, scope.integrity, label, dimension.table, dimension.joins
                )
            key = [scope.expression(each) for each in dimension.key]
        own = Expressions(
            scope, link.name, dimension.hierarchies, dimension.attributes, dimension.key
        )
        describers: list[Describer] = [own]
        if dimension.calendar:
            on_link = dimension.calendar is True
            with at(link.place if on_link else dimension.place):
                moment = link.key[0] if on_link else str(dimension.calendar)
                calendar = Calendar(scope, link.name, moment, on_facts=not dimension.table)
                if clash := [each for each in own.fields if find_name(each, calendar.fields)]:
                    raise StarcubeError(f"the calendar already gives '{clash[0]}'")
            self.calendars[link.name] = calendar
            describers.insert(0, calendar)
        if not dimension.table:
            return describers
        with at(link.place):
            pairs = list(zip(map(self.facts.expression, link.key), key, strict=True))
            label = f"{self.facts.label}, dimension '{link.name}'"
            self.links[link.name] = ForeignKey(label, self.facts, scope, pairs, dimension.place)
        return [Linked(link.name, self.links[link.name], describers)]


def value_of(field: str) -> str:
    """The name of the input that holds a field's value."""
    return _VALUE_OF + field
