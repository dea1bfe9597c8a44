"""From a model's document to its definitions. What needs the data is checked later."""

from collections.abc import Collection

from cube.model.definitions import (
    CubeDefinition,
    Dimension,
    FieldDefinition,
    Join,
    Link,
    Measure,
    Model,
)
from cube.model.document import Node
from cube.model.number_format import NumberFormat
from warehouse.errors import at, require_name
from warehouse.reading.source import TableSource

MAIN_HIERARCHY = "main"


def parse_model(root: Node) -> Model:
    root.only("tables", "dimensions", "cubes")
    tables = {name: _table(name, node) for name, node in root["tables"].named().items()}
    if not tables:
        root.fail("a model needs `tables`")
    dimensions = {
        name: _dimension(name, node, tables) for name, node in _undotted(root["dimensions"]).items()
    }
    cubes = {
        name: _cube(name, node, tables, dimensions)
        for name, node in _undotted(root["cubes"]).items()
    }
    return Model(tables, dimensions, cubes, root.value)


def _table(name: str, node: Node) -> TableSource:
    node = node.long_form("path", "sql", "encoding")
    paths, query = node["path"].texts(), node["sql"].optional_text()
    if bool(paths) == bool(query):
        node.fail("a table needs either a path or `sql`")
    return TableSource(name, paths, query, node["encoding"].optional_text(), node.place)


def _dimension(name: str, node: Node, tables: Collection[str]) -> Dimension:
    node.only(
        "table", "key", "joins", "levels", "hierarchies", "attributes", "calendar", "description"
    )
    table = node["table"].one_of("table", tables) if node["table"].value else None
    key = node["key"].texts()
    if table and not key:
        node.fail("a dimension with a table needs a `key`")
    if not table and (key or node["joins"].value):
        node.fail("a dimension with `key` or `joins` needs a `table`")
    calendar = node["calendar"].value
    if not isinstance(calendar, bool):
        calendar = node["calendar"].optional_text() or False
    if table and calendar is True:
        node["calendar"].fail(f"name the date column of table '{table}'")
    listed = {MAIN_HIERARCHY: node["levels"]} | node["hierarchies"].named()
    hierarchies = {label: _fields(levels) for label, levels in listed.items() if levels.value}
    attributes = _fields(node["attributes"])
    names = [each.name.lower() for fields in (*hierarchies.values(), attributes) for each in fields]
    if repeated := [each for each in names if names.count(each) > 1]:
        node.fail(f"'{repeated[0]}' names two levels or attributes")
    if not names and not calendar:
        node.fail("a dimension needs `levels`, `attributes` or a `calendar`")
    joins = _joins(node["joins"], tables)
    return Dimension(
        name, table, key, joins, hierarchies, attributes, calendar, _description(node), node.place
    )


def _fields(node: Node) -> tuple[FieldDefinition, ...]:
    fields = []
    for name, entry in _undotted(node).items():
        entry = entry.long_form("sql", "caption", "order", "description")
        caption, order = entry["caption"].optional_text(), entry["order"].optional_text()
        expression = entry["sql"].optional_text() or name
        fields.append(
            FieldDefinition(name, expression, caption, order, _description(entry), entry.place)
        )
    return tuple(fields)


def _joins(node: Node, tables: Collection[str]) -> tuple[Join, ...]:
    joins = []
    for entry in node.each():
        entry.only("table", "using", "on", "as")
        table = entry["table"].one_of("table", tables)
        using, on = entry["using"].texts(), entry["on"].optional_text()
        if bool(using) == bool(on):
            entry.fail("a join needs either `using` or `on`")
        joins.append(Join(table, entry["as"].optional_text() or table, using, on, entry.place))
    return tuple(joins)


def _cube(
    name: str, node: Node, tables: Collection[str], dimensions: dict[str, Dimension]
) -> CubeDefinition:
    node.only("table", "joins", "dimensions", "measures", "description")
    table = node["table"].one_of("table", tables)
    links = {
        role: _link(role, entry, dimensions)
        for role, entry in _undotted(node["dimensions"]).items()
    }
    measures = {
        label: _measure(label, entry) for label, entry in _undotted(node["measures"]).items()
    }
    if not measures:
        node.fail("a cube needs `measures`")
    joins = _joins(node["joins"], tables)
    return CubeDefinition(name, table, joins, links, measures, _description(node), node.place)


def _link(role: str, node: Node, dimensions: dict[str, Dimension]) -> Link:
    node = node.long_form("key", "dimension")
    with at(node.place):
        wanted = node["dimension"].optional_text() or role
        dimension = dimensions[require_name("dimension", wanted, dimensions)]
    key = node["key"].texts()
    if dimension.table and len(key) != len(dimension.key):
        node.fail(f"give the fact's columns that hold the key ({', '.join(dimension.key)})")
    if dimension.calendar is True and len(key) != 1:
        node.fail("give the fact's column that holds the date")
    if key and not dimension.table and dimension.calendar is not True:
        node.fail(f"'{dimension.name}' has no table, so there is nothing to link: leave this empty")
    return Link(role, dimension, key, node.place)


def _measure(name: str, node: Node) -> Measure:
    node = node.long_form("sql", "format", "description")
    if name.lower() == "total_over":
        node.fail("'total_over' is the name of the column that marks totals")
    written = node["format"].optional_text()
    with at(node["format"].place):
        number_format = NumberFormat.parse(written) if written else None
    return Measure(name, node["sql"].text(), number_format, _description(node), node.place)


def _undotted(node: Node) -> dict[str, Node]:
    entries = node.named()
    for name, entry in entries.items():
        if "." in name:
            entry.fail(f"the name '{name}' may not hold a dot")
    return entries


def _description(node: Node) -> str:
    return node["description"].optional_text() or ""
