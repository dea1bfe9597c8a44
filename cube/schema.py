"""A model bound to one state of the warehouse's tables."""

from cube.measures.binder import Binder
from cube.model.definitions import Model
from cube.model.document import Node
from cube.model.parse import parse_model
from cube.star.scope import Integrity
from cube.star.star import Star
from warehouse.errors import require_name
from warehouse.storage.snapshot import Snapshot, Tables

MODEL_ENTRY = "model"
"""The catalog entry that holds the model's document."""


class Schema:
    """Binds each cube and measure when it is first asked for."""

    def __init__(self, model: Model, tables: Tables, integrity: Integrity) -> None:
        self.model = model
        self.tables = tables
        self.measures = Binder(self.star)
        self._integrity = integrity
        self._stars: dict[str, Star] = {}

    def star(self, name: str) -> Star:
        if name not in self._stars:
            name = require_name("cube", name, self.model.cubes)
        if name not in self._stars:
            self._stars.setdefault(name, Star(self.model.cubes[name], self.tables, self._integrity))
        return self._stars[name]

    def stars(self) -> list[Star]:
        return [self.star(name) for name in self.model.cubes]


def stored_model(snapshot: Snapshot) -> Model:
    document = snapshot.entries.get(MODEL_ENTRY)
    return parse_model(Node(document, f"the model in {snapshot.path.name}", {}))
